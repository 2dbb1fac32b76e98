//! One pass over a partition: learn the keys of its dirty records, then rewrite it from its start.
//!
//! Each rewritten chunk replaces older ones in a commit of its own, oldest first. So a pass may be
//! cut off anywhere, and what it has not marked as clean is simply done again.

use bytes::Bytes;
use trifurca_kafka::batch::Batch;
use trifurca_model::Offset;
use trifurca_storage::{Purpose, Span};

use super::keys::{Hasher, Keys};
use super::rewriting::Rewriting;
use crate::host::PartitionStep;
use crate::ids::PartitionId;
use crate::store::lane::Lane;
use crate::store::stream::partition::{Marks, Partition};
use crate::store::stream::shelf::Shelf;

/// How much a pass looks at in one turn, inflated.
const STEP_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Busy,
    /// For the disk.
    Waiting,
    /// For the batches below this offset to be moved to a chunk.
    WaitingForTail(Offset),
    Done,
}

#[derive(Debug)]
enum Stage {
    Mapping { inflated: Vec<u8> },
    Rewriting(Rewriting),
}

#[derive(Debug)]
pub struct Pass {
    id: PartitionId,
    stage: Stage,
    keys: Keys,
    /// The records whose keys it has, and the end of those that are old enough for that.
    dirty_from: Offset,
    mapped_end: Offset,
    ripe_end: Offset,
    /// The chunk that it is in, with the batches that are left of that, and where the next starts.
    input: Option<(Span, Bytes)>,
    next: Offset,
    /// The records that it has left out of a chunk that is not in place yet.
    left_out: u64,
}

impl Pass {
    pub fn new(
        (id, partition): (PartitionId, &Partition),
        ripe_end: Offset,
        hasher: Hasher,
        most_keys: usize,
    ) -> Self {
        let dirty_from = partition.marks().clean_end;
        Self {
            id,
            stage: Stage::Mapping { inflated: Vec::new() },
            keys: Keys::new(hasher, most_keys),
            dirty_from,
            mapped_end: dirty_from,
            ripe_end,
            input: None,
            next: dirty_from,
            left_out: 0,
        }
    }

    /// Adds the records that it removes to `removed`, once no reader can get them any more.
    pub fn step(
        &mut self,
        partition: &mut Partition,
        shelf: &mut Shelf,
        lane: &mut Lane,
        removed: &mut u64,
        now_ms: u64,
    ) -> Pace {
        let oldest_in_tail = partition.tail_from(Offset(0)).next();
        if oldest_in_tail.is_some_and(|batch| batch.span.end_offset <= self.ripe_end.0) {
            return Pace::WaitingForTail(self.ripe_end);
        }
        let mut spent_bytes = 0;
        while spent_bytes < STEP_BYTES {
            if partition.files.is_writing(Purpose::Rewrite) {
                return Pace::Waiting;
            }
            if matches!(&self.stage, Stage::Rewriting(rewriting) if rewriting.is_empty()) {
                *removed += std::mem::take(&mut self.left_out);
            }
            let Some((span, batches)) = self.input.take() else {
                match self.next_chunk(partition, shelf, lane, now_ms) {
                    Pace::Busy => continue,
                    pace => return pace,
                }
            };
            let (batch, rest) = Batch::split_first(&batches).expect("a chunk is whole batches");
            self.input = (!rest.is_empty()).then(|| (span, batches.slice_ref(rest)));
            spent_bytes += batch.as_bytes().len();
            spent_bytes += match &mut self.stage {
                Stage::Mapping { .. } => self.map(batch),
                Stage::Rewriting(rewriting) => {
                    let known = (&self.keys, self.dirty_from..self.mapped_end);
                    rewriting.sift((batch, span), known, partition, &mut self.left_out, now_ms)
                }
            };
        }
        Pace::Busy
    }

    /// Notes the keys of a batch, and returns how much work that was.
    fn map(&mut self, batch: Batch<'_>) -> usize {
        let Stage::Mapping { inflated } = &mut self.stage else { unreachable!("it is mapping") };
        if batch.next_offset() <= self.mapped_end {
            return 0;
        }
        let records = batch.records(inflated).expect("the batch was checked");
        let inflated_bytes = records.len_bytes();
        let mut dirty = records.flatten().filter(|record| record.offset >= self.dirty_from);
        let left_out = dirty.find(|it| it.key.is_some_and(|key| !self.keys.note(key, it.offset)));
        self.mapped_end = left_out.map_or(batch.next_offset(), |record| record.offset);
        if left_out.is_some() {
            (self.input, self.ripe_end) = (None, self.mapped_end);
        }
        inflated_bytes
    }

    /// Between two chunks: loads the next, writes what has been gathered, or ends a stage.
    fn next_chunk(
        &mut self,
        partition: &mut Partition,
        shelf: &mut Shelf,
        lane: &mut Lane,
        now_ms: u64,
    ) -> Pace {
        let chunk =
            partition.index.from(self.next).next().copied().filter(|chunk| match self.stage {
                Stage::Mapping { .. } => chunk.span.end_offset <= self.ripe_end.0,
                Stage::Rewriting(_) => chunk.span.first_offset < self.mapped_end.0,
            });
        let min_bytes = chunk.map_or(0, |_| partition.chunk_bytes / 2);
        if let Stage::Rewriting(rewriting) = &mut self.stage
            && let Some(operation) = rewriting.write(partition, min_bytes)
        {
            shelf.start(self.id, PartitionStep::Write(Purpose::Rewrite), operation);
            return Pace::Waiting;
        }
        match (chunk, &self.stage) {
            (Some(chunk), _) => {
                let Some(batches) = shelf.load(self.id, &partition.files, &chunk) else {
                    return Pace::Waiting;
                };
                (self.input, self.next) =
                    (Some((chunk.span, batches)), Offset(chunk.span.end_offset));
            }
            // The ripe records have ended up in one chunk with younger ones.
            (None, Stage::Mapping { .. })
                if self.mapped_end == self.dirty_from
                    && !partition.marks().has_old_tombstones(now_ms) =>
            {
                return Pace::Done;
            }
            (None, Stage::Mapping { .. }) => {
                // Else a chunk would lie behind others with later offsets, where a restart appends.
                partition.files.end_file(Purpose::Rewrite);
                (self.stage, self.next) = (Stage::Rewriting(Rewriting::default()), Offset(0));
            }
            (None, Stage::Rewriting(rewriting)) => {
                let (clean_end, tombstones_due_ms) = (self.mapped_end, rewriting.tombstones_due_ms);
                partition
                    .set_marks(Marks { clean_end, tombstones_due_ms, ..partition.marks() }, lane);
                return Pace::Done;
            }
        }
        Pace::Busy
    }
}
