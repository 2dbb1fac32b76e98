//! The queues that need something done, so that a turn visits only those.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use trifurca_model::DestinationId;
use trifurca_storage::Error;

use super::dispatch::Desk;
use super::leases::Leases;
use super::{Queue, Queues};
use crate::mesh::{Lines, Outbox, Serving};

/// Once this many stalled queues have found their reads still open, the disk has enough to do and
/// the others are not tried. Else every read would cost a visit to every queue with a backlog.
const STALLED_RETRIES: usize = 32;

/// Which of the agenda's lists a queue is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attention {
    Idle,
    /// It is listed for the next dispatch.
    Due,
    /// It is listed as waiting for a read.
    Stalled,
}

#[derive(Debug, Default)]
pub struct Agenda {
    due: VecDeque<DestinationId>,
    /// The longest wait first.
    stalled: VecDeque<DestinationId>,
    pub has_read_finished: bool,
    /// Those with a dead letter that their lane had no room for. They go on with the rest meanwhile.
    pub choked: BTreeSet<DestinationId>,
    held_up: Lines<DestinationId>,
    /// By monotonic time, at most one for each queue.
    alarms: BTreeSet<(u64, DestinationId)>,
    pub unrecorded: Vec<DestinationId>,
    /// Those whose time is up.
    pub abandoned: Vec<DestinationId>,
    pub leases: Leases,
}

impl Agenda {
    pub fn new(most_leases: u64) -> Self {
        Self { leases: Leases::new(most_leases), ..Self::default() }
    }

    /// Lists a queue for the next dispatch.
    #[inline]
    pub fn summon(&mut self, queue: &mut Queue) {
        if queue.attention == Attention::Idle {
            queue.attention = Attention::Due;
            self.due.push_back(queue.id);
        }
    }

    /// Lists a queue that has changed for whatever that calls for.
    #[inline]
    pub fn review(&mut self, queue: &mut Queue) {
        self.note_progress(queue);
        if queue.attention == Attention::Idle && queue.may_have_work() {
            self.summon(queue);
        }
    }

    pub fn hold_up(&mut self, queue: &mut Queue, serving: Serving) {
        if queue.held_up_with.replace(serving) != Some(serving) {
            self.held_up.join(serving, queue.id);
        }
    }

    /// Has a queue dispatched no later than `at_ms`. An alarm that comes early costs one idle
    /// visit, so one that is set is never put off.
    pub fn set_alarm(&mut self, queue: &mut Queue, at_ms: u64) {
        if queue.alarm_ms.is_none_or(|set_ms| at_ms < set_ms) {
            self.clear_alarm(queue);
            self.alarms.insert((*queue.alarm_ms.insert(at_ms), queue.id));
        }
    }

    pub fn clear_alarm(&mut self, queue: &mut Queue) {
        if let Some(at_ms) = queue.alarm_ms.take() {
            self.alarms.remove(&(at_ms, queue.id));
        }
    }

    #[inline]
    fn note_progress(&mut self, queue: &mut Queue) {
        if queue.backlog.progress.is_pending && !mem::replace(&mut queue.is_unrecorded, true) {
            self.unrecorded.push(queue.id);
        }
    }
}

impl Queues {
    pub(in crate::store) fn has_work(&self) -> bool {
        !self.agenda.due.is_empty() || self.agenda.has_read_finished
    }

    /// Whether any that was held up can go on.
    pub(in crate::store) fn can_serve_more(&self, outbox: &Outbox) -> bool {
        self.agenda.held_up.can_move(outbox)
    }

    /// When a queue next has something to do by itself, in monotonic time.
    pub fn next_alarm_ms(&self) -> Option<u64> {
        self.agenda.alarms.first().map(|&(at_ms, _)| at_ms)
    }

    /// Lets every queue do what it can.
    pub(in crate::store) fn dispatch(&mut self, desk: &mut Desk<'_>) -> Result<(), Error> {
        self.ring_alarms(desk.now.monotonic_ms);
        let agenda = &mut self.agenda;
        while let Some((serving, id)) = agenda.held_up.next(desk.outbox) {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            if queue.held_up_with.take_if(|it| *it == serving).is_some() {
                // Whatever else it needs, it gets from the lists below.
                if queue.dispatch(desk, agenda)? != Attention::Idle {
                    agenda.summon(queue);
                }
                agenda.note_progress(queue);
            }
        }
        let mut stalled =
            if mem::take(&mut agenda.has_read_finished) { agenda.stalled.len() } else { 0 };
        let (mut due, mut still_stalled) = (agenda.due.len(), 0);
        loop {
            let is_retry = stalled > 0 && still_stalled < STALLED_RETRIES;
            let next = if is_retry {
                stalled -= 1;
                agenda.stalled.remove(still_stalled)
            } else if due > 0 {
                due -= 1;
                agenda.due.pop_front()
            } else {
                return Ok(());
            };
            let Some(queue) = next.and_then(|id| self.queues.get_mut(&id)) else { continue };
            let ready = queue.backlog.counts.ready;
            queue.attention = queue.dispatch(desk, agenda)?;
            agenda.note_progress(queue);
            match queue.attention {
                Attention::Idle => {}
                Attention::Due => agenda.due.push_back(queue.id),
                Attention::Stalled if is_retry && queue.backlog.counts.ready == ready => {
                    agenda.stalled.insert(still_stalled, queue.id);
                    still_stalled += 1;
                }
                Attention::Stalled => agenda.stalled.push_back(queue.id),
            }
        }
    }

    /// Lets a queue do now what it would at the end of the turn, for a decision or an answer that
    /// rests on its length. It stays on the agenda, so an error comes up again there. It gives out no
    /// sequence number, and so may run while a message is being admitted.
    pub fn catch_up(&mut self, id: DestinationId, desk: &mut Desk<'_>) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|it| it.attention == Attention::Due) {
            _ = queue.dispatch(desk, &mut self.agenda);
            self.agenda.note_progress(queue);
        }
    }

    /// Some dead letters have arrived, which makes room for more.
    pub fn wake_choked(&mut self) {
        while let Some(id) = self.agenda.choked.pop_first() {
            self.queues.entry(id).and_modify(|queue| self.agenda.summon(queue));
        }
    }

    fn ring_alarms(&mut self, now_ms: u64) {
        while let Some(&(_, id)) = self.agenda.alarms.first().filter(|it| it.0 <= now_ms) {
            let queue = self.queues.get_mut(&id).expect("an alarm goes with its queue");
            self.agenda.clear_alarm(queue);
            self.agenda.summon(queue);
        }
    }
}
