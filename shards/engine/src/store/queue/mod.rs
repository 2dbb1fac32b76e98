//! The queues that a shard owns: the named ones, and those behind client sessions and shared
//! subscriptions.

mod agenda;
mod backlog;
mod browse;
mod dead_letter;
mod dispatch;
mod index;
mod intake;
mod leases;
mod level;
mod lifetime;
mod losses;
mod progress;
mod takers;
mod watch;

use std::ops::Range;
use std::sync::Arc;

use trifurca_model::{
    DeathReason, Delivery, DestinationId, Flow, NamespaceId, QueueSettings, QueueStats, Refusal,
};
use trifurca_storage::Journal;

use self::agenda::{Agenda, Attention};
use self::backlog::Backlog;
pub use self::backlog::Counts;
pub use self::browse::{Standing, Visit, Walk, Walked};
pub use self::dead_letter::revive;
pub use self::dispatch::Desk;
use self::intake::Admitted;
pub use self::intake::{Admission, Arrival};
pub use self::level::{Mark, Place, Rank, State};
use self::lifetime::Lifetime;
pub use self::progress::RecoveredQueue;
use self::takers::Takers;
use self::watch::Watch;
use super::lane::{LaneSlot, Lanes};
use crate::catalog::just_deleted;
use crate::ids::{ConnectionRef, ConsumerRef};
use crate::mesh::{Answer, Caller, Control, Fate, Outbox, Serving, Terms};
use crate::{IdMap, Sizes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Named,
    /// It was named, and its deletion is on its way through the catalog.
    Condemned,
    /// It holds a client session's messages, and only so many.
    Session,
    /// Likewise a shared subscription's. Only while it `is_lasting` do any wait on disk, or while
    /// no member is connected.
    Shared {
        is_lasting: bool,
    },
}

#[derive(Debug)]
struct Queue {
    id: DestinationId,
    namespace: NamespaceId,
    /// Its own, or that of its client session or its shared subscription.
    name: Box<str>,
    purpose: Purpose,
    settings: Arc<QueueSettings>,
    backlog: Backlog,
    takers: Takers,
    watch: Watch,
    lifetime: Lifetime,
    flow: Flow,
    /// A replay is running, and messages of a lower rank wait for its end.
    floor: Rank,
    /// Since the replay's last message, somebody has found nothing to take above the floor.
    is_starved: bool,
    /// Some message has had an expiry of its own.
    has_expiring: bool,
    /// The head that was last looked at, and when it expires.
    head_expiry: Option<(u64, u64)>,
    /// It has, or has had, a limit or a deadline, and so has work even with no taker.
    has_chores: bool,

    attention: Attention,
    /// The line that it is in. An entry in another is left over, and passed by.
    held_up_with: Option<Serving>,
    alarm_ms: Option<u64>,
    /// It is listed as having progress to record.
    is_unrecorded: bool,
}

impl Queue {
    fn configure(&mut self, settings: Arc<QueueSettings>) {
        let QueueSettings { expires_ms, grace_ms, message_ttl_ms, max_length, max_bytes, .. } =
            *settings;
        let limit = settings.delivery_limit.map(u64::from);
        self.has_chores |= [expires_ms, grace_ms, message_ttl_ms, max_length, max_bytes, limit]
            .iter()
            .any(Option::is_some);
        (self.settings, self.head_expiry) = (settings, None);
    }

    /// Ends a lease.
    #[inline]
    fn settle(&mut self, sequence: u64, fate: Fate, desk: &mut Desk<'_>) {
        self.watch.stop(sequence);
        if fate == Fate::Remove {
            self.flow.acknowledged += 1;
            return self.backlog.remove(sequence, desk.lanes);
        }
        let mut deliveries = self.backlog.level(Rank::of(sequence)).standing(sequence).deliveries;
        deliveries -= u32::from(fate == Fate::Unseen && deliveries != Delivery::RECEIVED);
        let is_spent = self.settings.delivery_limit.is_some_and(|limit| deliveries > limit);
        let state = match (fate, self.settings.retry_wait_ms(deliveries)) {
            (Fate::Reject, _) => State::Dying(DeathReason::Rejected),
            _ if is_spent => State::Dying(DeathReason::DeliveryLimit),
            (Fate::Requeue, Some(wait_ms)) => {
                self.has_chores = true;
                State::Delayed(desk.now.wall_ms + wait_ms)
            }
            _ => State::Lined(Place::own(sequence)),
        };
        self.backlog.set(sequence, Mark { deliveries, state });
    }
}

#[derive(Debug)]
pub struct Queues {
    sizes: Sizes,
    queues: IdMap<DestinationId, Box<Queue>>,
    agenda: Agenda,
    /// Where the message that is being published goes.
    admitted: Vec<Admitted>,
    /// What client sessions' queues share.
    plain: Arc<QueueSettings>,
}

impl Queues {
    pub fn new(sizes: Sizes) -> Self {
        let (queues, admitted, plain) = Default::default();
        let agenda = Agenda::new(sizes.leases);
        Self { sizes, queues, agenda, admitted, plain }
    }

    pub fn contains(&self, id: DestinationId) -> bool {
        self.queues.contains_key(&id)
    }

    /// The lane that a queue is in.
    #[inline]
    pub fn home_of(&self, id: DestinationId) -> Option<LaneSlot> {
        self.queues.get(&id).map(|queue| queue.backlog.home)
    }

    /// Creates a client session's queue.
    pub fn create(
        &mut self,
        id: DestinationId,
        (namespace, name): (NamespaceId, &str),
        home: LaneSlot,
    ) {
        let queue = Queue {
            id,
            namespace,
            name: name.into(),
            purpose: Purpose::Session,
            settings: self.plain.clone(),
            backlog: Backlog::new(home),
            takers: Takers::default(),
            watch: Watch::default(),
            lifetime: Lifetime::default(),
            flow: Flow::default(),
            floor: Rank::default(),
            is_starved: false,
            has_expiring: false,
            head_expiry: None,
            has_chores: false,
            attention: Attention::Idle,
            held_up_with: None,
            alarm_ms: None,
            is_unrecorded: false,
        };
        self.queues.insert(id, Box::new(queue));
    }

    /// Makes a queue that has just been created a named one.
    pub(super) fn name(&mut self, id: DestinationId) {
        self.update(id, |queue| queue.purpose = Purpose::Named);
    }

    /// Has a session's queue that has just been created go on where its last has ended.
    pub fn go_on_from(&mut self, id: DestinationId, sequence: u64) {
        self.update(id, |queue| {
            let level = queue.backlog.level(Rank::default());
            (level.cursor, level.next_sequence) = (sequence, sequence);
        });
    }

    /// The next sequence number of a session's queue that holds nothing, and owes its lane nothing.
    pub fn next_sequence_if_idle(&mut self, id: DestinationId) -> Option<u64> {
        let queue = self.queues.get_mut(&id)?;
        (queue.backlog.counts.stored_bytes == 0 && !queue.is_unrecorded)
            .then(|| queue.backlog.level(Rank::default()).next_sequence)
    }

    /// Makes a queue a shared subscription's.
    pub fn share(&mut self, id: DestinationId, is_lasting: bool) {
        self.update(id, |queue| queue.purpose = Purpose::Shared { is_lasting });
    }

    /// Notes that a client has taken over a message of its session's queue, whose lease goes on.
    pub fn mark_received(&mut self, id: DestinationId, sequence: u64) {
        let mark = Mark { deliveries: Delivery::RECEIVED, state: State::Leased };
        self.update(id, |queue| queue.backlog.set(sequence, mark));
    }

    pub fn configure(&mut self, id: DestinationId, settings: &Arc<QueueSettings>) {
        self.update(id, |queue| queue.configure(settings.clone()));
    }

    pub(super) fn restore(
        &mut self,
        id: DestinationId,
        found: RecoveredQueue,
        journal: &mut Journal,
    ) {
        self.update(id, |queue| {
            queue.has_expiring = found.has_expiring;
            queue.backlog = found.finish(queue.backlog.home, journal);
            queue.has_chores |= queue.has_expiring || !queue.backlog.delayed.is_empty();
        });
    }

    pub fn delete(&mut self, id: DestinationId, lanes: &mut Lanes, outbox: &mut Outbox) {
        let Some(mut queue) = self.queues.remove(&id) else { return };
        if self.queues.len() < self.queues.capacity() / 8 {
            self.queues.shrink_to_fit();
        }
        self.agenda.clear_alarm(&mut queue);
        let Queue { backlog, takers, .. } = *queue;
        self.note_ended(backlog.counts.leased);
        backlog.discard(lanes);
        for consumer @ ConsumerRef { connection, .. } in takers.consumers() {
            self.agenda.leases.note_detached(id, consumer);
            outbox.control(connection.shard, Control::Cancelled(connection.id, consumer.id));
        }
        for &(caller, _) in &takers.getters {
            outbox.answer(caller, Answer::Refused(just_deleted()));
        }
    }

    pub fn counts(&self, id: DestinationId) -> Option<Counts> {
        self.queues.get(&id).map(|queue| queue.backlog.counts)
    }

    /// For each queue.
    pub(super) fn stored_bytes(&self) -> impl Iterator<Item = (NamespaceId, u64)> {
        self.queues.values().map(|queue| (queue.namespace, queue.backlog.counts.stored_bytes))
    }

    /// All but its replay, which is not the store's to know.
    pub fn stats(&self, id: DestinationId) -> Option<QueueStats> {
        let Queue { backlog, takers, flow, .. } = &**self.queues.get(&id)?;
        Some(QueueStats {
            flow: *flow,
            ready: backlog.counts.ready,
            ready_bytes: backlog.counts.ready_bytes,
            delayed: backlog.delayed.len() as u64,
            unacked: backlog.counts.leased,
            consumers: takers.consumers().len() as u64,
            replay: None,
        })
    }

    pub fn attach(
        &mut self,
        id: DestinationId,
        consumer: ConsumerRef,
        terms: Terms,
    ) -> Result<(), Refusal> {
        let attach = |queue: &mut Queue| match queue.purpose {
            Purpose::Condemned => Err(just_deleted()),
            Purpose::Named | Purpose::Session | Purpose::Shared { .. } => {
                queue.takers.attach(consumer, terms, queue.settings.single_active_consumer)
            }
        };
        self.update(id, attach).ok_or_else(just_deleted)??;
        self.agenda.leases.note_attached();
        Ok(())
    }

    /// Stops dispatch until as many [`resume`](Self::resume)s.
    pub fn suspend(&mut self, id: DestinationId) {
        self.update(id, |queue| queue.takers.departing += 1);
    }

    pub fn resume(&mut self, id: DestinationId) {
        self.update(id, |queue| queue.takers.departing -= 1);
    }

    pub fn set_window(&mut self, id: DestinationId, consumer: ConsumerRef, window: u32) {
        self.update(id, |queue| queue.takers.adjust(consumer, |it| it.terms.window = window));
    }

    pub fn set_paused(&mut self, id: DestinationId, consumer: ConsumerRef, is_paused: bool) {
        self.update(id, |queue| queue.takers.adjust(consumer, |it| it.is_paused = is_paused));
    }

    pub fn credit(&mut self, id: DestinationId, consumer: ConsumerRef, bytes: u32) {
        self.update(id, |queue| {
            queue.takers.adjust(consumer, |it| it.credit_bytes += i64::from(bytes))
        });
    }

    #[inline]
    pub fn settle(
        &mut self,
        (id, consumer): (DestinationId, ConsumerRef),
        sequences: Range<u64>,
        fate: Fate,
        desk: &mut Desk<'_>,
    ) {
        let ended = self.update(id, |queue| {
            let count = sequences.end - sequences.start;
            queue.takers.adjust(consumer, |allowance| allowance.leased -= count as u32);
            sequences.for_each(|sequence| queue.settle(sequence, fate, desk));
            count
        });
        self.note_ended(ended.unwrap_or(0));
    }

    /// Has the next dispatch answer `caller` with one message for `connection`, or with none.
    pub fn get(
        &mut self,
        id: DestinationId,
        caller: Caller,
        connection: ConnectionRef,
    ) -> Result<(), Refusal> {
        let wait = |queue: &mut Queue| queue.takers.getters.push_back((caller, connection));
        self.update(id, wait).ok_or_else(just_deleted)
    }

    /// A read has finished, so the next dispatch tries the queues that wait for one.
    pub(super) fn wake_stalled(&mut self) {
        self.agenda.has_read_finished = true;
    }

    /// Writes one record per queue for all that it has handed out and let go of.
    pub(super) fn record_progress(&mut self, lanes: &mut Lanes) {
        for id in self.agenda.unrecorded.drain(..) {
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.is_unrecorded = false;
                queue.backlog.record_progress(queue.namespace, id, lanes);
            }
        }
    }

    /// Changes a queue, if it still exists, and puts on the agenda whatever that calls for.
    #[inline]
    fn update<T>(&mut self, id: DestinationId, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        let queue = self.queues.get_mut(&id)?;
        let result = change(queue);
        self.agenda.review(queue);
        Some(result)
    }
}
