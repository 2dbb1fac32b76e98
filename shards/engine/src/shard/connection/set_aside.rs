//! Messages that a queue has sent and that a limit shared by several consumers has no room for.
//!
//! Each queue knows only its own consumer's window, so such messages wait at the connection. That
//! keeps a busy client supplied. One that is slow must not keep them from other consumers, nor use
//! up their ack timeout, so after a while they go back and the queue passes this consumer over.

use std::collections::VecDeque;

use trifurca_model::ConsumerId;

use super::{Attachment, Consuming};
use crate::ids::ConnectionId;
use crate::mesh::{Call, Control, Fate, Item, Offer};
use crate::shard::Shard;
use crate::shard::tasks::Work;
use crate::shard::timers::Timer;

const PATIENCE_MS: u64 = 250;

#[derive(Debug)]
pub enum Intake {
    /// With the packed messages that wait, and since when each has. The queue's credit bounds them.
    Open(VecDeque<(Offer, Box<[u8]>, u64)>),
    /// The queue has been told to pass it over, and messages may still be on their way.
    Pausing,
    /// It waits for room.
    Paused,
}

impl Intake {
    /// Whether a message can be written as it comes, without overtaking another.
    #[inline]
    pub fn is_clear(&self) -> bool {
        matches!(self, Self::Open(waiting) if waiting.is_empty())
    }

    pub fn held_bytes(&self) -> usize {
        let Self::Open(waiting) = self else { return 0 };
        waiting.iter().map(|(_, message, _)| message.len()).sum()
    }

    pub fn into_offers(self) -> impl Iterator<Item = Offer> {
        let waiting = if let Self::Open(waiting) = self { waiting } else { VecDeque::new() };
        waiting.into_iter().map(|(offer, ..)| offer)
    }
}

/// The consumers that wait for room, in a line for each limit that they share. Where the first in
/// a line finds none, the others need not be asked.
#[derive(Debug, Default)]
pub struct BackedUp(VecDeque<(u16, VecDeque<ConsumerId>)>);

impl BackedUp {
    fn push(&mut self, limit: u16, consumer: ConsumerId) {
        match self.0.iter_mut().find(|(it, _)| *it == limit) {
            Some((_, line)) => line.push_back(consumer),
            None => self.0.push_back((limit, [consumer].into())),
        }
    }

    /// The first in the line whose turn it is.
    fn first(&self) -> ConsumerId {
        self.0[0].1[0]
    }

    /// Gives the next line its turn.
    fn pass_over(&mut self) {
        self.0.rotate_left(1);
    }

    /// Likewise, once the first has gone to the end of its line if it `stays`, or else has left.
    fn advance(&mut self, stays: bool) {
        let line = &mut self.0[0].1;
        if stays {
            line.rotate_left(1)
        } else {
            _ = line.pop_front()
        }
        if line.is_empty() { _ = self.0.pop_front() } else { self.pass_over() }
    }

    fn all(&self) -> impl Iterator<Item = ConsumerId> {
        self.0.iter().flat_map(|(_, line)| line).copied()
    }

    fn retain(&mut self, stays: impl Fn(&ConsumerId) -> bool) {
        self.0.iter_mut().for_each(|(_, line)| line.retain(&stays));
        self.0.retain(|(_, line)| !line.is_empty());
    }
}

impl Shard {
    /// Takes a message that cannot be written now.
    pub(super) fn set_aside(&mut self, id: ConnectionId, offer: Offer, message: &[u8]) {
        let (connection, consumer_id) = (self.connections.touch(id), offer.lease.consumer);
        let (limit, consuming) = (connection.session.limit_of(consumer_id), connection.consuming());
        let consumer = consuming.consumers.get_mut(&consumer_id).expect("the caller has found it");
        let Intake::Open(waiting) = &mut consumer.intake else {
            return self.give_back(id, offer, message);
        };
        waiting.push_back((offer, message.into(), self.now.monotonic_ms));
        consuming.set_aside_bytes += message.len();
        if waiting.len() == 1 {
            consuming.backed_up.push(limit, consumer_id);
            if consumer_id != ConsumerId::SESSION && !self.timers.is_set(Timer::SetAside(id)) {
                self.timers.set(Timer::SetAside(id), self.now.monotonic_ms + PATIENCE_MS);
            }
        }
    }

    /// Serves the consumers that there is room for now, one after another.
    pub(super) fn release_set_aside(&mut self, id: ConnectionId) {
        let mut passed_over = 0;
        while let Some(connection) = self.connections.table.get_mut(id)
            && let Some(consuming) = &mut connection.consuming
            && passed_over < consuming.backed_up.0.len()
        {
            let consumer_id = consuming.backed_up.first();
            let Some(consumer) = consuming.consumers.get_mut(&consumer_id) else {
                consuming.backed_up.advance(false);
                passed_over = 0;
                continue;
            };
            if !connection.session.has_room(consumer_id) {
                consuming.backed_up.pass_over();
                passed_over += 1;
                continue;
            }
            passed_over = 0;
            match (&mut consumer.intake, consumer.attachment) {
                (Intake::Open(waiting), _) => {
                    let (offer, message, _) = waiting.pop_front().expect("it is backed up");
                    consuming.backed_up.advance(!waiting.is_empty());
                    consuming.set_aside_bytes -= message.len();
                    self.write_offer(id, offer, &message);
                }
                (Intake::Paused, Attachment::Queue(queue, shard)) => {
                    consumer.intake = Intake::Open(VecDeque::new());
                    consuming.backed_up.advance(false);
                    let consumer = self.consumer_ref(id, consumer_id);
                    self.outbox.control(shard, Control::Resume { queue, consumer });
                }
                other => unreachable!("{other:?} is in no line"),
            }
        }
    }

    /// Gives back the messages of the consumers whose oldest has waited long enough. A client
    /// session's own stay, as nobody else could take them.
    pub(in crate::shard) fn review_set_aside(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let mut next_ms = None::<u64>;
        let all = connection.consuming().backed_up.all();
        for consumer_id in Vec::from_iter(all.filter(|&it| it != ConsumerId::SESSION)) {
            let Some(consumer) = self.connections[id].consuming().consumers.get_mut(&consumer_id)
            else {
                continue;
            };
            let (Intake::Open(waiting), Attachment::Queue(queue, shard)) =
                (&mut consumer.intake, consumer.attachment)
            else {
                continue;
            };
            let due_ms = waiting[0].2 + PATIENCE_MS;
            if due_ms > self.now.monotonic_ms {
                next_ms = Some(next_ms.map_or(due_ms, |it| it.min(due_ms)));
                continue;
            }
            let waiting = std::mem::take(waiting);
            consumer.intake = Intake::Pausing;
            let bytes: usize = waiting.iter().map(|(_, message, _)| message.len()).sum();
            self.connections.touch(id).consuming().set_aside_bytes -= bytes;
            let pause = Call::Pause { queue, consumer: self.consumer_ref(id, consumer_id) };
            self.start_call(Work::Pause(id, consumer_id), shard, pause);
            waiting.into_iter().for_each(|(offer, message, _)| self.give_back(id, offer, &message));
        }
        // One that is pausing could not use any room, and would hold up its line.
        let Consuming { backed_up, consumers, .. } = self.connections[id].consuming();
        backed_up
            .retain(|it| consumers.get(it).is_some_and(|it| !matches!(it.intake, Intake::Pausing)));
        next_ms.into_iter().for_each(|at_ms| self.timers.set(Timer::SetAside(id), at_ms));
    }

    /// Nothing more is on its way to a consumer.
    pub(in crate::shard) fn finish_pause(&mut self, id: ConnectionId, consumer_id: ConsumerId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let (limit, consuming) = (connection.session.limit_of(consumer_id), connection.consuming());
        if let Some(consumer) = consuming.consumers.get_mut(&consumer_id) {
            consumer.intake = Intake::Paused;
            consuming.backed_up.push(limit, consumer_id);
            self.release_set_aside(id);
        }
    }

    fn give_back(&mut self, id: ConnectionId, Offer { lease, .. }: Offer, message: &[u8]) {
        let (consumer, bytes) = (self.consumer_ref(id, lease.consumer), message.len() as u32);
        self.outbox.push(lease.shard, Item::Credit { queue: lease.queue, consumer, bytes });
        self.outbox.settle(id, lease, Fate::Unseen);
    }
}
