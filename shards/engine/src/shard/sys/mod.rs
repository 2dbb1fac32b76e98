//! What the broker publishes of itself, under `$SYS`.

mod counters;
mod events;

use trifurca_model::{Dialect, Guarantee, Message, Metadata, NamespaceId, ShardId, Topic};

pub use self::counters::Counters;
use super::Shard;
use super::ledger::Payer;

/// The shard that gathers the counters and publishes them.
pub const REPORTER: ShardId = ShardId(0);

impl Shard {
    /// A counter is retained, and may be lost. An event is neither. No replay log takes either.
    fn publish_own(&mut self, namespace: NamespaceId, topic: Topic<'_>, text: &str, retain: bool) {
        let message = Message {
            topic,
            metadata: Metadata { dialect: Dialect::Mqtt, bytes: &[] },
            payload: Some(text.as_bytes()),
            guarantee: if retain { Guarantee::Transient } else { Guarantee::AtLeastOnce },
            expiry_ms: None,
            retain,
        };
        let mut origin = self.origin(namespace, &message);
        (origin.stamp, origin.is_over_quota) = (origin.stamp.with_logged(false), false);
        self.publish(origin, &message, None, Payer::Nobody);
    }
}
