//! Encoding a client's requests.

use trifurca_model::{Offset, SeekTo};

use crate::api::{fetch, init_producer_id, list_offsets, metadata, produce};
use crate::codec::Encoder;

/// How long a broker may wait for the rest of its cluster before it fails a request.
const TIMEOUT_MS: i32 = 30_000;

const SASL_HANDSHAKE_KEY: i16 = 17;
const API_VERSIONS_KEY: i16 = 18;
const SASL_AUTHENTICATE_KEY: i16 = 36;
pub(super) const CREATE_TOPICS_KEY: i16 = 19;
pub(super) const CREATE_TOPICS_VERSION: i16 = 4;

/// The replica id of a client that is not a broker.
const CONSUMER: i32 = -1;

const READ_UNCOMMITTED: i8 = 0;
const NO_LEADER_EPOCH: i32 = -1;

/// When a broker answers a Produce request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// Never.
    None = 0,
    /// Once the leader has the batch.
    Leader = 1,
    /// Once every replica in sync has it.
    All = -1,
}

/// One partition of a Produce request.
#[derive(Clone, Copy, Debug)]
pub struct ProduceTo<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: u32,
    /// One batch, as from [`Builder`](crate::batch::Builder).
    pub batch: &'a [u8],
}

/// One partition of a Fetch request.
#[derive(Clone, Copy, Debug)]
pub struct FetchFrom<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: u32,
    /// The first offset wanted. The first batch may start before it.
    pub offset: Offset,
}

/// How long a fetch waits and how much it returns.
#[derive(Clone, Copy, Debug)]
pub struct FetchLimits {
    /// Answer after this long, however little is there.
    pub max_wait_ms: u32,
    /// Answer as soon as this much is there.
    pub min_bytes: u32,
    /// The most in all.
    pub max_bytes: u32,
    /// The most from one partition.
    pub partition_max_bytes: u32,
}

/// One partition of a ListOffsets request.
#[derive(Clone, Copy, Debug)]
pub struct SeekIn<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: u32,
    /// What to look up.
    pub to: SeekTo,
}

/// Writes one connection's requests. Each method appends a frame and returns its correlation id.
///
/// Partitions of one topic should be next to each other in a list.
#[derive(Clone, Debug)]
pub struct Requests {
    client_id: String,
    next_correlation_id: i32,
}

impl Requests {
    /// Starts at correlation id 0.
    pub fn new(client_id: impl Into<String>) -> Self {
        Self { client_id: client_id.into(), next_correlation_id: 0 }
    }

    /// Metadata v8, for `topics` or for all. `create` lets the broker create missing ones.
    pub fn metadata(&mut self, topics: Option<&[&str]>, create: bool, out: &mut Vec<u8>) -> i32 {
        self.frame(metadata::API.key, 8, out, |request| {
            request.nullable_array(topics.map(<[_]>::len));
            topics.unwrap_or_default().iter().for_each(|topic| request.string(topic));
            request.bool(create);
            request.bool(false); // the cluster's authorized operations
            request.bool(false); // the topics' authorized operations
        })
    }

    /// ApiVersions v0.
    pub fn api_versions(&mut self, out: &mut Vec<u8>) -> i32 {
        self.frame(API_VERSIONS_KEY, 0, out, |_| {})
    }

    /// SaslHandshake v1, for the mechanism PLAIN.
    pub fn sasl_handshake(&mut self, out: &mut Vec<u8>) -> i32 {
        self.frame(SASL_HANDSHAKE_KEY, 1, out, |request| request.string("PLAIN"))
    }

    /// SaslAuthenticate v1, with the one message of PLAIN.
    pub fn sasl_plain(&mut self, user: &str, password: &[u8], out: &mut Vec<u8>) -> i32 {
        self.frame(SASL_AUTHENTICATE_KEY, 1, out, |request| {
            request.bytes(&[b"", user.as_bytes(), password].join(&0));
        })
    }

    /// CreateTopics v4, for one topic with the broker's default replication and configs.
    pub fn create_topic(&mut self, topic: &str, partitions: u32, out: &mut Vec<u8>) -> i32 {
        self.frame(CREATE_TOPICS_KEY, CREATE_TOPICS_VERSION, out, |request| {
            request.array(1);
            request.string(topic);
            request.i32(partitions.cast_signed());
            request.i16(-1); // replication factor
            request.array(0); // assignments
            request.array(0); // configs
            request.i32(TIMEOUT_MS);
            request.bool(false); // validate only
        })
    }

    /// InitProducerId v1, without a transactional id.
    pub fn init_producer_id(&mut self, out: &mut Vec<u8>) -> i32 {
        self.frame(init_producer_id::API.key, 1, out, |request| {
            request.nullable_string(None);
            request.i32(i32::MAX); // transaction timeout
        })
    }

    /// Produce v8. With [`Acks::None`] there is no response.
    pub fn produce(&mut self, acks: Acks, parts: &[ProduceTo<'_>], out: &mut Vec<u8>) -> i32 {
        self.frame(produce::API.key, 8, out, |request| {
            request.nullable_string(None); // transactional id
            request.i16(acks as i16);
            request.i32(TIMEOUT_MS);
            let place = |part: &ProduceTo<'_>, request: &mut Encoder<'_>| {
                request.i32(part.partition.cast_signed());
                request.bytes(part.batch);
            };
            write_topics(request, parts, |part| part.topic, place);
        })
    }

    /// Fetch v11, without a fetch session.
    pub fn fetch(
        &mut self,
        limits: FetchLimits,
        parts: &[FetchFrom<'_>],
        out: &mut Vec<u8>,
    ) -> i32 {
        let saturate = |value: u32| value.try_into().unwrap_or(i32::MAX);
        self.frame(fetch::API.key, 11, out, |request| {
            request.i32(CONSUMER);
            request.i32(saturate(limits.max_wait_ms));
            request.i32(saturate(limits.min_bytes));
            request.i32(saturate(limits.max_bytes));
            request.i8(READ_UNCOMMITTED);
            request.i32(0); // session id
            request.i32(-1); // session epoch
            let place = |part: &FetchFrom<'_>, request: &mut Encoder<'_>| {
                request.i32(part.partition.cast_signed());
                request.i32(NO_LEADER_EPOCH);
                request.i64(part.offset.0.cast_signed());
                request.i64(-1); // a follower's start offset
                request.i32(saturate(limits.partition_max_bytes));
            };
            write_topics(request, parts, |part| part.topic, place);
            request.array(0); // forgotten topics
            request.string(""); // rack
        })
    }

    /// ListOffsets v5.
    pub fn list_offsets(&mut self, parts: &[SeekIn<'_>], out: &mut Vec<u8>) -> i32 {
        self.frame(list_offsets::API.key, 5, out, |request| {
            request.i32(CONSUMER);
            request.i8(READ_UNCOMMITTED);
            let place = |part: &SeekIn<'_>, request: &mut Encoder<'_>| {
                request.i32(part.partition.cast_signed());
                request.i32(NO_LEADER_EPOCH);
                request.i64(match part.to {
                    SeekTo::Start => list_offsets::EARLIEST,
                    SeekTo::End => list_offsets::LATEST,
                    SeekTo::LatestTime => list_offsets::LATEST_TIME,
                    SeekTo::Time(timestamp_ms) => timestamp_ms.max(0),
                });
            };
            write_topics(request, parts, |part| part.topic, place);
        })
    }

    fn frame(
        &mut self,
        key: i16,
        version: i16,
        out: &mut Vec<u8>,
        body: impl FnOnce(&mut Encoder<'_>),
    ) -> i32 {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.checked_add(1).unwrap_or(0);
        let mut request = Encoder::new(out);
        request.i16(key);
        request.i16(version);
        request.i32(correlation_id);
        request.string(&self.client_id);
        body(&mut request);
        request.finish();
        correlation_id
    }
}

fn write_topics<T>(
    request: &mut Encoder<'_>,
    parts: &[T],
    topic: impl Fn(&T) -> &str,
    place: impl Fn(&T, &mut Encoder<'_>),
) {
    let topics = || parts.chunk_by(|a, b| topic(a) == topic(b));
    request.array(topics().count());
    for parts in topics() {
        request.string(topic(&parts[0]));
        request.array(parts.len());
        parts.iter().for_each(|part| place(part, request));
    }
}
