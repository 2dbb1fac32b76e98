//! Reading and writing a stream's partitions directly, in Kafka's record batches (format 2).

use crate::{Guarantee, Offset, Receipt};

/// A partition, as a client names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionName {
    /// The stream.
    pub stream: String,
    /// The partition, counted from zero.
    pub index: u32,
}

/// One record batch for the end of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Append<'a> {
    /// The stream.
    pub stream: &'a str,
    /// The partition, counted from zero.
    pub partition: u32,
    /// Exactly one batch, whose checksum and records the protocol has checked.
    pub batch: &'a [u8],
    /// The size of its records without compression, which is what its copies will cost.
    pub inflated_bytes: u32,
    /// The latest of its records' timestamps; some producers leave that unset in the batch.
    pub max_timestamp_ms: i64,
    /// Whether each of its records has a key, as a compacted stream requires.
    pub is_keyed: bool,
    /// Whether any of its records asks to be retained.
    pub retains: bool,
    /// The guarantee of the copies that are published onward.
    pub guarantee: Guarantee,
    /// Asks for [`Session::appended`](crate::Session::appended).
    pub receipt: Option<Receipt>,
}

/// Where an [`Append`] has landed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Appended {
    /// The offset of its first record.
    pub offset: Offset,
    /// The partition's start.
    pub start_offset: Offset,
    /// The time that its records were given, in a stream with log-append time.
    pub append_time_ms: Option<i64>,
}

/// Why an operation on one partition failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// The batch is in its partition, but a queue that its records were published to is full.
    #[error("the stream has the records, but a queue that they are published to is full")]
    QueueFull,
    /// No such stream, or no such partition in it.
    #[error("no such stream or partition")]
    UnknownPartition,
    /// The offset lies outside the partition.
    #[error("the offset is outside the partition")]
    OffsetOutOfRange,
    /// An idempotent producer's batch neither follows its last nor repeats a recent one.
    #[error("the batch's sequence number does not follow the producer's last")]
    OutOfOrderSequence,
    /// An idempotent producer has written with a later epoch.
    #[error("the producer's epoch is older than one it has written with")]
    StaleEpoch,
    /// The batch is over its stream's own limit.
    #[error("the record batch is larger than the stream's max.message.bytes")]
    BatchTooLarge,
    /// The stream is compacted, and a record has no key.
    #[error("a compacted stream takes no record without a key")]
    MissingKey,
    /// The stream allows `x-publish-to`, and a record's is no topic.
    #[error("a record's x-publish-to header is not a topic that can be published to")]
    BadPublishTo,
    /// The stream is only compacted, so its start cannot be moved.
    #[error("records cannot be deleted from a stream whose cleanup policy is only compact")]
    NotDeletable,
    /// The client's rules forbid it.
    #[error("the user may not do this with the stream, or publish to a record's topic")]
    Denied,
    /// The namespace stores all that it may.
    #[error("the namespace has reached its storage quota")]
    OverQuota,
    /// The disk is nearly full. The batch may be sent again.
    #[error("the broker is low on disk space")]
    NoSpace,
}

/// A read of several partitions that may wait for records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    /// What to read.
    pub parts: Vec<FetchPart>,
    /// Answer as soon as this much is there, or a part fails.
    pub min_bytes: u32,
    /// The most to answer with. The first batch found is sent whatever its size.
    pub max_bytes: u32,
    /// Answer after this long, however little is there.
    pub max_wait_ms: u32,
}

/// One partition of a [`Fetch`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FetchPart {
    /// Where to read.
    pub partition: PartitionName,
    /// The read starts with the batch that holds this offset.
    pub offset: Offset,
    /// The most to read from this partition.
    pub max_bytes: u32,
}

/// What a [`FetchPart`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fetched {
    /// The first offset that can be read.
    pub start_offset: Offset,
    /// The offset after the newest record that is synced.
    pub end_offset: Offset,
    /// Whole batches, or nothing.
    pub batches: Vec<u8>,
}

/// A place in a partition to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeekTo {
    /// The first offset that can be read. Compaction may have removed its record.
    Start,
    /// After the newest record that is synced.
    End,
    /// The first record whose timestamp is at least this, in milliseconds since 1970.
    Time(i64),
    /// The first of the records that have the latest timestamp.
    LatestTime,
}

/// The place that a [`SeekTo`] led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// Its offset.
    pub offset: Offset,
    /// The record's timestamp, for a look-up by time.
    pub timestamp_ms: Option<i64>,
}

/// What a client needs to know to use a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamSummary {
    /// The stream.
    pub name: String,
    /// Its number of partitions, or why it is not there.
    pub partitions: Result<u32, crate::Refusal>,
}
