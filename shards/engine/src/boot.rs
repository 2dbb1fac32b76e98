//! Opening a data directory: the part that comes before each shard recovers its own lanes.

use trifurca_model::ShardId;
use trifurca_storage::{BlockingDisk, Error, Operation};

use crate::catalog::{Catalog, Writer};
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
    let writer = Writer::open(disk, &config, &mut rng)?;
    let catalog = writer.catalog().clone();

    disk.run(Operation::Remove(layout::SPILL.into()))?;
    for (name, _) in disk.list(layout::STREAMS)? {
        // The catalog has a stream before its files exist, so this one's deletion is committed.
        if let Some(deleted) =
            layout::partition_of(&name).filter(|id| catalog.get(id.stream).is_none())
        {
            disk.run(Operation::Remove(layout::partition(deleted)))?;
        }
    }

    let mut writer = Some(writer);
    let blueprint = |shard| Blueprint {
        me: ShardId(shard),
        config,
        catalog: catalog.clone(),
        writer: writer.take(),
        rng: rng.fork(),
    };
    Ok((0..config.shards).map(blueprint).collect())
}
