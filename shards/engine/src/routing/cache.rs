//! A bounded cache from topic to route, which a change of filters empties as little as it can.
//!
//! A literal filter evicts its one route. Any other is noted as a mask, with bits for the literal
//! levels that it has at fixed places. A topic has the bits of all its levels, so its route is still
//! good if each mask since it was last used has a bit that it lacks.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use smallvec::SmallVec;
use trifurca_model::{Filter, Level, NamespaceId, Topic};

use super::Route;

/// It starts with the least, and doubles each time that it has evicted as many routes as it holds.
const LEAST_SLOTS: usize = 1024;
const MOST_SLOTS: usize = 65_536;

/// Once it is at its largest, one in so many misses evicts. With far more topics than slots, most
/// routes would never be used again, and writing a cold slot costs more than finding the route.
const MISSES_PER_EVICTION: usize = 16;

/// A route that has missed more changes than this is found anew, which is no slower by then.
const CHANGES: usize = 1024;

/// An evicted entry keeps its allocations for the next, unless they are larger than this.
const KEPT_CAPACITY: usize = 256;

#[derive(Debug, Default)]
struct Slot {
    namespace: NamespaceId,
    /// Empty if the slot is.
    topic: SmallVec<[u8; 64]>,
    bits: u64,
    /// How many changes there had been when the route was last known to be good.
    changes: u64,
    route: Route,
}

impl Slot {
    #[inline]
    fn holds(&self, namespace: NamespaceId, topic: &[u8]) -> bool {
        *self.topic == *topic && self.namespace == namespace
    }
}

/// A topic may be in either of two slots. With only one, some of a steady set of topics would evict
/// each other for ever; this way they move until each has a place.
#[derive(Debug)]
pub struct Cache {
    /// The last is for a route that is not kept.
    slots: Vec<Slot>,
    /// For each of the others, a piece of its topic's hash, or 0 if it is empty. So a miss reads no slot.
    tags: Vec<u16>,
    /// The slot that was used last. A topic is often asked for again at once, and needs no hash then.
    latest: usize,
    /// How many misses have found both their slots taken.
    collisions: usize,
    /// The latest changes, in a ring.
    masks: Box<[u64; CHANGES]>,
    changes: u64,
    hasher: FixedState,
}

impl Cache {
    pub fn new(seed: u64) -> Self {
        let (slots, tags) = empty(LEAST_SLOTS);
        Self {
            slots,
            tags,
            latest: 0,
            collisions: 0,
            masks: Box::new([0; CHANGES]),
            changes: 0,
            hasher: FixedState::with_seed(seed),
        }
    }

    /// The same on every shard.
    #[inline]
    pub fn hash(&self, namespace: NamespaceId, text: &[u8]) -> u64 {
        self.hasher.hash_one((namespace, text))
    }

    /// The route of `topic`. On a miss, `find` gets the topic's hash and an empty route to fill.
    #[inline(always)]
    pub fn get(
        &mut self,
        namespace: NamespaceId,
        topic: Topic<'_>,
        find: impl FnOnce(u64, &mut Route),
    ) -> &Route {
        let latest = &self.slots[self.latest];
        if !latest.holds(namespace, topic.as_bytes()) || latest.changes != self.changes {
            self.latest = self.look_up(namespace, topic, find);
        }
        &self.slots[self.latest].route
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        namespace: NamespaceId,
        topic: Topic<'_>,
        find: impl FnOnce(u64, &mut Route),
    ) -> usize {
        let hash = self.hash(namespace, topic.as_bytes());
        let index = match self.place_of(hash, namespace, topic.as_bytes()) {
            Some(index) if self.slots[index].changes == self.changes || self.renew(index) => {
                return index;
            }
            Some(outdated) => outdated,
            None => self.make_room(hash, topic.as_bytes()),
        };
        find(hash, self.claim(index, namespace, topic));
        index
    }

    /// Forgets the routes that `filter` may be part of.
    pub fn invalidate(&mut self, namespace: NamespaceId, filter: &Filter) {
        if filter.is_literal() {
            let topic = filter.as_str().as_bytes();
            if let Some(index) = self.place_of(self.hash(namespace, topic), namespace, topic) {
                self.tags[index] = 0;
                self.slots[index].topic.clear();
            }
            return self.slots[self.tags.len()].topic.clear();
        }
        let placed = filter.levels().take_while(|&level| level != Level::Any).enumerate();
        self.note_change(placed.fold(0, |mask, (place, level)| match level {
            Level::Literal(level) => mask | self.bits(namespace, place, level),
            Level::One | Level::Any => mask,
        }));
    }

    /// Forgets the routes of the topics that start with `first_level`.
    pub fn invalidate_under(&mut self, namespace: NamespaceId, first_level: &[u8]) {
        self.note_change(self.bits(namespace, 0, first_level));
    }

    fn note_change(&mut self, mask: u64) {
        self.masks[self.changes as usize % CHANGES] = mask;
        self.changes += 1;
    }

    /// Two bits that stand for a level at its place.
    fn bits(&self, namespace: NamespaceId, place: usize, level: &[u8]) -> u64 {
        let hash = self.hasher.hash_one((namespace, place, level));
        1 << (hash % 64) | 1 << (hash >> 58)
    }

    /// Tells whether a route has outlasted the changes that it has missed.
    fn renew(&mut self, index: usize) -> bool {
        let slot = &mut self.slots[index];
        let missed = std::mem::replace(&mut slot.changes, self.changes)..self.changes;
        missed.end - missed.start <= CHANGES as u64
            && missed
                .into_iter()
                .all(|change| self.masks[change as usize % CHANGES] & !slot.bits != 0)
    }

    /// Long topics share the first slots, which bounds the memory that they can take up.
    #[inline]
    fn choices(&self, hash: u64, topic: &[u8]) -> [usize; 2] {
        let slots = if topic.len() > KEPT_CAPACITY { LEAST_SLOTS } else { self.tags.len() };
        [hash, hash >> 32].map(|bits| bits as usize & (slots - 1))
    }

    #[inline]
    fn place_of(&self, hash: u64, namespace: NamespaceId, topic: &[u8]) -> Option<usize> {
        self.choices(hash, topic).into_iter().find(|&index| {
            self.tags[index] == tag(hash) && self.slots[index].holds(namespace, topic)
        })
    }

    fn make_room(&mut self, hash: u64, topic: &[u8]) -> usize {
        if self.collisions >= self.tags.len() && self.tags.len() < MOST_SLOTS {
            (self.slots, self.tags) = empty(2 * self.tags.len());
            self.collisions = 0;
        }
        let choices = self.choices(hash, topic);
        let index = match choices.into_iter().find(|&index| self.tags[index] == 0) {
            Some(free) => free,
            None => {
                self.collisions += 1;
                let lot = self.hasher.hash_one(self.collisions) as usize;
                if self.tags.len() == MOST_SLOTS && !(lot / 2).is_multiple_of(MISSES_PER_EVICTION) {
                    return self.tags.len();
                }
                choices[lot % 2]
            }
        };
        self.tags[index] = tag(hash);
        index
    }

    fn claim(&mut self, index: usize, namespace: NamespaceId, topic: Topic<'_>) -> &mut Route {
        let add = |bits, (place, level)| bits | self.bits(namespace, place, level);
        let is_kept = index < self.tags.len();
        let bits = if is_kept { topic.levels().enumerate().fold(0, add) } else { 0 };
        let slot = &mut self.slots[index];
        (slot.namespace, slot.bits, slot.changes) = (namespace, bits, self.changes);
        slot.topic = SmallVec::from_slice(topic.as_bytes());
        slot.route.targets.clear();
        if slot.route.targets.capacity() > KEPT_CAPACITY {
            slot.route.targets.shrink_to_fit();
        }
        slot.route.peers.clear();
        slot.route.cleared.set(None);
        (slot.route.passage, slot.route.is_bound, slot.route.is_relayed) = Default::default();
        &mut slot.route
    }
}

fn empty(len: usize) -> (Vec<Slot>, Vec<u16>) {
    ((0..=len).map(|_| Slot::default()).collect(), vec![0; len])
}

/// From bits that do not choose the slots.
#[inline]
fn tag(hash: u64) -> u16 {
    (hash >> 48) as u16 | 1
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMESPACE: NamespaceId = NamespaceId::DEFAULT;

    fn misses(cache: &mut Cache, topic: &str) -> bool {
        let mut is_missed = false;
        cache.get(NAMESPACE, Topic::from_checked(topic.as_bytes()), |_, _| is_missed = true);
        is_missed
    }

    fn change(cache: &mut Cache, filter: &str) {
        cache.invalidate(NAMESPACE, &Filter::parse(filter).unwrap());
    }

    #[test]
    fn a_filter_that_matches_evicts_however_many_changes_follow() {
        let mut cache = Cache::new(1);
        for filter in ["a/b/c", "a/+/c", "+/b/#", "#", "a/#/c", "#/b/+", "a/b/c/#"] {
            for later in [0, 5, CHANGES - 1, CHANGES, 3 * CHANGES] {
                misses(&mut cache, "a/b/c");
                change(&mut cache, filter);
                (0..later).for_each(|_| change(&mut cache, "x/y/z/+"));
                assert!(misses(&mut cache, "a/b/c") && !misses(&mut cache, "a/b/c"), "{filter}");
            }
        }
    }

    #[test]
    fn a_steady_set_of_topics_comes_to_rest() {
        let mut cache = Cache::new(1);
        let mut round = || (0..5000).filter(|n| misses(&mut cache, &format!("device/{n}"))).count();
        assert!((0..200).any(|_| round() == 0));
    }

    #[test]
    fn a_full_cache_follows_changes_and_still_takes_a_topic_that_recurs() {
        let mut cache = Cache::new(1);
        (0..6 * MOST_SLOTS).for_each(|n| _ = misses(&mut cache, &format!("device/{n}")));
        for (n, filter) in (0..100).flat_map(|n| [(n, format!("new/{n}")), (n, "new/+".into())]) {
            let topic = format!("new/{n}");
            misses(&mut cache, &topic);
            assert!(!misses(&mut cache, &topic));
            change(&mut cache, &filter);
            assert!(misses(&mut cache, &topic), "{topic} has outlasted {filter}");
        }
        let mut round = || ["a", "b"].into_iter().filter(|it| misses(&mut cache, it)).count();
        assert!((0..200).any(|_| round() == 0));
    }

    #[test]
    fn filters_that_do_not_match_seldom_evict() {
        let mut cache = Cache::new(1);
        let evictions = (0..1000).filter(|n| {
            change(&mut cache, &format!("+/{n}/#"));
            misses(&mut cache, "site/main/state")
        });
        assert!(evictions.count() < 30);
    }
}
