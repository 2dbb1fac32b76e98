//! The bodies that describe connections and client sessions.

use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trifurca_model::{ConnectionReport, SessionReport, Source, Subscribe, escape_level};

/// A connection that has logged in.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    pub id: String,
    /// `mqtt`, `amqp` or `kafka`.
    pub protocol: String,
    pub peer: SocketAddr,
    /// Null if it is anonymous.
    pub user: Option<String>,
    pub client_id: Option<String>,
    pub is_tls: bool,
    pub is_websocket: bool,
    pub opened_at_ms: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    /// What waits to be sent to it.
    pub waiting_bytes: u64,
    /// What it consumes, as MQTT would name it.
    pub sources: Vec<String>,
    /// Why the broker is not reading from it, if it is not.
    pub paused_for: Option<String>,
}

impl From<ConnectionReport> for Connection {
    fn from(it: ConnectionReport) -> Self {
        Self {
            id: it.id,
            protocol: it.protocol.name().into(),
            peer: it.peer,
            user: it.user,
            client_id: it.client_id,
            is_tls: it.is_tls,
            is_websocket: it.is_websocket,
            opened_at_ms: it.opened_at_ms,
            received_bytes: it.received_bytes,
            sent_bytes: it.sent_bytes,
            waiting_bytes: it.waiting_bytes,
            sources: it.sources,
            paused_for: it.paused_for.map(Into::into),
        }
    }
}

/// An MQTT client's session.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClientSession {
    pub client_id: String,
    /// The user that it belongs to.
    pub user: Option<String>,
    /// The id of its connection, if it has one.
    pub connection: Option<String>,
    /// How long it outlives a connection; 4294967295 is for ever.
    pub expiry_s: u32,
    pub subscriptions: Vec<Subscribed>,
    /// The messages that wait for it, or for its acknowledgement.
    pub backlog: u64,
}

impl From<SessionReport> for ClientSession {
    fn from(it: SessionReport) -> Self {
        let SessionReport { client_id, user, connection, expiry_s, subscriptions, backlog } = it;
        let subscriptions = subscriptions.into_iter().map(Into::into).collect();
        Self { client_id, user, connection, expiry_s, subscriptions, backlog }
    }
}

/// One subscription of a client session.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Subscribed {
    /// A filter, `$queue/NAME` or the like.
    pub source: String,
    pub qos: u8,
}

impl From<Subscribe> for Subscribed {
    fn from(Subscribe { source, options, .. }: Subscribe) -> Self {
        let named = |prefix: &str, name: String| {
            let mut text = prefix.as_bytes().to_vec();
            escape_level(name.as_bytes(), &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        let source = match source {
            Source::Filter(filter) => filter.into(),
            Source::Shared(share) => format!("$share/{share}"),
            Source::Queue(name) => named("$queue/", name),
            Source::Subscription(name) => named("$subscription/", name),
            Source::Stream(name) => named("$stream/", name),
        };
        Self { source, qos: if options.exactly_once { 2 } else { options.acknowledged.into() } }
    }
}
