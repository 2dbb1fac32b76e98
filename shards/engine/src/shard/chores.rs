//! Peeks, purges and redrives. Each walks through its queue's backlog, a step in each turn.
//! Scans and sweeps of the retained messages take their turns with them.

use std::collections::BTreeMap;
use std::mem;

use trifurca_model::{
    DestinationId, Kind, NamespaceId, Overflow, Peeked, Publication, QueueStats, Redriven, Refusal,
    Reply, limits,
};
use trifurca_storage::Error;

use super::Shard;
use super::admin::Sweep;
use super::retained::{Scan, TURN_STEPS};
use super::tasks::Work;
use crate::catalog::Entry;
use crate::ids::{Stamp, TaskKey};
use crate::mesh::{Answer, Call, Caller, Measure};
use crate::store::{Errand, Forward, Walk, Walked, revive};

/// The most that one walk looks at in a turn.
const STEP_MESSAGES: usize = 2048;
const STEP_BYTES: usize = 1024 * 1024;

/// A purge reads nothing, and so takes larger steps.
const PURGE_MESSAGES: usize = 16 * 1024;

/// What is left of a turn for one walk.
pub struct Budget {
    messages: usize,
    bytes: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self { messages: STEP_MESSAGES, bytes: STEP_BYTES }
    }

    pub fn spend(&mut self, bytes: usize) {
        (self.messages, self.bytes) = (self.messages - 1, self.bytes.saturating_sub(bytes));
    }

    pub fn is_spent(&self) -> bool {
        self.messages == 0 || self.bytes == 0
    }
}

/// How a step of a long job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// It can go on at once.
    Busy,
    /// It waits for the disk or for another shard, either of which brings a turn.
    Waiting,
    Done,
}

#[derive(Debug)]
pub enum Chore {
    Peek(Peek),
    Purge(Purge),
    Redrive(Redrive),
    Scan(Scan),
    Sweep(Sweep),
}

#[derive(Debug)]
pub struct Purge {
    caller: Caller,
    queue: DestinationId,
    walk: Walk,
    removed: u64,
}

#[derive(Debug)]
pub struct Peek {
    caller: Caller,
    walk: Walk,
    skip: u64,
    count: usize,
    found: Vec<Peeked>,
    bytes: usize,
}

#[derive(Debug)]
pub struct Redrive {
    /// Answers when the walk has ended and all that it moved has arrived.
    task: TaskKey,
    queue: DestinationId,
    walk: Walk,
    to: Option<String>,
    count: u64,
    /// The state of the queues that refuse publishes at a limit, with what has been sent since.
    /// A message that has left this queue must not be refused, so the limit is kept from here.
    limited: BTreeMap<DestinationId, QueueStats>,
    tally: Redriven,
}

impl Redrive {
    pub fn add(&mut self, measures: Vec<(DestinationId, Measure)>) {
        for (id, measure) in measures {
            let Measure::Queue(stats) = measure else { unreachable!("only queues were measured") };
            self.limited.insert(id, stats);
        }
    }

    /// Counts a payload of `bytes` against a queue's limits, and tells whether it fits.
    fn reserve(&mut self, queue: &Entry, bytes: u64) -> bool {
        let Some((stats, settings)) = self.limited.get_mut(&queue.id).zip(queue.as_queue()) else {
            return true;
        };
        let (ready, ready_bytes) = (stats.ready + 1, stats.ready_bytes + bytes);
        let fits = !settings.is_over_limit(ready, ready_bytes);
        if fits {
            (stats.ready, stats.ready_bytes) = (ready, ready_bytes);
        }
        fits
    }
}

impl Shard {
    pub(super) fn peek(
        &mut self,
        caller: Caller,
        queue: DestinationId,
        skip: u64,
        count: u32,
    ) -> Result<(), Refusal> {
        let (walk, count) =
            (self.store.queues.walk(queue, None)?, count.min(limits::PEEK_MESSAGES) as usize);
        self.chores.push(Chore::Peek(Peek {
            caller,
            walk,
            skip,
            count,
            found: Vec::new(),
            bytes: 0,
        }));
        Ok(())
    }

    pub(super) fn purge(&mut self, caller: Caller, queue: DestinationId) -> Result<(), Refusal> {
        let walk = self.store.queues.walk(queue, None)?;
        self.chores.push(Chore::Purge(Purge { caller, queue, walk, removed: 0 }));
        Ok(())
    }

    pub(super) fn redrive(
        &mut self,
        caller: Caller,
        queue: DestinationId,
        to: Option<String>,
        count: u64,
    ) -> Result<(), Refusal> {
        let walk = self.store.queues.walk(queue, None)?;
        let namespace = self.namespace_of(queue);
        let mut questions = BTreeMap::<_, Vec<_>>::new();
        for entry in self.catalog.list(namespace, Kind::Queue) {
            if entry.as_queue().is_some_and(|queue| queue.overflow != Overflow::DropHead) {
                questions.entry(self.catalog.shard_of(entry, 0)).or_default().push(entry.id);
            }
        }
        let (task, (limited, tally)) =
            (self.start(Work::Answer(caller, Answer::Done)), Default::default());
        let survey =
            self.start(Work::Redrive(Redrive { task, queue, walk, to, count, limited, tally }));
        questions.into_iter().for_each(|(shard, ids)| self.call(survey, shard, Call::Measure(ids)));
        self.step(survey);
        Ok(())
    }

    /// Takes a step of each, and tells whether any can go on at once.
    pub(super) fn do_chores(&mut self) -> Result<bool, Error> {
        let (mut is_busy, mut scan_steps) = (false, TURN_STEPS);
        for mut chore in mem::take(&mut self.chores) {
            let pace = match &mut chore {
                Chore::Peek(peek) => self.step_peek(peek)?,
                Chore::Purge(purge) => self.step_purge(purge),
                Chore::Redrive(redrive) => self.step_redrive(redrive)?,
                Chore::Scan(scan) => self.step_scan(scan, &mut scan_steps)?,
                Chore::Sweep(sweep) => self.step_sweep(sweep),
            };
            is_busy |= pace == Pace::Busy;
            match chore {
                _ if pace != Pace::Done => self.chores.push(chore),
                Chore::Sweep(_) => {}
                Chore::Peek(peek) => {
                    self.outbox.answer(peek.caller, Answer::Reply(Reply::Peeked(peek.found)))
                }
                Chore::Scan(scan) => {
                    let (caller, answer) = scan.finish();
                    self.outbox.answer(caller, answer)
                }
                Chore::Purge(Purge { caller, removed, .. }) => {
                    self.answer_when_synced(caller, Answer::Reply(Reply::Removed(removed)))
                }
                Chore::Redrive(Redrive { task, tally, .. }) => {
                    if let Work::Answer(_, answer) = &mut self.tasks[task].work {
                        *answer = Answer::Reply(Reply::Redriven(tally));
                    }
                    self.step(task);
                }
            }
        }
        Ok(is_busy)
    }

    pub(super) fn namespace_of(&self, queue: DestinationId) -> NamespaceId {
        self.catalog.get(queue).expect("a named queue is in the catalog").namespace
    }

    fn step_peek(&mut self, peek: &mut Peek) -> Result<Pace, Error> {
        let (mut budget, store) = (Budget::new(), &mut self.store);
        while peek.found.len() < peek.count && peek.bytes < limits::PEEK_BYTES {
            if budget.is_spent() {
                return Ok(Pace::Busy);
            }
            if peek.skip > 0 && store.queues.skip(&mut peek.walk).is_some() {
                peek.skip -= 1;
                budget.spend(0);
                continue;
            }
            let visit = match store.queues.step(&mut peek.walk, &mut store.lanes)? {
                Walked::Message(visit) => visit,
                Walked::Stalled => return Ok(Pace::Waiting),
                Walked::End => break,
            };
            budget.spend(visit.message.size());
            peek.bytes += visit.message.size();
            peek.found.push(Peeked {
                message: (&visit.message).into(),
                published_at_ms: visit.standing.stamp.ms(),
                delivery_count: visit.standing.deliveries,
                due_at_ms: visit.standing.due_at_ms,
            });
        }
        Ok(Pace::Done)
    }

    fn step_purge(&mut self, purge: &mut Purge) -> Pace {
        let store = &mut self.store;
        for _ in 0..PURGE_MESSAGES {
            let Some(sequence) = store.queues.skip(&mut purge.walk) else { return Pace::Done };
            purge.removed +=
                u64::from(store.queues.withdraw(purge.queue, sequence, &mut store.lanes));
        }
        Pace::Busy
    }

    fn step_redrive(&mut self, redrive: &mut Redrive) -> Result<Pace, Error> {
        let (mut budget, store) = (Budget::new(), &mut self.store);
        let Some((entry, slot)) =
            self.catalog.get(redrive.queue).zip(store.queues.home_of(redrive.queue))
        else {
            return Ok(Pace::Done);
        };
        while redrive.tally.moved < redrive.count && !store.forwards.is_closed() {
            if budget.is_spent() {
                return Ok(Pace::Busy);
            }
            if !store.forwards.has_room(slot) {
                return Ok(Pace::Waiting);
            }
            let visit = match store.queues.step(&mut redrive.walk, &mut store.lanes)? {
                Walked::Message(visit) => visit,
                Walked::Stalled => return Ok(Pace::Waiting),
                Walked::End => break,
            };
            budget.spend(visit.message.size());
            let (sequence, bytes) = (visit.sequence, visit.message.body().len() as u64);
            let (message, died_in) = revive(&visit.message);
            let target = redrive.to.as_ref().or(died_in.as_ref());
            let target =
                target.and_then(|name| self.catalog.named(entry.namespace, Kind::Queue, name));
            let Some(target) = target.filter(|it| it.id != entry.id && redrive.reserve(it, bytes))
            else {
                redrive.tally.kept += 1;
                continue;
            };
            // It comes back here if its queue is deleted before it is sent.
            let errand = Errand::Redrive {
                queues: [target, entry].map(|it| it.definition.name.clone()).into(),
            };
            let publication = Publication { message, copies: Vec::new() };
            let stamp = Stamp::at(self.now.wall_ms);
            let forward = Forward { namespace: entry.namespace, stamp, publication, errand };
            store.forwards.push(slot, forward, Some(redrive.task), &mut store.lanes);
            store.queues.withdraw(entry.id, sequence, &mut store.lanes);
            self.tasks[redrive.task].waiting += 1;
            redrive.tally.moved += 1;
        }
        Ok(Pace::Done)
    }
}
