//! A client that has been identified, and what its role allows.

use trifurca_model::{Account, DEFAULT_NAMESPACE, Role};

use crate::api::error::Error;
use crate::api::json::Session;
use crate::api::server::Party;

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Not even a login.
    Nothing,
    Login,
    Monitor,
    Admin,
    BrokerMonitor,
    BrokerAdmin,
}

impl Need {
    /// The roles that meet it.
    pub fn roles(self) -> impl Iterator<Item = Role> {
        Role::ALL.into_iter().filter(move |&role| match self {
            Self::Nothing | Self::Login => true,
            Self::Monitor => role != Role::Client,
            Self::Admin => role.is_admin(),
            Self::BrokerMonitor => role.is_broker_wide(),
            Self::BrokerAdmin => role == Role::BrokerAdmin,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    who: Who,
    /// Never over the whole broker where it is confined.
    role: Role,
    confined_to: Option<String>,
}

#[derive(Clone, Debug)]
enum Who {
    /// Whoever runs the broker, through its configuration.
    Operator,
    /// Anybody, since the broker has never had a user.
    Anybody,
    User {
        namespace: String,
        name: String,
    },
}

impl Caller {
    pub fn operator() -> Self {
        Self::new(Who::Operator, Role::BrokerAdmin, None)
    }

    pub(super) fn anybody(confined_to: Option<String>) -> Self {
        Self::new(Who::Anybody, Role::BrokerAdmin, confined_to)
    }

    pub(super) fn user(account: Account, confined_to: Option<String>) -> Self {
        let Account { namespace, name, role, .. } = account;
        Self::new(Who::User { namespace, name }, role, confined_to)
    }

    fn new(who: Who, role: Role, confined_to: Option<String>) -> Self {
        let role = match role {
            Role::BrokerAdmin if confined_to.is_some() => Role::Admin,
            Role::BrokerMonitor if confined_to.is_some() => Role::Monitor,
            role => role,
        };
        Self { who, role, confined_to }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// Whether it got in only because the broker has never had a user.
    pub fn is_anybody(&self) -> bool {
        matches!(self.who, Who::Anybody)
    }

    /// `NAMESPACE:USER`, if it is a user.
    pub fn account(&self) -> Option<String> {
        match &self.who {
            Who::User { namespace, name } => Some(format!("{namespace}:{name}")),
            Who::Operator | Who::Anybody => None,
        }
    }

    /// Its name, if it is a user of `namespace`.
    pub fn name_in(&self, namespace: &str) -> Option<&str> {
        match &self.who {
            Who::User { namespace: own, name } if own == namespace => Some(name),
            _ => None,
        }
    }

    /// The one namespace that it reaches, unless it reaches all.
    pub fn only_namespace(&self) -> Option<&str> {
        (!self.role.is_broker_wide()).then(|| self.confined_to.as_deref().unwrap_or(self.home()))
    }

    pub fn reaches(&self, namespace: &str) -> bool {
        self.only_namespace().is_none_or(|only| only == namespace)
    }

    /// The refusal is the same whether or not there is such a namespace.
    pub fn check_reach(&self, namespace: &str) -> Result<(), Error> {
        match self.only_namespace() {
            Some(only) if only != namespace => {
                Err(Error::forbidden(format!("this login reaches only the namespace {only:?}")))
            }
            _ => Ok(()),
        }
    }

    pub fn check(&self, need: Need) -> Result<(), Error> {
        if need.roles().any(|role| role == self.role) {
            return Ok(());
        }
        let roles = need.roles().map(Role::name).collect::<Vec<_>>().join(" or ");
        let here = if self.confined_to.is_some() { " at this address" } else { "" };
        Err(Error::forbidden(format!(
            "this needs the role {roles}, and the login's role{here} is {}",
            self.role
        )))
    }

    pub(super) fn party(&self) -> Party {
        self.only_namespace().map_or(Party::Operator, |only| Party::Tenant(only.into()))
    }

    fn home(&self) -> &str {
        match &self.who {
            Who::User { namespace, .. } => namespace,
            Who::Operator | Who::Anybody => DEFAULT_NAMESPACE,
        }
    }
}

impl From<Caller> for Session {
    fn from(caller: Caller) -> Self {
        Self {
            user: caller.name_in(caller.home()).map(Into::into),
            namespace: caller.only_namespace().unwrap_or(caller.home()).into(),
            role: caller.role,
            is_open: caller.is_anybody(),
            confined_to: caller.confined_to,
        }
    }
}
