//! What the broker counts.

use serde::{Deserialize, Serialize};

use crate::Topic;

/// One shard's counters since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShardStatus {
    /// Connections open now.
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
    /// Messages that entered the broker here.
    pub published: u64,
    /// Messages written to consumers here, fetches aside.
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
