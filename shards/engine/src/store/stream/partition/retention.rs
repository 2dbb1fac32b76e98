//! Giving up a partition's oldest records: for their age, for its size, or on request.

use trifurca_model::{LogError, Offset};
use trifurca_storage::Span;

use super::{Marks, Partition};
use crate::store::lane::Lane;

/// For a replay's sake a partition may outgrow its bound by as much again, or else by this.
const KEPT_BYTES: u64 = 16 * 1024 * 1024;

impl Partition {
    pub fn max_bytes(&self) -> Option<u64> {
        self.settings.retention_bytes.filter(|_| self.settings.cleanup.deletes())
    }

    pub fn max_age_ms(&self) -> Option<u64> {
        self.settings.retention_ms.filter(|_| self.settings.cleanup.deletes())
    }

    /// Whether a record is past the retention time. It ages by its own timestamp, as in Kafka, but
    /// one that is missing or lies in the future counts from when the record was stored.
    pub fn has_expired(&self, timestamp_ms: i64, stored_at_ms: u64, now_ms: u64) -> bool {
        let since_ms = u64::try_from(timestamp_ms).map_or(stored_at_ms, |it| it.min(stored_at_ms));
        self.max_age_ms().is_some_and(|max_age_ms| now_ms.saturating_sub(since_ms) > max_age_ms)
    }

    /// Gives up whole chunks and batches for its limits, and returns how many offsets that was.
    /// The newest is never given up for size, or one large batch would be gone before it was read.
    pub fn enforce_retention(&mut self, lane: &mut Lane, now_ms: u64) -> u64 {
        let kept_from = self.kept.values().min().map_or(u64::MAX, |offset| offset.0);
        let is_too_much = |bytes, oldest: &Span| {
            let slack = |max_bytes: u64| {
                if oldest.end_offset > kept_from { max_bytes.max(KEPT_BYTES) } else { 0 }
            };
            oldest.end_offset < self.synced_end.0
                && self.max_bytes().is_some_and(|max| bytes > max.saturating_add(slack(max)))
        };
        let (old_start, mut start, mut bytes) = (self.start(), self.start(), self.bytes());
        for (oldest, size) in self.pieces_from(start) {
            if !is_too_much(bytes, &oldest)
                && !self.has_expired(oldest.max_timestamp_ms, oldest.stored_at_ms, now_ms)
            {
                break;
            }
            (start, bytes) = (Offset(oldest.end_offset), bytes - size as u64);
        }
        self.move_start(start, lane);
        start.0 - old_start.0
    }

    /// Gives up the records below `start`, or all, and returns where it starts then.
    pub fn trim(&mut self, start: Option<Offset>, lane: &mut Lane) -> Result<Offset, LogError> {
        match start.unwrap_or(self.synced_end) {
            _ if !self.settings.cleanup.deletes() => return Err(LogError::NotDeletable),
            start if start > self.synced_end => return Err(LogError::OffsetOutOfRange),
            start => self.move_start(start, lane),
        }
        Ok(self.start())
    }

    fn move_start(&mut self, start: Offset, lane: &mut Lane) {
        if start <= self.start() {
            return;
        }
        let touched =
            self.pieces_from(self.start()).take_while(|(it, _)| it.first_offset < start.0);
        let trimmed_through_ms = touched
            .map(|(it, _)| it.max_timestamp_ms)
            .fold(self.marks.trimmed_through_ms, i64::max);
        while self.index.first().is_some_and(|chunk| chunk.span.end_offset <= start.0) {
            let (chunk, pin) = self.index.pop_first().expect("there is one");
            self.drop_chunk(&chunk, pin, lane);
        }
        self.drop_tail_below(start.0, lane);
        self.set_marks(Marks { start, trimmed_through_ms, ..self.marks }, lane);
    }
}
