//! What only an operator asks the engine, and the answers.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::{
    Backup, BackupStep, Claim, Description, Dialect, Dropped, Explanation, Identity, Kind,
    Namespace, Outcome, OwnedMessage, Role, Rules, Secret, ShardMetrics, Subscribe, User,
};

/// Each variant names the [`AdminReply`] that it gets, unless that is
/// [`Done`](AdminReply::Done). The engine trusts whoever asks: roles are the API's to enforce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AdminRequest {
    /// Gets [`AdminReply::Identity`], in whatever namespace it is asked.
    Identify(Claim),
    /// Gets [`AdminReply::Metrics`], of all namespaces, in whichever it is asked.
    Metrics,
    /// A step of a backup of the whole broker, in whichever it is asked.
    Backup(BackupStep),

    /// Gets [`AdminReply::Namespaces`], in whichever it is asked.
    Namespaces,
    /// Gets [`AdminReply::Namespaces`] with just the one in which it is asked.
    Namespace,
    /// Creates a namespace, in whichever it is asked.
    CreateNamespace(Namespace),
    /// Replaces the server names and quotas of the namespace that it names.
    UpdateNamespace(Namespace),
    /// Deletes the namespace with all that it holds, and ends its connections.
    DeleteNamespace,

    /// Gets [`AdminReply::Users`].
    Users(Page),
    /// Gets [`AdminReply::User`]: the one of this name.
    User(String),
    /// Gets [`AdminReply::User`]: the owner of this queue.
    OwnerOf(String),
    /// The broker's first user must be a [`Role::BrokerAdmin`]. With it, logins are checked.
    CreateUser(User),
    /// Replaces what is given. New rules and a new role hold for live connections at once.
    UpdateUser {
        /// The user.
        name: String,
        /// Its new role.
        role: Option<Role>,
        /// Its new rules.
        rules: Option<Rules>,
        /// Its new password, or none.
        secret: Option<Option<Secret>>,
    },
    /// Deletes a user, and ends its connections and its client sessions.
    DeleteUser(String),

    /// Gets [`AdminReply::Destinations`].
    Destinations(Kind, Page),
    /// Gets [`AdminReply::Connections`].
    Connections(Page),
    /// Closes the connection with this [id](ConnectionReport::id).
    Disconnect(String),
    /// Gets [`AdminReply::Sessions`].
    Sessions(Page),
    /// Discards the client session with this client id, and closes its connection.
    EndSession(String),
    /// Gets [`AdminReply::Retained`]: those that match, or with no filter all, by topic.
    Retained(Option<crate::Filter>, Page),
    /// Removes the retained messages that match, or with no filter all. Gets
    /// [`AdminReply::Cleared`].
    ClearRetained(Option<crate::Filter>),

    /// Publishes as the broker, which no rule binds. Gets [`AdminReply::Published`].
    Publish {
        /// The message.
        message: OwnedMessage,
        /// Who asks, if a user of this namespace: the topics that others own are denied to it.
        user: Option<String>,
    },
    /// Gets [`AdminReply::Explanation`].
    Explain {
        /// A checked topic, spelled with slashes.
        topic: String,
        /// The publisher whose rules are to judge it.
        user: Option<String>,
        /// What `%c` stands for in those.
        client_id: Option<String>,
    },
    /// Gets [`AdminReply::Drops`].
    Drops,
}

/// The answer to an [`AdminRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AdminReply {
    /// It is done, and synced.
    Done,
    /// Whom a claim may mean.
    Identity(Identity),
    /// In shard order.
    Metrics(Vec<ShardMetrics>),
    /// What a backup is made of.
    Backup(Backup),
    /// A part of one of its files.
    BackupBytes(Vec<u8>),
    /// By name.
    Namespaces(Vec<Namespace>),
    /// By name, with their secrets, which must go no further.
    Users(Paged<User>),
    /// One user, if there is such a one.
    User(Option<Arc<User>>),
    /// By name.
    Destinations(Paged<Description>),
    /// By id.
    Connections(Paged<ConnectionReport>),
    /// By client id.
    Sessions(Paged<SessionReport>),
    /// By topic.
    Retained(Paged<RetainedReport>),
    /// How many were removed.
    Cleared(u64),
    /// How the publish ended.
    Published(Outcome),
    /// Where a message would go.
    Explanation(Explanation),
    /// The namespace's recent drops, the latest first.
    Drops(Vec<Dropped>),
}

/// Which part of a list is wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// Start after the item with this name, whether or not it is still there.
    pub after: Option<String>,
    /// The most items, at least 1.
    pub limit: usize,
}

/// One part of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paged<T> {
    /// In order.
    pub items: Vec<T>,
    /// The [`after`](Page::after) of the next part, if there is one.
    pub next: Option<String>,
}

impl Page {
    /// Whether an item of that name lies on this page or a later one.
    pub fn reaches(&self, name: &str) -> bool {
        self.after.as_deref().is_none_or(|after| name > after)
    }

    /// This page of `items`, which may come in any order.
    pub fn of<T>(&self, items: impl IntoIterator<Item = T>, name: fn(&T) -> &str) -> Paged<T> {
        let mut items: Vec<_> = items.into_iter().filter(|it| self.reaches(name(it))).collect();
        items.sort_unstable_by(|a, b| name(a).cmp(name(b)));
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        let next = items.last().filter(|_| has_more).map(|last| name(last).to_owned());
        Paged { items, next }
    }
}

/// A connection that has logged in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionReport {
    /// Names it for as long as it is open.
    pub id: String,
    /// What it speaks.
    pub protocol: Dialect,
    /// The client's address, as a PROXY header has it if there was one.
    pub peer: SocketAddr,
    /// `None` if it is anonymous.
    pub user: Option<String>,
    /// That of its client session.
    pub client_id: Option<String>,
    /// Whether it is encrypted.
    pub is_tls: bool,
    /// Whether it is a WebSocket.
    pub is_websocket: bool,
    /// When it logged in, in milliseconds since 1970.
    pub opened_at_ms: u64,
    /// What it has sent since.
    pub received_bytes: u64,
    /// What it has been sent since.
    pub sent_bytes: u64,
    /// What waits to be sent to it.
    pub waiting_bytes: u64,
    /// What it consumes, as MQTT would name it: filters, `$queue/NAME` and the like. At most
    /// [`limits::REPORTED_SOURCES`](crate::limits::REPORTED_SOURCES).
    pub sources: Vec<String>,
    /// Why the broker is not reading from it, if it is not.
    pub paused_for: Option<&'static str>,
}

/// A client session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionReport {
    /// Its client id.
    pub client_id: String,
    /// The user that it belongs to.
    pub user: Option<String>,
    /// The [id](ConnectionReport::id) of its connection, if it has one.
    pub connection: Option<String>,
    /// How long it outlives a connection; `u32::MAX` is for ever.
    pub expiry_s: u32,
    /// At most [`limits::REPORTED_SOURCES`](crate::limits::REPORTED_SOURCES) of them.
    pub subscriptions: Vec<Subscribe>,
    /// The messages that wait for it, or for its acknowledgement.
    pub backlog: u64,
}

/// A retained message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RetainedReport {
    /// Its topic.
    pub topic: String,
    /// The size of its payload.
    pub size: u64,
    /// The start of its payload: at most [`limits::PREVIEW_BYTES`](crate::limits::PREVIEW_BYTES).
    pub preview: Vec<u8>,
    /// When it was published, in milliseconds since 1970.
    pub published_at_ms: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_follow_each_other_to_the_end() {
        let page = |after: Option<&str>| {
            Page { after: after.map(Into::into), limit: 2 }.of(["d", "b", "a", "c"], |it| it)
        };
        assert_eq!(page(None), Paged { items: vec!["a", "b"], next: Some("b".into()) });
        assert_eq!(page(Some("b")), Paged { items: vec!["c", "d"], next: None });
    }
}
