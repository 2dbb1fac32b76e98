//! What the broker publishes of itself, under `$SYS`.

mod counters;
mod events;

use trifurca_model::{Dialect, Guarantee, Message, Metadata, NamespaceId, ShardId, Topic};

pub use self::counters::Counters;
use super::Shard;
use super::ledger::Payer;
use crate::mesh::Origin;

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
        let stamp = self.stamp(namespace, message.guarantee, 1).with_logged(false);
        let origin = Origin { is_over_quota: false, ..self.origin(namespace, stamp) };
        self.publish(origin, &message, None, Payer::Nobody);
    }
}
