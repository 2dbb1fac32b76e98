//! The path of a published message: to this shard's destinations, and once to each other shard
//! that wants it.

use smallvec::SmallVec;
use trifurca_model::{ConsumerId, Guarantee, Message, NamespaceId, Outcome, Receipt, ShardId};

use super::Shard;
use super::connection::{Gate, Throttle};
use super::ledger::Payer;
use crate::ids::{ClientKey, ConnectionId, PartitionId};
use crate::mesh::{Item, Origin};
use crate::routing::{Need, Peer, Target};
use crate::store::{Admission, Waiter};
use crate::{crossing, packed};

/// What a message's destinations on this shard made of it.
#[derive(Default)]
struct Reach {
    is_taken: bool,
    is_stored: bool,
    /// The other shards that want it.
    peers: SmallVec<[Peer; 8]>,
}

impl Reach {
    fn outcome(&self) -> Outcome {
        if self.is_taken { Outcome::Routed } else { Outcome::Unroutable }
    }
}

/// Where a publish stands once it is on its way.
pub struct Published {
    /// How many shards have taken it, or are expected to.
    pub takers: u16,
    /// How many shards will report a sync to the payer.
    pub syncs: u16,
    /// Why its publisher should pause.
    pub throttle: Option<Throttle>,
}

impl Shard {
    /// Publishes for a connection.
    #[inline]
    pub(super) fn publish_from(
        &mut self,
        id: ConnectionId,
        namespace: NamespaceId,
        message: &Message<'_>,
        receipt: Option<Receipt>,
    ) {
        let connection = &self.connections[id];
        let payer = receipt
            .map_or(Payer::Nobody, |_| Payer::Receipt(id, connection.receipts.next_number()));
        let origin = Origin { namespace, stream: None };
        let Published { takers, syncs, mut throttle } =
            self.publish(origin, message, connection.client, payer);
        if let Some(receipt) = receipt {
            self.connections[id].receipts.push(receipt, takers, syncs);
            self.connections.report_outcomes(id);
            if self.connections[id].receipts.is_full() {
                throttle = Some(Throttle::Receipts);
            }
        }
        if let Some(throttle) = throttle {
            self.connections.throttle(id, throttle);
        }
    }

    /// Publishes a message that enters the broker on this shard.
    #[inline]
    pub(super) fn publish(
        &mut self,
        origin: Origin,
        message: &Message<'_>,
        publisher: Option<ClientKey>,
        payer: Payer,
    ) -> Published {
        let mut reach = Reach::default();
        self.fan_out(origin, message, publisher, &mut reach);
        self.status.published += 1;
        let takers = reach.peers.len() as u16 + u16::from(reach.is_taken);
        self.status.unroutable += u64::from(takers == 0);
        let mut published = Published { takers, syncs: 0, throttle: None };

        if reach.is_stored {
            // Until its sync is reported, it counts as taken here just as it would on a peer.
            published.takers += u16::from(!reach.is_taken);
            self.store.commits.wait(Waiter::Publishes(self.me, reach.outcome(), 1));
            self.charge(self.me, message, payer, &mut published);
            if self.store.is_flooded() {
                published.throttle = Some(Throttle::Disk);
            }
        }
        for &Peer { shard, need } in &reach.peers {
            let batch = self.outbox.batch(shard);
            let span = batch.attach(|out| packed::pack(message, out));
            batch.items.push_back(Item::Publish { origin, message: span, need });
            if batch.size() >= self.config.sizes.mesh_bytes {
                published.throttle = Some(Throttle::Mesh(shard));
            }
            if need == Need::Stored {
                self.charge(shard, message, payer, &mut published);
            }
        }
        published
    }

    /// Takes a message that entered the broker on the shard `from`.
    #[inline]
    pub(super) fn on_publish(&mut self, from: ShardId, origin: Origin, message: &[u8], need: Need) {
        let message = packed::unpack(message).expect("a shard packed it");
        let mut reach = Reach::default();
        self.fan_out(origin, &message, None, &mut reach);
        if need == Need::Stored {
            self.store.commits.wait(Waiter::Publishes(from, reach.outcome(), 1));
        }
    }

    /// The shard `from` has synced the next `count` of this shard's publishes.
    pub(super) fn on_stored(&mut self, from: ShardId, count: u32, outcome: Outcome) {
        for _ in 0..count {
            match self.ledger.refund_publish(from) {
                Payer::Nobody => {}
                Payer::Task(task) => self.step(task),
                Payer::Receipt(id, number) => {
                    if let Some(connection) = self.connections.get_mut(id) {
                        connection.receipts.synced(number, outcome);
                        self.connections.report_outcomes(id);
                    }
                }
            }
        }
    }

    /// Lets the paused publishers go on whose reason to wait has passed.
    pub(super) fn release_throttled(&mut self) {
        for id in self.connections.take_throttled() {
            let Some(connection) = self.connections.get(id) else { continue };
            let Gate::Throttled(throttle) = connection.gate else { continue };
            let has_passed = match throttle {
                Throttle::Credit(shard) => self.ledger.has_credit(shard),
                Throttle::Mesh(shard) => {
                    self.outbox.waiting_bytes(shard) < self.config.sizes.mesh_bytes
                }
                Throttle::Receipts => !connection.receipts.is_full(),
                Throttle::Session => !connection.is_blocked(),
                Throttle::Disk => !self.store.is_flooded(),
            };
            if has_passed {
                self.connections.reopen(id)
            } else {
                self.connections.throttle(id, throttle)
            }
        }
    }

    #[inline]
    fn charge(
        &mut self,
        shard: ShardId,
        message: &Message<'_>,
        payer: Payer,
        published: &mut Published,
    ) {
        self.ledger.charge_publish(shard, payer, message.size());
        published.syncs += 1;
        if !self.ledger.has_credit(shard) {
            published.throttle = Some(Throttle::Credit(shard));
        }
    }

    /// Gives a message to everything on this shard that matches.
    #[inline]
    fn fan_out(
        &mut self,
        origin: Origin,
        message: &Message<'_>,
        publisher: Option<ClientKey>,
        reach: &mut Reach,
    ) {
        let route = self.router.route(&self.catalog, origin.namespace, message.topic);
        let (store, status, now_ms) = (&mut self.store, &mut self.status, self.now.wall_ms);
        let mut translated = self.translator.of(*message);
        let last = &mut self.last_delivery;
        last.forget();
        let mut is_queued = false;

        reach.peers.extend_from_slice(&route.peers);

        for matches in route.targets.chunk_by(Target::is_same_client) {
            reach.is_taken |= matches!(matches[0], Target::Client { .. } | Target::Subscription(_));
            let queue = match matches[0] {
                Target::Queue(queue) => queue,
                Target::Client { key, .. } => {
                    let wishes = matches.iter().filter_map(|target| target.wants_ack(publisher));
                    let (Some(acknowledged), client) = (wishes.max(), &self.clients[key]) else {
                        continue;
                    };
                    if !acknowledged || message.guarantee != Guarantee::AtLeastOnce {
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
                Target::Stream(stream) if origin.stream == Some(stream) => continue,
                Target::Stream(stream) => {
                    let entry = self.catalog.get(stream).expect("a routed stream exists");
                    let index = crossing::partition_of(message, entry.lanes.len() as u32);
                    match self.catalog.shard_of(entry, index) {
                        shard if shard == self.me => {
                            store.streams.push(
                                PartitionId { stream, index },
                                message,
                                &mut store.lanes,
                                &mut store.commits,
                                now_ms,
                            );
                            self.connections.count_fan_out(message.size());
                            (reach.is_taken, reach.is_stored) = (true, true);
                        }
                        shard => match reach.peers.iter_mut().find(|peer| peer.shard == shard) {
                            Some(peer) => peer.need = Need::Stored,
                            None => reach.peers.push(Peer { shard, need: Need::Stored }),
                        },
                    }
                    continue;
                }
            };
            match store.queues.admit(queue, message.guarantee) {
                Admission::Taken => (is_queued, reach.is_taken) = (true, true),
                Admission::Doomed => is_queued = true,
                Admission::Full => status.dropped_session_full += 1,
            }
        }
        if is_queued {
            let bytes = store.queues.enqueue(&mut store.lanes, origin.namespace, message, now_ms);
            self.connections.count_fan_out(bytes);
            reach.is_stored = true;
        }
    }
}
