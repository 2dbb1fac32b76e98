//! What comes before a connection's protocol is known: perhaps a PROXY header, TLS and a
//! WebSocket, and its first bytes.

use std::net::SocketAddr;

use trifurca_model::Dialect;
use trifurca_tls::Tunnel;
use trifurca_tls::proxy::{self, Preamble};
use trifurca_websocket::Handshake;

use super::output::{Order, Sending};
use super::sniff::{Sniffed, sniff};
use super::{Ending, Exit, Gate};
use crate::Listener;
use crate::ids::ConnectionId;
use crate::shard::Shard;
use crate::shard::guard::Examination;

const WEBSOCKET_PROTOCOLS: [&str; 2] = ["mqtt", "mqttv3.1"];

/// What a connection needs only until it has logged in.
#[derive(Debug)]
pub struct Greeting {
    pub listener: u16,
    pub local: SocketAddr,
    pub opened_at_ms: u64,
    pub awaits_proxy: bool,
    /// The host has no room for it to stay, so only HTTP is served.
    pub is_surplus: bool,
    /// While its proof is being checked.
    pub examination: Option<Box<Examination>>,
}

impl Shard {
    /// Gives the connection the session that its input calls for, and tells whether it did.
    pub(super) fn identify(&mut self, id: ConnectionId) -> bool {
        let dialect = self.find_dialect(id).unwrap_or_else(|reason| {
            self.close(id, Ending::Violation(reason));
            None
        });
        let Some(dialect) = dialect else { return false };
        if self.turn_away_if_surplus(id, dialect) {
            return false;
        }
        let connection = &mut self.connections[id];
        connection.dialect = Some(dialect);
        connection.session = match dialect {
            Dialect::Mqtt => Box::new(trifurca_mqtt::Session::new(self.config.mqtt.session)),
            Dialect::Amqp => {
                let is_certified = connection.tunnel().and_then(Tunnel::client_name).is_some();
                Box::new(trifurca_amqp::Session::new().with_certificate(is_certified))
            }
            Dialect::Kafka => {
                let local = connection.greeting.as_ref().expect("it has not logged in").local;
                let cluster = self.config.kafka.clone();
                let session = trifurca_kafka::Session::new(cluster, local, connection.peer);
                Box::new(
                    session.with_server_name(connection.tunnel().and_then(Tunnel::server_name)),
                )
            }
        };
        true
    }

    /// `None` if it takes more input to tell, or the connection is leaving.
    fn find_dialect(&mut self, id: ConnectionId) -> Result<Option<Dialect>, String> {
        if !matches!(self.connections[id].gate, Gate::Open) || !self.read_proxy_header(id)? {
            return Ok(None);
        }
        let connection = &mut self.connections[id];
        let listener = usize::from(connection.greeting().listener);
        let Listener { protocols, requires_tls, .. } = self.config.listeners[listener];
        let lacks_tls = requires_tls && connection.tunnel.is_none();
        let not_served = |protocol| Err(format!("the listener does not serve {protocol}"));
        match sniff(connection.input()) {
            Sniffed::Unsure => Ok(None),
            Sniffed::Tls if connection.tunnel.is_none() => {
                let acceptor = self.tls.as_ref();
                let acceptor =
                    acceptor.ok_or("it speaks TLS, and the broker has no certificate")?;
                connection.tunnel = Some(acceptor.accept().into());
                self.take_encrypted(id, &[]);
                Ok(None)
            }
            Sniffed::Http if lacks_tls => Err(self.forbid(id, "this listener requires TLS")),
            Sniffed::Http => self.upgrade(id),
            Sniffed::Messaging(Dialect::Mqtt) if !protocols.mqtt => not_served("MQTT"),
            Sniffed::Messaging(Dialect::Amqp) if !protocols.amqp => not_served("AMQP"),
            Sniffed::Messaging(Dialect::Kafka) if !protocols.kafka => not_served("Kafka"),
            // MQTT's login is refused. The others have no way to be told before they would have
            // sent their password in the clear.
            Sniffed::Messaging(Dialect::Amqp | Dialect::Kafka) if lacks_tls => {
                Err("the listener requires TLS".into())
            }
            Sniffed::Messaging(dialect) => Ok(Some(dialect)),
            Sniffed::Tls | Sniffed::Foreign => {
                let first = connection.input();
                let shown = first[..first.len().min(16)].escape_ascii();
                Err(format!(
                    "the first bytes, \"{shown}\", are not MQTT, AMQP 0-9-1, Kafka or HTTP"
                ))
            }
        }
    }

    /// Tells whether the connection is past its header, if its listener expects one.
    fn read_proxy_header(&mut self, id: ConnectionId) -> Result<bool, String> {
        let connection = &mut self.connections[id];
        if !connection.greeting().awaits_proxy {
            return Ok(true);
        }
        match proxy::parse(connection.input()) {
            Preamble::Incomplete => Ok(false),
            Preamble::Invalid(why) => Err(format!("the listener expects a PROXY header: {why}")),
            Preamble::Header { consumed, addresses } => {
                connection.input.iter_mut().for_each(|input| input.advance(consumed));
                connection.greeting().awaits_proxy = false;
                if let Some((peer, local)) = addresses {
                    (connection.peer, connection.local_port) = (peer, local.port());
                    connection.greeting().local = local;
                }
                Ok(true)
            }
        }
    }

    /// Makes an HTTP connection a WebSocket if it asks for that. Any other goes to the HTTP server.
    fn upgrade(&mut self, id: ConnectionId) -> Result<Option<Dialect>, String> {
        let (connection, origins) = (&mut self.connections[id], &self.config.mqtt.origins);
        let Listener { protocols, is_local, .. } =
            self.config.listeners[usize::from(connection.greeting().listener)];
        let (input, is_rebindable) = (connection.input(), is_local && connection.tunnel.is_none());
        match trifurca_websocket::answer(input, origins, is_rebindable, &WEBSOCKET_PROTOCOLS) {
            Handshake::Unsure => {}
            Handshake::Other if protocols.http => self.leave(id, Exit::Http),
            Handshake::Other => return Err(self.forbid(id, "this listener does not serve HTTP")),
            Handshake::Refused { reason, response } => {
                connection.output = response;
                return Err(reason);
            }
            Handshake::Accepted { consumed, response } if protocols.mqtt => {
                connection.input.iter_mut().for_each(|input| input.advance(consumed));
                connection.websocket = Some(Box::default());
                connection.sending = Sending::InFlight;
                let response = connection.encrypt(response);
                self.connections.orders.push((id, Order::Send(response)));
                return Ok(Some(Dialect::Mqtt));
            }
            Handshake::Accepted { .. } => {
                return Err(self.forbid(id, "this listener does not serve MQTT"));
            }
        }
        Ok(None)
    }

    /// Writes the answer for an HTTP client that is about to be closed, and returns the `reason`.
    fn forbid(&mut self, id: ConnectionId, reason: &str) -> String {
        let body = format!(r#"{{"error":{{"code":"forbidden","message":"{reason}"}}}}"#);
        let head = "HTTP/1.1 403 Forbidden\r\ncontent-type: application/json\r\nconnection: close";
        let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        self.connections[id].output = response.into();
        reason.into()
    }
}
