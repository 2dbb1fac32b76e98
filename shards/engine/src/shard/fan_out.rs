//! Giving a message to the destinations on this shard that want it.

use smallvec::SmallVec;
use trifurca_kafka::batch::Builder;
use trifurca_model::{
    ConsumerId, DestinationId, Dialect, DropReason, Message, Outcome, ShardId, Topic,
};

use super::Shard;
use super::clients::Clients;
use super::connection::{Connections, LastDelivery, Miss};
use super::consumers::Audiences;
use super::replay;
use super::retained::Backfills;
use super::tailoring::Tailoring;
use crate::books::{Books, Spot};
use crate::catalog::Catalog;
use crate::crossing::{self, Translator};
use crate::host::Now;
use crate::ids::{ClientKey, ForwardId, PartitionId, Stamp};
use crate::mesh::{Origin, Outbox};
use crate::routing::{Course, Need, Peer, Route, Router, Target};
use crate::slots::{Slot, Slots};
use crate::store::{Admission, Arrival, LaneSlot, Store, Waiter};

/// What a message's destinations on this shard made of it.
#[derive(Default)]
pub struct Reach {
    pub is_taken: bool,
    pub is_stored: bool,
    is_rejected: bool,
    /// The other shards that want it.
    pub peers: SmallVec<[Peer; 8]>,
    /// How many of those want it only for the replay log, or to retain it.
    pub keepers: u32,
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

    /// Offers it to a queue, and tells whether that has a place for it.
    #[inline]
    fn admit(
        &mut self,
        queue: DestinationId,
        arrival: &mut Arrival<'_>,
        forward: Option<ForwardId>,
        (store, outbox, books, now): (&mut Store, &mut Outbox, &mut Books, Now),
    ) -> bool {
        if let Some(id) = forward
            && let Some(slot) = store.queues.home_of(queue)
            && let Some(outcome) = store.forwards.earlier_outcome(slot, id)
        {
            self.is_rejected |= outcome == Outcome::Rejected;
            (self.is_taken, self.is_stored) = (true, true);
            return false;
        }
        let (queues, mut desk) = store.desk(outbox, books, now);
        let admission = queues.admit(queue, arrival, &mut desk);
        match admission {
            Admission::Taken | Admission::Unwanted | Admission::Dropped => self.is_taken = true,
            Admission::Doomed => {}
            Admission::Rejected => (self.is_rejected, self.is_stored) = (true, true),
        }
        matches!(admission, Admission::Taken | Admission::Doomed)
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
    slots: &'a Slots,
    clients: &'a mut Clients,
    backfills: &'a mut Backfills,
    audiences: &'a Audiences,
    store: &'a mut Store,
    connections: &'a mut Connections,
    translator: &'a mut Translator,
    last: &'a mut LastDelivery,
    outbox: &'a mut Outbox,
    books: &'a mut Books,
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
            slots: &self.slots,
            clients: &mut self.clients,
            backfills: &mut self.backfills,
            audiences: &self.audiences,
            store: &mut self.store,
            connections: &mut self.connections,
            translator: &mut self.translator,
            last: &mut self.last_delivery,
            outbox: &mut self.outbox,
            books: &mut self.books,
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
    /// Turns to another message of the same origin.
    #[inline]
    pub fn start_over(&mut self, stamp: Stamp) {
        (self.origin.stamp, self.reach) = (stamp, Reach::default());
    }

    /// Has the shard where the message entered told of its sync, if that waits for one.
    #[inline]
    pub fn answer(&mut self, to: ShardId, need: Need) {
        if need == Need::Stored {
            self.store.commits.wait(Waiter::Publishes(to, self.reach.outcome(), 1));
        }
    }

    #[inline]
    pub fn fanned_out_bytes(&self) -> u64 {
        self.connections.fanned_out_bytes()
    }

    /// Takes a message along the route of its own topic.
    #[inline(always)]
    pub fn follow(&mut self, route: &Route, message: &Message<'_>) {
        self.take(route, &[], message);
    }

    /// `topics` are those that the route was joined from, if it was.
    #[inline(always)]
    fn take(&mut self, route: &Route, topics: &[Box<[u8]>], message: &Message<'_>) {
        route.peers.iter().for_each(|&peer| self.reach.peers.push(peer));
        if !route.targets.is_empty() {
            self.give(&route.targets, message);
        }
        if self.origin.stamp.is_logged() {
            self.log(topics, message);
        }
        if message.retain {
            self.retain(message);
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
        let (Origin { namespace, is_over_quota, .. }, now_ms) = (self.origin, self.now.wall_ms);
        let mut arrival = Arrival::new(message, self.is_forced, is_over_quota);
        let (mut is_queued, mut delivered) = (false, 0);
        // The sessions' queues that do not take it as it is.
        let mut particular = Vec::new();
        let mut translated = self.translator.of(Message { retain: false, ..*message });
        self.last.forget();

        for matches in targets.chunk_by(Target::is_same_client) {
            let queue = match matches[0] {
                Target::Queue(queue) | Target::Share(queue) => queue,
                Target::Client { key, .. } => {
                    self.reach.is_taken = true;
                    let mut wishes = matches.iter().filter_map(|it| it.options_for(self.publisher));
                    let Some(first) = wishes.next() else { continue };
                    let (mut tailoring, client) =
                        (Tailoring::new(message, first), &self.clients[key]);
                    tailoring.extend(message, wishes);
                    let mut miss = |miss: Miss| {
                        let place = (&mut self.books[namespace], Spot(client.id.0));
                        miss.note(place, message, now_ms, || client.to_string())
                    };
                    if client.is_screened
                        && !client.may_receive(&self.catalog.tenants, message.topic)
                    {
                        miss(Miss::Denied);
                        continue;
                    }
                    if !tailoring.guarantee.is_assured() {
                        let Some(id) = client.connection else { continue };
                        let (to, it) = ((id, ConsumerId::SESSION), &mut translated);
                        match self.connections.deliver_live(to, it, &tailoring, self.last) {
                            Ok(()) => delivered += 1,
                            Err(why) => {
                                miss(why);
                                continue;
                            }
                        }
                        if message.retain {
                            self.backfills.note_live(key, message.topic);
                        }
                        continue;
                    }
                    if message.retain {
                        self.backfills.note_live(key, message.topic);
                    }
                    let queue = client.id;
                    self.clients.need_queue(key, self.store, self.connections, self.outbox.me());
                    if !tailoring.fits(message) {
                        particular.push((tailoring, queue));
                        continue;
                    }
                    queue
                }
                Target::Subscription(subscription) => {
                    self.reach.is_taken = true;
                    let (book, before) = (&mut self.books[namespace], delivered);
                    for (to, options) in self.audiences.listening_to(subscription) {
                        let (tailoring, it) = (Tailoring::new(message, options), &mut translated);
                        match self.connections.deliver_live(to, it, &tailoring, self.last) {
                            Ok(()) => delivered += 1,
                            Err(miss) => {
                                miss.note((book, Spot(subscription.0)), message, now_ms, || {
                                    let name = self
                                        .catalog
                                        .get(subscription)
                                        .map(|it| &*it.definition.name);
                                    format!(
                                        "subscription {:?}, at {}",
                                        name.unwrap_or_default(),
                                        self.connections[to.0].peer
                                    )
                                })
                            }
                        }
                    }
                    *book.deliveries.entry(subscription).or_default() += delivered - before;
                    continue;
                }
                Target::Stream(_) | Target::Exchange(_) => break,
            };
            let desk = (&mut *self.store, &mut *self.outbox, &mut *self.books, self.now);
            is_queued |= self.reach.admit(queue, &mut arrival, self.forward, desk);
        }
        if delivered > 0 && !message.topic.is_brokers_own() {
            self.books[namespace].status.delivered += delivered;
        }
        if is_queued {
            self.enqueue(message);
        }
        if !particular.is_empty() {
            self.give_tailored(particular, message);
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

    /// Stores a message for the queues that have admitted it.
    #[inline]
    fn enqueue(&mut self, message: &Message<'_>) {
        let (store, Origin { namespace, stamp, .. }) = (&mut *self.store, self.origin);
        let bytes =
            store.queues.enqueue(&mut store.lanes, (namespace, stamp), message, self.now.wall_ms);
        self.connections.count_fan_out(bytes);
        self.reach.is_stored = true;
    }

    /// A session's queue has a message as its client is to get it, so that it is the same each time
    /// that it is sent. Those that get it alike share a record.
    fn give_tailored(&mut self, mut queues: Vec<(Tailoring, DestinationId)>, it: &Message<'_>) {
        let (mut translator, mut buffer) = (Translator::default(), Vec::new());
        let mut translated = translator.of(*it);
        queues.sort_unstable();
        for alike in queues.chunk_by(|a, b| a.0 == b.0) {
            let tailoring = &alike[0].0;
            let message = if tailoring.has_ids() { translated.to(Dialect::Mqtt) } else { *it };
            let message =
                Message { guarantee: tailoring.guarantee, ..tailoring.apply(message, &mut buffer) };
            let (mut arrival, mut is_queued) =
                (Arrival::new(&message, false, self.origin.is_over_quota), false);
            for &(_, queue) in alike {
                let desk = (&mut *self.store, &mut *self.outbox, &mut *self.books, self.now);
                is_queued |= self.reach.admit(queue, &mut arrival, self.forward, desk);
            }
            if is_queued {
                self.enqueue(&message);
            }
        }
    }

    /// Being retained is not being routed either. No filter could ever ask for a send to a queue.
    fn retain(&mut self, message: &Message<'_>) {
        if message.topic.queue_name().is_some() {
            return;
        }
        let home = Slot::of_topic(message.topic);
        let shard = self.slots.shard_of(home);
        if shard != self.outbox.me() {
            self.reach.keepers += u32::from(self.reach.store_on(shard));
            return;
        }
        if self.origin.is_over_quota && !message.body().is_empty() {
            return self.reject_over_quota(Spot::ENTRANCE, message, || "retained messages".into());
        }
        let is_lasting = !message.topic.is_brokers_own();
        let (slot, store) =
            (if is_lasting { self.slots.lane_of(home) } else { LaneSlot::SPILL }, &mut *self.store);
        self.reach.is_stored = true;
        // That the lane has had it does not settle it: a slot with no message may change lanes.
        let namespace = self.origin.namespace;
        let is_repeat = self.forward.is_some_and(|id| {
            store.forwards.earlier_outcome(slot, id).is_some()
                && store.retained.may_have_had(namespace, message.topic, id)
        });
        if !is_repeat && self.catalog.tenants.get(namespace).is_some() {
            let it = (message, self.forward);
            store.retained.put((namespace, slot), it, &mut store.lanes, self.now.wall_ms);
            self.connections.count_fan_out(message.size());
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
        if self.origin.is_over_quota {
            let name = &entry.definition.name;
            return self.reject_over_quota(Spot(stream.0), message, || format!("stream {name:?}"));
        }
        self.reach.is_taken = true;
        self.push(PartitionId { stream, index }, message, |it| {
            crossing::push_record(it, message, key_level, time_ms)
        });
    }

    #[cold]
    fn reject_over_quota(
        &mut self,
        spot: Spot,
        message: &Message<'_>,
        name: impl FnOnce() -> String,
    ) {
        (self.reach.is_rejected, self.reach.is_stored) = (true, true);
        let book = &mut self.books[self.origin.namespace];
        book.status.over_quota += 1;
        let describe = || (name(), "the publish was rejected".into());
        book.drops.note((DropReason::OverQuota, spot), message, self.now.wall_ms, describe);
    }

    /// Being logged is not being routed: the publisher is still told if nothing else wants it.
    fn log(&mut self, topics: &[Box<[u8]>], message: &Message<'_>) {
        let Origin { namespace, stamp, .. } = self.origin;
        let Some(entry) = self.catalog.replay_log(namespace) else { return };
        let (log, shard) = (entry.id, self.catalog.shard_of(entry, 0));
        if shard == self.outbox.me() && self.origin.is_over_quota {
            self.reject_over_quota(Spot(log.0), message, || "the replay log".into());
        } else if shard == self.outbox.me() {
            self.push(PartitionId { stream: log, index: 0 }, message, |it| {
                replay::push_logged(it, stamp, message, topics)
            });
        } else {
            self.reach.keepers += u32::from(self.reach.store_on(shard));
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
