//! From a topic to what wants it: destinations on this shard, and other shards.

mod cache;
mod exact;
mod relay;
mod summary;
mod tally;
mod trie;

use std::cell::Cell;

use smallvec::SmallVec;
use trifurca_model::{
    DestinationId, ExchangeType, Filter, Kind, NamespaceId, ShardId, SubscriptionOptions, Topic,
    exchange,
};

pub use self::cache::Cache;
use self::exact::Exact;
pub use self::relay::Course;
use self::summary::Summary;
pub use self::trie::Trie;
use crate::catalog::{Catalog, Entry};
use crate::ids::{ClientKey, Pass};

/// Something on this shard that has a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Client {
        key: ClientKey,
        options: SubscriptionOptions,
    },
    /// A named subscription with consumers here.
    Subscription(DestinationId),
    /// The queue of a shared subscription.
    Share(DestinationId),
    Queue(DestinationId),
    /// Every shard has every stream's filters, since the message decides which partition, and so
    /// which shard, it goes to.
    Stream(DestinationId),
    /// Every shard has these too, and the one where a message enters follows them.
    Exchange(DestinationId),
}

impl Target {
    #[inline]
    pub fn is_same_client(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Client { key, .. }, Self::Client { key: other, .. }) if key == other)
    }

    /// The options of a client's filter, unless it does not want a message from `publisher`.
    #[inline]
    pub fn options_for(&self, publisher: Option<ClientKey>) -> Option<SubscriptionOptions> {
        let Self::Client { key, options } = *self else { return None };
        (!options.no_local || publisher != Some(key)).then_some(options)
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
    /// The filter is a named queue's.
    pub is_queue: bool,
}

impl Peer {
    pub fn new(shard: ShardId, need: Need) -> Self {
        Self { shard, need, is_queue: false }
    }
}

/// Who has a filter.
#[derive(Clone, Copy, Debug)]
pub enum Wanter {
    Local(Target),
    Peer(Peer),
    /// A stream whose filter stands for a binding. It is a [`Target`] besides.
    BoundStream(DestinationId),
}

/// What the exchange that a topic names, if any, means for a publish. The broker's own topics are
/// as an internal one's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Passage {
    #[default]
    Open,
    Missing,
    Internal,
}

/// Where a topic's messages go.
#[derive(Debug, Default)]
pub struct Route {
    /// Sorted and distinct. A client stands here once for each set of options that matched.
    pub(crate) targets: SmallVec<[Target; 1]>,
    /// Each shard once, with its greatest need.
    pub peers: SmallVec<[Peer; 4]>,
    pub passage: Passage,
    /// A queue, an exchange or a stream's binding matches. Whatever else does only taps an
    /// exchange, and does not keep a message from its alternate.
    is_bound: bool,
    /// Exchanges have more to say, so a message needs a [`Course`].
    pub is_relayed: bool,
    /// The last publisher whose rules have been found to allow the topic.
    pub(crate) cleared: Cell<Option<Pass>>,
}

impl Route {
    /// Adds a queue or a stream, wherever it is.
    fn add(&mut self, catalog: &Catalog, entry: &Entry, me: ShardId) {
        match catalog.shard_of(entry, 0) {
            _ if entry.kind() == Kind::Stream => self.targets.push(Target::Stream(entry.id)),
            shard if shard == me => self.targets.push(Target::Queue(entry.id)),
            shard => self.peers.push(Peer::new(shard, Need::Stored)),
        }
    }

    /// Puts what has been added in order, and drops what is there twice.
    fn tidy(&mut self) {
        self.targets.sort_unstable();
        self.targets.dedup();
        self.peers.sort_unstable();
        self.peers.dedup_by_key(|peer| peer.shard);
    }
}

/// A shard's slice of the topic trie, and its summary of the other slices.
#[derive(Debug)]
pub struct Router {
    me: ShardId,
    literals: Exact,
    wildcards: Trie<Target>,
    bound_streams: Trie<DestinationId>,
    peer_wildcards: Trie<Peer>,
    peer_literals: Summary,
    /// How many filters on all shards may match the events of connections.
    event_filters: usize,
    cache: Cache,
}

impl Router {
    pub fn new(me: ShardId, seed: u64) -> Self {
        Self {
            me,
            literals: Exact::default(),
            wildcards: Trie::new(seed),
            bound_streams: Trie::new(seed),
            peer_wildcards: Trie::new(seed),
            peer_literals: Summary::default(),
            event_filters: 0,
            cache: Cache::new(seed),
        }
    }

    /// Records that `wanter` has `filter` once more, or once less.
    pub fn set(&mut self, namespace: NamespaceId, filter: &Filter, wanter: Wanter, wanted: bool) {
        self.cache.invalidate(namespace, filter);
        if filter.as_str().strip_prefix("$SYS/").is_some_and(|it| !it.starts_with("broker/")) {
            self.event_filters =
                if wanted { self.event_filters + 1 } else { self.event_filters - 1 };
        }
        match wanter {
            Wanter::Local(target) if filter.is_literal() => {
                let hash = |namespace, text: &[u8]| self.cache.hash(namespace, text);
                self.literals.set((namespace, filter), (target, wanted), hash)
            }
            Wanter::Local(target) if wanted => self.wildcards.insert(namespace, filter, target),
            Wanter::Local(target) => self.wildcards.remove(namespace, filter, target),
            Wanter::BoundStream(id) if wanted => self.bound_streams.insert(namespace, filter, id),
            Wanter::BoundStream(id) => self.bound_streams.remove(namespace, filter, id),
            Wanter::Peer(peer) if filter.is_literal() => {
                let hash = self.cache.hash(namespace, filter.as_str().as_bytes());
                self.peer_literals.set(hash, peer, wanted);
            }
            Wanter::Peer(peer) if wanted => self.peer_wildcards.insert(namespace, filter, peer),
            Wanter::Peer(peer) => self.peer_wildcards.remove(namespace, filter, peer),
        }
    }

    /// Whether events are worth publishing. Each has a topic of its own, and would churn the cache.
    pub fn wants_events(&self) -> bool {
        self.event_filters > 0
    }

    /// A destination was created or deleted, which changes the routes that depend on its name.
    pub fn names_changed(&mut self, namespace: NamespaceId, kind: Kind) {
        match kind {
            Kind::Queue | Kind::Stream => self.cache.invalidate_under(namespace, b"$queue"),
            Kind::Exchange => self.cache.invalidate_under(namespace, b"$exchange"),
            Kind::Subscription | Kind::ReplayLog => {}
        }
    }

    /// Where messages on `topic` go.
    #[inline]
    pub fn route(&mut self, catalog: &Catalog, namespace: NamespaceId, topic: Topic<'_>) -> &Route {
        self.cache.get(namespace, topic, |hash, route| {
            let named =
                |kind, name: &[u8]| catalog.named(namespace, kind, std::str::from_utf8(name).ok()?);

            if let Some(name) = topic.queue_name() {
                let found = named(Kind::Queue, &name).or_else(|| named(Kind::Stream, &name));
                return found.into_iter().for_each(|it| route.add(catalog, it, self.me));
            }
            route.targets.extend(self.literals.targets_of(namespace, topic, hash));
            self.wildcards.matches(namespace, topic, &mut route.targets);
            self.peer_wildcards.matches(namespace, topic, &mut route.peers);
            route.peers.extend(self.peer_literals.peers_of(hash));
            let mut bound_streams = Vec::new();
            self.bound_streams.matches(namespace, topic, &mut bound_streams);
            route.is_bound = !bound_streams.is_empty()
                || route.peers.iter().any(|peer| peer.is_queue)
                || route
                    .targets
                    .iter()
                    .any(|it| matches!(it, Target::Queue(_) | Target::Exchange(_)));
            route.tidy();
            route.is_relayed = matches!(route.targets.last(), Some(Target::Exchange(_)));

            if topic.is_brokers_own() {
                return route.passage = Passage::Internal;
            }
            let Some(name) = exchange::named_by(topic) else { return };
            let Some(exchange) = named(Kind::Exchange, &name).and_then(Entry::as_exchange) else {
                return route.passage = Passage::Missing;
            };
            route.passage = if exchange.internal { Passage::Internal } else { Passage::Open };
            route.is_relayed |= exchange.kind == ExchangeType::Headers
                || (exchange.alternate.is_some() && !route.is_bound);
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
            assert_eq!(route(&mut router, "a/b").targets[..], []);
            set(&mut router, filter, Wanter::Local(queue), true);
            assert_eq!(route(&mut router, "a/b").targets[..], [queue]);
            set(&mut router, filter, Wanter::Local(queue), false);
        }
    }

    #[test]
    fn a_message_goes_once_to_each_destination_and_shard() {
        let mut router = Router::new(ShardId(0), 1);
        let queue = Target::Queue(DestinationId(1));
        let peer = |shard, need| Peer::new(ShardId(shard), need);
        for filter in ["a/b", "a/#"] {
            set(&mut router, filter, Wanter::Local(queue), true);
            set(&mut router, filter, Wanter::Peer(peer(1, Need::Live)), true);
            set(&mut router, filter, Wanter::Peer(peer(2, Need::Live)), true);
        }
        set(&mut router, "+/b", Wanter::Peer(peer(2, Need::Stored)), true);
        let route = route(&mut router, "a/b");
        assert_eq!(route.targets[..], [queue]);
        assert_eq!(route.peers[..], [peer(1, Need::Live), peer(2, Need::Stored)]);
    }
}
