//! What compaction keeps of each batch, gathered into a chunk.

use std::ops::Range;

use trifurca_kafka::batch::{Batch, Record, Sieve};
use trifurca_model::Offset;
use trifurca_storage::{Operation, Span};

use super::keys::Keys;
use crate::store::stream::partition::Partition;
use crate::store::stream::whole_batch;

#[derive(Debug, Default)]
pub struct Rewriting {
    sieve: Sieve,
    /// What the gathered batches stand for.
    span: Option<Span>,
    batches: Vec<u8>,
    /// Their length without the last, if that has no record left. It stays only at the end of a
    /// chunk, where it takes a reader past the gap.
    filled_bytes: usize,
    /// When the first of the tombstones that it has kept may go.
    pub tombstones_due_ms: Option<u64>,
}

impl Rewriting {
    /// Gathers what stays of a batch from the chunk with `span`, given the `keys` of the records at
    /// `mapped`. Returns how much work that was.
    pub fn sift(
        &mut self,
        (batch, span): (Batch<'_>, Span),
        (keys, mapped): (&Keys, Range<Offset>),
        partition: &Partition,
        removed: &mut u64,
        now_ms: u64,
    ) -> usize {
        // A tombstone outlives its key's older records by a whole retention time, so that a reader
        // who has seen one of those gets to see it too.
        let drops_tombstones = batch.next_offset() <= mapped.start
            && batch.delete_horizon_ms().is_some_and(|horizon_ms| horizon_ms <= now_ms as i64);
        let is_clean = batch.next_offset() <= mapped.end;
        let horizon_ms = now_ms.saturating_add(partition.settings.tombstone_retention_ms);
        let horizon_ms = is_clean.then(|| horizon_ms.try_into().unwrap_or(i64::MAX));

        let keep = |record: &Record<'_>| {
            // Merged with newer ones again and again, an old record's chunk might never expire.
            let has_expired = partition.has_expired(record.timestamp_ms, span.stored_at_ms, now_ms);
            let is_needless = (is_clean && has_expired)
                || (drops_tombstones && record.is_tombstone())
                || record.key.is_some_and(|key| keys.is_superseded(key, record.offset));
            let is_visible = record.offset >= partition.start();
            *removed += u64::from(is_visible && is_needless);
            is_visible && !is_needless
        };
        self.batches.truncate(self.filled_bytes);
        let retained = batch.retain(keep, horizon_ms, &mut self.sieve, &mut self.batches);
        let retained = retained.expect("the batch was checked");

        let max_timestamp_ms = whole_batch(&self.batches[self.filled_bytes..]).max_timestamp_ms();
        let span = Span { max_timestamp_ms, ..span };
        self.span = Some(self.span.map_or(span, |before| before.join(span)));
        if retained.records > 0 {
            self.filled_bytes = self.batches.len();
        }
        let due_ms = retained.delete_horizon_ms.filter(|_| is_clean).map(|it| it.max(0) as u64);
        self.tombstones_due_ms = self.tombstones_due_ms.into_iter().chain(due_ms).min();
        retained.inflated_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.span.is_none()
    }

    /// Starts to write the chunk that it has gathered, if that has `min_bytes`.
    pub fn write(&mut self, partition: &mut Partition, min_bytes: usize) -> Option<Operation> {
        let span = self.span.take_if(|_| self.batches.len() >= min_bytes)?;
        let operation = partition.start_rewrite(span, &self.batches);
        self.filled_bytes = 0;
        self.batches.clear();
        Some(operation)
    }
}
