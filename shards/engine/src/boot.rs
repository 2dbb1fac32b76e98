//! Opening a data directory: the part that comes before each shard recovers its own lanes.

use trifurca_model::ShardId;
use trifurca_storage::{BlockingDisk, Draft, Error, Journal, Operation};

use crate::catalog::{Catalog, Log, Writer};
use crate::ids::LaneId;
use crate::{Config, MAX_SHARDS, layout};

/// What one shard starts from. Goes to [`Shard::recover`](crate::Shard::recover).
#[derive(Debug)]
pub struct Blueprint {
    pub(crate) me: ShardId,
    pub(crate) config: Config,
    pub(crate) catalog: Catalog,
    pub(crate) writer: Option<Writer>,
    pub(crate) rng: fastrand::Rng,
}

/// Opens or creates the catalog on `disk`, and returns a blueprint for each shard.
pub fn open(disk: &mut dyn BlockingDisk, config: Config) -> Result<Vec<Blueprint>, Error> {
    assert!((1..=MAX_SHARDS).contains(&config.shards), "the caller checks the number of shards");
    let mut rng = fastrand::Rng::with_seed(config.seed);
    Draft::close(disk)?;
    let (partitions, epochs) = (layout::partitions_on(disk)?, layout::epochs_on(disk)?);
    let has_data =
        !layout::lanes_on(disk)?.is_empty() || !partitions.is_empty() || !epochs.is_empty();
    if has_data && !Journal::exists(disk, layout::CATALOG)? {
        return Err(Error::damaged(
            layout::CATALOG.into(),
            0_u64,
            "it is missing, but lanes or streams are not",
        ));
    }
    let (mut log, mut catalog) = Log::open(disk, &config, rng.u64(..))?;
    warn_if_torn(&log.journal);
    // What it does not know of would be taken for deleted.
    if epochs.iter().any(|&epoch| epoch > catalog.epoch()) {
        return Err(Error::damaged(layout::CATALOG.into(), 0_u64, "it is older than the lanes"));
    }
    // A lane exists before the catalog counts it, so one that is counted and not there is lost.
    for lane in (0..catalog.lane_count().max(config.shards)).map(LaneId) {
        let directory = layout::lane(lane);
        if lane.0 >= catalog.lane_count() {
            Journal::open(disk, config.sizes.journal(directory), rng.u64(..), |_, _| Ok(()))?;
        } else if !Journal::exists(disk, &directory)? {
            return Err(Error::damaged(directory, 0_u64, "it is missing"));
        }
    }
    log.boot(disk, &mut catalog)?;
    disk.run(Operation::Create(layout::epoch(catalog.epoch())))?;

    // The catalog has a stream before its files exist, so these deletions are committed.
    let deleted = partitions.into_iter().filter(|id| catalog.get(id.stream).is_none());
    let outdated = epochs.into_iter().map(layout::epoch).chain([layout::SPILL.into()]);
    for name in outdated.chain(deleted.map(layout::partition)) {
        disk.run(Operation::Remove(name))?;
    }

    let mut writer = Some(Writer::new(log, catalog.clone(), rng.u64(..)));
    let blueprint = |shard| Blueprint {
        me: ShardId(shard),
        config: config.clone(),
        catalog: catalog.clone(),
        writer: writer.take(),
        rng: rng.fork(),
    };
    Ok((0..config.shards).map(blueprint).collect())
}

/// Rot in a last commit that nothing vouches for would look the same, so it is worth a line.
pub fn warn_if_torn(journal: &Journal) {
    if let Some((file, offset)) = journal.torn() {
        tracing::warn!("{file} ends in a torn write at byte {offset}, which is cut off");
    }
}
