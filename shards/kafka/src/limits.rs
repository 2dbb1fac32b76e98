//! The bounds that only Kafka clients can run into. `docs/limits.md` lists them for users.

use trifurca_model::limits;

/// The largest request. It is well over the largest batch, so that a batch that is too large gets
/// an error code and keeps its connection.
pub const REQUEST_BYTES: usize = 2 * limits::MESSAGE_BYTES;

/// The largest request from a client that has not logged in: Kafka's `sasl.server.max.receive.size`.
pub const LOGIN_REQUEST_BYTES: usize = 512 * 1024;

/// The most topics and partitions in one request, together.
pub const REQUEST_ITEMS: usize = 50_000;

/// The most that the compressed batches of one Produce request may inflate to, together.
pub const INFLATED_REQUEST_BYTES: usize = 2 * limits::INFLATED_BATCH_BYTES;

/// The most records that one Produce response names as the cause of their batches' failures.
pub const NAMED_RECORDS: usize = 10_000;

/// A connection's next request waits while this many responses wait for their turn.
pub const WAITING_RESPONSES: usize = 4096;

/// A connection's next request waits while responses of this size in all wait for their turn.
pub const WAITING_RESPONSE_BYTES: usize = 1024 * 1024;

/// How long a connection may be silent: Kafka's default `connections.max.idle.ms`.
pub const IDLE_MS: u32 = 10 * 60 * 1000;

/// The longest that a fetch waits for records, so that its connection never counts as idle.
pub const FETCH_WAIT_MS: u32 = IDLE_MS / 2;
