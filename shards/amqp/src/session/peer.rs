//! Who the client says it is, and what it says it understands.

use crate::codec::{Table, Value};
use crate::fault::{Code, Fault, Quoted};

/// What `connection.start-ok` tells.
#[derive(Debug, Default)]
pub(super) struct Peer {
    pub user: String,
    /// It understands a `basic.cancel` from the server.
    pub hears_cancels: bool,
    /// It understands `connection.blocked`.
    pub hears_blocks: bool,
    /// It expects a `basic.qos` without `global` to reach the consumers that are running.
    pub resizes_consumers: bool,
}

impl Peer {
    pub fn new(properties: Table<'_>, mechanism: &[u8], response: &[u8]) -> Result<Self, Fault> {
        let can = |name| match properties.get("capabilities") {
            Some(Value::Table(all)) => all.get(name) == Some(Value::Bool(true)),
            _ => false,
        };
        Ok(Self {
            user: user(mechanism, response)?,
            hears_cancels: can("consumer_cancel_notify"),
            hears_blocks: can("connection.blocked"),
            // Celery widens its prefetch for each task that it holds until later. It sets `global`
            // for that only if the broker is named RabbitMQ, so here such tasks would stall it.
            resizes_consumers: properties.get("product") == Some(Value::Text(b"py-amqp")),
        })
    }

    /// Checks that a message's `user_id` is the login, with or without its namespace.
    pub fn check_user_id(&self, user_id: &[u8]) -> Result<(), Fault> {
        let login = &self.user;
        let name = login.split_once(':').map_or(&**login, |(_, name)| name);
        if user_id == login.as_bytes() || user_id == name.as_bytes() {
            return Ok(());
        }
        let reason = format!("user_id is {}, but the login was {login:?}", Quoted(user_id));
        Err(Code::PreconditionFailed.because(reason))
    }
}

/// The user that a SASL response names.
fn user(mechanism: &[u8], response: &[u8]) -> Result<String, Fault> {
    let user = match mechanism {
        b"PLAIN" => match *response.splitn(3, |&byte| byte == 0).collect::<Vec<_>>() {
            [_authorization, user, _password] => Some(user),
            _ => None,
        },
        b"AMQPLAIN" => match Table::parse(response).ok().and_then(|table| table.get("LOGIN")) {
            Some(Value::Text(user)) => Some(user),
            _ => None,
        },
        _ => {
            let reason =
                format!("mechanism {} is not supported: use PLAIN or AMQPLAIN", Quoted(mechanism));
            return Err(Code::CommandInvalid.because(reason));
        }
    };
    user.and_then(|user| String::from_utf8(user.to_vec()).ok()).ok_or_else(|| {
        Code::AccessRefused.because(format!("the {} response is malformed", Quoted(mechanism)))
    })
}
