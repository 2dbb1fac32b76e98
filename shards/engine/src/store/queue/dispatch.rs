//! Handing queues' messages to their takers.

use std::mem;

use trifurca_model::{ConsumerId, DestinationId, Lease, Offset, Reply, limits};
use trifurca_storage::Error;

use super::takers::Taker;
use super::{Attention, Purpose, Queue, Queues};
use crate::mesh::{Answer, Item, Offer, Outbox};
use crate::packed;
use crate::store::lane::Lanes;
use crate::store::record::Enqueue;

/// The holder of a lease that a get made. No consumer has this id.
const GETTER: ConsumerId = ConsumerId(u32::MAX);

/// Once this many stalled queues have found their reads still open, the disk has enough to do and
/// the others are not tried. Else every read would cost a visit to every queue with a backlog.
const STALLED_RETRIES: usize = 32;

impl Queues {
    /// Lets every queue hand out what it can, and returns how many messages had expired.
    pub(in crate::store) fn dispatch(
        &mut self,
        lanes: &mut Lanes,
        outbox: &mut Outbox,
        now_ms: u64,
    ) -> Result<u64, Error> {
        let agenda = &mut self.agenda;
        let mut stalled =
            if mem::take(&mut agenda.has_read_finished) { agenda.stalled.len() } else { 0 };
        let (mut due, mut still_stalled, mut expired) = (agenda.due.len(), 0, 0);
        loop {
            let is_retry = stalled > 0 && still_stalled < STALLED_RETRIES;
            let next = if is_retry {
                stalled -= 1;
                agenda.stalled.remove(still_stalled)
            } else if due > 0 {
                due -= 1;
                agenda.due.pop_front()
            } else {
                return Ok(expired);
            };
            let Some((id, queue)) = next.and_then(|id| Some((id, self.queues.get_mut(&id)?)))
            else {
                continue;
            };
            let (ready, was_unrecorded) =
                (queue.backlog.ready(), queue.backlog.has_unrecorded_progress());
            expired += queue.dispatch(id, lanes, outbox, now_ms)?;
            if !was_unrecorded && queue.backlog.has_unrecorded_progress() {
                agenda.unrecorded.push(id);
            }
            match queue.attention {
                Attention::Idle => {}
                Attention::Due => agenda.due.push_back(id),
                Attention::Stalled if is_retry && queue.backlog.ready() == ready => {
                    agenda.stalled.insert(still_stalled, id);
                    still_stalled += 1;
                }
                Attention::Stalled => agenda.stalled.push_back(id),
            }
        }
    }
}

impl Queue {
    /// Hands out messages until takers or messages run out, or the disk must be read. Returns
    /// how many had expired. The takers' credit is what bounds the work.
    fn dispatch(
        &mut self,
        id: DestinationId,
        lanes: &mut Lanes,
        outbox: &mut Outbox,
        now_ms: u64,
    ) -> Result<u64, Error> {
        let mut expired = 0;
        self.attention = Attention::Idle;
        let sequence_limit = match (self.purpose, self.backlog.oldest_sequence()) {
            (Purpose::Session, Some(oldest)) => oldest + limits::SESSION_SEQUENCE_SPAN,
            _ => u64::MAX,
        };
        while let Some(taker) = self.takers.next() {
            let Some(head) = self.backlog.head() else {
                self.takers
                    .getters
                    .drain(..)
                    .for_each(|caller| outbox.answer(caller, Answer::Reply(Reply::Empty)));
                break;
            };
            if head.sequence >= sequence_limit {
                // A settlement brings the next dispatch, unless it was expiry that moved the limit.
                if expired > 0 {
                    self.attention = Attention::Due;
                }
                break;
            }
            let (journal, location) =
                (&mut lanes[self.backlog.lane_of(head.stored)].journal, head.stored.location);
            let Some(record) = journal.read(location)? else {
                self.attention = Attention::Stalled;
                break;
            };
            let decoded =
                Enqueue::decode(record).and_then(|it| Some((packed::unpack(it.message).ok()?, it)));
            let Some((message, record)) = decoded else {
                return Err(journal.damage(location, "a queue's record holds no message"));
            };

            self.backlog.lease(head);
            let age_ms = now_ms.saturating_sub(record.stored_at_ms);
            if message.expiry_ms.is_some_and(|expiry_ms| age_ms > expiry_ms) {
                self.backlog.remove(head.sequence, lanes);
                expired += 1;
                continue;
            }
            let lease = Lease {
                queue: id,
                sequence: Offset(head.sequence),
                consumer: GETTER,
                shard: outbox.me(),
            };
            let redelivered = head.redelivered;
            match taker {
                Taker::Getter(caller) => {
                    let (message, remaining) = ((&message).into(), self.backlog.ready());
                    outbox.answer(
                        caller,
                        Answer::Reply(Reply::Got {
                            message,
                            lease,
                            delivery_count: redelivered.into(),
                            remaining,
                        }),
                    );
                }
                Taker::Consumer(consumer) => {
                    let offer = Offer {
                        lease: Lease { consumer: consumer.id, ..lease },
                        redelivered,
                        age_ms,
                    };
                    let batch = outbox.batch(consumer.connection.shard);
                    let message = batch.attach(|out| out.extend_from_slice(record.message));
                    batch.items.push_back(Item::Deliver {
                        connection: consumer.connection.id,
                        offer,
                        message,
                    });
                }
            }
            self.takers.served(record.message.len());
        }
        Ok(expired)
    }
}
