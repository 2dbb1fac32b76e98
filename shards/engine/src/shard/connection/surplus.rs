//! Connections that the host has no descriptors to keep. They are told so, and HTTP is served.

use trifurca_model::Dialect;

use super::Ending;
use crate::ids::ConnectionId;
use crate::shard::Shard;

impl Shard {
    /// Has a connection that has just been accepted refused, unless it turns out to speak HTTP.
    pub fn mark_surplus(&mut self, id: ConnectionId) {
        self.connections[id].greeting().is_surplus = true;
    }

    /// Counts a connection that the host has closed unheard, for want of a descriptor.
    pub fn note_turned_away(&mut self) {
        self.metrics.turned_away += 1;
    }

    /// Tells whether it has been closed. MQTT and AMQP go on to their login, which is refused.
    pub(super) fn turn_away_if_surplus(&mut self, id: ConnectionId, dialect: Dialect) -> bool {
        if !self.connections[id].greeting().is_surplus {
            return false;
        }
        self.note_turned_away();
        // Without SASL a refusal reads as a lack of rights, which its clients do not retry. Kafka
        // too closes a connection that is over its limit.
        let is_kafka = dialect == Dialect::Kafka;
        if is_kafka {
            self.close(id, Ending::Lost);
        }
        is_kafka
    }
}
