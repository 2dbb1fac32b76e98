//! Who the client is, and what it says it understands.

use crate::codec::{Table, Value};
use crate::fault::{Code, Fault, Quoted};

/// Whom a client publishes as.
#[derive(Debug, Default)]
pub(super) enum User {
    /// It has given no name.
    #[default]
    Nobody,
    /// The login that it has given, which nothing has checked.
    Claimed(String),
    /// The name that it has proved, without a namespace.
    Admitted(String),
}

/// What the handshake tells of the client.
#[derive(Debug, Default)]
pub(super) struct Peer {
    pub user: User,
    /// It understands a `basic.cancel` from the server.
    pub hears_cancels: bool,
    /// It understands `connection.blocked`.
    pub hears_blocks: bool,
    /// It expects a `basic.qos` without `global` to reach the consumers that are running.
    pub resizes_consumers: bool,
}

impl Peer {
    pub fn new(properties: Table<'_>, login: Option<String>) -> Self {
        let can = |name| match properties.get("capabilities") {
            Some(Value::Table(all)) => all.get(name) == Some(Value::Bool(true)),
            _ => false,
        };
        Self {
            user: login.map_or(User::Nobody, User::Claimed),
            hears_cancels: can("consumer_cancel_notify"),
            hears_blocks: can("connection.blocked"),
            // Celery widens its prefetch for each task that it holds until later. It sets `global`
            // for that only if the broker is named RabbitMQ, so here such tasks would stall it.
            resizes_consumers: properties.get("product") == Some(Value::Text(b"py-amqp")),
        }
    }

    /// Checks that a message's `user_id` names its publisher.
    pub fn check_user_id(&self, user_id: &[u8]) -> Result<(), Fault> {
        let is_named = |name: &str| user_id == name.as_bytes();
        let publisher = match &self.user {
            User::Claimed(name) | User::Admitted(name) if is_named(name) => return Ok(()),
            User::Claimed(login) if login.split_once(':').is_some_and(|it| is_named(it.1)) => {
                return Ok(());
            }
            User::Claimed(name) | User::Admitted(name) => &format!("the user is {name:?}"),
            User::Nobody => "the connection has no user",
        };
        let reason = format!("user_id is {}, but {publisher}", Quoted(user_id));
        Err(Code::PreconditionFailed.because(reason))
    }
}
