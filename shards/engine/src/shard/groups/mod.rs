//! Consumer groups. Each lives in the lane that its name hashes to, as a client session does.
//!
//! | Module | Job |
//! |---|---|
//! | `requests` | at the asker's shard: which shards to call, and what to make of their answers |
//! | `actions` | at the group's shard: what clients do to it |
//! | `reports`, `reset` | what an administrator does, at both ends |
//! | `membership`, `offsets` | the state of one group |
//!
//! This file has a group's life, from its creation or recovery to its end.

mod actions;
mod consumer_protocol;
mod limits;
mod membership;
mod offsets;
mod reports;
mod requests;
mod reset;

use std::collections::BTreeMap;

use slotmap::SlotMap;
use trifurca_model::{DestinationId, GroupError, Kind, NamespaceId};

use self::membership::{Membership, Moment};
use self::offsets::Offsets;
use self::requests::Waiting;
pub use self::requests::{GroupCall, GroupWork};
use super::Shard;
use super::timers::Timer;
use crate::IdMap;
use crate::ids::{ConnectionId, LaneId};
use crate::mesh::Caller;
use crate::slots::Slot;
use crate::store::{GroupHome, GroupId, LaneSlot, Pin, StoredGroups};

/// How long a group with neither members nor offsets is kept, as in Kafka.
const VACANT_MS: u64 = 10 * 60_000;

slotmap::new_key_type! {
    /// A group on its shard.
    pub struct GroupKey;
}

/// The one deadline of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupTimer(GroupKey);

#[derive(Debug)]
struct Group {
    name: String,
    home: GroupHome,
    membership: Membership<Caller>,
    offsets: Offsets,
    /// It has none until it has a generation or an offset.
    roll_pin: Option<Pin>,
    /// On the wall clock: its last commit or rebalance.
    changed_at_ms: u64,
}

/// This shard's groups.
#[derive(Debug, Default)]
pub struct Groups {
    table: SlotMap<GroupKey, Group>,
    by_name: BTreeMap<NamespaceId, BTreeMap<String, GroupKey>>,
    /// This shard's connections that wait for a rebalance, on whichever shard that is.
    waiting: IdMap<ConnectionId, Waiting>,
}

impl Groups {
    fn find(&self, namespace: NamespaceId, name: &str) -> Option<GroupKey> {
        self.by_name.get(&namespace)?.get(name).copied()
    }

    fn list(&self, namespace: NamespaceId) -> impl Iterator<Item = &Group> {
        let keys = self.by_name.get(&namespace).into_iter().flat_map(BTreeMap::values);
        keys.map(|&key| &self.table[key])
    }

    fn insert(&mut self, group: Group) -> GroupKey {
        let (names, name) = (self.by_name.entry(group.home.namespace), group.name.clone());
        let key = self.table.insert(group);
        names.or_default().insert(name, key);
        key
    }

    fn remove(&mut self, key: GroupKey) -> Group {
        let group = self.table.remove(key).expect("a group is removed once");
        self.by_name.entry(group.home.namespace).or_default().remove(&group.name);
        group
    }
}

impl Shard {
    /// Takes in the groups that recovery found, and returns their slots.
    pub(super) fn restore_groups(&mut self, stored: StoredGroups) -> Vec<(Slot, LaneId)> {
        let slots = stored.iter().map(|group| (Slot::of_name(&group.name), group.lane)).collect();
        let join_delay_ms = self.config.kafka.groups.join_delay_ms;
        for group in stored {
            let (slot, (roll, pin)) = (LaneSlot::of(group.lane, self.config.shards), group.roll);
            let mut offsets = Offsets::default();
            for (partition, committed, pin) in group.offsets {
                match self.catalog.get(partition.stream) {
                    Some(_) => offsets.restore(partition, committed, pin),
                    None => self.store.lanes[slot].unpin(pin),
                }
            }
            let key = self.groups.insert(Group {
                name: group.name,
                home: GroupHome { id: group.id, namespace: group.namespace, slot },
                membership: Membership::restore(roll, join_delay_ms, self.now.monotonic_ms),
                offsets,
                roll_pin: Some(pin),
                changed_at_ms: group.changed_at_ms,
            });
            self.review_group(key);
        }
        slots
    }

    pub(super) fn on_group_timer(&mut self, GroupTimer(key): GroupTimer) {
        // A broker that stops reads no heartbeats, and its members are to outlast the restart.
        if !self.lifecycle.is_stopping() {
            self.with_membership(key, Membership::tick);
            self.review_group(key);
        }
    }

    /// A destination is about to leave the catalog.
    pub(super) fn forget_offsets_in(&mut self, stream: DestinationId) {
        if self.catalog.get(stream).is_none_or(|entry| entry.kind() != Kind::Stream) {
            return;
        }
        let mut changed = Vec::new();
        for (key, group) in &mut self.groups.table {
            let writer = &mut self.store.group_writer(group.home, self.now.wall_ms);
            changed.extend(group.offsets.forget_stream(stream, writer).then_some(key));
        }
        changed.into_iter().for_each(|key| self.review_group(key));
    }

    /// Ends the groups of the namespaces that have been deleted.
    pub(super) fn discard_stray_groups(&mut self) {
        let is_stray = |(id, _): &(&NamespaceId, _)| self.catalog.tenants.get(**id).is_none();
        let strays =
            self.groups.by_name.iter().filter(is_stray).flat_map(|(_, names)| names.values());
        for key in Vec::from_iter(strays.copied()) {
            self.with_membership(key, |it, now| it.interrupt_all(GroupError::Unavailable, now));
            self.delete_group(key);
        }
    }

    /// The broker is stopping, so no request may wait for a rebalance any longer.
    pub(super) fn stop_groups(&mut self) {
        for key in self.groups.table.keys().collect::<Vec<_>>() {
            self.with_membership(key, |it, now| it.interrupt_all(GroupError::Unavailable, now));
        }
    }

    /// Makes a group in memory. The next review drops it unless something has come of it.
    fn create_group(&mut self, namespace: NamespaceId, name: &str) -> Result<GroupKey, GroupError> {
        if self.groups.table.len() >= limits::GROUPS {
            return Err(GroupError::TooManyGroups);
        }
        let slot = self.slots.lane_of(Slot::of_name(name));
        Ok(self.groups.insert(Group {
            name: name.into(),
            home: GroupHome { id: GroupId(self.ids.next()), namespace, slot },
            membership: Membership::new(self.config.kafka.groups.join_delay_ms),
            offsets: Offsets::default(),
            roll_pin: None,
            changed_at_ms: self.now.wall_ms,
        }))
    }

    /// Makes one call to a group's membership, and carries out what that leaves to do.
    fn with_membership<T>(
        &mut self,
        key: GroupKey,
        call: impl FnOnce(&mut Membership<Caller>, &mut Moment<Caller>) -> T,
    ) -> T {
        let (group, mut moment) = (&mut self.groups.table[key], Moment::at(self.now.monotonic_ms));
        let result = call(&mut group.membership, &mut moment);
        for (member, reason) in moment.evicted {
            tracing::info!(group = ?group.name, ?member, "removed a member, because {reason}");
        }
        if moment.must_store {
            self.store_roll(key);
        }
        moment.answers.into_iter().for_each(|(caller, it)| self.answer_action(caller, it));
        result
    }

    fn store_roll(&mut self, key: GroupKey) {
        let group = &mut self.groups.table[key];
        let mut writer = self.store.group_writer(group.home, self.now.wall_ms);
        let roll = group.membership.roll();
        if let Some(old) = group.roll_pin.replace(writer.roll(&group.name, &roll)) {
            writer.unpin(old);
        }
        group.changed_at_ms = self.now.wall_ms;
    }

    /// Follows every change to a group: sets its timer, or ends it if it has been idle for long.
    fn review_group(&mut self, key: GroupKey) {
        let (group, timer) = (&self.groups.table[key], Timer::Group(GroupTimer(key)));
        if !group.membership.is_idle() {
            let alarm_ms = group.membership.alarm_ms();
            return self.timers.set(timer, alarm_ms.expect("each member has some deadline"));
        }
        let retention_ms = self.config.kafka.groups.offsets_retention_ms;
        let kept_ms = match group.roll_pin {
            None => 0,
            Some(_) if group.offsets.is_empty() => retention_ms.min(VACANT_MS),
            Some(_) => retention_ms,
        };
        match kept_ms.saturating_sub(self.now.wall_ms.saturating_sub(group.changed_at_ms)) {
            0 => {
                if !group.offsets.is_empty() {
                    tracing::info!(group = ?group.name, "the offsets of an idle group have expired");
                }
                self.delete_group(key)
            }
            left_ms => self.timers.set(timer, self.now.monotonic_ms.saturating_add(left_ms)),
        }
    }

    /// Ends a group that has no members.
    fn delete_group(&mut self, key: GroupKey) {
        let Group { home, offsets, roll_pin, .. } = self.groups.remove(key);
        self.timers.cancel(Timer::Group(GroupTimer(key)));
        if let Some(pin) = roll_pin {
            let mut writer = self.store.group_writer(home, self.now.wall_ms);
            writer.deleted();
            offsets.into_pins().chain([pin]).for_each(|pin| writer.unpin(pin));
        }
    }
}
