//! What the broker counts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Topic;

/// One namespace's counters on one shard, since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ShardStatus {
    /// Connections that are logged in now.
    pub connections: u64,
    /// Client sessions here now.
    pub sessions: u64,
    /// Those of them that have a connection.
    pub sessions_connected: u64,
    /// Their subscriptions.
    pub subscriptions: u64,
    /// Shared subscriptions here now.
    pub shared_subscriptions: u64,
    /// Retained messages here now.
    pub retained: u64,
    /// What clients have sent.
    pub received_bytes: u64,
    /// What they have been sent.
    pub sent_bytes: u64,
    /// Messages and produced records that entered the broker here.
    pub published: u64,
    /// Messages written to consumers here, and records that they have fetched.
    pub delivered: u64,
    /// Published messages that nothing matched.
    pub unroutable: u64,
    /// At-most-once deliveries dropped because the subscriber was not reading.
    pub dropped_slow_subscriber: u64,
    /// Messages dropped because the backlog of a client session or a shared subscription was full.
    pub dropped_session_full: u64,
    /// Deliveries dropped because they exceed what the client accepts.
    pub dropped_too_large: u64,
    /// Messages that expired in a queue.
    pub expired: u64,
    /// Messages that a full queue dropped from its head.
    pub overflowed: u64,
    /// Messages that a full queue refused.
    pub rejected_full: u64,
    /// Messages that a consumer refused for good.
    pub rejected_by_consumer: u64,
    /// Messages that came back more often than their queue allows.
    pub over_delivery_limit: u64,
    /// Those of the last five kinds that were sent on as dead letters.
    pub dead_lettered: u64,
    /// Dead letters that nothing took: no route, a full queue, or a cycle.
    pub dead_letters_dropped: u64,
    /// Offsets that streams have given up for their retention limits.
    pub retention_removed: u64,
    /// Records that compaction has removed.
    pub compaction_removed: u64,
    /// Publishes, deliveries and requests that a rule has forbidden.
    pub denied: u64,
    /// Logins that were refused.
    pub logins_refused: u64,
    /// Messages that were rejected since the namespace stores all that it may.
    pub over_quota: u64,
    /// What its queues, streams, client sessions and retained messages hold here now.
    pub stored_bytes: u64,
}

/// All that one shard counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardMetrics {
    /// The time that it has spent in turns that had work.
    pub busy_ns: u64,
    /// How many those were.
    pub turns: u64,
    /// Connections that were refused since the broker had all that its descriptors allow.
    pub turned_away: u64,
    /// For each message that entered here: the length of the turn in which it was read, routed,
    /// and handed to this shard's sockets, mesh and disk.
    pub routing: Latencies,
    /// For each commit of a lane: from its write to the end of its sync.
    pub commits: Latencies,
    /// What its connections hold.
    pub memory: MemoryUse,
    /// By name.
    pub namespaces: Vec<(String, ShardStatus)>,
}

/// What one shard's connections hold of its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// The shard's share of the memory budget.
    pub budget_bytes: u64,
    /// For what clients have begun to send.
    pub input_bytes: u64,
    /// For what they have not read yet.
    pub output_bytes: u64,
    /// The connections that wait for room for a large message.
    pub waiting: u64,
    /// How many have been closed to keep to the budget.
    pub closed: u64,
}

/// A histogram of durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    /// How many were within each of [`BOUNDS_US`](Self::BOUNDS_US) and not the one before; the
    /// last is for those beyond all.
    pub counts: [u64; Self::BOUNDS_US.len() + 1],
    /// All of them together.
    pub sum_ns: u64,
}

impl Latencies {
    /// The upper bounds of the buckets.
    pub const BOUNDS_US: [u64; 19] = [
        1, 2, 5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000,
        250_000, 1_000_000, 5_000_000,
    ];

    /// Counts a duration `times` over.
    pub fn record(&mut self, duration_ns: u64, times: u64) {
        let bucket = Self::BOUNDS_US.partition_point(|bound_us| bound_us * 1000 < duration_ns);
        self.counts[bucket] += times;
        self.sum_ns = self.sum_ns.wrapping_add(duration_ns.wrapping_mul(times));
    }
}

impl ShardStatus {
    /// Counts a delivery, unless it is the broker's own report: that would change the next.
    #[inline]
    pub fn count_delivery(&mut self, topic: Topic<'_>) {
        self.delivered += u64::from(!topic.is_brokers_own());
    }

    /// The deliveries that subscribers have lost, for whatever reason.
    pub fn dropped(&self) -> u64 {
        self.dropped_slow_subscriber + self.dropped_session_full + self.dropped_too_large
    }
}
