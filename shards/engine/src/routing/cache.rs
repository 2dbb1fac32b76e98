//! A bounded cache from topic to route, which a change of filters empties as little as it can.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use smallvec::SmallVec;
use trifurca_model::{Filter, Level, NamespaceId, Topic};

use super::Route;

/// It starts with the least, and doubles each time that it has evicted as many routes as it holds.
const LEAST_SLOTS: usize = 1024;
const MOST_SLOTS: usize = 65_536;

/// Topics fall into this many groups by their first level.
const GROUPS: usize = 256;

/// An evicted entry keeps its allocations for the next, unless they are larger than this.
const KEPT_CAPACITY: usize = 256;

#[derive(Debug, Default)]
struct Slot {
    namespace: NamespaceId,
    /// Empty if the slot is.
    topic: SmallVec<[u8; 64]>,
    group: u8,
    /// The group's epoch when the route was found.
    epoch: u64,
    route: Route,
}

/// Direct-mapped: a topic has one slot, so a hit is one hash and one comparison.
#[derive(Debug)]
pub struct Cache {
    slots: Vec<Slot>,
    evictions: usize,
    epochs: Box<[u64; GROUPS]>,
    hasher: FixedState,
}

impl Cache {
    pub fn new(seed: u64) -> Self {
        let slots = (0..LEAST_SLOTS).map(|_| Slot::default()).collect();
        Self {
            slots,
            evictions: 0,
            epochs: Box::new([0; GROUPS]),
            hasher: FixedState::with_seed(seed),
        }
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
        let mut index = self.index(hash, topic.as_bytes());
        let slot = &self.slots[index];
        if *slot.topic != *topic.as_bytes()
            || slot.namespace != namespace
            || slot.epoch != self.epochs[usize::from(slot.group)]
        {
            self.evictions +=
                usize::from(!slot.topic.is_empty() && *slot.topic != *topic.as_bytes());
            if self.evictions >= self.slots.len() && self.slots.len() < MOST_SLOTS {
                self.slots = (0..2 * self.slots.len()).map(|_| Slot::default()).collect();
                (self.evictions, index) = (0, self.index(hash, topic.as_bytes()));
            }
            find(hash, self.claim(index, namespace, topic));
        }
        &self.slots[index].route
    }

    /// Forgets the routes that `filter` may be part of: one for a literal filter, a group for one
    /// that starts with a literal level, and all only for one that starts with a wildcard.
    pub fn invalidate(&mut self, namespace: NamespaceId, filter: &Filter) {
        match filter.levels().next() {
            _ if filter.is_literal() => {
                let topic = filter.as_str().as_bytes();
                let index = self.index(self.hash(namespace, topic), topic);
                self.slots[index].topic.clear();
            }
            Some(Level::Literal(first)) => self.invalidate_group(namespace, first),
            _ => self.epochs.iter_mut().for_each(|epoch| *epoch += 1),
        }
    }

    /// Forgets the routes of the topics that start with `first_level`.
    pub fn invalidate_group(&mut self, namespace: NamespaceId, first_level: &[u8]) {
        self.epochs[usize::from(self.hash(namespace, first_level) as u8)] += 1;
    }

    /// Long topics share the first slots, which bounds the memory that they can take up.
    #[inline]
    fn index(&self, hash: u64, topic: &[u8]) -> usize {
        let slots = if topic.len() > KEPT_CAPACITY { LEAST_SLOTS } else { self.slots.len() };
        hash as usize & (slots - 1)
    }

    fn claim(&mut self, index: usize, namespace: NamespaceId, topic: Topic<'_>) -> &mut Route {
        let group = self.hash(namespace, topic.levels().next().unwrap_or_default()) as u8;
        let slot = &mut self.slots[index];
        (slot.namespace, slot.group, slot.epoch) =
            (namespace, group, self.epochs[usize::from(group)]);
        slot.topic = SmallVec::from_slice(topic.as_bytes());
        slot.route.targets.clear();
        if slot.route.targets.capacity() > KEPT_CAPACITY {
            slot.route.targets.shrink_to_fit();
        }
        slot.route.peers.clear();
        (slot.route.passage, slot.route.is_bound, slot.route.is_relayed) = Default::default();
        &mut slot.route
    }
}
