//! Logging in: finding the namespace and the user, having the proof checked, and keeping the quota.

use std::sync::Arc;

use trifurca_model::{
    Account, Claim, DEFAULT_NAMESPACE, Finding, Identity, Inquiry, Login, NamespaceId, Proof,
    Refusal, RefusalKind, Reply, Secret,
};

use crate::Listener;
use crate::access::Rights;
use crate::catalog::{Action, Member, Proposal, Tenancy, Tenant, WRITER};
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

/// What a login comes to, short of checking a password.
enum Standing {
    Admitted(Box<Admission>),
    /// It takes the password of this account, which may not exist.
    Claimed(String, Option<(NamespaceId, Member)>),
}

/// Why a login fails. The client is told the `refusal`, and only the log the `cause`.
struct Failure {
    namespace: NamespaceId,
    refusal: Refusal,
    cause: Option<String>,
}

impl Failure {
    fn told(namespace: NamespaceId, kind: RefusalKind, reason: &str) -> Self {
        Self { namespace, refusal: Refusal::new(kind, reason), cause: None }
    }

    fn untold(namespace: NamespaceId, cause: String) -> Self {
        let reason = "the user name, the namespace or the password is wrong";
        Self { cause: Some(cause), ..Self::told(namespace, RefusalKind::BadLogin, reason) }
    }
}

impl Admission {
    fn of(namespace: NamespaceId, rights: &Arc<Rights>, server_final: Option<String>) -> Box<Self> {
        let user = rights.user.clone();
        let named = |user: &str| Reply::Admitted { user: user.into(), server_final };
        let reply = user.as_deref().map_or(Reply::Done, named);
        Box::new(Self { namespace, user, rights: Some(rights.clone()), reply })
    }
}

impl Shard {
    pub(in crate::shard) fn log_in(&mut self, id: ConnectionId, login: Login) {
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

    /// Whom the client of an HTTP request may mean.
    pub(in crate::shard) fn identify_claim(&self, claim: &Claim) -> Identity {
        let (tenants, listener) = (&self.catalog.tenants, self.listener(claim.listener));
        let served = claim.server_name.as_deref().and_then(|name| tenants.serving(name));
        let confined_to =
            listener.namespace.clone().or(served.map(|it| it.definition.name.clone()));
        let account = |tenant: &Tenant, name: &str| {
            let user = &tenant.users.get(name)?.user;
            let (namespace, name) = (tenant.definition.name.clone(), user.name.clone());
            Some(Account { namespace, name, role: user.role, secret: user.secret.clone() })
        };
        let (prefix, name) = self.split_login(claim.user.as_deref().unwrap_or_default());
        let mut accounts = Vec::new();
        if let Ok(chosen) = agree([listener.namespace.as_deref(), served.map(Tenant::name), prefix])
        {
            let wanted = chosen.or(claim.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
            accounts.extend(tenants.named(wanted).ok().and_then(|it| account(it, name)));
            if wanted != DEFAULT_NAMESPACE && listener.namespace.is_none() {
                let default = tenants.get(NamespaceId::DEFAULT).and_then(|it| account(it, name));
                accounts.extend(default.filter(|it| it.role.is_broker_wide()));
            }
        }
        Identity { is_open: !tenants.is_secured() && listener.is_local, confined_to, accounts }
    }

    fn listener(&self, index: u16) -> &Listener {
        &self.config.listeners[usize::from(index)]
    }

    /// The namespace that a login starts with, if that exists, and the rest.
    fn split_login<'a>(&self, login: &'a str) -> (Option<&'a str>, &'a str) {
        let split = login.split_once(':').filter(|it| self.catalog.tenants.named(it.0).is_ok());
        split.map_or((None, login), |(namespace, user)| (Some(namespace), user))
    }

    fn standing_of(&mut self, id: ConnectionId, login: &Login) -> Result<Standing, Failure> {
        let listener = self.connections[id].greeting().listener;
        let (tenants, listener) = (&self.catalog.tenants, self.listener(listener));
        let (tunnel, default) = (self.connections[id].tunnel(), NamespaceId::DEFAULT);
        if listener.requires_tls && tunnel.is_none() {
            return Err(Failure::told(default, RefusalKind::Denied, "this listener requires TLS"));
        }
        let typed = login.user.as_deref().unwrap_or_default();
        let is_blank = match &login.proof {
            Proof::Password(password) => {
                password.0.is_empty() && (typed.is_empty() || typed.ends_with(':'))
            }
            proof => matches!(proof, Proof::None | Proof::Certificate),
        };
        let certified = tunnel.filter(|_| is_blank).and_then(|tunnel| tunnel.client_name());
        // `NAMESPACE:` alone chooses a namespace, and must not fall back to another.
        let bare = typed.strip_suffix(':').filter(|it| is_blank && !it.contains(':'));
        let (prefix, typed_name) = bare.map_or(self.split_login(typed), |it| (Some(it), ""));
        let (certified_prefix, name) =
            certified.as_deref().map_or((None, typed_name), |it| self.split_login(it));
        let served = tunnel.and_then(|it| tenants.serving(it.server_name()?)).map(Tenant::name);
        let named = [
            listener.namespace.as_deref(),
            served,
            login.namespace.as_deref(),
            prefix,
            certified_prefix,
        ];
        let wanted = agree(named).map(|name| name.unwrap_or(DEFAULT_NAMESPACE));
        let tenant = wanted.clone().and_then(|name| tenants.named(name));

        if !tenants.is_secured() {
            let namespace =
                tenant.map_err(|refusal| Failure { namespace: default, refusal, cause: None })?.id;
            let refused = |reason| Err(Failure::told(namespace, RefusalKind::BadLogin, reason));
            return match login.proof {
                _ if !listener.is_local && !listener.allows_anonymous => {
                    refused("the broker has no users")
                }
                Proof::ScramFirst { .. } | Proof::ScramFinal { .. } => refused(
                    "SCRAM needs a user, and the broker has none yet; use PLAIN, or create one",
                ),
                _ => {
                    let user = (!name.is_empty()).then(|| name.into());
                    Ok(Standing::Admitted(
                        Admission { namespace, user, rights: None, reply: Reply::Done }.into(),
                    ))
                }
            };
        }

        let may_be_guest = listener.namespace.is_none() && certified_prefix.is_none();
        let member = tenant.as_ref().ok().and_then(|&&Tenant { id, .. }| {
            let own = tenants.member(id, name);
            Some((id, if may_be_guest { tenants.member_or_guest(id, name) } else { own }?))
        });
        if !is_blank {
            let account = format!("{}:{name}", wanted.unwrap_or("?"));
            return Ok(Standing::Claimed(account, member.map(|(id, member)| (id, member.clone()))));
        }
        let namespace = tenant.as_ref().map_or(default, |tenant| tenant.id);
        let anonymous =
            tenants.anonymous(namespace).filter(|_| listener.allows_anonymous && tenant.is_ok());
        match (certified.is_some(), member, anonymous) {
            (true, Some((_, member)), _) => {
                Ok(Standing::Admitted(Admission::of(namespace, &member.rights, None)))
            }
            (true, None, _) => {
                Err(Failure::untold(namespace, format!("no user {name:?} for its certificate")))
            }
            _ if login.proof == Proof::Certificate => Err(Failure::told(
                namespace,
                RefusalKind::BadLogin,
                "it has shown no client certificate",
            )),
            _ if !name.is_empty() => {
                Err(Failure::untold(namespace, format!("no password for {name:?}")))
            }
            (_, _, Some(rights)) => Ok(Standing::Admitted(Admission::of(namespace, rights, None))),
            _ => Err(Failure::told(namespace, RefusalKind::Denied, "a login is required")),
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

/// The one namespace that all those name which name any.
fn agree<const N: usize>(names: [Option<&str>; N]) -> Result<Option<&str>, Refusal> {
    let first = names.into_iter().flatten().next();
    if names.into_iter().flatten().any(|name| Some(name) != first) {
        return Err(Refusal::new(RefusalKind::Denied, "the login names two different namespaces"));
    }
    Ok(first)
}
