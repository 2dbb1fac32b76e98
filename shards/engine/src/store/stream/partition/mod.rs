//! One partition: a tail of recent batches in its lane, and chunks of older ones in its own files.
//!
//! The lane's one sync per commit covers any number of partitions. Moving batches out in large
//! chunks then makes catch-up reads sequential, and lets the lane be reclaimed.

mod direct;
mod index;
mod producers;
mod recovery;
mod retention;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use trifurca_kafka::batch::{self, Batch};
use trifurca_model::{
    Appended, DestinationId, LogError, NamespaceId, Offset, PartitionStats, StreamSettings,
    Timestamps,
};
use trifurca_storage::{BLOCK_BYTES, Chunk, ChunkFiles, FileNumber, Operation, Purpose, Span};

pub use self::direct::Direct;
use self::index::Index;
pub use self::producers::ProducerState;
use self::producers::Producers;
pub use self::recovery::RecoveredPartition;
use crate::ids::PartitionId;
use crate::mesh::Caller;
use crate::store::lane::{Lane, LaneSlot, Pin};
use crate::store::record;
use crate::{Sizes, layout};

/// A bounded partition's files are at most an eighth of its bound, and no larger than this unless
/// that would make over a thousand. It is how far they can be over a bound that is lowered.
const BOUNDED_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// A batch that is in the lane and in memory.
#[derive(Debug)]
pub struct TailBatch {
    pub bytes: Box<[u8]>,
    pub span: Span,
    pin: Pin,
}

/// How far retention and compaction have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The first offset that can be read. The oldest batch or chunk may begin before it.
    pub start: Offset,
    /// No timestamp before that is later.
    pub trimmed_through_ms: i64,
    /// No key is there twice below this offset.
    pub clean_end: Offset,
    /// When the first of the tombstones below that may go.
    pub tombstones_due_ms: Option<u64>,
}

impl Marks {
    pub fn has_old_tombstones(&self, now_ms: u64) -> bool {
        self.tombstones_due_ms.is_some_and(|due_ms| due_ms <= now_ms)
    }
}

/// What has become of a batch that a partition was given.
#[derive(Clone, Copy, Debug)]
pub struct Landing {
    pub at: Appended,
    /// The partition had it already.
    pub is_retry: bool,
}

#[derive(Debug)]
pub struct Partition {
    name: (NamespaceId, PartitionId),
    pub slot: LaneSlot,
    pub settings: Arc<StreamSettings>,
    /// How much it gathers for a chunk, and for a file.
    pub chunk_bytes: usize,
    file_bytes: u32,

    pub files: ChunkFiles,
    pub index: Index,
    pub direct: Direct,
    /// Where the batches of the last such chunk went, until their line has heard of it.
    pub landed: Vec<Appended>,
    /// The chunks that were written directly, until their records are synced.
    unsynced: VecDeque<(Chunk, Pin)>,
    /// The files that no chunk counts in any more, as the lane has been told but not synced.
    pub emptied: Vec<FileNumber>,
    tail: VecDeque<TailBatch>,
    tail_bytes: usize,
    /// The offset of the next record.
    end: Offset,
    /// Readers see what is below this, so that no offset that they have seen can ever move.
    pub synced_end: Offset,
    marks: Marks,
    marks_pin: Option<Pin>,

    producers: Producers,
    /// By queue: the first offset that its replay has still to read.
    pub kept: BTreeMap<DestinationId, Offset>,
    /// The fetches that wait for it to grow.
    pub watchers: BTreeSet<Caller>,
}

/// The one batch in `bytes`, which the protocol has checked or the broker has built.
pub fn whole_batch(bytes: &[u8]) -> Batch<'_> {
    Batch::split_first(bytes).expect("a batch is checked before it is stored").0
}

pub fn span_of(batch: Batch<'_>, stored_at_ms: u64) -> Span {
    let (first_offset, end_offset) = (batch.base_offset().0, batch.next_offset().0);
    Span { first_offset, end_offset, max_timestamp_ms: batch.max_timestamp_ms(), stored_at_ms }
}

impl Partition {
    pub fn new(id: PartitionId, namespace: NamespaceId, slot: LaneSlot, sizes: &Sizes) -> Self {
        Self {
            name: (namespace, id),
            slot,
            settings: Arc::default(),
            chunk_bytes: sizes.chunk_bytes,
            file_bytes: sizes.partition_file_bytes,
            files: ChunkFiles::new(layout::partition(id)),
            index: Index::default(),
            direct: Direct::No,
            landed: Vec::new(),
            unsynced: VecDeque::new(),
            emptied: Vec::new(),
            tail: VecDeque::new(),
            tail_bytes: 0,
            end: Offset(0),
            synced_end: Offset(0),
            marks: Marks::default(),
            marks_pin: None,
            producers: Producers::default(),
            kept: BTreeMap::new(),
            watchers: BTreeSet::new(),
        }
    }

    /// Under a bound on its size, chunks and files become small parts of that, as they go only whole.
    pub fn configure(&mut self, settings: Arc<StreamSettings>, sizes: &Sizes) {
        self.settings = settings;
        let max_bytes = self.max_bytes().unwrap_or(u64::MAX);
        let chunk_bytes = (max_bytes / 16).max(BLOCK_BYTES as u64);
        let file_bytes = (max_bytes / 8).min(BOUNDED_FILE_BYTES.max(max_bytes / 1024));
        self.chunk_bytes = chunk_bytes.min(sizes.chunk_bytes as u64) as usize;
        self.file_bytes = file_bytes.min(sizes.partition_file_bytes.into()) as u32;
    }

    pub fn start(&self) -> Offset {
        self.marks.start
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn marks(&self) -> Marks {
        self.marks
    }

    pub fn tail_bytes(&self) -> usize {
        self.tail_bytes
    }

    pub fn bytes(&self) -> u64 {
        self.index.bytes() + self.tail_bytes as u64
    }

    pub fn namespace(&self) -> NamespaceId {
        self.name.0
    }

    pub fn stats(&self) -> PartitionStats {
        let Marks { start, trimmed_through_ms, .. } = self.marks;
        PartitionStats {
            start_offset: start,
            end_offset: self.synced_end,
            bytes: self.bytes(),
            complete_since_ms: (start.0 > 0).then_some(trimmed_through_ms as u64 + 1),
        }
    }

    /// The synced batches of the tail, from the one that holds `offset` on.
    pub fn tail_from(&self, offset: Offset) -> impl Iterator<Item = &TailBatch> + Clone {
        let first = self.tail.partition_point(|batch| batch.span.end_offset <= offset.0);
        self.tail.range(first..).take_while(|batch| batch.span.end_offset <= self.synced_end.0)
    }

    /// The chunks and then the synced batches from the one that holds `offset` on, with their sizes.
    pub fn pieces_from(&self, offset: Offset) -> impl Iterator<Item = (Span, usize)> + Clone {
        let chunks = self.index.from(offset).map(|chunk| (chunk.span, chunk.size()));
        chunks.chain(self.tail_from(offset).map(|batch| (batch.span, batch.bytes.len())))
    }

    /// Gives a batch its offsets and appends it, unless it is a retry.
    pub fn append(
        &mut self,
        bytes: &[u8],
        max_timestamp_ms: i64,
        lane: &mut Lane,
        now_ms: u64,
    ) -> Result<Landing, LogError> {
        let original = self.producers.check(whole_batch(bytes))?;
        let (offset, at_ms) = original.unwrap_or((self.end, now_ms));
        let at = self.appended_at(offset, at_ms);
        if original.is_none() {
            let mut bytes = Box::<[u8]>::from(bytes);
            Self::stamp(&mut bytes, max_timestamp_ms, at);
            let pin = lane.append_pinned(|out| record::write_batch(out, self.name, now_ms, &bytes));
            self.push(bytes, now_ms, pin, lane);
        }
        Ok(Landing { at, is_retry: original.is_some() })
    }

    /// Shows readers the records below `end`, which are synced.
    pub fn reveal(&mut self, end: Offset) {
        self.synced_end = end;
        while let Some((chunk, pin)) =
            self.unsynced.pop_front_if(|it| it.0.span.end_offset <= end.0)
        {
            self.index.insert(chunk, pin);
        }
    }

    /// Refuses a batch for lack of space, unless it is a retry.
    pub fn turn_away(&mut self, bytes: &[u8]) -> Result<Landing, LogError> {
        let batch = whole_batch(bytes);
        if let Ok(Some((offset, at_ms))) = self.producers.check(batch) {
            return Ok(Landing { at: self.appended_at(offset, at_ms), is_retry: true });
        }
        self.producers.expect(batch);
        Err(LogError::NoSpace)
    }

    /// Remembers that a full queue has refused a copy of a producer's batch, for its retries.
    pub fn note_refusal(&mut self, producer: i64, offset: Offset, lane: &mut Lane) {
        self.producers.note_refusal(producer, offset);
        self.producers.record(self.name, producer, lane);
    }

    pub fn was_refused(&self, producer: i64, offset: Offset) -> bool {
        self.producers.was_refused(producer, offset)
    }

    /// Starts to move the oldest synced batches below `end` to a chunk, if there are `min_bytes` of
    /// them. Returns the first operation, and how much is being moved.
    pub fn start_chunk(&mut self, min_bytes: usize, end: Offset) -> Option<(Operation, usize)> {
        if self.files.is_writing(Purpose::Append) || self.tail_bytes < min_bytes {
            return None;
        }
        let (mut count, mut bytes) = (0, 0);
        for batch in self.tail_from(Offset(0)).take_while(|batch| batch.span.end_offset <= end.0) {
            (count, bytes) = (count + 1, bytes + batch.bytes.len());
            if bytes >= self.chunk_bytes {
                break;
            }
        }
        let batches = self.tail.range(..count);
        let span =
            batches.clone().map(|it| it.span).reduce(Span::join).filter(|_| bytes >= min_bytes)?;
        let parts = batches.map(|batch| &*batch.bytes);
        Some((self.files.write(Purpose::Append, span, parts, self.file_bytes), bytes))
    }

    /// Starts to write a chunk that is to replace those in `span`.
    pub fn start_rewrite(&mut self, span: Span, batches: &[u8]) -> Operation {
        self.files.write(Purpose::Rewrite, span, [batches].into_iter(), self.file_bytes)
    }

    /// Commits a chunk that is synced, and lets go of the batches or chunks that it stands for.
    pub fn finish_chunk(&mut self, chunk: Chunk, lane: &mut Lane) {
        if chunk.span.end_offset <= self.start().0 {
            return self.emptied.extend(self.files.release(&chunk));
        }
        self.drop_tail_below(chunk.span.end_offset, lane);
        let pin = lane.append_pinned(|out| record::write_chunk(out, self.name, &chunk));
        for (replaced, pin) in self.index.insert(chunk, pin) {
            self.drop_chunk(&replaced, pin, lane);
        }
    }

    pub fn set_marks(&mut self, marks: Marks, lane: &mut Lane) {
        if marks != std::mem::replace(&mut self.marks, marks) {
            let pin = lane.append_pinned(|out| record::write_marks(out, self.name, marks));
            self.marks_pin.replace(pin).into_iter().for_each(|old| lane.unpin(old));
        }
    }

    pub fn discard(self, lane: &mut Lane) {
        let pins = self.tail.into_iter().map(|batch| batch.pin).chain(self.index.into_pins());
        pins.chain(self.producers.into_pins())
            .chain(self.unsynced.into_iter().map(|(_, pin)| pin))
            .chain(self.marks_pin)
            .for_each(|pin| lane.unpin(pin));
    }

    fn appended_at(&self, offset: Offset, at_ms: u64) -> Appended {
        let append_time_ms =
            (self.settings.timestamps == Timestamps::LogAppend).then_some(at_ms as i64);
        Appended { offset, start_offset: self.start(), append_time_ms }
    }

    fn stamp(bytes: &mut [u8], max_timestamp_ms: i64, at: Appended) {
        batch::set_base_offset(bytes, at.offset);
        match at.append_time_ms {
            Some(time_ms) => batch::set_append_time(bytes, time_ms),
            None => batch::set_max_timestamp(bytes, max_timestamp_ms),
        }
    }

    fn push(&mut self, bytes: Box<[u8]>, stored_at_ms: u64, pin: Pin, lane: &mut Lane) {
        let batch = whole_batch(&bytes);
        self.producers.note(batch, stored_at_ms, lane);
        self.end = batch.next_offset();
        self.tail_bytes += bytes.len();
        let span = span_of(batch, stored_at_ms);
        self.tail.push_back(TailBatch { bytes, span, pin });
    }

    fn drop_tail_below(&mut self, end: u64, lane: &mut Lane) {
        let count = self.tail.partition_point(|batch| batch.span.end_offset <= end);
        let dropped: Vec<_> = self.tail.drain(..count).collect();
        self.record_producers(dropped.iter().map(|batch| whole_batch(&batch.bytes)), lane);
        for batch in dropped {
            self.tail_bytes -= batch.bytes.len();
            lane.unpin(batch.pin);
        }
        self.tail.shrink_to(4 * self.tail.len());
    }

    /// Recovery will not see these batches, so what they say of their producers is recorded.
    fn record_producers<'a>(&mut self, batches: impl Iterator<Item = Batch<'a>>, lane: &mut Lane) {
        let ids: BTreeSet<_> = batches.filter_map(|batch| Some(batch.producer()?.id)).collect();
        ids.into_iter().for_each(|id| self.producers.record(self.name, id, lane));
    }

    fn drop_chunk(&mut self, chunk: &Chunk, pin: Pin, lane: &mut Lane) {
        lane.unpin(pin);
        self.emptied.extend(self.files.release(chunk));
    }
}
