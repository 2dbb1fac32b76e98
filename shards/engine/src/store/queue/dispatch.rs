//! One queue's work in a turn: handing out its messages, and ending those that are not to be.

use trifurca_model::{ConsumerId, DeathReason, Lease, Message, Offset, Overflow, Reply, limits};
use trifurca_storage::Error;

use super::agenda::{Agenda, Attention};
use super::backlog::Held;
use super::level::Rank;
use super::{Purpose, Queue, dead_letter};
use crate::books::Books;
use crate::host::Now;
use crate::ids::ConsumerRef;
use crate::mesh::{Answer, Control, Item, Offer, Outbox, Server, Serving};
use crate::packed;
use crate::store::forwards::Forwards;
use crate::store::lane::{LaneSlot, Lanes};
use crate::store::record::Enqueue;

/// The holder of a lease that a get made. No consumer has this id.
const GETTER: ConsumerId = ConsumerId(u32::MAX);

/// The most messages that one queue discards, or makes ready, in a turn. The takers' credit bounds
/// those that it hands out.
const CHORES: usize = 4096;

/// What a queue needs of its shard.
pub struct Desk<'a> {
    pub lanes: &'a mut Lanes,
    pub forwards: &'a mut Forwards,
    pub outbox: &'a mut Outbox,
    pub books: &'a mut Books,
    pub now: Now,
}

/// What came of one step.
enum Step {
    /// To this consumer, or else to a get.
    Delivered(Option<ConsumerRef>),
    Discarded,
    /// A record is being read.
    Stalled,
    /// A dead letter must wait for room.
    Choked,
    /// The shard of its next taker cannot be served this for now.
    HeldUp(Serving),
    Finished,
}

/// A stored message, or `None` while it is being read.
#[inline]
pub fn read(
    lanes: &mut Lanes,
    lane: LaneSlot,
    Held { stored, .. }: Held,
) -> Result<Option<(Enqueue<'_>, Message<'_>)>, Error> {
    let decode = |bytes| {
        let record = Enqueue::decode(bytes).expect("a queue points to a checked enqueue record");
        let message = packed::unpack(record.message).expect("the record was written whole");
        (record, message)
    };
    Ok(lanes[lane].journal.read(stored.location)?.map(decode))
}

impl Queue {
    /// Whether a dispatch could do anything after a change.
    #[inline]
    pub(super) fn may_have_work(&self) -> bool {
        let has_takers = self.takers.next().is_some() && self.backlog.counts.ready > 0;
        has_takers || self.takers.has_getter() || self.has_chores || self.backlog.has_dying()
    }

    /// Works until takers or messages run out, and tells what it needs next.
    pub(super) fn dispatch(
        &mut self,
        desk: &mut Desk<'_>,
        agenda: &mut Agenda,
    ) -> Result<Attention, Error> {
        if self.next_due_ms().is_some() {
            self.backlog.ripen(desk.now.wall_ms, CHORES);
        }
        let (mut attention, mut discarded) = (Attention::Idle, 0);
        for step in [Self::bury_next, Self::serve_next] {
            loop {
                match step(self, desk)? {
                    Step::Delivered(to) => {
                        agenda.leases.note_granted(self, to);
                        continue;
                    }
                    Step::Discarded if discarded < CHORES => {
                        discarded += 1;
                        continue;
                    }
                    Step::Discarded => attention = Attention::Due,
                    Step::Stalled if attention == Attention::Idle => attention = Attention::Stalled,
                    Step::Choked => _ = agenda.choked.insert(self.id),
                    Step::HeldUp(serving) => agenda.hold_up(self, serving),
                    Step::Stalled | Step::Finished => {}
                }
                break;
            }
        }
        if self.has_chores {
            self.keep_time(desk, agenda);
        }
        Ok(attention)
    }

    fn bury_next(&mut self, desk: &mut Desk<'_>) -> Result<Step, Error> {
        match self.backlog.first_dying() {
            Some((held, reason)) => self.discard(held, reason, desk),
            None => Ok(Step::Finished),
        }
    }

    /// Decides what becomes of the message at the head.
    #[inline]
    fn serve_next(&mut self, desk: &mut Desk<'_>) -> Result<Step, Error> {
        let Some(head) = self.backlog.head() else { return Ok(self.send_getters_away(desk)) };
        let is_withheld = Rank::of(head.sequence) < self.floor
            || (self.purpose == Purpose::Session
                && self
                    .backlog
                    .oldest_sequence()
                    .is_some_and(|oldest| head.sequence >= oldest + limits::SESSION_SEQUENCE_SPAN));
        let consumer = self.takers.next().filter(|_| !is_withheld);
        let has_taker = consumer.is_some() || (self.takers.has_getter() && !is_withheld);

        if self.settings.delivery_limit.is_some_and(|limit| head.deliveries > limit) {
            return self.discard(head, DeathReason::DeliveryLimit, desk);
        }
        // A client that may have part of an exchange must be able to finish it.
        if self.may_expire() && (self.purpose != Purpose::Session || head.deliveries == 0) {
            let Some(expires_at_ms) = self.expiry_of(head, desk.lanes)? else {
                return Ok(Step::Stalled);
            };
            // In its last millisecond it goes to a consumer or nowhere, so that a TTL of zero works.
            if desk.now.wall_ms >= expires_at_ms.saturating_add(consumer.is_some().into()) {
                return self.discard(head, DeathReason::Expired, desk);
            }
        }
        if consumer.is_none() && self.settings.overflow == Overflow::DropHead && self.exceeds(0, 0)
        {
            return self.discard(head, DeathReason::Overflow, desk);
        }
        if has_taker {
            self.hand_out(head, consumer, desk)
        } else {
            Ok(self.send_getters_away(desk))
        }
    }

    /// Gives the head to `consumer`, or else to the first getter.
    #[inline]
    fn hand_out(
        &mut self,
        head: Held,
        consumer: Option<ConsumerRef>,
        desk: &mut Desk<'_>,
    ) -> Result<Step, Error> {
        let shard = consumer.map_or_else(|| self.takers.getters[0].1, |it| it.connection).shard;
        let serving = desk.outbox.serving(Server::Queue, shard, head.stored.location.size());
        if !desk.outbox.can_serve(serving) {
            return Ok(Step::HeldUp(serving));
        }
        let lane = self.backlog.lane_of(head.stored);
        let Some((record, message)) = read(desk.lanes, lane, head)? else {
            return Ok(Step::Stalled);
        };
        self.backlog.lease(head);
        self.flow.delivered += 1;
        let (delivery_count, outbox) = (head.deliveries, &mut *desk.outbox);
        outbox.note_served(serving, record.message.len());
        let (holder, ack_timeout_ms) = if let Some(consumer) = consumer {
            let lease = self.lease(head.sequence, consumer.id, outbox);
            let age_ms = desk.now.wall_ms.saturating_sub(record.ready_at_ms);
            let (batch, offer) = (outbox.batch(shard), Offer { lease, delivery_count, age_ms });
            let message = batch.attach(|out| out.extend_from_slice(record.message));
            let connection = consumer.connection.id;
            batch.items.push_back(Item::Deliver { connection, offer, message });
            (consumer, self.takers.served(record.message.len()))
        } else {
            let (caller, connection) = self.takers.getters.pop_front().expect("somebody takes it");
            let (message, remaining) = ((&message).into(), self.backlog.counts.ready);
            let lease = self.lease(head.sequence, GETTER, outbox);
            let reply = Reply::Got { message, lease, delivery_count, remaining };
            outbox.answer(caller, Answer::Reply(reply));
            (ConsumerRef { connection, id: GETTER }, None)
        };
        if let Some(timeout_ms) = ack_timeout_ms.or(self.settings.ack_timeout_ms) {
            self.watch.start(head.sequence, holder, timeout_ms, desk.now.monotonic_ms);
            self.has_chores = true;
        }
        Ok(Step::Delivered(consumer))
    }

    /// Ends a message, and sends it on as a dead letter if the queue has somewhere for those. The
    /// two are one commit of the lane, so a crash leaves it in exactly one of the two states.
    fn discard(
        &mut self,
        held: Held,
        why: DeathReason,
        desk: &mut Desk<'_>,
    ) -> Result<Step, Error> {
        if self.settings.dead_letter_exchange.is_some() {
            if !desk.forwards.has_room(self.backlog.home) {
                return Ok(if self.takers.has_getter() && desk.forwards.is_closed() {
                    self.send_getters_away(desk)
                } else {
                    Step::Choked
                });
            }
            let Some((_, message)) = read(desk.lanes, self.backlog.lane_of(held.stored), held)?
            else {
                return Ok(Step::Stalled);
            };
            let letter = dead_letter::compose(self, &message, why, desk.now.wall_ms);
            dead_letter::send(letter, self, desk);
        }
        self.note_death(why, held, desk)?;
        self.backlog.remove(held.sequence, desk.lanes);
        Ok(Step::Discarded)
    }

    fn send_getters_away(&mut self, desk: &mut Desk<'_>) -> Step {
        self.is_starved |= self.takers.has_getter() || self.takers.next().is_some();
        if self.takers.has_getter() {
            for (caller, _) in self.takers.getters.drain(..) {
                desk.outbox.answer(caller, Answer::Reply(Reply::Empty));
            }
        }
        Step::Finished
    }

    /// Nothing comes due during a replay, whose walk through the backlog would miss it.
    #[inline]
    fn next_due_ms(&self) -> Option<u64> {
        self.backlog
            .delayed
            .first()
            .map(|&(due_ms, _)| due_ms)
            .filter(|_| self.floor == Rank::default())
    }

    #[inline]
    fn may_expire(&self) -> bool {
        self.has_expiring || self.settings.message_ttl_ms.is_some()
    }

    /// When the head expires, or `None` while it is being read. The answer is kept, so that a
    /// backlog that nobody takes from is not read again for each message that joins it.
    fn expiry_of(&mut self, head: Held, lanes: &mut Lanes) -> Result<Option<u64>, Error> {
        if self.head_expiry.is_none_or(|(sequence, _)| sequence != head.sequence) {
            let found = read(lanes, self.backlog.lane_of(head.stored), head)?;
            self.head_expiry = found.map(|(record, message)| {
                let ttl_ms =
                    message.expiry_ms.into_iter().chain(self.settings.message_ttl_ms).min();
                (head.sequence, record.ready_at_ms.saturating_add(ttl_ms.unwrap_or(u64::MAX)))
            });
        }
        Ok(self.head_expiry.map(|(_, at_ms)| at_ms))
    }

    /// Acts on the deadlines that have passed, and sets the alarm for the next.
    fn keep_time(&mut self, desk: &mut Desk<'_>, agenda: &mut Agenda) {
        let Now { monotonic_ms, wall_ms } = desk.now;
        while let Some((sequence, watched)) = self.watch.poll(monotonic_ms) {
            let ConsumerRef { connection, id } = watched.holder;
            let lease = self.lease(sequence, id, desk.outbox);
            let overdue = Control::Overdue(connection.id, lease, watched.timeout_ms);
            desk.outbox.control(connection.shard, overdue);
        }
        if self.doom_ms().is_some_and(|at_ms| at_ms <= monotonic_ms) {
            self.purpose = Purpose::Condemned;
            agenda.abandoned.push(self.id);
        }

        // A head that is still there after its expiry waits for something that will summon it.
        let expiry_ms = (self.head_expiry.map(|(_, at_ms)| at_ms))
            .filter(|&at_ms| at_ms > wall_ms && at_ms < u64::MAX && self.backlog.counts.ready > 0);

        let by_wall = (expiry_ms.into_iter().chain(self.next_due_ms()))
            .map(|at_ms| monotonic_ms.saturating_add(at_ms.saturating_sub(wall_ms)));
        if let Some(at_ms) =
            by_wall.chain(self.watch.next_deadline_ms()).chain(self.doom_ms()).min()
        {
            agenda.set_alarm(self, at_ms);
        }
    }

    fn lease(&self, sequence: u64, consumer: ConsumerId, outbox: &Outbox) -> Lease {
        Lease { queue: self.id, sequence: Offset(sequence), consumer, shard: outbox.me() }
    }
}
