//! The partitions that a shard owns: appending to them, moving them out of the lanes, reading them.

mod partition;
mod producers;
mod reading;
mod shelf;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use trifurca_kafka::batch::Builder;
use trifurca_model::{DestinationId, LogError, NamespaceId, Offset, PartitionStats};
use trifurca_storage::{BlockingDisk, Chunk, ChunkProgress, Error, Operation, Output};

use self::partition::Partition;
pub use self::partition::{RecoveredPartition, Trim, whole_batch};
pub use self::producers::ProducerState;
use self::reading::{Progress, Reading};
use self::shelf::Shelf;
use super::commits::{Commits, Milestone, Waiter};
use super::lane::{Lane, LaneSlot, Lanes};
use crate::host::{DiskTicket, PartitionStep};
use crate::ids::PartitionId;
use crate::mesh::{Answer, Caller, Control, Outbox, Read};
use crate::{IdMap, Sizes};

/// Routed messages start a new batch at this size, since a fetch takes whole batches.
const ROUTED_BATCH_BYTES: usize = 128 * 1024;

/// How many batch builders are kept for their allocations.
const SPARE_BUILDERS: usize = 16;

/// How many short tails are moved out at once to relieve memory.
const EVICTIONS_IN_FLIGHT: usize = 8;

#[derive(Debug)]
pub struct Streams {
    sizes: Sizes,
    partitions: IdMap<PartitionId, Partition>,
    /// The batches that this turn's routed messages are gathering in.
    building: BTreeMap<PartitionId, Builder>,
    spare_builders: Vec<Builder>,
    built: Vec<u8>,
    /// The size of all tails, and how much of each is on its way into a chunk.
    tails_bytes: usize,
    moving: IdMap<PartitionId, usize>,
    /// The partitions that have something to move, and the last one that was made to.
    movable: BTreeSet<PartitionId>,
    last_evicted: Option<PartitionId>,
    /// The partitions that may have outgrown their bound.
    grown: BTreeSet<PartitionId>,
    shelf: Shelf,
    readings: BTreeMap<Caller, Reading>,
    due: BTreeSet<Caller>,
    stalled: BTreeSet<Caller>,
}

impl Streams {
    pub fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            partitions: IdMap::default(),
            building: BTreeMap::new(),
            spare_builders: Vec::new(),
            built: Vec::new(),
            tails_bytes: 0,
            moving: IdMap::default(),
            movable: BTreeSet::new(),
            last_evicted: None,
            grown: BTreeSet::new(),
            shelf: Shelf::default(),
            readings: BTreeMap::new(),
            due: BTreeSet::new(),
            stalled: BTreeSet::new(),
        }
    }

    pub(super) fn create(&mut self, id: PartitionId, namespace: NamespaceId, slot: LaneSlot) {
        self.partitions.insert(id, Partition::new(id, namespace, slot, &self.sizes));
    }

    pub(super) fn restore(
        &mut self,
        id: PartitionId,
        recovered: RecoveredPartition,
        lane: &mut Lane,
        disk: &mut dyn BlockingDisk,
    ) -> Result<(), Error> {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.restore(recovered, lane, disk)?;
            self.tails_bytes += partition.tail_bytes();
            self.movable.insert(id);
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, id: PartitionId, lanes: &mut Lanes) {
        let Some(partition) = self.partitions.remove(&id) else { return };
        self.due.extend(&partition.watchers);
        self.tails_bytes -= partition.tail_bytes();
        self.building.remove(&id);
        self.moving.remove(&id);
        self.movable.remove(&id);
        self.shelf.remove_files(id);
        let lane = &mut lanes[partition.slot];
        partition.discard(lane);
    }

    /// Bounds a partition's size, if it is here.
    pub(super) fn limit(&mut self, id: PartitionId, max_bytes: u64) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            // Not when it starts: the replays that it keeps records for have yet to say so.
            self.grown.extend(partition.limit(max_bytes, &self.sizes).then_some(id));
        }
    }

    /// Asks a partition to put off trimming what a queue's replay has still to read, or no longer.
    pub fn keep(&mut self, id: PartitionId, queue: DestinationId, from: Option<Offset>) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            _ = match from {
                Some(from) => partition.kept.insert(queue, from),
                None => partition.kept.remove(&queue),
            };
            self.grown.extend(from.is_none().then_some(id));
        }
    }

    /// The lane that a partition is in.
    pub fn slot_of(&self, id: PartitionId) -> LaneSlot {
        self.partitions[&id].slot
    }

    pub fn stats(&self, id: PartitionId) -> Option<PartitionStats> {
        self.partitions.get(&id).map(Partition::stats)
    }

    /// Appends a whole batch, and returns its first offset.
    pub(super) fn append(
        &mut self,
        (id, batch, max_timestamp_ms): (PartitionId, &[u8], i64),
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
    ) -> Result<Offset, LogError> {
        let partition = self.partitions.get_mut(&id).ok_or(LogError::UnknownPartition)?;
        let before = partition.tail_bytes();
        let offset =
            partition.append(batch, max_timestamp_ms, &mut lanes[partition.slot], now_ms)?;
        self.tails_bytes += partition.tail_bytes() - before;
        commits.wait(Waiter::Partition(id, Milestone::Records(partition.end())));
        Ok(offset)
    }

    /// Has `write` add a routed message to the batch that a partition gets at the end of the turn.
    pub fn push(
        &mut self,
        id: PartitionId,
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
        write: impl FnOnce(&mut Builder),
    ) {
        let builder = self
            .building
            .entry(id)
            .or_insert_with(|| self.spare_builders.pop().unwrap_or_default());
        write(builder);
        if builder.len_bytes() >= ROUTED_BATCH_BYTES.min(self.partitions[&id].chunk_bytes) {
            let builder = self.building.remove(&id).expect("it was just used");
            self.seal(id, builder, lanes, commits, now_ms);
        }
    }

    pub(super) fn seal_batches(&mut self, lanes: &mut Lanes, commits: &mut Commits, now_ms: u64) {
        while let Some((id, builder)) = self.building.pop_first() {
            self.seal(id, builder, lanes, commits, now_ms);
        }
    }

    pub(super) fn trim(&mut self, lanes: &mut Lanes, commits: &mut Commits) {
        while let Some(id) = self.grown.pop_first() {
            let Some(partition) = self.partitions.get_mut(&id) else { continue };
            if let Some(first) = partition.trim(&mut lanes[partition.slot]) {
                commits.wait(Waiter::Partition(id, Milestone::Trimmed(first)));
            }
        }
    }

    /// It is synced that a partition starts with `first`, so its older files can go.
    pub(super) fn forget_below(&mut self, id: PartitionId, first: Chunk) {
        self.partitions.entry(id).and_modify(|partition| partition.forgettable = Some(first));
        self.remove_trimmed_files(id);
    }

    /// Shows readers the records below `end`, which are synced.
    pub(super) fn reveal(&mut self, id: PartitionId, end: Offset) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.synced_end = end;
            self.grown.extend(partition.is_bounded().then_some(id));
            self.due.extend(&partition.watchers);
            self.movable.insert(id);
            self.start_chunk(id, usize::MAX);
        }
    }

    /// Whether tails grow faster than the disk takes them away.
    pub(super) fn is_congested(&self) -> bool {
        self.tails_bytes > 2 * self.sizes.tails_bytes
    }

    /// Starts a fetch or a seek, which a later [`serve`](Self::serve) answers.
    pub fn read(&mut self, caller: Caller, read: Read) {
        let reading = Reading::new(read);
        for id in reading.partitions() {
            self.partitions.entry(id).and_modify(|partition| _ = partition.watchers.insert(caller));
        }
        self.readings.insert(caller, reading);
        self.due.insert(caller);
    }

    /// Ends a fetch's wait, if it is still waiting.
    pub fn hurry(&mut self, caller: Caller) {
        if let Some(reading) = self.readings.get_mut(&caller) {
            reading.hurry();
            self.due.insert(caller);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.due.is_empty() || !self.building.is_empty()
    }

    pub(super) fn serve(&mut self, outbox: &mut Outbox) {
        while let Some(caller) = self.due.pop_first() {
            let Some(reading) = self.readings.get_mut(&caller) else { continue };
            match reading.advance(&self.partitions, &mut self.shelf) {
                Progress::Short { grew_bytes: 0 } => {}
                Progress::Short { grew_bytes } => {
                    outbox.control(caller.shard, Control::FetchGrew(caller.call.task, grew_bytes))
                }
                Progress::Stalled => _ = self.stalled.insert(caller),
                Progress::Done(results) => {
                    for id in reading.partitions() {
                        self.partitions
                            .entry(id)
                            .and_modify(|partition| _ = partition.watchers.remove(&caller));
                    }
                    self.readings.remove(&caller);
                    outbox.answer(caller, Answer::Read(results));
                }
            }
        }
        // Only now, so that a chunk that has just been read is used before it can be evicted.
        self.shelf.shrink_to(self.sizes.cache_bytes);
    }

    pub(super) fn poll_disk(&mut self) -> Option<(DiskTicket, Operation)> {
        self.evict_tails();
        self.shelf.poll_disk()
    }

    pub fn on_disk(
        &mut self,
        id: PartitionId,
        step: PartitionStep,
        output: Output,
        lanes: &mut Lanes,
    ) -> Result<(), Error> {
        self.shelf.finished(id, step);
        self.due.append(&mut self.stalled);
        match (step, self.partitions.get_mut(&id)) {
            (PartitionStep::Remove, _) => {}
            (_, None) => self.shelf.remove_files(id),
            (PartitionStep::Trim, Some(_)) => {}
            (PartitionStep::Read(chunk), Some(partition)) => {
                self.shelf.insert(id, &chunk, partition.files.contents(&chunk, output)?);
                self.remove_trimmed_files(id);
            }
            (PartitionStep::Write, Some(partition)) => match partition.files.advance() {
                ChunkProgress::Continue(operation) => self.shelf.start(id, step, operation),
                ChunkProgress::Written(chunk, batches) => {
                    partition.finish_chunk(&chunk, &mut lanes[partition.slot]);
                    self.tails_bytes -= chunk.size();
                    self.grown.insert(id);
                    self.shelf.insert(id, &chunk, batches);
                    self.moving.remove(&id);
                    self.movable.insert(id);
                    self.start_chunk(id, usize::MAX);
                }
            },
        }
        Ok(())
    }

    fn seal(
        &mut self,
        id: PartitionId,
        mut builder: Builder,
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
    ) {
        let mut built = mem::take(&mut self.built);
        builder.finish_routed(&mut built);
        let batch = (id, &built[..], whole_batch(&built).max_timestamp_ms());
        self.append(batch, lanes, commits, now_ms)
            .expect("a routed batch has a partition and no producer");
        if built.len() <= 2 * ROUTED_BATCH_BYTES {
            built.clear();
            self.built = built;
            self.spare_builders.push(builder);
            self.spare_builders.truncate(SPARE_BUILDERS);
        }
    }

    fn remove_trimmed_files(&mut self, id: PartitionId) {
        if let Some(partition) = self.partitions.get_mut(&id)
            && let Some(first) =
                partition.forgettable.take_if(|it| !self.shelf.is_reading_before(id, it))
        {
            for operation in partition.files.remove_below(&first) {
                self.shelf.start(id, PartitionStep::Trim, operation);
            }
        }
    }

    /// Moves a chunk out, if the partition has a whole one or `enough_bytes`.
    fn start_chunk(&mut self, id: PartitionId, enough_bytes: usize) {
        let partition = self.partitions.get_mut(&id).expect("the partition exists");
        if let Some((operation, bytes)) =
            partition.start_chunk(enough_bytes.min(partition.chunk_bytes))
        {
            self.moving.insert(id, bytes);
            self.shelf.start(id, PartitionStep::Write, operation);
        }
    }

    /// Moves out tails that are short of a chunk, in rotation, while all together are too large.
    fn evict_tails(&mut self) {
        while self.moving.len() < EVICTIONS_IN_FLIGHT
            && self.tails_bytes > self.sizes.tails_bytes + self.moving.values().sum::<usize>()
        {
            let after = self
                .last_evicted
                .and_then(|last| self.movable.range(last..).find(|&&id| id != last));
            let Some(&id) = after.or(self.movable.first()) else { break };
            self.movable.remove(&id);
            self.last_evicted = Some(id);
            self.start_chunk(id, 1);
        }
    }
}
