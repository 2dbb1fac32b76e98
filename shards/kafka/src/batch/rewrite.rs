//! The changes that a broker makes to a stored batch: its times, and compaction.

use super::{Batch, BatchError, HEADER_BYTES, Record, at, attribute, field, seal, set_field};

/// A timestamp that is not there.
const NO_TIME: i64 = -1;

/// Buffers for [`Batch::retain`], which are kept from one batch to the next.
#[derive(Debug, Default)]
pub struct Sieve {
    inflated: Vec<u8>,
    picks: Vec<bool>,
    kept: Vec<u8>,
}

/// What [`Batch::retain`] has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retained {
    /// How many records it has kept.
    pub records: u32,
    /// When the tombstones among them may go, if there are any and they have a time.
    pub delete_horizon_ms: Option<i64>,
    /// The size of all the records that it has looked at, without compression.
    pub inflated_bytes: usize,
}

/// Makes `batch` state the latest of its records' timestamps, which some producers leave unset.
pub fn set_max_timestamp(batch: &mut [u8], timestamp_ms: i64) {
    if field(batch, at::MAX_TIMESTAMP) != timestamp_ms.to_be_bytes() {
        set_field(batch, at::MAX_TIMESTAMP, timestamp_ms.to_be_bytes());
        seal(batch);
    }
}

/// Gives every record of `batch` the broker's time in place of its own.
pub fn set_append_time(batch: &mut [u8], time_ms: i64) {
    change_attributes(batch, |bits| bits | attribute::LOG_APPEND_TIME);
    set_field(batch, at::MAX_TIMESTAMP, time_ms.to_be_bytes());
    seal(batch);
}

impl Batch<'_> {
    /// When its tombstones may go, once compaction has decided that. As in Kafka, that time takes
    /// the place of the base that the records' timestamps count from.
    pub fn delete_horizon_ms(self) -> Option<i64> {
        (self.attributes() & attribute::DELETE_HORIZON != 0).then(|| self.base_timestamp_ms())
    }

    /// Appends the batch with only the records that `keep` picks, at their offsets and compressed
    /// as before. Tombstones get `horizon_ms`, unless they have one. With no record left, the batch
    /// is a header that still leads a reader past its offsets.
    pub fn retain(
        self,
        mut keep: impl FnMut(&Record<'_>) -> bool,
        horizon_ms: Option<i64>,
        Sieve { inflated, picks, kept }: &mut Sieve,
        out: &mut Vec<u8>,
    ) -> Result<Retained, BatchError> {
        let records = self.records(inflated)?;
        let (inflated_bytes, mut count, mut has_tombstones) = (records.len_bytes(), 0, false);
        picks.clear();
        for record in records.clone() {
            let (record, pick) = record.map(|record| (record, keep(&record)))?;
            (count, has_tombstones) =
                (count + u32::from(pick), has_tombstones || (pick && record.is_tombstone()));
            picks.push(pick);
        }
        let delete_horizon_ms = self.delete_horizon_ms().or(horizon_ms).filter(|_| has_tombstones);
        let retained = Retained { records: count, delete_horizon_ms, inflated_bytes };
        if count == self.record_count() && delete_horizon_ms == self.delete_horizon_ms() {
            out.extend_from_slice(self.bytes);
            return Ok(retained);
        }

        let base_ms = delete_horizon_ms.unwrap_or(self.base_timestamp_ms());
        let mut max_timestamp_ms = None;
        kept.clear();
        for (record, _) in records.flatten().zip(&*picks).filter(|&(_, &pick)| pick) {
            record.write(self.base_offset(), base_ms, kept);
            max_timestamp_ms = max_timestamp_ms.max(Some(record.timestamp_ms));
        }
        let start = out.len();
        out.extend_from_slice(&self.bytes[..HEADER_BYTES]);
        if count > 0 {
            self.compression()?.deflate(kept, out).expect("compressing into memory cannot fail");
        }
        let batch = &mut out[start..];
        let codec = if count > 0 { self.attributes() & attribute::COMPRESSION } else { 0 };
        let horizon = delete_horizon_ms.map_or(0, |_| attribute::DELETE_HORIZON);
        let others = !(attribute::COMPRESSION | attribute::DELETE_HORIZON);
        change_attributes(batch, |bits| bits & others | codec | horizon);
        set_field(batch, at::BASE_TIMESTAMP, base_ms.to_be_bytes());
        set_field(batch, at::MAX_TIMESTAMP, max_timestamp_ms.unwrap_or(NO_TIME).to_be_bytes());
        set_field(batch, at::RECORD_COUNT, count.to_be_bytes());
        seal(batch);
        Ok(retained)
    }
}

fn change_attributes(batch: &mut [u8], change: impl FnOnce(u16) -> u16) {
    let bits = change(u16::from_be_bytes(field(batch, at::ATTRIBUTES)));
    set_field(batch, at::ATTRIBUTES, bits.to_be_bytes());
}
