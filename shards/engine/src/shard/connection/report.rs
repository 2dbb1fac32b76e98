//! A connection, as an operator sees it.

use slotmap::{Key, KeyData};
use trifurca_model::{ConnectionReport, ShardId, Source, escape_level, limits};

use super::{Attachment, Gate, Throttle};
use crate::ids::{ConnectionId, ConnectionRef};
use crate::shard::Shard;

impl ConnectionRef {
    /// Names sort as shards do, and within one as its table is walked.
    pub fn name(self) -> String {
        format!("{:02x}{:016x}", self.shard.0, self.id.data().as_ffi().rotate_left(32))
    }

    pub fn named(name: &str) -> Option<Self> {
        let (shard, key) = name.split_at_checked(2)?;
        let key = KeyData::from_ffi(u64::from_str_radix(key, 16).ok()?.rotate_right(32));
        let found = Self { shard: ShardId(u16::from_str_radix(shard, 16).ok()?), id: key.into() };
        (found.name() == name).then_some(found)
    }

    /// Whether its name comes after that of `other`.
    pub fn follows(self, other: Self) -> bool {
        let rank = |it: Self| (it.shard, it.id.data().as_ffi().rotate_left(32));
        rank(self) > rank(other)
    }
}

impl Shard {
    pub(in crate::shard) fn report_connection(&self, id: ConnectionId) -> ConnectionReport {
        let connection = &self.connections[id];
        let client = connection.client.map(|key| &self.clients[key]);
        let sources: Box<dyn Iterator<Item = String>> = match client {
            Some(client) => Box::new(client.subscriptions.iter().map(|(source, _)| spell(source))),
            None => Box::new(
                connection
                    .consumers()
                    .filter_map(|(_, consumer)| Some(spell(&self.source_of(consumer.attachment)?))),
            ),
        };
        ConnectionReport {
            id: ConnectionRef { shard: self.me, id }.name(),
            protocol: connection.dialect(),
            peer: connection.peer,
            user: connection.user.as_deref().map(Into::into),
            client_id: client.map(|client| client.client_id().into()),
            is_tls: connection.tunnel.is_some(),
            is_websocket: connection.websocket.is_some(),
            opened_at_ms: u64::from(connection.logged_in_at_s) * 1000,
            received_bytes: connection.received_bytes,
            sent_bytes: connection.sent_bytes,
            waiting_bytes: connection.output.len() as u64,
            sources: sources.take(limits::REPORTED_SOURCES).collect(),
            paused_for: match connection.gate {
                Gate::Throttled(Throttle::Quota) => Some("its namespace's quota"),
                Gate::Throttled(Throttle::Space) => Some("free disk space"),
                Gate::Throttled(Throttle::Mesh(_)) => Some("another shard"),
                Gate::Throttled(_) => Some("the disk"),
                Gate::InLine => Some("memory for a large message"),
                Gate::OutputFull => Some("its client to read"),
                Gate::Open | Gate::Due | Gate::AwaitingReply | Gate::Leaving(_) => None,
            },
        }
    }

    /// The destination that a consumer is attached to, if that has a name.
    pub(in crate::shard) fn source_of(&self, attachment: Attachment) -> Option<Source> {
        let name = |id| Some(self.catalog.get(id)?.definition.name.clone());
        match attachment {
            Attachment::Queue(id, _) => name(id).map(Source::Queue),
            Attachment::Subscription(id) => name(id).map(Source::Subscription),
            Attachment::Stream(id) => name(id).map(Source::Stream),
        }
    }
}

/// As an MQTT client would subscribe to it.
fn spell(source: &Source) -> String {
    let (prefix, name) = match source {
        Source::Filter(filter) => return filter.to_string(),
        Source::Shared(share) => return format!("$share/{share}"),
        Source::Queue(name) => ("$queue/", name),
        Source::Subscription(name) => ("$subscription/", name),
        Source::Stream(name) => ("$stream/", name),
    };
    let mut level = Vec::new();
    escape_level(name.as_bytes(), &mut level);
    format!("{prefix}{}", String::from_utf8_lossy(&level))
}
