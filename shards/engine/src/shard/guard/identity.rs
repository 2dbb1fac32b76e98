//! Which namespace and which user a client means, before any password is checked.

use trifurca_model::{
    Account, Claim, DEFAULT_NAMESPACE, Identity, Login, NamespaceId, Proof, Refusal, RefusalKind,
    Role,
};

use super::login::Admission;
use crate::Listener;
use crate::catalog::{Member, Tenant};
use crate::ids::ConnectionId;
use crate::shard::Shard;

/// What a login comes to, short of checking a password.
pub enum Standing {
    Admitted(Box<Admission>),
    /// It takes the password of this account, which may not exist.
    Claimed(String, Option<(NamespaceId, Member)>),
}

/// Why a login fails. The client is told the `refusal`, and only the log the `cause`.
pub struct Failure {
    pub namespace: NamespaceId,
    pub refusal: Refusal,
    pub cause: Option<String>,
}

impl Failure {
    pub fn told(namespace: NamespaceId, kind: RefusalKind, reason: &str) -> Self {
        Self { namespace, refusal: Refusal::new(kind, reason), cause: None }
    }

    pub fn untold(namespace: NamespaceId, cause: String) -> Self {
        let reason = "the user name, the namespace or the password is wrong";
        Self { cause: Some(cause), ..Self::told(namespace, RefusalKind::BadLogin, reason) }
    }
}

impl Shard {
    pub(super) fn standing_of(
        &mut self,
        id: ConnectionId,
        login: &Login,
    ) -> Result<Standing, Failure> {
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
        // `NAMESPACE:` alone chooses a namespace, and must not fall back to another.
        let bare = typed.strip_suffix(':').filter(|it| is_blank && !it.contains(':'));
        let (prefix, name) = bare.map_or(self.split_login(typed), |it| (Some(it), ""));
        let served = tunnel.and_then(|it| tenants.serving(it.server_name()?)).map(Tenant::name);
        let chosen =
            agree([listener.namespace.as_deref(), served, login.namespace.as_deref(), prefix]);
        let certificate = tunnel.filter(|_| is_blank).and_then(|tunnel| tunnel.client_name());
        let certified = certificate.as_deref().map(|it| self.split_certificate(listener, it));
        let fallback = certified.map_or(DEFAULT_NAMESPACE, |(home, _)| home);
        let wanted = chosen.map(|name| name.unwrap_or(fallback));
        let tenant = wanted.clone().and_then(|name| tenants.named(name)).map(|tenant| tenant.id);

        if !tenants.is_secured() {
            let namespace =
                tenant.map_err(|refusal| Failure { namespace: default, refusal, cause: None })?;
            return admit_unchecked(listener, &login.proof, namespace, name);
        }
        let (tenant, takes_guests) = (tenant.ok(), listener.namespace.is_none());
        let namespace = tenant.unwrap_or(default);
        let admit = |rights| Ok(Standing::Admitted(Admission::of(namespace, rights, None)));
        if let Some((home, name)) = certified {
            let may_enter = |it: &&Member| {
                Some(it.rights.home) == tenant
                    || (it.user.role == Role::BrokerAdmin && takes_guests && tenant.is_some())
            };
            let member =
                tenants.named(home).ok().and_then(|it| it.users.get(name)).filter(may_enter);
            let cause = || format!("its certificate, for {home}:{name:?}, is no user's there");
            return admit(&member.ok_or_else(|| Failure::untold(namespace, cause()))?.rights);
        }
        if !is_blank {
            let find = |id| {
                if takes_guests {
                    tenants.member_or_guest(id, name)
                } else {
                    tenants.member(id, name)
                }
            };
            let member = tenant.and_then(find).map(|member| (namespace, member.clone()));
            return Ok(Standing::Claimed(format!("{}:{name}", wanted.unwrap_or("?")), member));
        }
        match tenant.and_then(|id| tenants.anonymous(id)).filter(|_| listener.allows_anonymous) {
            _ if login.proof == Proof::Certificate => Err(Failure::told(
                namespace,
                RefusalKind::BadLogin,
                "it has shown no client certificate",
            )),
            _ if !name.is_empty() => {
                Err(Failure::untold(namespace, format!("no password for {name:?}")))
            }
            Some(rights) => admit(rights),
            None => Err(Failure::told(namespace, RefusalKind::Denied, "a login is required")),
        }
    }

    /// Whom the client of an HTTP request may mean.
    pub(in crate::shard) fn identify_claim(&self, claim: &Claim) -> Identity {
        let (tenants, listener) = (&self.catalog.tenants, self.listener(claim.listener));
        let served =
            claim.server_name.as_deref().and_then(|it| tenants.serving(it)).map(Tenant::name);
        let (dedicated, user) =
            (listener.namespace.as_deref(), claim.user.as_deref().unwrap_or_default());
        let account = |namespace: &str, name: &str| {
            let user = &tenants.named(namespace).ok()?.users.get(name)?.user;
            let (namespace, name) = (namespace.to_owned(), user.name.clone());
            Some(Account { namespace, name, role: user.role, secret: user.secret.clone() })
        };
        let is_guest = |it: &Account| it.role.is_broker_wide() && dedicated.is_none();
        let mut accounts = Vec::new();
        if claim.is_certified {
            let (home, name) = self.split_certificate(listener, user);
            let is_at_home = agree([dedicated, served, Some(home)]).is_ok();
            accounts.extend(account(home, name).filter(|it| is_at_home || is_guest(it)));
        } else if let (prefix, name) = self.split_login(user)
            && let Ok(chosen) = agree([dedicated, served, prefix])
        {
            let wanted = chosen.or(claim.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
            accounts.extend(account(wanted, name));
            let guest = account(DEFAULT_NAMESPACE, name).filter(is_guest);
            accounts.extend(guest.filter(|_| wanted != DEFAULT_NAMESPACE));
        }
        let is_open = !tenants.is_secured() && listener.is_local;
        Identity { is_open, confined_to: dedicated.or(served).map(Into::into), accounts }
    }

    fn listener(&self, index: u16) -> &Listener {
        &self.config.listeners[usize::from(index)]
    }

    /// The namespace that a login starts with, if that exists, and the rest.
    fn split_login<'a>(&self, login: &'a str) -> (Option<&'a str>, &'a str) {
        let split = login.split_once(':').filter(|it| self.catalog.tenants.named(it.0).is_ok());
        split.map_or((None, login), |(namespace, user)| (Some(namespace), user))
    }

    /// The namespace and the user of a certificate. Nothing that its client says may choose them,
    /// or it would be the user of that name in every namespace.
    fn split_certificate<'a>(&self, listener: &'a Listener, name: &'a str) -> (&'a str, &'a str) {
        let (prefix, user) = self.split_login(name);
        (prefix.or(listener.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE), user)
    }
}

fn admit_unchecked(
    listener: &Listener,
    proof: &Proof,
    namespace: NamespaceId,
    user: &str,
) -> Result<Standing, Failure> {
    let reason = match proof {
        _ if !listener.is_local && !listener.allows_anonymous => "the broker has no users",
        Proof::ScramFirst { .. } | Proof::ScramFinal { .. } => {
            "SCRAM needs a user, and the broker has none yet; use PLAIN, or create one"
        }
        _ => return Ok(Standing::Admitted(Admission::unchecked(namespace, user))),
    };
    Err(Failure::told(namespace, RefusalKind::BadLogin, reason))
}

/// The one namespace that all those name which name any.
fn agree<const N: usize>(names: [Option<&str>; N]) -> Result<Option<&str>, Refusal> {
    let first = names.into_iter().flatten().next();
    if names.into_iter().flatten().any(|name| Some(name) != first) {
        return Err(Refusal::new(RefusalKind::Denied, "the login names two different namespaces"));
    }
    Ok(first)
}
