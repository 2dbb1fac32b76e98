//! A bounded cache from topic to route, which a change of filters empties as little as it can.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use trifurca_model::{Filter, Level, NamespaceId, Topic};

use super::Route;

const SLOTS: usize = 4096;

/// Topics fall into this many groups by their first level.
const GROUPS: usize = 256;

/// An evicted entry keeps its allocations for the next, unless they are larger than this.
const KEPT_CAPACITY: usize = 256;

#[derive(Debug, Default)]
struct Slot {
    namespace: NamespaceId,
    /// Empty if the slot is.
    topic: Vec<u8>,
    group: u8,
    /// The group's epoch when the route was found.
    epoch: u64,
    route: Route,
}

/// Direct-mapped: a topic has one slot, so a hit is one hash and one comparison.
#[derive(Debug)]
pub struct Cache {
    slots: Box<[Slot]>,
    epochs: Box<[u64; GROUPS]>,
    hasher: FixedState,
}

impl Cache {
    pub fn new(seed: u64) -> Self {
        let slots = (0..SLOTS).map(|_| Slot::default()).collect();
        Self { slots, epochs: Box::new([0; GROUPS]), hasher: FixedState::with_seed(seed) }
    }

    /// The same on every shard.
    #[inline]
    pub fn hash(&self, namespace: NamespaceId, text: &[u8]) -> u64 {
        self.hasher.hash_one((namespace, text))
    }

    /// The route of `topic`. On a miss, `find` gets the topic's hash and an empty route to fill.
    #[inline]
    pub fn get(
        &mut self,
        namespace: NamespaceId,
        topic: Topic<'_>,
        find: impl FnOnce(u64, &mut Route),
    ) -> &Route {
        let hash = self.hash(namespace, topic.as_bytes());
        let index = hash as usize % SLOTS;
        let slot = &self.slots[index];
        if slot.topic != topic.as_bytes()
            || slot.namespace != namespace
            || slot.epoch != self.epochs[usize::from(slot.group)]
        {
            find(hash, self.claim(index, namespace, topic));
        }
        &self.slots[index].route
    }

    /// Forgets the routes that `filter` may be part of: one for a literal filter, a group for one
    /// that starts with a literal level, and all only for one that starts with a wildcard.
    pub fn invalidate(&mut self, namespace: NamespaceId, filter: &Filter) {
        match filter.levels().next() {
            _ if filter.is_literal() => {
                let index = self.hash(namespace, filter.as_str().as_bytes()) as usize % SLOTS;
                self.slots[index].topic.clear();
            }
            Some(Level::Literal(first)) => self.invalidate_group(namespace, first),
            _ => self.invalidate_all(),
        }
    }

    pub fn invalidate_all(&mut self) {
        self.epochs.iter_mut().for_each(|epoch| *epoch += 1);
    }

    /// Forgets the routes of the topics that start with `first_level`.
    pub fn invalidate_group(&mut self, namespace: NamespaceId, first_level: &[u8]) {
        self.epochs[usize::from(self.hash(namespace, first_level) as u8)] += 1;
    }

    fn claim(&mut self, index: usize, namespace: NamespaceId, topic: Topic<'_>) -> &mut Route {
        let group = self.hash(namespace, topic.levels().next().unwrap_or_default()) as u8;
        let slot = &mut self.slots[index];
        (slot.namespace, slot.group, slot.epoch) =
            (namespace, group, self.epochs[usize::from(group)]);
        slot.topic.clear();
        slot.topic.shrink_to(KEPT_CAPACITY);
        slot.topic.extend_from_slice(topic.as_bytes());
        slot.route.targets.clear();
        slot.route.targets.shrink_to(KEPT_CAPACITY);
        slot.route.peers.clear();
        (slot.route.passage, slot.route.is_bound, slot.route.is_relayed) = Default::default();
        &mut slot.route
    }
}
