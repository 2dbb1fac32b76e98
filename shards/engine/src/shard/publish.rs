//! The path of a published message: to this shard's destinations, and once to each other shard
//! that wants it.

use trifurca_model::{
    Command, DropReason, Guarantee, Kind, Message, NamespaceId, Outcome, Publication, Receipt,
    Refusal, RefusalKind, ShardId, Topic, exchange,
};

use super::Shard;
use super::connection::{Ending, Throttle};
use super::fan_out::Reach;
use super::ledger::Payer;
use crate::books::{Book, Spot};
use crate::catalog::not_found;
use crate::ids::{ClientKey, ConnectionId, Stamp};
use crate::mesh::{Batch, Item, Origin, Run};
use crate::packed;
use crate::routing::{Course, Need, Passage, Peer};
use crate::store::Waiter;
use crate::verdict::Verdict;

/// About what a stored message takes besides its own bytes.
pub const RECORD_BYTES: usize = 48;

/// Where a publish stands once it is on its way.
#[derive(Default)]
pub struct Published {
    /// Each sync that it counts will be reported to the payer.
    pub verdict: Verdict,
    /// Why its publisher should pause.
    pub throttle: Option<Throttle>,
}

impl Shard {
    /// The stamp of the first of so many `messages` that enter the broker now.
    #[inline]
    pub(super) fn stamp(
        &mut self,
        namespace: NamespaceId,
        guarantee: Guarantee,
        messages: u32,
    ) -> Stamp {
        let first = self.stamp.next(self.now.wall_ms, self.me);
        self.stamp = first.later(messages.saturating_sub(1).into());
        first.with_logged(self.is_logged(namespace, guarantee))
    }

    /// Where a message comes from that is published now.
    #[inline]
    pub(super) fn origin(&mut self, namespace: NamespaceId, stamp: Stamp) -> Origin {
        let (growth, is_over_quota) = (self.catalog.growth(), self.books[namespace].is_full);
        Origin { namespace, stream: None, stamp, growth, is_over_quota }
    }

    /// Whether a replay log takes what a client publishes with `guarantee`.
    #[inline]
    pub(super) fn is_logged(&self, namespace: NamespaceId, guarantee: Guarantee) -> bool {
        guarantee.is_assured() && self.catalog.replay_log(namespace).is_some()
    }

    /// Publishes for a connection, also by the topics in `copies`.
    #[inline]
    pub(super) fn publish_from(
        &mut self,
        id: ConnectionId,
        message: &Message<'_>,
        copies: &[Vec<u8>],
        receipt: Option<Receipt>,
    ) {
        if let Err(refusal) = self.judge_publish(id, message, copies) {
            let is_told = self.connections.speak(id, |it, out| it.turned_away(&refusal, out));
            if let Some(receipt) = receipt.filter(|_| !is_told) {
                self.await_outcome(id, receipt, Verdict::denied(), None);
            }
            return;
        }
        let passage = if message.topic.is_hidden() {
            self.probe(id, message.topic)
        } else {
            Some(Passage::Open)
        };
        let Some(passage) = passage else { return };
        if self.is_short_of_space()
            && (!copies.is_empty() || self.may_store(self.connections[id].namespace(), message))
        {
            let publication = Publication { message: message.into(), copies: copies.to_vec() };
            return self.park(id, Command::PublishCopies(publication.into(), receipt));
        }
        let connection = &mut self.connections[id];
        let payer = receipt
            .map_or(Payer::Nobody, |_| Payer::Receipt(id, connection.receipts().next_number()));
        let publisher = connection.client;
        let namespace = connection.namespace();
        let stamp = self.stamp(namespace, message.guarantee, 1);
        let origin = self.origin(namespace, stamp);
        let Published { verdict, throttle } = match passage {
            Passage::Internal => Published::default(),
            _ if copies.is_empty() => self.publish(origin, message, publisher, payer),
            _ => {
                let course = self.router.plot(&self.catalog, origin.namespace, message, copies);
                self.publish_along(origin, message, course, publisher, payer)
            }
        };

        let stored_bytes = if verdict.syncs > 0 { message.size() + RECORD_BYTES } else { 0 };
        let throttle = self.unless_modest(id, message.size() + RECORD_BYTES, throttle);
        let throttle = self.spend(namespace, 1, stored_bytes).or(throttle);
        match (receipt, throttle) {
            (Some(receipt), _) => self.await_outcome(id, receipt, verdict, throttle),
            (None, Some(throttle)) => self.connections.throttle(id, throttle),
            (None, None) => {}
        }
    }

    /// Has a connection told of a publish's outcome, in its turn, and pauses it if need be.
    #[inline]
    pub(super) fn await_outcome(
        &mut self,
        id: ConnectionId,
        receipt: Receipt,
        verdict: Verdict,
        throttle: Option<Throttle>,
    ) {
        let receipts = self.connections[id].receipts();
        receipts.push(receipt, verdict);
        if let Some(throttle) = throttle.or(receipts.is_full().then_some(Throttle::Receipts)) {
            self.connections.throttle(id, throttle);
        }
        self.report_outcomes(id);
    }

    /// Turns away at once what a transaction would be refused for, and charges for its publish.
    pub(super) fn probe_for_later(&mut self, id: ConnectionId, topic: Topic<'_>) {
        if let Err(refusal) = self.judge_publish(id, &Message::empty(topic), &[]) {
            self.connections.speak(id, |session, out| session.turned_away(&refusal, out));
        } else if self.probe(id, topic).is_some()
            && let Some(throttle) = self.spend(self.connections[id].namespace(), 1, 0)
        {
            self.connections.throttle(id, throttle);
        }
    }

    /// Looks whether any client may publish to `topic`. `None` means that it has been turned away.
    pub(super) fn probe(&mut self, id: ConnectionId, topic: Topic<'_>) -> Option<Passage> {
        let name = exchange::named_by(topic);
        if name.is_none() && !topic.is_brokers_own() {
            return Some(Passage::Open);
        }
        let passage =
            self.router.route(&self.catalog, self.connections[id].namespace(), topic).passage;
        let denied = |reason| Refusal::new(RefusalKind::Denied, reason);
        let refusal = match (passage, name.as_deref().map(String::from_utf8_lossy)) {
            (Passage::Open, _) => return Some(passage),
            (_, None) => denied(format!("only the broker publishes to {topic:?}")),
            (Passage::Missing, Some(name)) => not_found(Kind::Exchange, &name),
            (Passage::Internal, Some(name)) => {
                denied(format!("cannot publish to internal exchange {name:?}"))
            }
        };
        (!self.connections.speak(id, |session, out| session.turned_away(&refusal, out)))
            .then_some(passage)
    }

    /// Publishes a message that enters the broker on this shard. It is inlined by force, as passing
    /// the origin and the result through memory stalls on store forwarding.
    #[inline(always)]
    pub(super) fn publish(
        &mut self,
        origin: Origin,
        message: &Message<'_>,
        publisher: Option<ClientKey>,
        payer: Payer,
    ) -> Published {
        let (router, mut fan) = self.fan(origin, publisher);
        let route = router.route(fan.catalog, origin.namespace, message.topic);
        if route.is_relayed {
            drop(fan);
            let course = self.router.plot(&self.catalog, origin.namespace, message, &[]);
            return self.publish_along(origin, message, course, publisher, payer);
        }
        fan.follow(route, message);
        let reach = fan.reach;
        self.send_on(&reach, (origin, message), payer, |batch, need| {
            batch.push_publish(origin, message, need)
        })
    }

    /// As [`publish`](Self::publish), whatever the message's own topic.
    pub(super) fn publish_along(
        &mut self,
        origin: Origin,
        message: &Message<'_>,
        course: Course,
        publisher: Option<ClientKey>,
        payer: Payer,
    ) -> Published {
        let (router, mut fan) = self.fan(origin, publisher);
        fan.spread(router, &course, message);
        let reach = fan.reach;
        self.send_on(&reach, (origin, message), payer, |batch, need| {
            let span = batch.attach(|out| packed::pack(message, out));
            batch.items.push_back(Item::Spread(Box::new((origin, course.clone(), span, need))))
        })
    }

    /// Takes messages that entered the broker on the shard `from`, until they have fanned out to
    /// `room_bytes`.
    pub(super) fn on_run(&mut self, from: ShardId, run: &mut Run, bytes: &[u8], room_bytes: u64) {
        let until_bytes = self.connections.fanned_out_bytes().saturating_add(room_bytes);
        let (router, mut fan) = self.fan(run.origin, None);
        while let Some((stamp, message)) = run.pop(bytes) {
            fan.start_over(stamp);
            fan.follow(router.route(fan.catalog, run.origin.namespace, message.topic), &message);
            fan.answer(from, run.need);
            if fan.fanned_out_bytes() >= until_bytes {
                break;
            }
        }
    }

    /// Takes one that its own topic does not route.
    pub(super) fn on_spread(
        &mut self,
        from: ShardId,
        (origin, course): (Origin, &Course),
        message: &[u8],
        need: Need,
    ) {
        let message = packed::unpack(message).expect("a shard packed it");
        let (router, mut fan) = self.fan(origin, None);
        fan.spread(router, course, &message);
        fan.answer(from, need);
    }

    /// The shard `from` has synced the next `count` of this shard's publishes.
    pub(super) fn on_stored(&mut self, from: ShardId, count: u32, outcome: Outcome) {
        for _ in 0..count {
            match self.ledger.refund_publish(from) {
                Payer::Nobody => {}
                Payer::Append(task) => self.on_copy_stored(task, outcome),
                Payer::Forward(slot, ticket) => {
                    self.store.forwards.verdict(slot, ticket).synced(outcome)
                }
                Payer::Receipt(id, number) => self.on_receipt_synced(id, number, outcome),
            }
        }
    }

    #[inline]
    pub(super) fn on_receipt_synced(&mut self, id: ConnectionId, number: u32, outcome: Outcome) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.receipts().synced(number, outcome);
            self.report_outcomes(id);
        }
    }

    /// Tells a session of the publishes that have ended. That may end its connection.
    #[inline]
    fn report_outcomes(&mut self, id: ConnectionId) {
        while let Some((receipt, outcome)) = self.connections[id].receipts().pop() {
            if let Err(violation) =
                self.connections.speak(id, |session, out| session.published(receipt, outcome, out))
            {
                return self.close(id, Ending::Violation(violation.0));
            }
        }
    }

    /// Starts the wait for this shard's sync, and has `add` put the message in the others' batches.
    #[inline(always)]
    fn send_on(
        &mut self,
        reach: &Reach,
        (origin, message): (Origin, &Message<'_>),
        payer: Payer,
        add: impl Fn(&mut Batch, Need),
    ) -> Published {
        let peers = reach.peers.len() as u32;
        // A produced record has been counted with its batch, and is in its stream.
        if origin.stream.is_none() && !message.topic.is_brokers_own() {
            let book = &mut self.books[origin.namespace];
            book.status.published += 1;
            self.turn_messages += 1;
            if reach.outcome() == Outcome::Unroutable && peers == reach.keepers {
                book.status.unroutable += 1;
                note_unrouted(book, message, self.now.wall_ms);
            }
        }
        // Until its sync is reported, it counts as taken here just as it would on a peer.
        let takers = peers + u32::from(reach.is_taken || reach.is_stored);
        let mut published = Published { verdict: Verdict::new(takers), throttle: None };

        if reach.is_stored {
            self.store.commits.wait(Waiter::Publishes(self.me, reach.outcome(), 1));
            self.charge(self.me, message, payer, &mut published);
            if self.store.is_flooded() {
                published.throttle = Some(Throttle::Disk);
            }
        }
        for &Peer { shard, need, .. } in &reach.peers {
            let batch = self.outbox.batch(shard);
            add(batch, need);
            if batch.size() >= self.config.sizes.mesh_bytes {
                published.throttle = Some(Throttle::Mesh(shard));
            }
            if need == Need::Stored {
                self.charge(shard, message, payer, &mut published);
            }
        }
        published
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
        published.verdict.syncs += 1;
        if !self.ledger.has_credit(shard) {
            published.throttle = Some(Throttle::Credit(shard));
        }
    }
}

/// A retained message that nobody wants yet is not lost.
fn note_unrouted(book: &mut Book, message: &Message<'_>, now_ms: u64) {
    let describe = || {
        let detail = match message.topic.queue_name() {
            Some(_) => "there is no such queue",
            None => "no filter or binding matches",
        };
        ("routing".into(), detail.into())
    };
    if !message.retain {
        book.drops.note((DropReason::NoRoute, Spot::ENTRANCE), message, now_ms, describe);
    }
}
