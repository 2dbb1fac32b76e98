//! The catalog's journal: a snapshot, then changes, and a new snapshot when those outgrow it.

use trifurca_model::{DEFAULT_NAMESPACE, Namespace, NamespaceId};
use trifurca_storage::{BlockingDisk, Error, Journal, JournalConfig, Location};

use super::{Catalog, Change};
use crate::{Config, layout};

const SEGMENT_BYTES: u32 = 1024 * 1024;

#[derive(Debug)]
pub struct Log {
    pub journal: Journal,
    /// The first record of the latest snapshot. Holding it keeps everything after it.
    snapshot: Option<Location>,
    snapshot_bytes: u64,
    segment_bytes: u32,
}

impl Log {
    pub fn open(
        disk: &mut dyn BlockingDisk,
        config: &Config,
        entropy: u64,
    ) -> Result<(Self, Catalog), Error> {
        let mut catalog = Catalog::new(config.shards);
        let segment_bytes = SEGMENT_BYTES.min(config.sizes.segment_bytes);
        let journal_config =
            JournalConfig { directory: layout::CATALOG.into(), segment_bytes, cache_bytes: 0 };
        let journal = Journal::open(disk, journal_config, entropy, |_, record| {
            catalog.apply(serde_json::from_slice(record).map_err(|error| error.to_string())?);
            Ok(())
        })?;
        Ok((Self { journal, snapshot: None, snapshot_bytes: 0, segment_bytes }, catalog))
    }

    /// Durably records that the broker has started once more, with a lane for every shard.
    pub fn boot(
        &mut self,
        disk: &mut dyn BlockingDisk,
        catalog: &mut Catalog,
    ) -> Result<(), Error> {
        catalog.apply(Change::Boot {
            epoch: catalog.epoch + 1,
            lanes: catalog.lanes.max(catalog.shards),
        });
        let id = NamespaceId::DEFAULT;
        if catalog.tenants.get(id).is_none() {
            catalog.apply(Change::Namespace { id, definition: Namespace::new(DEFAULT_NAMESPACE) });
        }
        self.write_snapshot(catalog);
        while let Some((ticket, operation)) = self.journal.poll_disk() {
            self.journal.on_disk(ticket, disk.run(operation)?);
        }
        Ok(())
    }

    pub fn append(&mut self, change: &Change) -> Location {
        self.journal
            .append(|out| serde_json::to_writer(out, change).expect("a change is plain data"))
    }

    pub fn is_checkpointing(&self) -> bool {
        self.snapshot.is_some_and(|first| first.end() > self.journal.synced())
    }

    /// Reclaims what it can. `catalog` has every change that was appended.
    pub fn compact(&mut self, catalog: &Catalog) {
        if !self.journal.take_reclaim_hint() {
            return;
        }
        if self.journal.usage().dead_bytes > 2 * self.snapshot_bytes + u64::from(self.segment_bytes)
        {
            self.write_snapshot(catalog);
        }
        self.journal.reclaim();
    }

    /// A snapshot need not be atomic: each of its records restates what is true already.
    fn write_snapshot(&mut self, catalog: &Catalog) {
        let records: Vec<_> = catalog.snapshot().map(|change| self.append(&change)).collect();
        self.snapshot_bytes = records.iter().map(|record| record.size() as u64).sum();
        self.journal.hold(records[0]);
        if let Some(previous) = self.snapshot.replace(records[0]) {
            self.journal.release(previous);
        }
    }
}
