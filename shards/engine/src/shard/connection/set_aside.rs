//! Messages that a queue has sent and that a limit shared by several consumers has no room for.
//!
//! Each queue knows only its own consumer's window, so such messages wait at the connection. That
//! keeps a busy client supplied. One that is slow must not keep them from other consumers, nor use
//! up their ack timeout, so after a while they go back and the queue passes this consumer over.

use std::collections::VecDeque;

use trifurca_model::ConsumerId;

use super::Attachment;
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

impl Shard {
    /// Takes a message that cannot be written now.
    pub(super) fn set_aside(&mut self, id: ConnectionId, offer: Offer, message: &[u8]) {
        let (consuming, consumer_id) =
            (self.connections.touch(id).consuming(), offer.lease.consumer);
        let consumer = consuming.consumers.get_mut(&consumer_id).expect("the caller has found it");
        let Intake::Open(waiting) = &mut consumer.intake else {
            return self.give_back(id, offer, message);
        };
        waiting.push_back((offer, message.into(), self.now.monotonic_ms));
        consuming.set_aside_bytes += message.len();
        if waiting.len() == 1 {
            consuming.backed_up.push_back(consumer_id);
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
            && passed_over < consuming.backed_up.len()
        {
            let consumer_id = consuming.backed_up.pop_front().expect("it is not empty");
            let Some(consumer) = consuming.consumers.get_mut(&consumer_id) else { continue };
            match (&mut consumer.intake, consumer.attachment) {
                (Intake::Open(waiting), _) if connection.session.has_room(consumer_id) => {
                    let (offer, message, _) = waiting.pop_front().expect("it is backed up");
                    consuming.backed_up.extend((!waiting.is_empty()).then_some(consumer_id));
                    consuming.set_aside_bytes -= message.len();
                    passed_over = 0;
                    self.write_offer(id, offer, &message);
                }
                (Intake::Paused, Attachment::Queue(queue, shard))
                    if connection.session.has_room(consumer_id) =>
                {
                    consumer.intake = Intake::Open(VecDeque::new());
                    let consumer = self.consumer_ref(id, consumer_id);
                    self.outbox.control(shard, Control::Resume { queue, consumer });
                }
                _ => {
                    consuming.backed_up.push_back(consumer_id);
                    passed_over += 1;
                }
            }
        }
    }

    /// Gives back the messages of the consumers whose oldest has waited long enough. A client
    /// session's own stay, as nobody else could take them.
    pub(in crate::shard) fn review_set_aside(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let mut next_ms = None::<u64>;
        for consumer_id in connection
            .consuming()
            .backed_up
            .clone()
            .into_iter()
            .filter(|&it| it != ConsumerId::SESSION)
        {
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
        next_ms.into_iter().for_each(|at_ms| self.timers.set(Timer::SetAside(id), at_ms));
    }

    /// Nothing more is on its way to a consumer.
    pub(in crate::shard) fn finish_pause(&mut self, id: ConnectionId, consumer: ConsumerId) {
        if let Some(consumer) =
            self.connections.get_mut(id).and_then(|it| it.consuming().consumers.get_mut(&consumer))
        {
            consumer.intake = Intake::Paused;
            self.release_set_aside(id);
        }
    }

    fn give_back(&mut self, id: ConnectionId, Offer { lease, .. }: Offer, message: &[u8]) {
        let (consumer, bytes) = (self.consumer_ref(id, lease.consumer), message.len() as u32);
        self.outbox.push(lease.shard, Item::Credit { queue: lease.queue, consumer, bytes });
        self.outbox.settle(id, lease, Fate::Unseen);
    }
}
