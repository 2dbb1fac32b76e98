//! Writing large batches once: straight to a chunk, and never to the lane.
//!
//! The chunk is written first, for the offsets that its batches are expected to get. The partition
//! takes them only when that is synced, in one turn and with one record, just as it would append
//! them then. So a crash before that leaves a chunk that does not count, as it may anyway.

use bytes::Bytes;
use trifurca_kafka::batch;
use trifurca_model::{Offset, Timestamps};
use trifurca_storage::{Chunk, Operation, Purpose, Span};

use super::{Partition, span_of, whole_batch};
use crate::store::lane::Lane;
use crate::store::record;

/// Where a partition stands with batches that go straight to a chunk.
#[derive(Clone, Copy, Debug)]
pub enum Direct {
    No,
    /// They wait for the tail below this offset to move out, since chunks come before the tail.
    Clearing(Offset),
    Writing,
    /// Routed messages have come between, so the batches must go through the lane after all.
    Missed {
        at_ms: u64,
    },
}

impl Partition {
    /// How many of `batches` are new and in sequence, from the first on, and fill one chunk at most.
    pub fn count_run(&self, batches: &[(&mut [u8], i64)]) -> usize {
        let mut bytes = 0;
        let is_next = |&(at, (batch, _)): &(usize, &(&mut [u8], i64))| {
            let earlier = batches[..at].iter().map(|(batch, _)| whole_batch(batch));
            let has_room = bytes < self.chunk_bytes;
            bytes += batch.len();
            has_room && self.producers.would_take(whole_batch(batch), earlier)
        };
        batches.iter().enumerate().take_while(is_next).count()
    }

    /// The first offset that is in no chunk yet, unless all are.
    pub fn unmoved(&self) -> Option<Offset> {
        self.tail.front().map(|batch| Offset(batch.span.first_offset))
    }

    /// Starts to write `batches`, each with its latest timestamp. The tail must be empty.
    pub fn start_direct(&mut self, batches: &mut [(&mut [u8], i64)], now_ms: u64) -> Operation {
        if self.settings.timestamps == Timestamps::Create {
            return self.stamp_and_write(batches, now_ms);
        }
        // The records are yet to be published onward, where they keep their producer's times.
        let mut copies: Vec<_> = batches.iter().map(|(bytes, ms)| (bytes.to_vec(), *ms)).collect();
        let mut copies: Vec<_> = copies.iter_mut().map(|(it, ms)| (&mut it[..], *ms)).collect();
        self.stamp_and_write(&mut copies, now_ms)
    }

    fn stamp_and_write(&mut self, batches: &mut [(&mut [u8], i64)], now_ms: u64) -> Operation {
        let mut offset = self.end;
        let number = |(bytes, max_timestamp_ms): &mut (&mut [u8], i64)| {
            Self::stamp(bytes, *max_timestamp_ms, self.appended_at(offset, now_ms));
            offset = whole_batch(bytes).next_offset();
            span_of(whole_batch(bytes), now_ms)
        };
        let span = batches.iter_mut().map(number).reduce(Span::join).expect("there is a batch");
        self.direct = Direct::Writing;
        let parts = batches.iter().map(|(bytes, _)| &**bytes);
        self.files.write(Purpose::Append, span, parts, self.file_bytes)
    }

    /// Takes the batches of that chunk, whose offsets must still be the next.
    pub fn finish_direct(&mut self, chunk: Chunk, batches: &Bytes, lane: &mut Lane) {
        let stored_at_ms = chunk.span.stored_at_ms;
        for batch in batch::split(batches).flatten() {
            self.producers.note(batch, stored_at_ms, lane);
            self.landed.push(self.appended_at(batch.base_offset(), stored_at_ms));
        }
        self.record_producers(batch::split(batches).flatten(), lane);
        let pin = lane.append_pinned(|out| record::write_chunk(out, self.name, &chunk));
        self.unsynced.push_back((chunk, pin));
        (self.end, self.direct) = (Offset(chunk.span.end_offset), Direct::No);
    }

    /// Gives up that chunk, which has been wiped since other records have its offsets.
    pub fn abandon_direct(&mut self, chunk: &Chunk) {
        self.emptied.extend(self.files.release(chunk));
        self.direct = Direct::Missed { at_ms: chunk.span.stored_at_ms };
    }
}
