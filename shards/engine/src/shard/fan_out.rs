//! Giving a message to the destinations on this shard that want it.

use smallvec::SmallVec;
use trifurca_kafka::batch::Builder;
use trifurca_model::{ConsumerId, DestinationId, Message, Outcome, ShardId, ShardStatus, Topic};

use super::Shard;
use super::clients::Clients;
use super::connection::{Connections, LastDelivery};
use super::consumers::Audiences;
use super::replay;
use crate::catalog::Catalog;
use crate::crossing::{self, Translator};
use crate::host::Now;
use crate::ids::{ClientKey, ForwardId, PartitionId};
use crate::mesh::{Origin, Outbox};
use crate::routing::{Course, Need, Peer, Route, Router, Target};
use crate::store::{Admission, Arrival, Store};

/// What a message's destinations on this shard made of it.
#[derive(Default)]
pub struct Reach {
    pub is_taken: bool,
    pub is_stored: bool,
    is_rejected: bool,
    /// The other shards that want it.
    pub peers: SmallVec<[Peer; 8]>,
    /// One of those wants it only for the replay log.
    pub has_log_peer: bool,
}

impl Reach {
    #[inline]
    pub fn outcome(&self) -> Outcome {
        match self.is_taken {
            _ if self.is_rejected => Outcome::Rejected,
            true => Outcome::Routed,
            false => Outcome::Unroutable,
        }
    }

    /// Has `shard` store it, and tells whether that shard is a new one.
    fn store_on(&mut self, shard: ShardId) -> bool {
        let known = self.peers.iter_mut().find(|peer| peer.shard == shard);
        let is_new = known.map(|peer| peer.need = Need::Stored).is_none();
        self.peers.extend(is_new.then_some(Peer::new(shard, Need::Stored)));
        is_new
    }
}

/// One message's way through the parts of a shard that it touches. The router is not among them,
/// as the route is borrowed from it.
pub struct Fan<'a> {
    pub catalog: &'a Catalog,
    clients: &'a Clients,
    audiences: &'a Audiences,
    store: &'a mut Store,
    connections: &'a mut Connections,
    translator: &'a mut Translator,
    last: &'a mut LastDelivery,
    outbox: &'a mut Outbox,
    status: &'a mut ShardStatus,
    now: Now,

    origin: Origin,
    publisher: Option<ClientKey>,
    forward: Option<ForwardId>,
    is_forced: bool,
    pub reach: Reach,
}

impl Shard {
    #[inline]
    pub(super) fn fan(
        &mut self,
        origin: Origin,
        publisher: Option<ClientKey>,
    ) -> (&mut Router, Fan<'_>) {
        let fan = Fan {
            catalog: &self.catalog,
            clients: &self.clients,
            audiences: &self.audiences,
            store: &mut self.store,
            connections: &mut self.connections,
            translator: &mut self.translator,
            last: &mut self.last_delivery,
            outbox: &mut self.outbox,
            status: &mut self.status,
            now: self.now,
            origin,
            publisher,
            forward: None,
            is_forced: false,
            reach: Reach::default(),
        };
        (&mut self.router, fan)
    }
}

impl Fan<'_> {
    /// Takes a message along the route of its own topic.
    #[inline]
    pub fn follow(&mut self, route: &Route, message: &Message<'_>) {
        self.take(route, &[], message);
    }

    /// `topics` are those that the route was joined from, if it was.
    #[inline]
    fn take(&mut self, route: &Route, topics: &[Box<[u8]>], message: &Message<'_>) {
        self.reach.peers.extend_from_slice(&route.peers);
        self.give(&route.targets, message);
        if self.origin.stamp.is_logged() {
            self.log(topics, message);
        }
    }

    /// Takes a message along a course. A destination gets it once, under its own topic. A client
    /// gets it under each topic that its filters match, as it could make nothing of another.
    pub fn spread(&mut self, router: &mut Router, course: &Course, message: &Message<'_>) {
        (self.forward, self.is_forced) = (course.forward, course.is_forced);
        let namespace = self.origin.namespace;
        self.take(&router.join(self.catalog, namespace, course), &course.topics, message);
        for topic in course.topics.iter().map(|topic| Topic::from_checked(topic)) {
            let targets = &router.route(self.catalog, namespace, topic).targets;
            let clients = targets.partition_point(|it| matches!(it, Target::Client { .. }));
            self.give(&targets[..clients], &Message { topic, ..*message });
        }
        if let Some(id) = course.forward.filter(|_| self.reach.is_stored) {
            self.store.forwards.note_received(id, self.reach.outcome());
        }
    }

    #[inline]
    fn give(&mut self, targets: &[Target], message: &Message<'_>) {
        let (store, status, reach) = (&mut *self.store, &mut *self.status, &mut self.reach);
        let (mut translated, last) = (self.translator.of(*message), &mut *self.last);
        let (mut arrival, mut is_queued) = (Arrival::new(message, self.is_forced), false);
        last.forget();

        for matches in targets.chunk_by(Target::is_same_client) {
            reach.is_taken |= matches!(matches[0], Target::Client { .. } | Target::Subscription(_));
            let queue = match matches[0] {
                Target::Queue(queue) => queue,
                Target::Client { key, .. } => {
                    let wishes = matches.iter().filter_map(|it| it.wants_ack(self.publisher));
                    let (Some(acknowledged), client) = (wishes.max(), &self.clients[key]) else {
                        continue;
                    };
                    if !acknowledged || !message.guarantee.is_assured() {
                        if let Some(id) = client.connection {
                            self.connections.deliver_live(
                                id,
                                ConsumerId::SESSION,
                                &mut translated,
                                last,
                                status,
                            );
                        }
                        continue;
                    }
                    client.id
                }
                Target::Subscription(subscription) => {
                    for (id, consumer) in self.audiences.listening_to(subscription) {
                        self.connections.deliver_live(id, consumer, &mut translated, last, status);
                    }
                    continue;
                }
                Target::Stream(_) | Target::Exchange(_) => break,
            };
            if let Some(id) = self.forward
                && let Some(slot) = store.queues.home_of(queue)
                && let Some(outcome) = store.forwards.earlier_outcome(slot, id)
            {
                reach.is_rejected |= outcome == Outcome::Rejected;
                (reach.is_taken, reach.is_stored) = (true, true);
                continue;
            }
            let (queues, mut desk) = store.desk(self.outbox, status, self.now);
            match queues.admit(queue, &mut arrival, &mut desk) {
                Admission::Taken => (is_queued, reach.is_taken) = (true, true),
                Admission::Doomed => is_queued = true,
                Admission::Dropped => status.dropped_session_full += 1,
                Admission::Rejected => (reach.is_rejected, reach.is_stored) = (true, true),
            }
        }
        if is_queued {
            let Origin { namespace, stamp, .. } = self.origin;
            let bytes = store.queues.enqueue(
                &mut store.lanes,
                (namespace, stamp),
                message,
                self.now.wall_ms,
            );
            self.connections.count_fan_out(bytes);
            reach.is_stored = true;
        }
        // Streams sort last, but for exchanges, which have been followed already.
        for target in targets.iter().rev() {
            match *target {
                Target::Stream(stream) if self.origin.stream != Some(stream) => {
                    self.append(stream, message)
                }
                Target::Stream(_) | Target::Exchange(_) => {}
                _ => break,
            }
        }
    }

    fn append(&mut self, stream: DestinationId, message: &Message<'_>) {
        let entry = self.catalog.get(stream).expect("a routed stream exists");
        let key_level = entry.as_stream().and_then(|settings| settings.key_level);
        let index =
            crossing::partition_of(message, key_level, entry.partitions_at(self.origin.growth));
        let (shard, time_ms) = (self.catalog.shard_of(entry, index), self.origin.stamp.ms() as i64);
        if shard != self.outbox.me() {
            self.reach.store_on(shard);
            return;
        }
        self.reach.is_taken = true;
        self.push(PartitionId { stream, index }, message, |it| {
            crossing::push_record(it, message, key_level, time_ms)
        });
    }

    /// Being logged is not being routed: the publisher is still told if nothing else wants it.
    fn log(&mut self, topics: &[Box<[u8]>], message: &Message<'_>) {
        let Origin { namespace, stamp, .. } = self.origin;
        let Some(entry) = self.catalog.replay_log(namespace) else { return };
        let (log, shard) = (entry.id, self.catalog.shard_of(entry, 0));
        if shard == self.outbox.me() {
            self.push(PartitionId { stream: log, index: 0 }, message, |it| {
                replay::push_logged(it, stamp, message, topics)
            });
        } else {
            self.reach.has_log_peer = self.reach.store_on(shard);
        }
    }

    fn push(&mut self, id: PartitionId, message: &Message<'_>, write: impl FnOnce(&mut Builder)) {
        let store = &mut *self.store;
        self.reach.is_stored = true;
        if self.forward.is_none_or(|it| {
            store.forwards.earlier_outcome(store.streams.slot_of(id), it).is_none()
        }) {
            store.streams.push(id, &mut store.lanes, &mut store.commits, self.now.wall_ms, write);
            self.connections.count_fan_out(message.size());
        }
    }
}
