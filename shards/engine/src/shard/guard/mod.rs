//! Letting clients in, and holding them to their rules. What the rules mean is in [`crate::access`].
//!
//! | Module | Job |
//! |---|---|
//! | `identity`, `login` | whom a client means, and letting it in |
//! | `messages` | publishing and subscribing |
//! | `requests` | what is asked about destinations and groups |
//! | `wiring` | destinations that move messages by themselves |
//! | `review` | what becomes of live clients when users change |

mod identity;
mod login;
mod messages;
mod requests;
mod review;
mod wiring;

use trifurca_model::{Refusal, RefusalKind};

pub use self::login::{Admission, Examination};
pub use self::requests::{STREAM, Verb};
use super::Shard;
use super::tasks::Requester;
use crate::access::Judge;
use crate::ids::ConnectionId;

impl Shard {
    /// `None` if no rule binds the connection, or it has gone.
    #[inline]
    fn judge(&self, id: ConnectionId) -> Option<Judge<'_>> {
        let connection = self.connections.get(id)?;
        let rights = connection.rights.as_ref()?;
        let client_id = || Some(self.clients[connection.client?].client_id());
        Some(self.catalog.tenants.judge(connection.namespace(), rights, client_id))
    }

    fn judge_of(&self, requester: Requester) -> Option<Judge<'_>> {
        if let Requester::Connection(id) = requester { self.judge(id) } else { None }
    }

    /// Makes a `check` if rules bind the requester, and notes a denial.
    fn rule(
        &mut self,
        requester: Requester,
        check: impl FnOnce(&Self, Judge<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Requester::Connection(id) = requester else { return Ok(()) };
        let result = self.judge(id).map_or(Ok(()), |judge| check(self, judge));
        if let Err(refusal @ Refusal { kind: RefusalKind::Denied, .. }) = &result {
            self.note_denial(id, refusal);
        }
        result
    }

    /// Counts and logs what a connection has been denied.
    #[cold]
    fn note_denial(&mut self, id: ConnectionId, refusal: &Refusal) {
        let connection = &mut self.connections[id];
        self.books[connection.namespace()].status.denied += 1;
        connection.warn(format_args!("denied: {refusal}"));
    }
}
