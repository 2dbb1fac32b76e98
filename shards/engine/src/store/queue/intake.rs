//! Messages on their way into queues: who takes one, and the records that they share.

use trifurca_model::{DeathReason, DestinationId, Guarantee, Message, NamespaceId, Overflow};
use trifurca_storage::{Journal, Location};

use super::dispatch::Desk;
use super::index::Stored;
use super::level::{Mark, Place, Rank, State};
use super::losses::Shortage;
use super::{Purpose, Queue, Queues, Standing, dead_letter};
use crate::ids::Stamp;
use crate::store::lane::{LaneSlot, Lanes};
use crate::store::record::{self, Enqueue};
use crate::{crossing, packed};

/// A record lists at most this many queues, or more if its message is larger than their entries.
/// Each of them reads the whole record and counts it as its own.
const PLACES_PER_RECORD: usize = 32;

/// What a queue does with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Taken,
    /// The queue is being deleted, so the publisher must not think that it has arrived. It is
    /// stored all the same, in case a crash comes before the deletion is durable.
    Doomed,
    /// The backlog of a client session or a shared subscription is full, so it goes without.
    Dropped,
    /// No member of a shared subscription is there for it, and it is not to wait for one.
    Unwanted,
    /// The queue is at its limit or the namespace at its quota, and the publish fails.
    Rejected,
}

/// A place that the message being published is about to take. Those that agree in the first two
/// fields can share a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Admitted {
    lane: LaneSlot,
    ready_at_ms: u64,
    queue: DestinationId,
    sequence: u64,
}

/// A message at the door, with what is read from its metadata at most once.
pub struct Arrival<'a> {
    pub message: &'a Message<'a>,
    /// It is let in over a queue's limit.
    pub is_forced: bool,
    is_over_quota: bool,
    priority: Option<u8>,
    delay_ms: Option<u64>,
}

impl<'a> Arrival<'a> {
    #[inline]
    pub fn new(message: &'a Message<'a>, is_forced: bool, is_over_quota: bool) -> Self {
        Self { message, is_forced, is_over_quota, priority: None, delay_ms: None }
    }
}

impl Queue {
    /// Whether so many more ready messages and payload bytes would be over a limit.
    #[inline]
    pub(super) fn exceeds(&self, messages: u64, bytes: usize) -> bool {
        let counts = &self.backlog.counts;
        self.settings.is_over_limit(counts.ready + messages, counts.ready_bytes + bytes as u64)
    }

    #[inline]
    fn rejects(&self, message: &Message<'_>) -> bool {
        self.settings.overflow != Overflow::DropHead && self.exceeds(1, message.body().len())
    }

    #[inline]
    fn place(&mut self, rank: Rank, guarantee: Guarantee, ready_at_ms: u64) -> Admitted {
        let lane =
            if guarantee == Guarantee::Transient { LaneSlot::SPILL } else { self.backlog.home };
        let sequence = self.backlog.level(rank).next_sequence;
        Admitted { lane, ready_at_ms, queue: self.id, sequence }
    }
}

impl Queues {
    /// Names one more queue for the message that [`enqueue`](Self::enqueue) gets next.
    #[inline]
    pub fn admit(
        &mut self,
        id: DestinationId,
        it: &mut Arrival<'_>,
        desk: &mut Desk<'_>,
    ) -> Admission {
        let (message, mut queue) = (it.message, self.queues.get_mut(&id).expect("it is routed to"));
        if queue.rejects(message) && !it.is_forced {
            if self.is_still_full(id, message, desk) {
                return Admission::Rejected;
            }
            queue = self.queues.get_mut(&id).expect("it was just there");
        }
        let (counts, mut ready_at_ms) = (queue.backlog.counts, desk.now.wall_ms);
        let guarantee = match queue.purpose {
            Purpose::Shared { is_lasting } if !(is_lasting && message.guarantee.is_assured()) => {
                if queue.takers.consumers().len() == 0 {
                    return Admission::Unwanted;
                }
                Guarantee::Transient
            }
            _ => message.guarantee,
        };
        if it.is_over_quota {
            queue.note_refusal(Shortage::Quota, message, desk);
            return Admission::Rejected;
        }
        if matches!(queue.purpose, Purpose::Named | Purpose::Condemned) {
            ready_at_ms += *it.delay_ms.get_or_insert_with(|| crossing::delay_ms(message));
        } else if counts.ready + counts.leased >= self.sizes.session_backlog_messages
            || counts.stored_bytes >= self.sizes.session_backlog_bytes
        {
            queue.note_refusal(Shortage::Backlog, message, desk);
            return Admission::Dropped;
        }
        let priority = match queue.settings.max_priority {
            0 => 0,
            most => most.min(*it.priority.get_or_insert_with(|| crossing::priority(message))),
        };
        self.admitted.push(queue.place(Rank(priority.into()), guarantee, ready_at_ms));
        if queue.purpose == Purpose::Condemned { Admission::Doomed } else { Admission::Taken }
    }

    /// Puts a message in one queue, at `rank`, whatever the queue's limits.
    pub fn insert(
        &mut self,
        (id, rank): (DestinationId, Rank),
        message: &Message<'_>,
        Standing { stamp, ready_at_ms, deliveries, due_at_ms }: Standing,
        lanes: &mut Lanes,
        now_ms: u64,
    ) {
        let queue = self.queues.get_mut(&id).expect("its caller has found it");
        let (namespace, place) =
            (queue.namespace, queue.place(rank, message.guarantee, ready_at_ms));
        queue.is_starved = false;
        self.admitted.push(place);
        self.enqueue(lanes, (namespace, stamp), message, now_ms);
        if deliveries > 0 {
            let state = due_at_ms.map_or(State::Lined(Place::own(place.sequence)), State::Delayed);
            self.update(id, |queue| queue.backlog.set(place.sequence, Mark { deliveries, state }));
        }
    }

    /// Stores `message` for the queues that were admitted, in records that those of a lane share.
    /// Returns the size of the records.
    #[inline]
    pub fn enqueue(
        &mut self,
        lanes: &mut Lanes,
        (namespace, stamp): (NamespaceId, Stamp),
        message: &Message<'_>,
        now_ms: u64,
    ) -> usize {
        let (mut bytes, most) = (0, PLACES_PER_RECORD.max(message.size() / record::PAIR_BYTES));
        self.admitted.sort_unstable();
        let alike =
            self.admitted.chunk_by(|a, b| (a.lane, a.ready_at_ms) == (b.lane, b.ready_at_ms));
        for places in alike.flat_map(|places| places.chunks(most)) {
            let Admitted { lane, ready_at_ms, .. } = places[0];
            let journal = &mut lanes[lane].journal;
            let location = journal.append(|out| {
                let places = places.iter().map(|place| (place.queue.0, place.sequence));
                record::start_enqueue(out, namespace, stamp, ready_at_ms, places);
                packed::pack(message, out);
            });
            bytes += location.size();
            let body_bytes = message.body().len() as u32;
            let stored = Stored { location, body_bytes, spilled: !lane.is_durable() };
            let due_ms = (ready_at_ms > now_ms).then_some(ready_at_ms);
            for place in places {
                let queue = self.queues.get_mut(&place.queue).expect("an admitted queue exists");
                journal.hold(location);
                queue.flow.received += 1;
                queue.backlog.push(Rank::of(place.sequence), stored, due_ms);
                queue.has_expiring |= message.expiry_ms.is_some();
                queue.has_chores |= queue.has_expiring || due_ms.is_some();
                self.agenda.review(queue);
            }
        }
        self.admitted.clear();
        bytes
    }

    /// A copy of the record at `location` for the queues that still point to it, if any do.
    pub(in crate::store) fn copy(
        &mut self,
        lane: LaneSlot,
        location: Location,
        old: &Enqueue<'_>,
    ) -> Option<Vec<u8>> {
        let points_here = |&(id, sequence): &(u64, u64)| {
            let queue = self.queues.get_mut(&DestinationId(id));
            queue.is_some_and(|queue| queue.backlog.is_at(sequence, lane, location))
        };
        let places: Vec<_> = old.places.iter().filter(points_here).collect();
        (!places.is_empty()).then(|| {
            let (mut copy, places) = (Vec::with_capacity(location.size()), places.into_iter());
            record::start_enqueue(&mut copy, old.namespace, old.stamp, old.ready_at_ms, places);
            copy.extend_from_slice(old.message);
            copy
        })
    }

    /// Appends a [`copy`](Self::copy), and has its queues point to that instead of to `old`.
    pub(in crate::store) fn relocate(&mut self, journal: &mut Journal, old: Location, copy: &[u8]) {
        let new = journal.append(|out| out.extend_from_slice(copy));
        for (id, sequence) in Enqueue::decode(copy).expect("a copy is an enqueue").places.iter() {
            journal.hold(new);
            journal.release(old);
            self.update(DestinationId(id), |queue| queue.backlog.relocate(sequence, new));
        }
    }

    /// Gives a full queue's consumers their turn first, and refuses the message if that is no help.
    #[cold]
    fn is_still_full(
        &mut self,
        id: DestinationId,
        message: &Message<'_>,
        desk: &mut Desk<'_>,
    ) -> bool {
        self.catch_up(id, desk);
        let queue = self.queues.get_mut(&id).expect("it was just there");
        if !queue.rejects(message) {
            return false;
        }
        queue.note_refusal(Shortage::Limit, message, desk);
        let settings = &queue.settings;
        if settings.overflow == Overflow::RejectPublishDlx
            && settings.dead_letter_exchange.is_some()
        {
            // The publisher is told that it has failed, so nothing is owed to this copy.
            let letter = (desk.forwards.has_room(queue.backlog.home)).then(|| {
                dead_letter::compose(queue, message, DeathReason::Overflow, desk.now.wall_ms)
            });
            dead_letter::send(letter.flatten(), queue, desk);
        }
        true
    }
}
