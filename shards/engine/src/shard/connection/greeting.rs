//! What comes before a connection's protocol is known: its first bytes, and perhaps a WebSocket.

use std::net::SocketAddr;

use bytes::Buf;
use trifurca_model::Dialect;
use trifurca_websocket::Handshake;

use super::output::Order;
use super::sniff::{Sniffed, sniff};
use super::{Ending, Exit, Gate};
use crate::ids::ConnectionId;
use crate::shard::Shard;

const WEBSOCKET_PROTOCOLS: [&str; 2] = ["mqtt", "mqttv3.1"];

/// What a connection needs only until it has logged in.
#[derive(Debug)]
pub struct Greeting {
    pub listener: u16,
    pub local: SocketAddr,
    pub opened_at_ms: u64,
}

impl Shard {
    /// Gives the connection the session that its input calls for, and tells whether it did.
    pub(super) fn identify(&mut self, id: ConnectionId) -> bool {
        let connection = &mut self.connections[id];
        let dialect = match sniff(connection.input()) {
            Sniffed::Messaging(dialect) => dialect,
            Sniffed::Http if matches!(connection.gate, Gate::Open) && self.upgrade(id) => {
                Dialect::Mqtt
            }
            Sniffed::Http | Sniffed::Unsure => return false,
            Sniffed::Foreign(what) => {
                let first = self.connections[id].input();
                let shown = first[..first.len().min(16)].escape_ascii();
                let reason = format!("the first bytes, \"{shown}\", are {what}");
                self.close(id, Ending::Violation(reason));
                return false;
            }
        };
        let connection = &mut self.connections[id];
        connection.dialect = Some(dialect);
        connection.session = match dialect {
            Dialect::Mqtt => Box::new(trifurca_mqtt::Session::new(self.config.mqtt.session)),
            Dialect::Amqp => Box::new(trifurca_amqp::Session::new()),
            Dialect::Kafka => {
                let local = connection.greeting.as_ref().expect("it has not logged in").local;
                let cluster = self.config.kafka.clone();
                Box::new(trifurca_kafka::Session::new(cluster, local, connection.peer))
            }
        };
        true
    }

    /// Tells whether an HTTP connection has become a WebSocket. Any other goes to the HTTP server.
    fn upgrade(&mut self, id: ConnectionId) -> bool {
        let (connection, origins) = (&mut self.connections[id], &self.config.mqtt.origins);
        match trifurca_websocket::answer(connection.input(), origins, &WEBSOCKET_PROTOCOLS) {
            Handshake::Unsure => {}
            Handshake::Other => self.leave(id, Exit::Http),
            Handshake::Refused { reason, response } => {
                connection.output = response;
                self.close(id, Ending::Violation(reason));
            }
            Handshake::Accepted { consumed, response } => {
                connection.input.iter_mut().for_each(|input| input.advance(consumed));
                (connection.websocket, connection.is_sending) = (Some(Box::default()), true);
                self.connections.orders.push((id, Order::Send(response)));
                return true;
            }
        }
        false
    }
}
