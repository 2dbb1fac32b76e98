//! From what an operator asks about namespaces and users to the changes that it takes.

use trifurca_model::{
    ANONYMOUS_USER, DEFAULT_NAMESPACE, Namespace, NamespaceId, Refusal, RefusalKind, Role, Rules,
    Secret, User,
};

use super::{Catalog, Change, Tenant};

/// Most are as the [`AdminRequest`](trifurca_model::AdminRequest) of the same name.
#[derive(Debug)]
pub enum Tenancy {
    CreateNamespace(Namespace),
    UpdateNamespace(Namespace),
    DeleteNamespace,
    CreateUser(User),
    UpdateUser {
        name: String,
        role: Option<Role>,
        rules: Option<Rules>,
        secret: Option<Option<Secret>>,
    },
    DeleteUser(String),
    /// Replaces an imported secret, unless the password has been changed meanwhile.
    Rehash {
        name: String,
        from: Secret,
        to: Secret,
    },
}

impl Tenancy {
    pub(super) fn decide(self, catalog: &Catalog, tenant: &Tenant) -> Result<Vec<Change>, Refusal> {
        let taken =
            |what| Refusal::new(RefusalKind::AlreadyExists, format!("{what} exists already"));
        let find = |name: &str| {
            let missing = || Refusal::new(RefusalKind::NotFound, format!("no user {name:?}"));
            tenant.users.get(name).map(|it| User::clone(&it.user)).ok_or_else(missing)
        };
        let change = match self {
            Self::CreateNamespace(it) if catalog.tenants.named(&it.name).is_ok() => {
                return Err(taken(format!("namespace {:?}", it.name)));
            }
            Self::CreateNamespace(it) => put_namespace(catalog, catalog.tenants.next_id(), it)?,
            Self::UpdateNamespace(it) => {
                put_namespace(catalog, catalog.tenants.named(&it.name)?.id, it)?
            }
            Self::DeleteNamespace => return delete_namespace(catalog, tenant.id),
            Self::CreateUser(user) if tenant.users.contains_key(&user.name) => {
                return Err(taken(format!("user {:?}", user.name)));
            }
            Self::CreateUser(user) => put_user(catalog, tenant, user)?,
            Self::UpdateUser { name, role, rules, secret } => {
                let was = find(&name)?;
                let (role, rules) = (role.unwrap_or(was.role), rules.unwrap_or(was.rules));
                let secret = secret.unwrap_or(was.secret);
                put_user(catalog, tenant, User { name, role, rules, secret })?
            }
            Self::DeleteUser(name) => Change::DeleteUser(tenant.id, find(&name)?.name),
            Self::Rehash { name, from, to } => match find(&name)? {
                user if user.secret != Some(from) => return Ok(Vec::new()),
                user => Change::User(tenant.id, User { secret: Some(to), ..user }.into()),
            },
        };
        Ok(vec![change])
    }
}

fn put_namespace(
    catalog: &Catalog,
    id: NamespaceId,
    definition: Namespace,
) -> Result<Change, Refusal> {
    definition.check()?;
    let is_taken = |name: &&String| catalog.tenants.serving(name).is_some_and(|it| it.id != id);
    match definition.server_names.iter().find(is_taken) {
        Some(name) => Err(precondition(format!("another namespace has the server name {name:?}"))),
        None => Ok(Change::Namespace { id, definition }),
    }
}

fn delete_namespace(catalog: &Catalog, id: NamespaceId) -> Result<Vec<Change>, Refusal> {
    if id == NamespaceId::DEFAULT {
        return Err(precondition(format!("the namespace {DEFAULT_NAMESPACE:?} always exists")));
    }
    let entries = catalog.entries_of(id).map(|entry| Change::Delete(entry.id));
    Ok(entries.chain([Change::DeleteNamespace(id)]).collect())
}

fn put_user(catalog: &Catalog, tenant: &Tenant, user: User) -> Result<Change, Refusal> {
    user.check()?;
    let invalid = |reason: String| Err(Refusal::new(RefusalKind::Invalid, reason));
    if user.role.is_broker_wide() && tenant.id != NamespaceId::DEFAULT {
        invalid(format!("a {} is a user of the namespace {DEFAULT_NAMESPACE:?}", user.role))
    } else if user.name == ANONYMOUS_USER && (user.role != Role::Client || user.secret.is_some()) {
        invalid(format!(
            "the user {ANONYMOUS_USER:?} stands for clients with no login, so it has no role and \
             no password"
        ))
    } else if !catalog.tenants.is_secured() && user.role != Role::BrokerAdmin {
        Err(precondition(format!(
            "logins are required from the first user on, so that must be a broker-admin in the \
             namespace {DEFAULT_NAMESPACE:?}"
        )))
    } else if let Some(conflict) = tenant.owners.conflict(&user.name, &user.rules) {
        Err(precondition(conflict))
    } else {
        Ok(Change::User(tenant.id, user.into()))
    }
}

fn precondition(reason: String) -> Refusal {
    Refusal::new(RefusalKind::Precondition, reason)
}
