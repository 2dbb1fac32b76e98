//! One partition: a tail of recent batches in its lane, and chunks of older ones in its own files.
//!
//! The lane's one sync per commit covers any number of partitions. Moving batches out in large
//! chunks then makes catch-up reads sequential, and lets the lane be reclaimed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use trifurca_kafka::batch::{self, Batch, BatchError};
use trifurca_model::{DestinationId, LogError, NamespaceId, Offset, PartitionStats};
use trifurca_storage::{BlockingDisk, Chunk, ChunkLog, ChunkSpan, Error, Location, Operation};

use super::producers::{ProducerState, Producers};
use crate::ids::PartitionId;
use crate::mesh::Caller;
use crate::store::lane::{Lane, LaneSlot, Pin};
use crate::store::record;
use crate::{Sizes, layout};

/// The largest file of a bounded partition, which is how far its files can be over a lowered bound.
const BOUNDED_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// For a replay's sake a partition may outgrow its bound by as much again, or else by this.
const KEPT_BYTES: u64 = 16 * 1024 * 1024;

/// A batch that is in the lane and in memory.
#[derive(Debug)]
pub struct TailBatch {
    pub bytes: Box<[u8]>,
    pub end: Offset,
    pub max_timestamp_ms: i64,
    pin: Pin,
}

/// What a partition has given up of its oldest records.
#[derive(Clone, Copy, Debug)]
pub struct Trim {
    /// The first offset that it still has.
    pub start: Offset,
    /// The latest timestamp before that.
    pub through_ms: i64,
}

#[derive(Debug)]
pub struct Partition {
    name: (NamespaceId, PartitionId),
    pub slot: LaneSlot,
    pub files: ChunkLog,
    chunk_pins: VecDeque<Pin>,
    chunked_bytes: u64,
    /// How much it gathers for a chunk.
    pub chunk_bytes: usize,
    max_bytes: Option<u64>,
    trim: Option<(Trim, Pin)>,
    /// By queue: the first offset that its replay has still to read.
    pub kept: BTreeMap<DestinationId, Offset>,
    /// Its files before this chunk may go, once nothing is being read from them.
    pub forgettable: Option<Chunk>,
    tail: VecDeque<TailBatch>,
    tail_bytes: usize,
    /// The offset of the next record.
    end: Offset,
    /// Readers see what is below this, so that no offset that they have seen can ever move.
    pub synced_end: Offset,
    producers: Producers,
    /// The fetches that wait for it to grow.
    pub watchers: BTreeSet<Caller>,
}

/// The one batch in `bytes`, which the protocol has checked or the broker has built.
pub fn whole_batch(bytes: &[u8]) -> Batch<'_> {
    Batch::split_first(bytes).expect("a batch is checked before it is stored").0
}

impl Partition {
    pub fn new(id: PartitionId, namespace: NamespaceId, slot: LaneSlot, sizes: &Sizes) -> Self {
        Self {
            name: (namespace, id),
            slot,
            files: ChunkLog::new(layout::partition(id), sizes.partition_file_bytes),
            chunk_pins: VecDeque::new(),
            chunked_bytes: 0,
            chunk_bytes: sizes.chunk_bytes,
            max_bytes: None,
            trim: None,
            kept: BTreeMap::new(),
            forgettable: None,
            tail: VecDeque::new(),
            tail_bytes: 0,
            end: Offset(0),
            synced_end: Offset(0),
            producers: Producers::default(),
            watchers: BTreeSet::new(),
        }
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn tail_bytes(&self) -> usize {
        self.tail_bytes
    }

    pub fn is_bounded(&self) -> bool {
        self.max_bytes.is_some()
    }

    pub fn start(&self) -> Offset {
        self.trim.map_or(Offset(0), |(trim, _)| trim.start)
    }

    pub fn stats(&self) -> PartitionStats {
        PartitionStats {
            start_offset: self.start(),
            end_offset: self.synced_end,
            bytes: self.chunked_bytes + self.tail_bytes as u64,
            complete_since_ms: self.trim.map(|(trim, _)| trim.through_ms.max(0) as u64 + 1),
        }
    }

    /// Bounds its size, and tells whether it had a bound. Chunks and files become small parts of
    /// that, as they go only whole.
    pub fn limit(&mut self, max_bytes: u64, sizes: &Sizes) -> bool {
        self.chunk_bytes = (max_bytes / 16).min(sizes.chunk_bytes as u64) as usize;
        let file_bytes = (max_bytes / 8).min(BOUNDED_FILE_BYTES) as u32;
        self.files.set_file_bytes(file_bytes.min(sizes.partition_file_bytes));
        self.max_bytes.replace(max_bytes).is_some()
    }

    /// Gives up the oldest chunks while it is too large, and returns the first that stays if any went.
    pub fn trim(&mut self, lane: &mut Lane) -> Option<Chunk> {
        let (max_bytes, start) = (self.max_bytes?, self.start());
        let mut trim = self.trim.map_or(Trim { start, through_ms: i64::MIN }, |(trim, _)| trim);
        let kept_from = self.kept.values().min().map_or(u64::MAX, |offset| offset.0);
        let bound_for = |oldest: &Chunk| match oldest.span.end_offset {
            end if end > kept_from => max_bytes.saturating_add(max_bytes.max(KEPT_BYTES)),
            _ => max_bytes,
        };
        while self.files.index().first().is_some_and(|it| self.stats().bytes > bound_for(it))
            && let Some(chunk) = self.files.trim()
        {
            self.chunked_bytes -= chunk.size() as u64;
            lane.unpin(self.chunk_pins.pop_front().expect("each chunk has its pin"));
            trim.start = Offset(chunk.span.end_offset);
            trim.through_ms = trim.through_ms.max(chunk.span.max_timestamp_ms);
        }
        if trim.start == start {
            return None;
        }
        let pin = lane.append_pinned(|out| record::write_trimmed(out, self.name, trim));
        if let Some((_, old)) = self.trim.replace((trim, pin)) {
            lane.unpin(old);
        }
        self.files.index().first().copied()
    }

    /// The chunks from the one that holds `offset` on.
    pub fn chunks_from(&self, offset: Offset) -> &[Chunk] {
        let index = self.files.index();
        &index[index.partition_point(|chunk| chunk.span.end_offset <= offset.0)..]
    }

    /// The synced batches of the tail, from the one that holds `offset` on.
    pub fn tail_from(&self, offset: Offset) -> impl Iterator<Item = &TailBatch> + Clone {
        let first = self.tail.partition_point(|batch| batch.end <= offset);
        self.tail.range(first..).take_while(|batch| batch.end <= self.synced_end)
    }

    /// Gives a batch its offsets and appends it, unless it is a retry. Returns its first offset.
    pub fn append(
        &mut self,
        bytes: &[u8],
        max_timestamp_ms: i64,
        lane: &mut Lane,
        now_ms: u64,
    ) -> Result<Offset, LogError> {
        if let Some(original) = self.producers.check(whole_batch(bytes))? {
            return Ok(original);
        }
        let (mut bytes, offset) = (Box::<[u8]>::from(bytes), self.end);
        batch::set_base_offset(&mut bytes, offset);
        let pin = lane.append_pinned(|out| {
            record::write_batch(out, self.name, now_ms, max_timestamp_ms, &bytes)
        });
        self.push(bytes, max_timestamp_ms, pin, lane, now_ms);
        Ok(offset)
    }

    /// Starts to move the oldest synced batches to a chunk, if there are `min_bytes` of them.
    /// Returns the first operation, and how much is being moved.
    pub fn start_chunk(&mut self, min_bytes: usize) -> Option<(Operation, usize)> {
        if self.files.is_writing() || self.tail_bytes < min_bytes {
            return None;
        }
        let (mut count, mut bytes) = (0, 0);
        for batch in self.tail_from(Offset(0)) {
            (count, bytes) = (count + 1, bytes + batch.bytes.len());
            if bytes >= self.chunk_bytes {
                break;
            }
        }
        if bytes < min_bytes {
            return None;
        }
        let batches = self.tail.range(..count);
        let span = ChunkSpan {
            first_offset: self.chunked_end().0,
            end_offset: batches.clone().next_back()?.end.0,
            max_timestamp_ms: batches.clone().map(|batch| batch.max_timestamp_ms).max()?,
        };
        Some((self.files.write(span, batches.map(|batch| &*batch.bytes)), bytes))
    }

    /// Commits a chunk that is synced, and lets go of its batches in the lane.
    pub fn finish_chunk(&mut self, chunk: &Chunk, lane: &mut Lane) {
        let mut producers = BTreeSet::new();
        while let Some(batch) = self.tail.pop_front_if(|batch| batch.end.0 <= chunk.span.end_offset)
        {
            producers.extend(whole_batch(&batch.bytes).producer().map(|producer| producer.id));
            self.tail_bytes -= batch.bytes.len();
            lane.unpin(batch.pin);
        }
        // Producers first: once the chunk's record is there, recovery passes over these batches.
        for id in producers {
            self.producers
                .record(id, lane, |out, state| record::write_producer(out, self.name, id, state));
        }
        self.chunked_bytes += chunk.size() as u64;
        self.chunk_pins
            .push_back(lane.append_pinned(|out| record::write_chunk(out, self.name, chunk)));
    }

    pub fn discard(self, lane: &mut Lane) {
        let pins = self.tail.into_iter().map(|batch| batch.pin).chain(self.chunk_pins);
        pins.chain(self.producers.into_pins())
            .chain(self.trim.map(|(_, pin)| pin))
            .for_each(|pin| lane.unpin(pin));
    }

    /// Takes in what recovery found, which must be a run of offsets without a gap.
    pub fn restore(
        &mut self,
        recovered: RecoveredPartition,
        lane: &mut Lane,
        disk: &mut dyn BlockingDisk,
    ) -> Result<(), Error> {
        let gap = |lane: &Lane, location, end| {
            lane.journal
                .damage(location, format!("a partition's records from offset {end} are missing"))
        };
        self.trim = recovered.trim.map(|(location, trim)| (trim, lane.pin(location)));
        self.end = self.start();
        for (location, chunk) in recovered.chunks.into_values() {
            if chunk.span.first_offset != self.end.0 {
                return Err(gap(lane, location, self.end));
            }
            self.end = Offset(chunk.span.end_offset);
            self.files.restore(chunk);
            self.chunked_bytes += chunk.size() as u64;
            self.chunk_pins.push_back(lane.pin(location));
        }
        for (id, (location, state)) in recovered.producers {
            self.producers.restore(id, state, lane.pin(location));
        }
        for (offset, batch) in recovered.batches {
            if offset != self.end {
                return Err(gap(lane, batch.location, self.end));
            }
            let pin = lane.pin(batch.location);
            self.push(batch.bytes, batch.max_timestamp_ms, pin, lane, batch.stored_at_ms);
        }
        self.synced_end = self.end;
        self.files.check_files(disk)
    }

    fn chunked_end(&self) -> Offset {
        Offset(self.files.index().last().map_or(0, |chunk| chunk.span.end_offset))
    }

    fn push(
        &mut self,
        bytes: Box<[u8]>,
        max_timestamp_ms: i64,
        pin: Pin,
        lane: &mut Lane,
        at_ms: u64,
    ) {
        let batch = whole_batch(&bytes);
        self.producers.note(batch, at_ms, lane);
        self.end = batch.next_offset();
        self.tail_bytes += bytes.len();
        self.tail.push_back(TailBatch { bytes, end: self.end, max_timestamp_ms, pin });
    }
}

#[derive(Debug)]
struct RecoveredBatch {
    location: Location,
    stored_at_ms: u64,
    max_timestamp_ms: i64,
    bytes: Box<[u8]>,
}

/// What a lane's journal has said of one partition so far.
#[derive(Debug, Default)]
pub struct RecoveredPartition {
    chunks: BTreeMap<u64, (Location, Chunk)>,
    batches: BTreeMap<Offset, RecoveredBatch>,
    producers: BTreeMap<i64, (Location, ProducerState)>,
    trim: Option<(Location, Trim)>,
}

impl RecoveredPartition {
    pub fn batch(
        &mut self,
        location: Location,
        stored_at_ms: u64,
        max_timestamp_ms: i64,
        bytes: &[u8],
    ) -> Result<(), BatchError> {
        let offset = Batch::split_first(bytes)?.0.base_offset();
        self.batches.insert(
            offset,
            RecoveredBatch { location, stored_at_ms, max_timestamp_ms, bytes: bytes.into() },
        );
        Ok(())
    }

    pub fn chunk(&mut self, location: Location, chunk: Chunk) {
        self.batches = self.batches.split_off(&Offset(chunk.span.end_offset));
        self.chunks.insert(chunk.span.first_offset, (location, chunk));
    }

    pub fn trim(&mut self, location: Location, trim: Trim) {
        self.chunks = self.chunks.split_off(&trim.start.0);
        self.trim = Some((location, trim));
    }

    pub fn producer(&mut self, location: Location, id: i64, state: ProducerState) {
        self.producers.insert(id, (location, state));
    }
}
