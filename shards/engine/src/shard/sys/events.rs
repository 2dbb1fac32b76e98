//! The events of client sessions' connections, which have EMQX's topics and fields.

use serde_json::{Value, json};
use trifurca_model::{CloseReason, NamespaceId, OpenSession, Topic, escape_level};
use trifurca_mqtt::{Version, protocol_name};

use crate::ids::ConnectionId;
use crate::shard::Shard;
use crate::shard::connection::{Connection, Ending};

impl Shard {
    pub(in crate::shard) fn announce_arrival(&mut self, id: ConnectionId, terms: &OpenSession) {
        if self.router.wants_events() {
            let mut event = self.describe_connection(&self.connections[id]);
            event["keepalive"] = terms.keep_alive_s.into();
            event["clean_start"] = terms.clean_start.into();
            event["expiry_interval"] = terms.expiry_s.into();
            self.publish_event(self.connections[id].namespace(), "connected", event);
        }
    }

    /// `connection` has ended, and its session is still there.
    pub(in crate::shard) fn announce_departure(
        &mut self,
        connection: &Connection,
        ending: &Ending,
    ) {
        if self.router.wants_events() {
            let mut event = self.describe_connection(connection);
            event["reason"] = Value::from(match ending {
                Ending::Goodbye { .. } => "normal",
                Ending::Lost => "tcp_closed",
                Ending::Violation(_) => "protocol_error",
                Ending::Imposed(CloseReason::Silent) => "keepalive_timeout",
                Ending::Imposed(CloseReason::TakenOver) => "takenover",
                Ending::Imposed(CloseReason::ShuttingDown) => "shutdown",
                Ending::Imposed(CloseReason::Revoked) => "not_authorized",
                Ending::Imposed(CloseReason::Evicted) => "kicked",
                Ending::Imposed(CloseReason::OverBudget(_)) => "quota_exceeded",
            });
            self.publish_event(connection.namespace(), "disconnected", event);
        }
    }

    fn describe_connection(&self, connection: &Connection) -> Value {
        let client = &self.clients[connection.client.expect("it has opened its session")];
        let is_oldest = client.version == Version::V31 as u8;
        json!({
            "clientid": client.client_id(),
            "username": connection.user,
            "ipaddress": connection.peer.ip().to_canonical(),
            "sockport": connection.local_port,
            "proto_name": protocol_name(if is_oldest { Version::V31 } else { Version::V5 }),
            "proto_ver": client.version,
            "ts": self.now.wall_ms,
        })
    }

    fn publish_event(&mut self, namespace: NamespaceId, name: &str, mut event: Value) {
        event[format!("{name}_at")] = self.now.wall_ms.into();
        let mut topic = b"$SYS/brokers/trifurca/clients/".to_vec();
        escape_level(event["clientid"].as_str().unwrap_or_default().as_bytes(), &mut topic);
        topic.push(b'/');
        topic.extend_from_slice(name.as_bytes());
        // A client id may be as long as a whole topic.
        if let Ok(topic) = Topic::parse(&topic) {
            self.publish_own(namespace, topic, &event.to_string(), false);
        }
    }
}
