//! The catalog's namespaces, each with its users.

use std::collections::BTreeMap;
use std::sync::Arc;

use trifurca_model::{ANONYMOUS_USER, Namespace, NamespaceId, Refusal, RefusalKind, Role, User};

use super::Change;
use crate::access::{Judge, Owners, Rights};

#[derive(Clone, Debug)]
pub struct Tenant {
    pub id: NamespaceId,
    pub definition: Namespace,
    pub users: BTreeMap<String, Member>,
    pub owners: Owners,
}

impl Tenant {
    pub fn name(&self) -> &str {
        &self.definition.name
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub user: Arc<User>,
    pub rights: Arc<Rights>,
}

#[derive(Clone, Debug)]
pub struct Tenants {
    /// By id, with a place for each that was ever given out.
    table: Vec<Option<Box<Tenant>>>,
    names: BTreeMap<String, NamespaceId>,
    server_names: BTreeMap<String, NamespaceId>,
    /// A user has been created, now or at some time.
    is_secured: bool,
    unlimited: Arc<Rights>,
    /// Those of a namespace that has just been deleted.
    no_owners: Owners,
}

impl Default for Tenants {
    fn default() -> Self {
        let (table, names, server_names, no_owners) = Default::default();
        let unlimited = Rights::of_nobody_in_particular().into();
        Self { table, names, server_names, is_secured: false, unlimited, no_owners }
    }
}

impl Tenants {
    pub fn is_secured(&self) -> bool {
        self.is_secured
    }

    pub fn next_id(&self) -> NamespaceId {
        NamespaceId(self.table.len() as u32)
    }

    #[inline]
    pub fn get(&self, id: NamespaceId) -> Option<&Tenant> {
        self.table.get(id.0 as usize)?.as_deref()
    }

    pub fn named(&self, name: &str) -> Result<&Tenant, Refusal> {
        let missing =
            || Refusal::new(RefusalKind::UnknownNamespace, format!("no namespace {name:?}"));
        self.names.get(name).and_then(|&id| self.get(id)).ok_or_else(missing)
    }

    pub fn serving(&self, server_name: &str) -> Option<&Tenant> {
        self.get(*self.server_names.get(server_name)?)
    }

    /// By name.
    pub fn all(&self) -> impl Iterator<Item = &Tenant> {
        self.names.values().filter_map(|&id| self.get(id))
    }

    pub fn member(&self, namespace: NamespaceId, name: &str) -> Option<&Member> {
        self.get(namespace)?.users.get(name)
    }

    /// The user of that name in a namespace, or else the broker's administrator of that name.
    pub fn member_or_guest(&self, namespace: NamespaceId, name: &str) -> Option<&Member> {
        let guest = || self.member(NamespaceId::DEFAULT, name);
        self.member(namespace, name)
            .or_else(|| guest().filter(|it| it.user.role == Role::BrokerAdmin))
    }

    /// The rights of a client with no login, where a listener lets those in.
    pub fn anonymous(&self, namespace: NamespaceId) -> Option<&Arc<Rights>> {
        let own = self.member(namespace, ANONYMOUS_USER).map(|it| &it.rights);
        own.or((namespace == NamespaceId::DEFAULT).then_some(&self.unlimited))
    }

    /// What has become of rights that a client was given in a namespace, if they still let it in.
    pub fn renew(&self, namespace: NamespaceId, rights: &Rights) -> Option<&Arc<Rights>> {
        self.get(namespace)?;
        let Some(name) = &rights.user else { return self.anonymous(namespace) };
        let member = self.member(rights.home, name)?;
        (rights.home == namespace || member.user.role == Role::BrokerAdmin)
            .then_some(&member.rights)
    }

    /// `client_id` is called only if a rule depends on it.
    #[inline]
    pub fn judge<'a>(
        &'a self,
        namespace: NamespaceId,
        rights: &'a Rights,
        client_id: impl FnOnce() -> Option<&'a str>,
    ) -> Judge<'a> {
        let owners = self.get(namespace).map_or(&self.no_owners, |it| &it.owners);
        let client_id = rights.names_client().then(client_id).flatten();
        Judge { rights, namespace, owners, client_id }
    }

    /// For somebody whom no rule binds, and who owns nothing.
    pub fn judge_by_owners(&self, namespace: NamespaceId) -> Judge<'_> {
        self.judge(namespace, &self.unlimited, || None)
    }

    pub(super) fn put(&mut self, id: NamespaceId, definition: Namespace) {
        let (users, owners) = self.remove(id).map(|it| (it.users, it.owners)).unwrap_or_default();
        self.names.insert(definition.name.clone(), id);
        self.server_names.extend(definition.server_names.iter().map(|name| (name.clone(), id)));
        self.table[id.0 as usize] = Some(Box::new(Tenant { id, definition, users, owners }));
    }

    pub(super) fn remove(&mut self, id: NamespaceId) -> Option<Box<Tenant>> {
        self.restate(id.0 + 1, false);
        let tenant = self.table[id.0 as usize].take()?;
        self.names.remove(&tenant.definition.name);
        tenant.definition.server_names.iter().for_each(|name| _ = self.server_names.remove(name));
        Some(tenant)
    }

    /// Replaces a user, or with no `user` removes it.
    pub(super) fn set_user(&mut self, id: NamespaceId, name: &str, user: Option<Arc<User>>) {
        self.is_secured = true;
        let Some(Some(tenant)) = self.table.get_mut(id.0 as usize) else { return };
        tenant.users.remove(name).into_iter().for_each(|it| tenant.owners.release(&it.user.rules));
        if let Some(user) = user {
            let rights = Arc::new(Rights::of(id, &user));
            tenant.owners.claim(rights.user.as_ref().expect("a user has a name"), &user.rules);
            tenant.users.insert(name.into(), Member { user, rights });
        }
    }

    /// Takes in what outlasts the namespaces and users that brought it about.
    pub(super) fn restate(&mut self, namespaces: u32, is_secured: bool) {
        self.table.resize_with(self.table.len().max(namespaces as usize), || None);
        self.is_secured |= is_secured;
    }

    /// The changes that rebuild them.
    pub(super) fn snapshot(&self) -> impl Iterator<Item = Change> {
        let past = Change::Past { namespaces: self.next_id().0, is_secured: self.is_secured };
        let tenants = self.all().flat_map(|&Tenant { id, ref definition, ref users, .. }| {
            let users = users.values().map(move |it| Change::User(id, it.user.clone()));
            [Change::Namespace { id, definition: definition.clone() }].into_iter().chain(users)
        });
        [past].into_iter().chain(tenants)
    }
}
