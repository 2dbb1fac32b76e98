//! The catalog: which namespaces and destinations exist, and where they live.
//!
//! Every shard has a copy. The [`Writer`] on the first shard decides each change, makes it
//! durable, and then has every copy apply it.

mod log;
mod proposal;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use trifurca_model::{
    Definition, DestinationId, Filter, Kind, NamespaceId, Refusal, RefusalKind, Settings, ShardId,
};

pub use self::log::Log;
pub use self::proposal::{Action, Proposal};
pub use self::writer::{WRITER, Writer};
use crate::IdMap;
use crate::ids::{ConnectionRef, LaneId};

/// A destination.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub id: DestinationId,
    pub namespace: NamespaceId,
    pub definition: Definition,
    /// One for a queue, one for each partition of a stream, and none for a subscription.
    pub lanes: Vec<LaneId>,
    /// The connection that an exclusive queue belongs to.
    #[serde(skip)]
    pub owner: Option<ConnectionRef>,
}

impl Entry {
    pub fn kind(&self) -> Kind {
        self.definition.settings.kind()
    }

    /// Whether it survives a restart.
    pub fn is_durable(&self) -> bool {
        !matches!(&self.definition.settings, Settings::Queue(queue) if !queue.durable || queue.exclusive)
    }
}

/// One step from a catalog to the next. The catalog's journal is a series of these, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The broker has started.
    Boot {
        epoch: u64,
        lanes: u16,
    },
    Namespace {
        id: NamespaceId,
        name: String,
    },
    Put(Entry),
    /// Removes filters that the destination has, and then adds filters that it has not.
    Rebind {
        id: DestinationId,
        add: Vec<Filter>,
        remove: Vec<Filter>,
    },
    Delete(DestinationId),
}

/// One copy of the catalog.
#[derive(Clone, Debug)]
pub struct Catalog {
    shards: u16,
    /// How many changes it has applied; comparable between the copies of one run.
    version: u64,
    /// How often the broker has started on this data directory.
    epoch: u64,
    /// As many as the most shards that the broker has ever run with.
    lanes: u16,
    namespaces: BTreeMap<String, NamespaceId>,
    entries: IdMap<DestinationId, Entry>,
    names: BTreeMap<(NamespaceId, Kind), BTreeMap<String, DestinationId>>,
    exclusive: BTreeSet<(ConnectionRef, DestinationId)>,
}

impl Catalog {
    pub fn new(shards: u16) -> Self {
        Self {
            shards,
            version: 0,
            epoch: 0,
            lanes: 0,
            namespaces: BTreeMap::new(),
            entries: IdMap::default(),
            names: BTreeMap::new(),
            exclusive: BTreeSet::new(),
        }
    }

    pub fn version(&self) -> u64 {
        self.version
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

    pub fn namespace(&self, name: &str) -> Result<NamespaceId, Refusal> {
        let missing =
            || Refusal::new(RefusalKind::UnknownNamespace, format!("no namespace {name:?}"));
        self.namespaces.get(name).copied().ok_or_else(missing)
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

    /// The destinations of one kind, by name.
    pub fn list(&self, namespace: NamespaceId, kind: Kind) -> impl Iterator<Item = &Entry> {
        let ids = self.names.get(&(namespace, kind)).into_iter().flat_map(BTreeMap::values);
        ids.map(|id| &self.entries[id])
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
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
            Change::Namespace { id, name } => _ = self.namespaces.insert(name, id),
            Change::Put(entry) => {
                let names = self.names.entry((entry.namespace, entry.kind())).or_default();
                names.insert(entry.definition.name.clone(), entry.id);
                self.exclusive.extend(entry.owner.map(|owner| (owner, entry.id)));
                self.entries.insert(entry.id, entry);
            }
            Change::Rebind { id, add, remove } => {
                let filters = &mut self.entries.get_mut(&id)?.definition.filters;
                remove.iter().for_each(|filter| _ = filters.remove(filter));
                filters.extend(add);
            }
            Change::Delete(id) => {
                let entry = self.entries.remove(&id)?;
                self.names
                    .get_mut(&(entry.namespace, entry.kind()))?
                    .remove(&entry.definition.name);
                if let Some(owner) = entry.owner {
                    self.exclusive.remove(&(owner, id));
                }
                return Some(entry);
            }
        }
        None
    }

    /// The changes that rebuild what is durable in it.
    fn snapshot(&self) -> impl Iterator<Item = Change> {
        let namespaces =
            self.namespaces.iter().map(|(name, &id)| Change::Namespace { id, name: name.clone() });
        let entries = self.entries().filter(|entry| entry.is_durable()).cloned().map(Change::Put);
        [Change::Boot { epoch: self.epoch, lanes: self.lanes }]
            .into_iter()
            .chain(namespaces)
            .chain(entries)
    }
}

/// The refusal for a name that names nothing.
pub fn not_found(kind: Kind, name: &str) -> Refusal {
    Refusal::new(RefusalKind::NotFound, format!("no {kind} {name:?}"))
}

/// The refusal for a destination that was there when the request began.
pub fn just_deleted() -> Refusal {
    Refusal::new(RefusalKind::NotFound, "the destination has just been deleted")
}
