//! The queues that a shard owns: the named ones, and the one behind each client session.

mod backlog;
mod dispatch;
mod index;
mod takers;

use std::collections::VecDeque;
use std::ops::Range;

use trifurca_model::{
    DestinationId, Guarantee, Message, NamespaceId, QueueStats, Refusal, RefusalKind,
};
use trifurca_storage::{Journal, Location};

use self::backlog::Backlog;
pub use self::backlog::ReplayedQueue;
use self::index::Stored;
use self::takers::{Allowance, Takers};
use super::lane::{LaneSlot, Lanes};
use super::record::{self, Enqueue};
use crate::catalog::just_deleted;
use crate::ids::ConsumerRef;
use crate::mesh::{Answer, Caller, Control, Fate, Outbox};
use crate::{IdMap, Sizes, packed};

/// A record lists at most this many queues, or more if its message is larger than their entries.
/// Each of them reads the whole record and counts it as its own.
const PLACES_PER_RECORD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Named {
        auto_delete: bool,
    },
    /// It was named, and its deletion is on its way through the catalog.
    Condemned,
    /// It holds a client session's messages, and only so many.
    Session,
}

/// What a queue does with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Taken,
    /// The queue is being deleted, so the publisher must not think that it has arrived. It is
    /// stored all the same, in case a crash comes before the deletion is durable.
    Doomed,
    /// A client session's backlog is full, so it does not get the message.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Attention {
    Idle,
    /// It is listed for the next dispatch.
    Due,
    /// It is listed as waiting for a read.
    Stalled,
}

#[derive(Debug)]
struct Queue {
    namespace: NamespaceId,
    purpose: Purpose,
    backlog: Backlog,
    takers: Takers,
    attention: Attention,
}

/// The queues that need something done, so that a turn visits only those.
#[derive(Debug, Default)]
struct Agenda {
    due: VecDeque<DestinationId>,
    /// The longest wait first.
    stalled: VecDeque<DestinationId>,
    has_read_finished: bool,
    unrecorded: Vec<DestinationId>,
}

impl Agenda {
    #[inline]
    fn offer(&mut self, id: DestinationId, queue: &mut Queue) {
        if queue.attention == Attention::Idle && queue.takers.next().is_some() {
            queue.attention = Attention::Due;
            self.due.push_back(id);
        }
    }
}

#[derive(Debug)]
pub struct Queues {
    sizes: Sizes,
    queues: IdMap<DestinationId, Queue>,
    agenda: Agenda,
    /// Where the message that is being published goes: lane, queue and sequence number.
    admitted: Vec<(LaneSlot, DestinationId, u64)>,
}

impl Queues {
    pub fn new(sizes: Sizes) -> Self {
        Self { sizes, queues: IdMap::default(), agenda: Agenda::default(), admitted: Vec::new() }
    }

    pub fn contains(&self, id: DestinationId) -> bool {
        self.queues.contains_key(&id)
    }

    pub fn create(
        &mut self,
        id: DestinationId,
        namespace: NamespaceId,
        home: LaneSlot,
        purpose: Purpose,
    ) {
        let (backlog, takers) = (Backlog::new(home), Takers::default());
        self.queues
            .insert(id, Queue { namespace, purpose, backlog, takers, attention: Attention::Idle });
    }

    pub(super) fn restore(
        &mut self,
        id: DestinationId,
        replayed: ReplayedQueue,
        journal: &mut Journal,
    ) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.backlog.restore(replayed, journal);
        }
    }

    pub fn delete(&mut self, id: DestinationId, lanes: &mut Lanes, outbox: &mut Outbox) {
        let Some(Queue { backlog, takers, .. }) = self.queues.remove(&id) else { return };
        backlog.discard(lanes);
        for ConsumerRef { connection, id } in takers.consumers() {
            outbox.control(connection.shard, Control::Cancelled(connection.id, id));
        }
        takers
            .getters
            .iter()
            .for_each(|&caller| outbox.answer(caller, Answer::Refused(just_deleted())));
    }

    pub fn stats(&self, id: DestinationId) -> Option<QueueStats> {
        let Queue { backlog, takers, .. } = self.queues.get(&id)?;
        Some(QueueStats {
            ready: backlog.ready(),
            unacked: backlog.leased(),
            consumers: takers.consumers().len() as u64,
            ..Default::default()
        })
    }

    /// Names one more queue for the message that [`enqueue`](Self::enqueue) gets next.
    #[inline]
    pub fn admit(&mut self, id: DestinationId, guarantee: Guarantee) -> Admission {
        let Queue { backlog, purpose, .. } = self.queues.get(&id).expect("a routed queue exists");
        let (messages, bytes) = backlog.size();
        if *purpose == Purpose::Session
            && (messages >= self.sizes.session_backlog_messages
                || bytes >= self.sizes.session_backlog_bytes)
        {
            return Admission::Full;
        }
        let lane = if guarantee == Guarantee::Transient { LaneSlot::SPILL } else { backlog.home() };
        self.admitted.push((lane, id, backlog.next_sequence()));
        if *purpose == Purpose::Condemned { Admission::Doomed } else { Admission::Taken }
    }

    /// Stores `message` for the queues that were admitted, in records that those of a lane share.
    /// Returns the size of the records.
    #[inline]
    pub fn enqueue(
        &mut self,
        lanes: &mut Lanes,
        namespace: NamespaceId,
        message: &Message<'_>,
        now_ms: u64,
    ) -> usize {
        let (mut bytes, most) = (0, PLACES_PER_RECORD.max(message.size() / record::PAIR_BYTES));
        self.admitted.sort_unstable();
        for places in self.admitted.chunk_by(|a, b| a.0 == b.0).flat_map(|lane| lane.chunks(most)) {
            let lane = places[0].0;
            let journal = &mut lanes[lane].journal;
            let location = journal.append(|out| {
                record::start_enqueue(
                    out,
                    namespace,
                    now_ms,
                    places.iter().map(|&(_, id, sequence)| (id.0, sequence)),
                );
                packed::pack(message, out);
            });
            bytes += location.size();
            for &(_, id, _) in places {
                let queue = self.queues.get_mut(&id).expect("an admitted queue exists");
                journal.hold(location);
                queue.backlog.push(Stored { location, spilled: !lane.is_durable() });
                self.agenda.offer(id, queue);
            }
        }
        self.admitted.clear();
        bytes
    }

    pub fn attach(
        &mut self,
        id: DestinationId,
        consumer: ConsumerRef,
        window: u32,
        exclusive: bool,
    ) -> Result<(), Refusal> {
        let allowance = Allowance::new(window, self.sizes.consumer_bytes);
        let attach = |queue: &mut Queue| match queue.purpose {
            Purpose::Condemned => Err(just_deleted()),
            _ => queue.takers.attach(consumer, allowance, exclusive),
        };
        self.update(id, attach).ok_or_else(just_deleted)?
    }

    /// Readies a queue for its deletion, if the conditions hold, and returns how many messages
    /// wait in it. Checking here, where publishes and consumers arrive, leaves no gap for them.
    pub fn condemn(
        &mut self,
        id: DestinationId,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64, Refusal> {
        let queue = self.queues.get_mut(&id).ok_or_else(just_deleted)?;
        if if_unused && queue.takers.consumers().len() > 0 {
            return Err(Refusal::new(RefusalKind::Precondition, "the queue is in use"));
        }
        if if_empty && queue.backlog.ready() > 0 {
            return Err(Refusal::new(RefusalKind::Precondition, "the queue is not empty"));
        }
        queue.purpose = Purpose::Condemned;
        Ok(queue.backlog.ready())
    }

    /// Tells whether the queue has lost its last consumer, and is one that then goes.
    pub fn detach(&mut self, id: DestinationId, consumer: ConsumerRef) -> bool {
        let is_abandoned = |queue: &mut Queue| {
            queue.takers.detach(consumer)
                && queue.takers.consumers().len() == 0
                && queue.purpose == Purpose::Named { auto_delete: true }
        };
        self.update(id, is_abandoned).unwrap_or(false)
    }

    /// Stops dispatch until as many [`resume`](Self::resume)s.
    pub fn suspend(&mut self, id: DestinationId) {
        self.update(id, |queue| queue.takers.departing += 1);
    }

    pub fn resume(&mut self, id: DestinationId) {
        self.update(id, |queue| queue.takers.departing -= 1);
    }

    pub fn set_window(&mut self, id: DestinationId, consumer: ConsumerRef, window: u32) {
        self.update(id, |queue| {
            queue.takers.adjust(consumer, |allowance| allowance.window = window)
        });
    }

    pub fn credit(&mut self, id: DestinationId, consumer: ConsumerRef, bytes: u32) {
        self.update(id, |queue| {
            queue.takers.adjust(consumer, |allowance| allowance.credit_bytes += i64::from(bytes))
        });
    }

    pub fn settle(
        &mut self,
        id: DestinationId,
        consumer: ConsumerRef,
        sequences: Range<u64>,
        fate: Fate,
        lanes: &mut Lanes,
    ) {
        self.update(id, |queue| {
            queue.takers.adjust(consumer, |allowance| {
                allowance.leased -= (sequences.end - sequences.start) as u32
            });
            sequences.for_each(|sequence| match fate {
                Fate::Remove => queue.backlog.remove(sequence, lanes),
                Fate::Requeue { redelivered } => queue.backlog.requeue(sequence, redelivered),
            });
        });
    }

    /// Has the next dispatch answer `caller` with one message, or with none.
    pub fn get(&mut self, id: DestinationId, caller: Caller) -> Result<(), Refusal> {
        self.update(id, |queue| queue.takers.getters.push_back(caller)).ok_or_else(just_deleted)
    }

    pub fn purge(&mut self, id: DestinationId, lanes: &mut Lanes) -> Result<u64, Refusal> {
        self.update(id, |queue| queue.backlog.purge(lanes)).ok_or_else(just_deleted)
    }

    pub(super) fn has_work(&self) -> bool {
        !self.agenda.due.is_empty() || self.agenda.has_read_finished
    }

    /// A read has finished, so the next dispatch tries the queues that wait for one.
    pub(super) fn wake_stalled(&mut self) {
        self.agenda.has_read_finished = true;
    }

    /// Writes one record per queue for all that it has handed out and let go of.
    pub(super) fn record_progress(&mut self, lanes: &mut Lanes) {
        for id in self.agenda.unrecorded.drain(..) {
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.backlog.record_progress(queue.namespace, id, lanes);
            }
        }
    }

    /// A copy of the record at `location` for the queues that still point to it, if any do.
    pub(super) fn copy(
        &self,
        lane: LaneSlot,
        location: Location,
        old: &Enqueue<'_>,
    ) -> Option<Vec<u8>> {
        let points_here = |&(id, sequence): &(u64, u64)| {
            self.queues
                .get(&DestinationId(id))
                .is_some_and(|queue| queue.backlog.is_at(sequence, lane, location))
        };
        let places: Vec<_> = old.places.iter().filter(points_here).collect();
        (!places.is_empty()).then(|| {
            let mut copy = Vec::with_capacity(location.size());
            record::start_enqueue(&mut copy, old.namespace, old.stored_at_ms, places.into_iter());
            copy.extend_from_slice(old.message);
            copy
        })
    }

    /// Appends a [`copy`](Self::copy), and has its queues point to that instead of to `old`.
    pub(super) fn relocate(&mut self, journal: &mut Journal, old: Location, copy: &[u8]) {
        let new = journal.append(|out| out.extend_from_slice(copy));
        for (id, sequence) in Enqueue::decode(copy).expect("a copy is an enqueue").places.iter() {
            journal.hold(new);
            journal.release(old);
            self.update(DestinationId(id), |queue| queue.backlog.relocate(sequence, new));
        }
    }

    /// Changes a queue, if it still exists, and puts on the agenda whatever that calls for.
    fn update<T>(&mut self, id: DestinationId, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        let queue = self.queues.get_mut(&id)?;
        let was_unrecorded = queue.backlog.has_unrecorded_progress();
        let result = change(queue);
        if !was_unrecorded && queue.backlog.has_unrecorded_progress() {
            self.agenda.unrecorded.push(id);
        }
        self.agenda.offer(id, queue);
        Some(result)
    }
}
