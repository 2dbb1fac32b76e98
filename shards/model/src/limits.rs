//! The bounds that clients can run into. `docs/limits.md` lists them for users.

/// The largest payload and metadata of one message, together.
pub const MESSAGE_BYTES: usize = 16 * 1024 * 1024;

/// The most headers or user properties of one message, which is about what the largest AMQP frame
/// can hold. One of two bytes takes fifty on its way to another protocol.
pub const HEADERS: usize = 65_536;

/// The longest topic or filter, which is also the longest that MQTT can carry.
pub const TOPIC_BYTES: usize = 65_535;

/// The most levels in a topic or filter.
pub const TOPIC_LEVELS: usize = 256;

/// The longest queue or subscription name, which is also the longest that AMQP can carry.
pub const NAME_BYTES: usize = 255;

/// The longest stream name, as in Kafka.
pub const STREAM_NAME_BYTES: usize = 249;

/// The most partitions in one stream.
pub const PARTITIONS: u32 = 10_000;

/// The most that one compressed record batch may inflate to.
pub const INFLATED_BATCH_BYTES: usize = 64 * 1024 * 1024;

/// The most records in one batch, which are all published onward in one turn. librdkafka cannot
/// be set to more.
pub const BATCH_RECORDS: u32 = 1_000_000;

/// The most record bytes in one fetch reply, unless its first batch alone is larger.
pub const FETCH_BYTES: u32 = 16 * 1024 * 1024;

/// The most subscriptions of a client session, and the most consumers on a connection.
pub const SUBSCRIPTIONS: usize = 100_000;

/// The most consumers of streams on a connection, since each reads ahead.
pub const STREAM_READERS: usize = 1024;

/// The most unacknowledged deliveries to a consumer that sets no window of its own.
pub const UNACKED_DELIVERIES: u32 = 1 << 20;

/// The leases of a client session's own messages in flight are less than this far apart, so a
/// protocol can derive a packet identifier from the sequence number that survives a restart.
pub const SESSION_SEQUENCE_SPAN: u64 = 1 << 15;

/// The length of a client id that the engine assigns.
pub const ASSIGNED_ID_BYTES: usize = 21;

/// How long a connection may take from its accept to its login.
pub const HANDSHAKE_MS: u64 = 10_000;

/// The longest TTL, delay or timeout: ten years.
pub const WAIT_MS: u64 = 10 * 365 * 24 * 3_600_000;

/// Where retries stop backing off, unless their queue says otherwise.
pub const RETRY_DELAY_MS: u64 = 3_600_000;

/// The most that the publishes of one transaction may add up to.
pub const TRANSACTION_BYTES: usize = 64 * 1024 * 1024;

/// The most further topics that one publish may name.
pub const COPIES: usize = 1024;

/// The most messages in one peek.
pub const PEEK_MESSAGES: u32 = 1000;

/// A peek ends with the message that reaches this size.
pub const PEEK_BYTES: usize = 16 * 1024 * 1024;

/// The smallest replay log.
pub const REPLAY_LOG_MIN_BYTES: u64 = 64 * 1024;

/// The most messages that may wait in a queue when its replay starts, since the replay keeps
/// each one's fingerprint in memory.
pub const REPLAY_BACKLOG: u64 = 4_000_000;

/// The longest name of a namespace.
pub const NAMESPACE_BYTES: usize = 63;

/// The most rules of one sort that a user may have.
pub const RULES: usize = 1024;

/// The most subscriptions and consumers that the report of one client lists.
pub const REPORTED_SOURCES: usize = 100;

/// How much of a payload is shown in the list of retained messages and the log of drops.
pub const PREVIEW_BYTES: usize = 64;

/// The most clients that one explanation lists.
pub const EXPLAINED: usize = 1000;

/// How many entries for each reason a shard keeps in a namespace's log of drops.
pub const DROPS: usize = 64;
