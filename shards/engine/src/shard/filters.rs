//! Keeping the router in step with the catalog, and the other shards with this one's filters.
//!
//! The filters of queues, streams and exchanges need no announcing: every shard has them in its catalog, and
//! knows who owns what. Those that come and go with consumers are announced as they do.

use trifurca_model::{Binding, Filter, Kind, NamespaceId};

use super::Shard;
use super::consumers::Audiences;
use crate::catalog::{Catalog, Change, Entry};
use crate::ids::TaskKey;
use crate::mesh::{Control, Outbox};
use crate::routing::{Need, Peer, Router, Target, Wanter};

/// Adds or removes a filter that only this shard knows of, and tells the others.
pub fn announce(
    router: &mut Router,
    outbox: &mut Outbox,
    (namespace, filter): (NamespaceId, &Filter),
    target: Target,
    wanted: bool,
) {
    router.set(namespace, filter, Wanter::Local(target), wanted);
    let need = match target {
        Target::Client { options, .. } if options.acknowledged => Need::Stored,
        Target::Share(_) => Need::Stored,
        _ => Need::Live,
    };
    for to in outbox.peers() {
        outbox.control(to, Control::Interest { namespace, filter: filter.clone(), need, wanted });
    }
}

/// The parts of a shard that a destination's filters touch.
struct Wiring<'a> {
    catalog: &'a Catalog,
    audiences: &'a Audiences,
    router: &'a mut Router,
    outbox: &'a mut Outbox,
}

impl Wiring<'_> {
    fn set<'a>(
        &mut self,
        entry: &Entry,
        filters: impl IntoIterator<Item = &'a Filter>,
        wanted: bool,
    ) {
        let wanter = match entry.kind() {
            Kind::Exchange => Wanter::Local(Target::Exchange(entry.id)),
            Kind::ReplayLog => return,
            Kind::Stream => Wanter::Local(Target::Stream(entry.id)),
            Kind::Queue => match self.catalog.shard_of(entry, 0) {
                shard if shard == self.outbox.me() => Wanter::Local(Target::Queue(entry.id)),
                shard => Wanter::Peer(Peer { is_queue: true, ..Peer::new(shard, Need::Stored) }),
            },
            Kind::Subscription => {
                for filter in filters.into_iter().filter(|_| self.audiences.has(entry.id)) {
                    announce(
                        self.router,
                        self.outbox,
                        (entry.namespace, filter),
                        Target::Subscription(entry.id),
                        wanted,
                    );
                }
                return;
            }
        };
        filters
            .into_iter()
            .for_each(|filter| self.router.set(entry.namespace, filter, wanter, wanted));
    }

    /// A binding is a filter under its exchange's topics, unless it goes by headers.
    fn set_binding(&mut self, entry: &Entry, binding: &Binding, wanted: bool) {
        let source = self.catalog.source_of(entry, binding).and_then(Entry::as_exchange);
        let kind = source.expect("a binding goes before its exchange").kind;
        let filter = binding.filter(kind).expect("the writer has checked it");
        if let Some(filter) = filter.as_ref().filter(|_| entry.kind() == Kind::Stream) {
            self.router.set(entry.namespace, filter, Wanter::BoundStream(entry.id), wanted);
        }
        self.set(entry, &filter, wanted);
    }

    fn set_whole(&mut self, entry: &Entry, wanted: bool) {
        self.set(entry, &entry.definition.filters, wanted);
        entry
            .definition
            .bindings
            .iter()
            .for_each(|binding| self.set_binding(entry, binding, wanted));
        self.router.names_changed(entry.namespace, entry.kind());
    }
}

impl Shard {
    pub(super) fn install_catalog(&mut self) {
        let mut wiring = self.wiring();
        wiring.catalog.entries().for_each(|entry| wiring.set_whole(entry, true));
    }

    /// Applies a committed change, and tells whether that announced filters to the other shards.
    /// `task` waits for whatever else that starts.
    pub(super) fn apply_change(&mut self, change: Change, task: TaskKey) -> bool {
        let (mut has_announced, mut grown) = (false, None);
        match &change {
            Change::Put(entry) => {
                self.store.create(entry);
                self.store.queues.renew(entry.id, self.now.monotonic_ms);
                self.wiring().set_whole(entry, true);
            }
            Change::Rebind { id, add, remove } => {
                let mut wiring = self.wiring();
                let entry = wiring.catalog.get(*id).expect("the writer has checked it");
                wiring.set(entry, remove, false);
                wiring.set(entry, add, true);
                has_announced = self.audiences.has(*id);
            }
            Change::Bind { id, binding, is_wanted } => {
                let mut wiring = self.wiring();
                let entry = wiring.catalog.get(*id).expect("the writer has checked it");
                wiring.set_binding(entry, binding, *is_wanted);
            }
            Change::Configure { id, settings } => self.store.configure(*id, settings),
            Change::Grow { id, lanes } => {
                let entry = self.catalog.get(*id).expect("the writer has checked it");
                self.store.grow(entry, lanes);
                grown = Some((*id, entry.lanes.len() as u32));
            }
            Change::Own(id, owner) => {
                self.store.queues.set_orphan(*id, owner.is_none(), self.now.monotonic_ms)
            }
            Change::Delete(id) => {
                self.forget_replay(*id);
                self.forget_offsets_in(*id);
                if self.catalog.get(*id).is_some_and(|entry| entry.kind() == Kind::Stream) {
                    self.cancel_readers(*id);
                }
                for (connection, consumer) in self.audiences.members_of(*id) {
                    self.cancel_consumer(connection, consumer, "its subscription was deleted");
                }
            }
            Change::Boot { .. } | Change::Past { .. } => {}
            Change::Namespace { .. }
            | Change::DeleteNamespace(_)
            | Change::User(..)
            | Change::DeleteUser(..) => {
                self.apply_tenancy(change, task);
                return false;
            }
        }
        if let Some(deleted) = self.catalog.apply(change) {
            self.wiring().set_whole(&deleted, false);
            self.books[deleted.namespace].deliveries.remove(&deleted.id);
            self.store.delete(&deleted, &mut self.outbox);
        }
        if let Some((stream, first)) = grown {
            self.grow_readers(stream, first);
        }
        has_announced
    }

    fn wiring(&mut self) -> Wiring<'_> {
        Wiring {
            catalog: &self.catalog,
            audiences: &self.audiences,
            router: &mut self.router,
            outbox: &mut self.outbox,
        }
    }
}
