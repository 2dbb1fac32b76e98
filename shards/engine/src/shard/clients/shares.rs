//! Shared subscriptions. Each is a queue with one filter, in the lane that its name hashes to.
//!
//! Its members consume it as they would a named queue. It is not in the catalog: its shard counts
//! the sessions that subscribe to it, and it lasts for as long as there are any.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use trifurca_model::{DestinationId, NamespaceId, ShardId, Share, SubscriptionOptions};

use crate::ids::{ClientKey, LaneId};
use crate::mesh::{Answer, Caller, Control};
use crate::routing::Target;
use crate::shard::filters::announce;
use crate::shard::tasks::Work;
use crate::shard::{Phase, Shard};
use crate::slots::Slot;
use crate::store::{ClientRecord, LaneSlot, Pin, StoredShare};

type Name = (NamespaceId, Arc<Share>);

/// A session has subscribed to a shared subscription, or no longer does.
#[derive(Clone, Debug)]
pub struct Membership {
    name: Name,
    /// It expects messages to wait for it, also across a restart.
    is_lasting: bool,
    has_joined: bool,
}

#[derive(Debug)]
struct Shared {
    queue: DestinationId,
    slot: LaneSlot,
    /// Its record, which it has from its first lasting member on.
    pin: Option<Pin>,
    members: u32,
    lasting_members: u32,
}

#[derive(Debug, Default)]
pub struct Shares {
    table: BTreeMap<Name, Shared>,
    /// What has come before it was known which slots are this shard's.
    early: Vec<Membership>,
}

impl Shares {
    /// Those of a namespace.
    pub fn of(&self, namespace: NamespaceId) -> impl Iterator<Item = &Share> {
        self.table.keys().filter(move |name| name.0 == namespace).map(|name| &*name.1)
    }
}

impl Shard {
    /// Takes in those that recovery found, and returns their slots.
    pub(in crate::shard) fn restore_shares(
        &mut self,
        stored: Vec<StoredShare>,
    ) -> Vec<(Slot, LaneId)> {
        let mut slots = Vec::new();
        for StoredShare { queue, namespace, lane, share, pin } in stored {
            slots.push((slot_of(&share), lane));
            let slot = LaneSlot::of(lane, self.config.shards);
            let shared = Shared { queue, slot, pin: Some(pin), members: 0, lasting_members: 0 };
            self.books[namespace].status.shared_subscriptions += 1;
            self.store.queues.share(queue, true);
            self.announce_share(&(namespace, share.clone()), queue, true);
            self.shares.table.insert((namespace, share), shared);
        }
        slots
    }

    /// Every shard has reported the members that it has recovered.
    pub(in crate::shard) fn settle_shares(&mut self) {
        for membership in std::mem::take(&mut self.shares.early) {
            self.on_membership(membership);
        }
        let deserted = self.shares.table.iter().filter(|(_, it)| it.members == 0);
        for name in deserted.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.end_share(&name);
        }
    }

    pub(super) fn owner_of(&self, share: &Share) -> ShardId {
        self.slots.shard_of(slot_of(share))
    }

    pub(super) fn report_membership(
        &mut self,
        key: ClientKey,
        (share, options): (&Arc<Share>, SubscriptionOptions),
        has_joined: bool,
    ) {
        let client = &self.clients[key];
        let is_lasting = options.acknowledged && client.slot.is_durable();
        let it = Membership { name: (client.namespace, share.clone()), is_lasting, has_joined };
        // Until all have said hello, any shard may turn out to be the owner.
        let owner = (self.phase() > Phase::Starting).then(|| self.owner_of(share));
        for to in self.outbox.everyone().filter(|&to| owner.is_none_or(|owner| owner == to)) {
            self.outbox.control(to, Control::Membership(it.clone()));
        }
    }

    pub(in crate::shard) fn on_membership(&mut self, membership: Membership) {
        if self.phase() == Phase::Starting {
            return self.shares.early.push(membership);
        }
        let Membership { name, is_lasting, has_joined } = membership;
        if self.owner_of(&name.1) != self.me {
            return;
        }
        if let Entry::Vacant(entry) = self.shares.table.entry(name.clone()) {
            let (queue, slot) =
                (DestinationId(self.ids.next()), self.slots.lane_of(slot_of(&name.1)));
            entry.insert(Shared { queue, slot, pin: None, members: 0, lasting_members: 0 });
            self.books[name.0].status.shared_subscriptions += 1;
            self.store.queues.create(queue, (name.0, &name.1.to_string()), slot);
            self.announce_share(&name, queue, true);
        }
        let shared = self.shares.table.get_mut(&name).expect("it is there by now");
        let count = |count: u32, one: u32| if has_joined { count + one } else { count - one };
        shared.members = count(shared.members, 1);
        shared.lasting_members = count(shared.lasting_members, is_lasting.into());
        self.store.queues.share(shared.queue, shared.lasting_members > 0);
        if shared.members == 0 {
            self.end_share(&name);
        } else if shared.lasting_members > 0 && shared.pin.is_none() {
            let record = ClientRecord::Shared(shared.queue, name.1);
            shared.pin = self.store.write_client(shared.slot, name.0, &record);
        }
    }

    /// Tells a member its queue, once every shard routes to that.
    pub(in crate::shard) fn find_share(&mut self, caller: Caller, name: &Name) {
        let shared = self.shares.table.get(name).expect("its member has joined before it asks");
        let task = self.start(Work::Answer(caller, Answer::Destination(shared.queue)));
        self.await_peers(task);
        self.step(task);
    }

    fn end_share(&mut self, name: &Name) {
        let Shared { queue, slot, pin, .. } = self.shares.table.remove(name).expect("it exists");
        self.books[name.0].status.shared_subscriptions -= 1;
        self.announce_share(name, queue, false);
        self.store.queues.delete(queue, &mut self.store.lanes, &mut self.outbox);
        if let Some(pin) = pin {
            self.store.write_client(slot, name.0, &ClientRecord::Ended(queue));
            self.store.lanes[slot].unpin(pin);
        }
    }

    fn announce_share(&mut self, (namespace, share): &Name, queue: DestinationId, wanted: bool) {
        let filter = (*namespace, &share.filter);
        announce(&mut self.router, &mut self.outbox, filter, Target::Share(queue), wanted);
    }
}

fn slot_of(share: &Share) -> Slot {
    Slot::of_name(&share.to_string())
}
