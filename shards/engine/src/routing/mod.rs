//! From a topic to what wants it: destinations on this shard, and other shards.

mod cache;
mod tally;
mod trie;

use std::collections::hash_map::Entry;

use trifurca_model::{DestinationId, Filter, Kind, NamespaceId, ShardId, Topic};

use self::cache::Cache;
use self::tally::Tally;
use self::trie::Trie;
use crate::IdMap;
use crate::catalog::Catalog;
use crate::ids::ClientKey;

/// Something on this shard that has a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Client {
        key: ClientKey,
        acknowledged: bool,
        no_local: bool,
    },
    /// A named subscription with consumers here.
    Subscription(DestinationId),
    Queue(DestinationId),
    /// Every shard has every stream's filters, since the message decides which partition, and so
    /// which shard, it goes to.
    Stream(DestinationId),
}

impl Target {
    #[inline]
    pub fn is_same_client(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Client { key, .. }, Self::Client { key: other, .. }) if key == other)
    }

    /// Whether a client's filter asks for acknowledged delivery, or `None` if it does not want
    /// a message from `publisher` at all.
    #[inline]
    pub fn wants_ack(&self, publisher: Option<ClientKey>) -> Option<bool> {
        let Self::Client { key, acknowledged, no_local } = *self else { return None };
        (!no_local || publisher != Some(key)).then_some(acknowledged)
    }
}

/// What a shard may do with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Keep it. The publisher pays credit for that, and its acknowledgement waits.
    Stored,
    /// Only hand it to whoever is connected.
    Live,
}

/// Another shard that has a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub shard: ShardId,
    pub need: Need,
}

/// Who has a filter.
#[derive(Clone, Copy, Debug)]
pub enum Wanter {
    Local(Target),
    Peer(Peer),
}

/// Where a topic's messages go.
#[derive(Debug, Default)]
pub struct Route {
    /// Sorted and distinct. A client stands here once for each set of options that matched.
    pub targets: Vec<Target>,
    /// Each shard once, with its greatest need.
    pub peers: Vec<Peer>,
}

/// A shard's slice of the topic trie, and its summary of the other slices.
#[derive(Debug)]
pub struct Router {
    me: ShardId,
    local: Trie<Target>,
    peer_wildcards: Trie<Peer>,
    /// By hash alone: a collision only sends a message to a shard that then finds no match.
    peer_literals: IdMap<u64, Tally<Peer>>,
    cache: Cache,
}

impl Router {
    pub fn new(me: ShardId, seed: u64) -> Self {
        Self {
            me,
            local: Trie::new(seed),
            peer_wildcards: Trie::new(seed),
            peer_literals: IdMap::default(),
            cache: Cache::new(seed),
        }
    }

    /// Records that `wanter` has `filter` once more, or once less.
    pub fn set(&mut self, namespace: NamespaceId, filter: &Filter, wanter: Wanter, wanted: bool) {
        self.cache.invalidate(namespace, filter);
        match wanter {
            Wanter::Local(target) if wanted => self.local.insert(namespace, filter, target),
            Wanter::Local(target) => self.local.remove(namespace, filter, target),
            Wanter::Peer(peer) if filter.is_literal() => {
                match self
                    .peer_literals
                    .entry(self.cache.hash(namespace, filter.as_str().as_bytes()))
                {
                    entry if wanted => entry.or_default().add(peer),
                    Entry::Occupied(mut entry) => {
                        entry.get_mut().remove(peer);
                        if entry.get().is_empty() {
                            entry.remove();
                        }
                    }
                    Entry::Vacant(_) => unreachable!("the filter was added"),
                }
            }
            Wanter::Peer(peer) if wanted => self.peer_wildcards.insert(namespace, filter, peer),
            Wanter::Peer(peer) => self.peer_wildcards.remove(namespace, filter, peer),
        }
    }

    /// A queue was created or deleted, which changes where sends by name go.
    pub fn queues_changed(&mut self, namespace: NamespaceId) {
        self.cache.invalidate_group(namespace, b"$queue");
    }

    /// Where messages on `topic` go.
    #[inline]
    pub fn route(&mut self, catalog: &Catalog, namespace: NamespaceId, topic: Topic<'_>) -> &Route {
        self.cache.get(namespace, topic, |hash, Route { targets, peers }| {
            if let Some(name) = topic.queue_name() {
                let name = std::str::from_utf8(&name).ok();
                let Some(queue) = name.and_then(|name| catalog.named(namespace, Kind::Queue, name))
                else {
                    return;
                };
                return match catalog.shard_of(queue, 0) {
                    shard if shard == self.me => targets.push(Target::Queue(queue.id)),
                    shard => peers.push(Peer { shard, need: Need::Stored }),
                };
            }
            self.local.matches(namespace, topic, targets);
            targets.sort_unstable();
            targets.dedup();
            self.peer_wildcards.matches(namespace, topic, peers);
            peers.extend(self.peer_literals.get(&hash).into_iter().flat_map(Tally::iter));
            peers.sort_unstable();
            peers.dedup_by_key(|peer| peer.shard);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMESPACE: NamespaceId = NamespaceId::DEFAULT;

    fn set(router: &mut Router, filter: &str, wanter: Wanter, wanted: bool) {
        router.set(NAMESPACE, &Filter::parse(filter).unwrap(), wanter, wanted);
    }

    fn route<'a>(router: &'a mut Router, topic: &str) -> &'a Route {
        router.route(&Catalog::new(3), NAMESPACE, Topic::from_checked(topic.as_bytes()))
    }

    #[test]
    fn a_cached_route_follows_every_kind_of_filter() {
        let mut router = Router::new(ShardId(0), 1);
        let queue = Target::Queue(DestinationId(1));
        for filter in ["a/b", "a/+", "#"] {
            assert_eq!(route(&mut router, "a/b").targets, []);
            set(&mut router, filter, Wanter::Local(queue), true);
            assert_eq!(route(&mut router, "a/b").targets, [queue]);
            set(&mut router, filter, Wanter::Local(queue), false);
        }
    }

    #[test]
    fn a_message_goes_once_to_each_destination_and_shard() {
        let mut router = Router::new(ShardId(0), 1);
        let queue = Target::Queue(DestinationId(1));
        let peer = |shard, need| Peer { shard: ShardId(shard), need };
        for filter in ["a/b", "a/#"] {
            set(&mut router, filter, Wanter::Local(queue), true);
            set(&mut router, filter, Wanter::Peer(peer(1, Need::Live)), true);
            set(&mut router, filter, Wanter::Peer(peer(2, Need::Live)), true);
        }
        set(&mut router, "+/b", Wanter::Peer(peer(2, Need::Stored)), true);
        let route = route(&mut router, "a/b");
        assert_eq!(route.targets, [queue]);
        assert_eq!(route.peers, [peer(1, Need::Live), peer(2, Need::Stored)]);
    }
}
