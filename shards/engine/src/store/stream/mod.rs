//! The partitions that a shard owns: appending to them, and keeping them within their limits.

mod compaction;
mod large;
mod moving;
mod partition;
mod reading;
mod routed;
mod seeking;
mod shelf;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trifurca_kafka::batch::Batch;
use trifurca_model::{
    DestinationId, LogError, NamespaceId, Offset, PartitionStats, StreamSettings,
};
use trifurca_storage::{BlockingDisk, Error, Extent, FileNumber};

use self::compaction::Compactor;
pub use self::large::Way;
use self::moving::Tails;
use self::partition::Partition;
pub use self::partition::{
    Landing, Marks, ProducerState, RecoveredPartition, span_of, whole_batch,
};
use self::reading::Readings;
use self::routed::Builders;
use self::shelf::Shelf;
use super::commits::{Commits, Milestone, Waiter};
use super::lane::{Lane, LaneSlot, Lanes};
use crate::ids::PartitionId;
use crate::mesh::Outbox;
use crate::{IdMap, Sizes};

/// A batch of an idempotent producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchName {
    pub partition: PartitionId,
    pub producer: i64,
    pub offset: Offset,
}

impl BatchName {
    /// That of a batch that has its offsets, if its producer is idempotent.
    pub fn of(partition: PartitionId, batch: Batch<'_>) -> Option<Self> {
        Some(Self { partition, producer: batch.producer()?.id, offset: batch.base_offset() })
    }
}

#[derive(Debug)]
pub struct Streams {
    sizes: Sizes,
    partitions: IdMap<PartitionId, Partition>,
    builders: Builders,
    tails: Tails,
    shelf: Shelf,
    readings: Readings,
    compactor: Compactor,
    /// The partitions that may be over a retention limit, or have emptied a file.
    unchecked: BTreeSet<PartitionId>,
    /// Those that recovery has found, until the first tick.
    restored: Vec<PartitionId>,
    /// Those in which the mere passing of time makes work, each with when it was last compacted.
    timed: BTreeMap<PartitionId, u64>,
    discards: IdMap<NamespaceId, Discards>,
}

/// What the partitions of one namespace have given up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Discards {
    pub by_retention: u64,
    pub by_compaction: u64,
}

impl Streams {
    pub fn new(sizes: Sizes, rng: &mut fastrand::Rng) -> Self {
        Self {
            sizes,
            partitions: IdMap::default(),
            builders: Builders::default(),
            tails: Tails::default(),
            shelf: Shelf::default(),
            readings: Readings::default(),
            compactor: Compactor::new(rng),
            unchecked: BTreeSet::new(),
            restored: Vec::new(),
            timed: BTreeMap::new(),
            discards: IdMap::default(),
        }
    }

    /// Its limits are not enforced yet: the replays that it keeps records for have still to say so.
    pub(super) fn create(
        &mut self,
        id: PartitionId,
        namespace: NamespaceId,
        slot: LaneSlot,
        settings: &Arc<StreamSettings>,
    ) {
        self.partitions.insert(id, Partition::new(id, namespace, slot, &self.sizes));
        self.configure(id, settings);
        self.unchecked.remove(&id);
    }

    /// Applies its stream's settings to a partition, if it is here.
    pub(super) fn configure(&mut self, id: PartitionId, settings: &Arc<StreamSettings>) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        partition.configure(settings.clone(), &self.sizes);
        if partition.max_age_ms().is_some() || settings.cleanup.compacts() {
            self.timed.insert(id, 0);
        } else {
            self.timed.remove(&id);
        }
        self.unchecked.insert(id);
    }

    pub(super) fn restore(
        &mut self,
        id: PartitionId,
        recovered: RecoveredPartition,
        lane: &mut Lane,
        disk: &mut dyn BlockingDisk,
    ) -> Result<(), Error> {
        self.change(id, |partition| partition.restore(recovered, lane, disk)).unwrap_or(Ok(()))?;
        self.restored.push(id);
        self.offer_tail(id);
        Ok(())
    }

    pub(super) fn delete(&mut self, id: PartitionId, lanes: &mut Lanes) {
        let Some(partition) = self.partitions.remove(&id) else { return };
        self.readings.wake(&partition);
        self.tails.forget(id, &partition);
        self.builders.forget(id);
        self.timed.remove(&id);
        self.shelf.remove_all(id);
        let lane = &mut lanes[partition.slot];
        partition.discard(lane);
    }

    /// Asks a partition to put off trimming what a queue's replay has still to read, or no longer.
    pub fn keep(&mut self, id: PartitionId, queue: DestinationId, from: Option<Offset>) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            _ = match from {
                Some(from) => partition.kept.insert(queue, from),
                None => partition.kept.remove(&queue),
            };
            self.unchecked.extend(from.is_none().then_some(id));
        }
    }

    /// The lane that a partition is in.
    pub fn slot_of(&self, id: PartitionId) -> LaneSlot {
        self.partitions[&id].slot
    }

    pub fn stats(&self, id: PartitionId) -> Option<PartitionStats> {
        self.partitions.get(&id).map(Partition::stats)
    }

    pub(super) fn discards(&self, namespace: NamespaceId) -> Discards {
        self.discards.get(&namespace).copied().unwrap_or_default()
    }

    /// For each partition.
    pub(super) fn stored_bytes(&self) -> impl Iterator<Item = (NamespaceId, u64)> {
        self.partitions.values().map(|it| (it.namespace(), it.stats().bytes))
    }

    /// Appends a whole batch.
    pub(super) fn append(
        &mut self,
        (id, batch, max_timestamp_ms): (PartitionId, &[u8], i64),
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
    ) -> Result<Landing, LogError> {
        let append = |partition: &mut Partition| {
            let landing =
                partition.append(batch, max_timestamp_ms, &mut lanes[partition.slot], now_ms)?;
            commits.wait(Waiter::Partition(id, Milestone::Records(partition.end())));
            Ok(landing)
        };
        self.change(id, append).unwrap_or(Err(LogError::UnknownPartition))
    }

    /// Refuses a batch for lack of space, unless the partition has it already.
    pub fn turn_away(&mut self, id: PartitionId, batch: &[u8]) -> Result<Landing, LogError> {
        self.partitions.get_mut(&id).ok_or(LogError::UnknownPartition)?.turn_away(batch)
    }

    /// Remembers that a full queue has refused a copy of a batch, for its retries.
    pub fn note_refusal(&mut self, name: BatchName, lanes: &mut Lanes) {
        self.change(name.partition, |it| {
            it.note_refusal(name.producer, name.offset, &mut lanes[it.slot])
        });
    }

    pub fn was_refused(&self, BatchName { partition, producer, offset }: BatchName) -> bool {
        self.partitions.get(&partition).is_some_and(|it| it.was_refused(producer, offset))
    }

    /// Deletes the records below `start`, or all, and returns where the partition starts then.
    pub fn trim(
        &mut self,
        id: PartitionId,
        start: Option<Offset>,
        lanes: &mut Lanes,
    ) -> Result<Offset, LogError> {
        self.unchecked.insert(id);
        let trimmed =
            self.change(id, |partition| partition.trim(start, &mut lanes[partition.slot]));
        trimmed.unwrap_or(Err(LogError::UnknownPartition))
    }

    /// Call it about once a second.
    pub(super) fn tick(&mut self, now_ms: u64) {
        self.shelf.tick();
        // A crash may have undone their last trim.
        self.unchecked.extend(std::mem::take(&mut self.restored));
        for (&id, compacted_at_ms) in &mut self.timed {
            let partition = &self.partitions[&id];
            self.unchecked.extend(partition.max_age_ms().map(|_| id));
            self.compactor.consider(id, partition, compacted_at_ms, now_ms);
        }
    }

    pub(super) fn enforce_retention(
        &mut self,
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
    ) {
        while let Some(id) = self.unchecked.pop_first() {
            let removed = self.change(id, |partition| {
                let removed = partition.enforce_retention(&mut lanes[partition.slot], now_ms);
                for file in partition.emptied.drain(..) {
                    commits.wait(Waiter::Partition(id, Milestone::Emptied(file)));
                }
                (partition.namespace(), removed)
            });
            if let Some((namespace, removed @ 1..)) = removed {
                self.discards.entry(namespace).or_default().by_retention += removed;
            }
        }
    }

    /// It is synced that no chunk in `file` counts.
    pub(super) fn remove_file(&mut self, id: PartitionId, file: FileNumber) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            self.shelf.remove(id, &mut partition.files, file);
        }
    }

    /// The files that a backup needs. Each stays until it is [let go](Self::let_go).
    pub fn keep_files(&mut self) -> Vec<(PartitionId, FileNumber, Extent)> {
        let mut kept = Vec::new();
        for (&id, partition) in &self.partitions {
            for (file, extent) in partition.files.extents() {
                self.shelf.keep(id, file);
                kept.push((id, file, extent));
            }
        }
        kept
    }

    pub fn let_go(&mut self, id: PartitionId, file: FileNumber) {
        self.shelf.let_go(id, file);
        if !self.partitions.contains_key(&id) {
            self.shelf.remove_all(id);
        }
    }

    /// Shows readers the records below `end`, which are synced.
    pub(super) fn reveal(&mut self, id: PartitionId, end: Offset) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.reveal(end);
            self.unchecked.extend(partition.max_bytes().map(|_| id));
            self.readings.wake(partition);
            self.offer_tail(id);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.readings.has_due() || !self.builders.is_empty()
    }

    pub(super) fn can_serve_more(&self, outbox: &Outbox) -> bool {
        self.readings.can_serve_more(outbox)
    }

    /// Whether compaction can go on without waiting.
    pub(super) fn is_compacting(&self) -> bool {
        self.compactor.is_busy
    }

    /// Answers the readers that it can, and compacts a step's worth.
    pub(super) fn serve(&mut self, outbox: &mut Outbox, lanes: &mut Lanes, now_ms: u64) {
        self.serve_readings(outbox);
        self.compactor.is_busy = self.compact(lanes, now_ms);
        // Only now, so that a chunk that has just been read is used before it can be evicted.
        self.shelf.shrink_to(self.sizes.cache_bytes);
    }

    /// Changes a partition, if it is here, and keeps count of its tail.
    fn change<T>(
        &mut self,
        id: PartitionId,
        change: impl FnOnce(&mut Partition) -> T,
    ) -> Option<T> {
        let partition = self.partitions.get_mut(&id)?;
        let before = partition.tail_bytes();
        let result = change(partition);
        self.tails.bytes = self.tails.bytes + partition.tail_bytes() - before;
        Some(result)
    }
}
