//! Logging in: having the proof checked, and keeping the quota.

use std::sync::Arc;

use trifurca_model::{Finding, Inquiry, Login, NamespaceId, Refusal, RefusalKind, Reply, Secret};

use super::identity::{Failure, Standing};
use crate::access::Rights;
use crate::catalog::{Action, Proposal, Tenancy, WRITER};
use crate::ids::ConnectionId;
use crate::mesh::{Call, Control};
use crate::shard::Shard;
use crate::shard::quotas::KEEPER;
use crate::shard::tasks::{Requester, Work};

/// A login whose proof is being checked, and the secret that it is checked against.
#[derive(Debug)]
pub struct Examination {
    login: Login,
    secret: Option<Secret>,
}

/// What a connection is given as it enters.
#[derive(Debug)]
pub struct Admission {
    namespace: NamespaceId,
    user: Option<Arc<str>>,
    rights: Option<Arc<Rights>>,
    reply: Reply,
}

impl Admission {
    /// That to a broker with no users yet.
    pub(super) fn unchecked(namespace: NamespaceId, user: &str) -> Box<Self> {
        let user = (!user.is_empty()).then(|| user.into());
        Box::new(Self { namespace, user, rights: None, reply: Reply::Done })
    }

    pub(super) fn of(
        namespace: NamespaceId,
        rights: &Arc<Rights>,
        server_final: Option<String>,
    ) -> Box<Self> {
        let user = rights.user.clone();
        let named = |user: &str| Reply::Admitted { user: user.into(), server_final };
        let reply = user.as_deref().map_or(Reply::Done, named);
        Box::new(Self { namespace, user, rights: Some(rights.clone()), reply })
    }
}

impl Shard {
    pub(in crate::shard) fn log_in(&mut self, id: ConnectionId, login: Login) {
        if self.connections[id].greeting().is_surplus {
            let reason = "the broker has all the connections that its open-file limit allows";
            let failure = Failure::told(NamespaceId::DEFAULT, RefusalKind::Busy, reason);
            return self.refuse_login(id, failure);
        }
        match self.standing_of(id, &login) {
            Err(failure) => self.refuse_login(id, failure),
            Ok(Standing::Admitted(admission)) => self.admit_login(id, admission),
            Ok(Standing::Claimed(account, member)) => {
                let (connection, proof) = (&mut self.connections[id], login.proof.clone());
                let secret = member.and_then(|(_, member)| member.user.secret.clone());
                let peer = connection.peer.ip().to_canonical();
                self.inquiries.push((id, Inquiry { peer, account, secret: secret.clone(), proof }));
                connection.greeting().examination = Some(Examination { login, secret }.into());
            }
        }
    }

    /// Takes the result of a [`Host::verify`](crate::Host::verify).
    pub fn on_finding(&mut self, id: ConnectionId, finding: Finding) {
        let open = self.connections.get_mut(id).filter(|_| !self.lifecycle.is_stopping());
        let Some(examination) = open.and_then(|it| it.greeting().examination.take()) else {
            return;
        };
        let Examination { login, secret } = *examination;
        let (account, member) = match self.standing_of(id, &login) {
            Ok(Standing::Claimed(account, member)) => (account, member),
            _ => return self.log_in(id, login),
        };
        let named = account.split_once(':').and_then(|it| self.catalog.tenants.named(it.0).ok());
        let namespace =
            member.as_ref().map(|it| it.0).or(named.map(|it| it.id)).unwrap_or_default();
        match (finding, member) {
            (Finding::Challenge(text), _) => {
                self.reply_to_connection(id, Ok(Reply::Challenge(text)))
            }
            (Finding::Throttled, _) => {
                let reason = "too many logins have failed or are waiting; try again later";
                self.refuse_login(id, Failure::told(namespace, RefusalKind::Busy, reason))
            }
            (_, None) => {
                self.refuse_login(id, Failure::untold(namespace, format!("no user {account:?}")))
            }
            // The password has been changed meanwhile.
            (_, Some((_, member))) if member.user.secret != secret => self.log_in(id, login),
            (Finding::Wrong, _) => {
                let cause = format!("a wrong password for {account:?}");
                self.refuse_login(id, Failure::untold(namespace, cause))
            }
            (Finding::Right { server_final, rehashed }, Some((_, member))) => {
                if let Some((from, to)) = secret.zip(rehashed) {
                    let rehash = Tenancy::Rehash { name: member.user.name.clone(), from, to };
                    let (namespace, action) = (member.rights.home, Action::Tenancy(rehash.into()));
                    let call = Call::Propose(Proposal { namespace, user: None, action });
                    self.start_call(Work::Reply(Requester::Nobody, Ok(Reply::Done)), WRITER, call);
                }
                self.admit_login(id, Admission::of(namespace, &member.rights, server_final))
            }
        }
    }

    /// The keeper of quotas has counted the connection, or has refused it.
    pub(in crate::shard) fn finish_admission(
        &mut self,
        id: ConnectionId,
        Admission { namespace, user, rights, reply }: Admission,
        counted: Result<(), Refusal>,
    ) {
        match (self.connections.get_mut(id), counted) {
            (None, Err(_)) => {}
            (None, Ok(())) => self.outbox.control(KEEPER, Control::Presence(namespace, -1)),
            (Some(_), Err(refusal)) => {
                self.refuse_login(id, Failure { namespace, refusal, cause: None })
            }
            (Some(connection), Ok(())) => {
                connection.log_in(namespace, self.now.wall_ms);
                (connection.user, connection.rights) = (user, rights);
                self.books[namespace].status.connections += 1;
                // Its user may have changed while it waited.
                if self.review_connection(id) {
                    self.reply_to_connection(id, Ok(reply));
                }
            }
        }
    }

    fn admit_login(&mut self, id: ConnectionId, admission: Box<Admission>) {
        let namespace = admission.namespace;
        if self.quotas_of(namespace).connections.is_some() {
            self.start_call(Work::Admit(id, admission, Ok(())), KEEPER, Call::Admit(namespace));
        } else {
            self.outbox.control(KEEPER, Control::Presence(namespace, 1));
            self.finish_admission(id, *admission, Ok(()));
        }
    }

    fn refuse_login(&mut self, id: ConnectionId, Failure { namespace, refusal, cause }: Failure) {
        self.books[namespace].status.logins_refused += 1;
        if let Some(cause) = cause {
            self.connections[id].warn(format_args!("login refused: {cause}"));
        }
        self.reply_to_connection(id, Err(refusal));
    }
}
