//! The catalog: which namespaces, users and destinations exist, and where they live.
//!
//! Every shard has a copy. The [`Writer`] on the first shard decides each change, makes it
//! durable, and then has every copy apply it.

mod entry;
mod log;
mod proposal;
mod rules;
mod tenancy;
mod tenant;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use trifurca_model::{
    Binding, Definition, DestinationId, ExchangeSettings, Kind, NamespaceId, REPLAY_LOG, Refusal,
    RefusalKind, Settings, ShardId, exchange,
};

pub use self::entry::{Change, Entry};
pub use self::log::Log;
pub use self::proposal::{Action, Proposal};
pub use self::rules::is_scratch;
pub use self::tenancy::Tenancy;
pub use self::tenant::{Member, Tenant, Tenants};
pub use self::writer::{WRITER, Writer};
use crate::IdMap;
use crate::ids::{ConnectionRef, Growth, LaneId};

/// Each namespace has this many ids for its built-in exchanges, all below those of the first epoch.
const BUILT_IN_IDS: u64 = 256;

/// One copy of the catalog.
#[derive(Clone, Debug)]
pub struct Catalog {
    shards: u16,
    /// How many changes it has applied; comparable between the copies of one run.
    version: u64,
    growth: Growth,
    /// How often the broker has started on this data directory.
    epoch: u64,
    /// As many as the most shards that the broker has ever run with.
    lanes: u16,
    pub tenants: Tenants,
    entries: IdMap<DestinationId, Entry>,
    names: BTreeMap<(NamespaceId, Kind), BTreeMap<String, DestinationId>>,
    exclusive: BTreeSet<(ConnectionRef, DestinationId)>,
    /// By exchange: the destinations that have a binding from it.
    bound: BTreeMap<NamespaceId, BTreeMap<String, BTreeSet<DestinationId>>>,
}

impl Catalog {
    pub fn new(shards: u16) -> Self {
        Self {
            shards,
            version: 0,
            growth: Growth::default(),
            epoch: 0,
            lanes: 0,
            tenants: Tenants::default(),
            entries: IdMap::default(),
            names: BTreeMap::new(),
            exclusive: BTreeSet::new(),
            bound: BTreeMap::new(),
        }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    #[inline]
    pub fn growth(&self) -> Growth {
        self.growth
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn lane_count(&self) -> u16 {
        self.lanes
    }

    /// The lanes that `shard` owns.
    pub fn lanes_of(&self, shard: ShardId) -> impl Iterator<Item = LaneId> + use<> {
        (shard.0..self.lanes).step_by(self.shards.into()).map(LaneId)
    }

    #[inline]
    pub fn get(&self, id: DestinationId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub fn named(&self, namespace: NamespaceId, kind: Kind, name: &str) -> Option<&Entry> {
        self.get(*self.names.get(&(namespace, kind))?.get(name)?)
    }

    /// The destination that `user` may use under that name. `None` is an administrator.
    pub fn find(
        &self,
        namespace: NamespaceId,
        kind: Kind,
        name: &str,
        user: Option<ConnectionRef>,
    ) -> Result<&Entry, Refusal> {
        let entry = self.named(namespace, kind, name).ok_or_else(|| not_found(kind, name))?;
        if entry.owner.zip(user).is_some_and(|(owner, user)| owner != user) {
            let reason = format!("queue {name:?} is exclusive to another connection");
            return Err(Refusal::new(RefusalKind::Locked, reason));
        }
        Ok(entry)
    }

    /// Whether `name`, given as a queue's, stands for a stream since no queue has it.
    pub fn is_only_a_stream(&self, namespace: NamespaceId, name: &str) -> bool {
        let exists = |kind| self.named(namespace, kind, name).is_some();
        !exists(Kind::Queue) && exists(Kind::Stream)
    }

    /// The destinations of one kind, by name.
    pub fn list(&self, namespace: NamespaceId, kind: Kind) -> impl Iterator<Item = &Entry> {
        let ids = self.names.get(&(namespace, kind)).into_iter().flat_map(BTreeMap::values);
        ids.map(|id| &self.entries[id])
    }

    /// Likewise, from the first whose name comes after `after`.
    pub fn list_after<'a>(
        &'a self,
        (namespace, kind): (NamespaceId, Kind),
        after: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Entry> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let names = self.names.get(&(namespace, kind)).into_iter();
        names.flat_map(move |names| names.range::<str, _>(range)).map(|(_, id)| &self.entries[id])
    }

    pub fn replay_log(&self, namespace: NamespaceId) -> Option<&Entry> {
        self.named(namespace, Kind::ReplayLog, REPLAY_LOG)
    }

    /// The bindings that lead from an exchange, each with its destination.
    pub fn bindings_from<'a>(
        &'a self,
        exchange: &'a Entry,
    ) -> impl Iterator<Item = (&'a Entry, &'a Binding)> {
        let name = &exchange.definition.name;
        let ids = self.bound.get(&exchange.namespace).and_then(|bound| bound.get(name));
        let entries = ids.into_iter().flatten().map(|id| &self.entries[id]);
        entries.flat_map(|entry| entry.bindings_from(name).map(move |binding| (entry, binding)))
    }

    /// The exchange that one of `entry`'s bindings leads from.
    pub fn source_of(&self, entry: &Entry, binding: &Binding) -> Option<&Entry> {
        self.named(entry.namespace, Kind::Exchange, &binding.exchange)
    }

    /// Whether a binding of `entry` survives a restart.
    fn is_lasting(&self, entry: &Entry, binding: &Binding) -> bool {
        entry.is_durable() && self.source_of(entry, binding).is_some_and(Entry::is_durable)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// A namespace's destinations, by kind and name.
    pub fn entries_of(&self, namespace: NamespaceId) -> impl Iterator<Item = &Entry> {
        let kinds = self.names.range((namespace, Kind::Queue)..=(namespace, Kind::ReplayLog));
        kinds.flat_map(|(_, names)| names.values()).map(|id| &self.entries[id])
    }

    /// The connections' exclusive queues, each with its owner.
    pub fn exclusive_queues(&self) -> impl Iterator<Item = (ConnectionRef, &Entry)> {
        self.exclusive.iter().map(|(owner, id)| (*owner, &self.entries[id]))
    }

    /// The shard that owns a stream's `partition`, or a queue, which has partition 0 alone.
    #[inline]
    pub fn shard_of(&self, entry: &Entry, partition: u32) -> ShardId {
        entry.lanes[partition as usize].shard(self.shards)
    }

    /// Takes one step, and returns the entry that this removed. A change to a destination that
    /// is not there does nothing: in a journal, its creation has been reclaimed.
    pub fn apply(&mut self, change: Change) -> Option<Entry> {
        self.version += 1;
        match change {
            Change::Boot { epoch, lanes } => (self.epoch, self.lanes) = (epoch, lanes),
            Change::Past { namespaces, is_secured } => self.tenants.restate(namespaces, is_secured),
            Change::DeleteNamespace(id) => {
                self.tenants.remove(id);
                self.names.retain(|&(namespace, _), _| namespace != id);
                self.bound.remove(&id);
            }
            Change::User(id, user) => self.tenants.set_user(id, &user.name, Some(user.clone())),
            Change::DeleteUser(id, name) => self.tenants.set_user(id, &name, None),
            Change::Namespace { id, definition } => {
                self.tenants.put(id, definition);
                for entry in built_in(id) {
                    if self.get(entry.id).is_none() {
                        self.insert(entry);
                    }
                }
            }
            Change::Put(entry) => {
                self.remove(entry.id);
                self.insert(*entry);
            }
            Change::Rebind { id, add, remove } => {
                let filters = &mut self.entries.get_mut(&id)?.definition.filters;
                remove.iter().for_each(|filter| _ = filters.remove(filter));
                filters.extend(add);
            }
            Change::Bind { id, binding, is_wanted } => {
                let (entry, exchange) = (self.entries.get_mut(&id)?, binding.exchange.clone());
                let bindings = &mut entry.definition.bindings;
                _ = if is_wanted { bindings.insert(binding) } else { bindings.remove(&binding) };
                let (namespace, is_bound) =
                    (entry.namespace, entry.bindings_from(&exchange).next().is_some());
                self.set_bound(namespace, &exchange, id, is_bound);
            }
            Change::Configure { id, settings } => {
                let entry = self.entries.get_mut(&id)?;
                entry
                    .declared
                    .get_or_insert(std::mem::replace(&mut entry.definition.settings, settings));
            }
            Change::Grow { id, lanes } => {
                let entry = self.entries.get_mut(&id)?;
                self.growth.0 += 1;
                entry.grown.push((self.growth, entry.lanes.len() as u32));
                entry.lanes.extend(lanes);
                if let Settings::Stream(stream) = &mut entry.definition.settings {
                    Arc::make_mut(stream).partitions = entry.lanes.len() as u32;
                }
            }
            Change::Own(id, owner) => {
                let entry = self.remove(id)?;
                self.insert(Entry { owner, ..entry });
            }
            Change::Delete(id) => return self.remove(id),
        }
        None
    }

    fn insert(&mut self, entry: Entry) {
        let names = self.names.entry((entry.namespace, entry.kind())).or_default();
        names.insert(entry.definition.name.clone(), entry.id);
        self.exclusive.extend(entry.owner.map(|owner| (owner, entry.id)));
        for binding in &entry.definition.bindings {
            self.set_bound(entry.namespace, &binding.exchange, entry.id, true);
        }
        self.entries.insert(entry.id, entry);
    }

    fn remove(&mut self, id: DestinationId) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        self.names.get_mut(&(entry.namespace, entry.kind()))?.remove(&entry.definition.name);
        if let Some(owner) = entry.owner {
            self.exclusive.remove(&(owner, id));
        }
        for binding in &entry.definition.bindings {
            self.set_bound(entry.namespace, &binding.exchange, id, false);
        }
        Some(entry)
    }

    fn set_bound(
        &mut self,
        namespace: NamespaceId,
        exchange: &str,
        id: DestinationId,
        is_bound: bool,
    ) {
        let exchanges = self.bound.entry(namespace).or_default();
        let ids = exchanges.entry(exchange.into()).or_default();
        _ = if is_bound { ids.insert(id) } else { ids.remove(&id) };
        if ids.is_empty() {
            exchanges.remove(exchange);
        }
    }

    /// The changes that rebuild what is durable in it.
    pub fn snapshot(&self) -> impl Iterator<Item = Change> {
        let entries = self.entries().filter(|entry| entry.is_durable()).map(|entry| {
            let mut lasting = Box::new(entry.clone());
            lasting.definition.bindings.retain(|binding| self.is_lasting(entry, binding));
            Change::Put(lasting)
        });
        [Change::Boot { epoch: self.epoch, lanes: self.lanes }]
            .into_iter()
            .chain(self.tenants.snapshot())
            .chain(entries)
    }
}

fn built_in(namespace: NamespaceId) -> impl Iterator<Item = Entry> {
    let ids = (u64::from(namespace.0) * BUILT_IN_IDS..).map(DestinationId);
    ids.zip(exchange::BUILT_IN).map(move |(id, (name, kind, internal))| {
        let settings =
            Settings::Exchange(ExchangeSettings { internal, ..ExchangeSettings::new(kind) });
        Entry::new(id, namespace, Definition::new(name, settings))
    })
}

/// The refusal for a name that names nothing.
pub fn not_found(kind: Kind, name: &str) -> Refusal {
    let reason = match kind {
        Kind::ReplayLog => "the namespace has no replay log".into(),
        _ => format!("no {kind} {name:?}"),
    };
    Refusal::new(RefusalKind::NotFound, reason)
}

/// The refusal for a destination that was there when the request began.
pub fn just_deleted() -> Refusal {
    Refusal::new(RefusalKind::NotFound, "the destination has just been deleted")
}

/// The refusal for a namespace that was there when the request began.
pub fn namespace_deleted() -> Refusal {
    Refusal::new(RefusalKind::UnknownNamespace, "the namespace has just been deleted")
}
