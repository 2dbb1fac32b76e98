//! Record batches of format 2, which is how records travel and how streams are stored.

mod builder;
mod compression;
mod lz4;
mod partitioner;
mod record;
mod rewrite;
mod salvage;

use crc_fast::CrcAlgorithm;
use trifurca_model::{Offset, limits};

pub use builder::Builder;
pub use compression::Compression;
pub use partitioner::partition_for_key;
pub use record::{Headers, Marks, Record, Records};
pub use rewrite::{Retained, Sieve, set_append_time, set_max_timestamp};
pub use salvage::{claimed_len, gap};

/// The size of a batch without its records.
pub const HEADER_BYTES: usize = 61;

/// Marks the batches that the broker builds. Clients ignore the epoch where there is no producer id.
const ROUTED_EPOCH: i16 = -2;

/// A delete horizon becomes the base of a batch's timestamps. That adds up to ten bytes to each
/// record, which had at least seven.
const STORED_INFLATED_BYTES: usize = 3 * limits::INFLATED_BATCH_BYTES;

/// The leader epoch in every batch and response: none. It spares clients the checks for a log
/// that was truncated in a change of leader.
pub(crate) const LEADER_EPOCH: i32 = -1;

const MAGIC: u8 = 2;

/// Where each field of the header starts.
mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

/// The bits of the header's attributes.
mod attribute {
    pub const COMPRESSION: u16 = 0x07;
    pub const LOG_APPEND_TIME: u16 = 0x08;
    pub const TRANSACTIONAL: u16 = 0x10;
    pub const CONTROL: u16 = 0x20;
    pub const DELETE_HORIZON: u16 = 0x40;
}

/// Why some bytes are not a batch that can be read or appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// The bytes end before the batch does.
    #[error("the record batch is cut short")]
    Truncated,
    /// The length field does not even cover the header.
    #[error("the record batch claims a length shorter than its header")]
    Length,
    /// The magic byte names another format.
    #[error("message format v{0} is not supported; use record batches (v2, since Kafka 0.11)")]
    Format(u8),
    /// The CRC does not match.
    #[error("the record batch fails its CRC check")]
    Checksum,
    /// The attributes name no codec that Kafka has.
    #[error("compression codec {0} is unknown")]
    UnknownCompression(u8),
    /// The compressed records are damaged.
    #[error("the records are not valid {0} data")]
    Inflate(Compression),
    /// The records inflate past a limit.
    #[error("the records inflate to more than {limit_bytes} bytes")]
    InflatedTooLarge {
        /// The limit that applied.
        limit_bytes: usize,
    },
    /// A record's fields do not add up to its length.
    #[error("a record is malformed")]
    Record,
    /// One record, once inflated, is more than a message may be.
    #[error("a record is larger than {} bytes", limits::MESSAGE_BYTES)]
    RecordTooLarge,
    /// The header counts more or fewer records than there are, or none.
    #[error("the batch's record count is zero or does not match its records")]
    RecordCount,
    /// The records are not numbered 0, 1, 2 and so on.
    #[error("the records' offset deltas do not count up from zero")]
    OffsetDelta,
}

/// The idempotent producer that wrote a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    /// From InitProducerId.
    pub id: i64,
    /// A later epoch fences the earlier ones.
    pub epoch: i16,
    /// The sequence number of the batch's first record.
    pub base_sequence: i32,
}

/// What [`Batch::validate`] learns on its way through the records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The size of the records without compression.
    pub inflated_bytes: usize,
    /// The latest of the records' own timestamps.
    pub max_timestamp_ms: i64,
    /// The most headers that one record has.
    pub most_headers: usize,
    /// Whether every record has a key.
    pub is_keyed: bool,
    /// Whether any record [retains](Record::retains).
    pub retains: bool,
    /// The indexes of the records without a key, unless that is all of them.
    pub keyless_among_keyed: Vec<u32>,
}

/// A view of one batch whose framing has been checked, though not its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    /// At least [`HEADER_BYTES`].
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Splits the first batch from what follows it, looking only at its length and format.
    #[inline]
    pub fn split_first(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), BatchError> {
        // Older formats have their magic byte in the same place, and a shorter header.
        match *bytes.get(at::MAGIC).ok_or(BatchError::Truncated)? {
            MAGIC => {}
            other => return Err(BatchError::Format(other)),
        }
        let len = usize::try_from(i32::from_be_bytes(field(bytes, at::LENGTH)))
            .map(|len| len + at::LEADER_EPOCH)
            .ok()
            .filter(|&len| len >= HEADER_BYTES)
            .ok_or(BatchError::Length)?;
        let (bytes, rest) = bytes.split_at_checked(len).ok_or(BatchError::Truncated)?;
        Ok((Self { bytes }, rest))
    }

    /// The whole batch.
    pub fn as_bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The offset of its first record.
    pub fn base_offset(self) -> Offset {
        Offset(u64::from_be_bytes(field(self.bytes, at::BASE_OFFSET)))
    }

    /// The offset to fetch next. It is right also where compaction has removed records.
    pub fn next_offset(self) -> Offset {
        Offset(self.base_offset().0.wrapping_add(u64::from(self.last_offset_delta()) + 1))
    }

    /// How many records it holds.
    pub fn record_count(self) -> u32 {
        u32::from_be_bytes(field(self.bytes, at::RECORD_COUNT))
    }

    /// The latest timestamp according to the header. Some producers leave it at -1, and the broker
    /// then fills it in.
    pub fn max_timestamp_ms(self) -> i64 {
        i64::from_be_bytes(field(self.bytes, at::MAX_TIMESTAMP))
    }

    /// Its producer, if that is idempotent.
    pub fn producer(self) -> Option<Producer> {
        let id = i64::from_be_bytes(field(self.bytes, at::PRODUCER_ID));
        (id >= 0).then(|| Producer {
            id,
            epoch: i16::from_be_bytes(field(self.bytes, at::PRODUCER_EPOCH)),
            base_sequence: i32::from_be_bytes(field(self.bytes, at::BASE_SEQUENCE)),
        })
    }

    /// Whether the broker has built it from routed messages, so that its `x-topic` headers are true.
    pub fn is_routed(self) -> bool {
        i16::from_be_bytes(field(self.bytes, at::PRODUCER_EPOCH)) == ROUTED_EPOCH
    }

    /// How its records are compressed.
    pub fn compression(self) -> Result<Compression, BatchError> {
        Compression::from_id((self.attributes() & attribute::COMPRESSION) as u8)
    }

    /// Whether it is part of a transaction.
    pub fn is_transactional(self) -> bool {
        self.attributes() & attribute::TRANSACTIONAL != 0
    }

    /// Whether it holds a transaction's marker, which is not for applications.
    pub fn is_control(self) -> bool {
        self.attributes() & attribute::CONTROL != 0
    }

    /// Its records. Compressed ones are written over `inflated`, up to the most that a
    /// batch can have which was accepted and then compacted.
    pub fn records<'b>(self, inflated: &'b mut Vec<u8>) -> Result<Records<'b>, BatchError>
    where
        'a: 'b,
    {
        Ok(Records::new(self, self.inflate(inflated, STORED_INFLATED_BYTES)?))
    }

    /// Checks all that a consumer will rely on in a batch from a producer.
    ///
    /// Compressed records are written over `inflated`, up to `limit_bytes`. An uncompressed batch
    /// is checked without allocating.
    pub fn validate(
        self,
        inflated: &mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<Summary, BatchError> {
        if u32::from_be_bytes(field(self.bytes, at::CRC)) != checksum(self.bytes) {
            return Err(BatchError::Checksum);
        }
        if self.record_count() == 0 {
            return Err(BatchError::RecordCount);
        }
        let bytes = self.inflate(inflated, limit_bytes)?;
        let (mut max_timestamp_ms, mut has_keys, mut keyless) = (i64::MIN, false, Vec::new());
        let (mut expected, mut retains, mut most_headers) = (self.base_offset(), false, 0);
        for (index, record) in (0..).zip(Records::new(self, bytes)) {
            let record = record?;
            if record.offset != expected {
                return Err(BatchError::OffsetDelta);
            }
            if record.size() > limits::MESSAGE_BYTES {
                return Err(BatchError::RecordTooLarge);
            }
            expected.0 = expected.0.wrapping_add(1);
            max_timestamp_ms = max_timestamp_ms.max(record.timestamp_ms);
            retains |= record.retains;
            most_headers = most_headers.max(record.header_count());
            // The usual batch, with keys throughout or with none, allocates nothing.
            match (record.key, has_keys) {
                (Some(_), false) => (has_keys, keyless) = (true, (0..index).collect()),
                (None, true) => keyless.push(index),
                _ => {}
            }
        }
        if expected != self.next_offset() {
            return Err(BatchError::OffsetDelta);
        }
        Ok(Summary {
            inflated_bytes: bytes.len(),
            max_timestamp_ms,
            most_headers,
            is_keyed: has_keys && keyless.is_empty(),
            retains,
            keyless_among_keyed: keyless,
        })
    }

    fn inflate<'b>(
        self,
        buffer: &'b mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<&'b [u8], BatchError>
    where
        'a: 'b,
    {
        self.compression()?.inflate(&self.bytes[HEADER_BYTES..], buffer, limit_bytes)
    }

    fn attributes(self) -> u16 {
        u16::from_be_bytes(field(self.bytes, at::ATTRIBUTES))
    }

    fn base_timestamp_ms(self) -> i64 {
        i64::from_be_bytes(field(self.bytes, at::BASE_TIMESTAMP))
    }

    fn last_offset_delta(self) -> u32 {
        u32::from_be_bytes(field(self.bytes, at::LAST_OFFSET_DELTA))
    }
}

/// The whole batches at the start of `bytes`. A broker may end a fetch in part of a batch, which
/// is left out; after any other error there are no more items.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = Result<Batch<'_>, BatchError>> {
    std::iter::from_fn(move || match Batch::split_first(std::mem::take(&mut bytes)) {
        Ok((batch, rest)) => {
            bytes = rest;
            Some(Ok(batch))
        }
        Err(BatchError::Truncated) => None,
        Err(error) => Some(Err(error)),
    })
}

/// Gives a batch its place in a partition, and the leader epoch that Metadata reports. The CRC
/// covers neither.
///
/// # Panics
///
/// If `batch` does not start with a batch's header.
pub fn set_base_offset(batch: &mut [u8], offset: Offset) {
    set_field(batch, at::BASE_OFFSET, offset.0.to_be_bytes());
    set_field(batch, at::LEADER_EPOCH, LEADER_EPOCH.to_be_bytes());
}

#[inline]
fn field<const N: usize>(batch: &[u8], at: usize) -> [u8; N] {
    *batch[at..].first_chunk().expect("the header's length has been checked")
}

fn set_field<const N: usize>(batch: &mut [u8], at: usize, value: [u8; N]) {
    batch[at..at + N].copy_from_slice(&value);
}

/// Makes a batch's length and CRC agree with the rest of it.
fn seal(batch: &mut [u8]) {
    let length = i32::try_from(batch.len() - at::LEADER_EPOCH).expect("a batch is under 2 GiB");
    set_field(batch, at::LENGTH, length.to_be_bytes());
    set_field(batch, at::CRC, checksum(batch).to_be_bytes());
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &batch[at::ATTRIBUTES..]) as u32
}
