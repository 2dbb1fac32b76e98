//! Replay, at the queue's shard: sending a queue what has been published before.
//!
//! The seam with live traffic is made by counting on order, with no pause for publishers:
//!
//! 1. The queue withholds its backlog from consumers.
//! 2. Every shard flushes the mesh and its forwards and then syncs, so the source has whatever was
//!    stamped before the start. Its end is noted.
//! 3. Every shard is asked once more, so the queue has had whatever of the source it will get live.
//! 4. The backlog is fingerprinted, and what is older than the start moves ahead.
//! 5. The source is read up to its end. Each match goes in at a rank above the backlog, and takes
//!    the place of its twin there if it has one.
//! 6. The backlog follows.
//!
//! `start` has the first three steps and finds the first message, `backlog` has the fourth, and
//! `resend` the fifth.

mod backlog;
mod resend;
mod source;
mod start;

use std::collections::BTreeMap;

use trifurca_model::{
    DestinationId, Kind, NamespaceId, Offset, Refusal, RefusalKind, Replay, ReplayProgress,
    ReplayStart, ReplayState, ShardId,
};
use trifurca_storage::Error;

use self::backlog::{Doubt, Fingerprints};
pub use self::source::push_logged;
use self::source::{Reader, Shape};
use super::Shard;
use super::chores::Pace;
use super::tasks::Work;
use crate::catalog::{just_deleted, not_found};
use crate::ids::{PartitionId, Stamp, TaskKey};
use crate::mesh::{Answer, Call, CallId, Caller, Control, Read, ReadPart};
use crate::store::{Pin, Plan, Rank, Walk};

/// What a replay does next. It is entered when the calls of the stage before are answered.
#[derive(Debug)]
enum Stage {
    Flush,
    Sync,
    Measure,
    Locate,
    /// Reads until a message has this id.
    Search(String),
    /// Takes the places where the start's time lies.
    Seek,
    Begin,
    /// Waits for the first message, which tells how far back the source goes.
    Open,
    Survey(Walk, Doubt),
    Sift,
    Advance(Walk),
    Resend,
    /// Only during a step.
    Stepping,
}

#[derive(Debug)]
struct Job {
    queue: DestinationId,
    namespace: NamespaceId,
    /// Whoever waits to hear that it has started, and where.
    request: Option<(Caller, ReplayStart)>,
    stage: Stage,
    /// The task whose answers it waits for.
    awaited: Option<TaskKey>,
    answers: Vec<Answer>,
    plan: Plan,
    pin: Option<Pin>,
    shape: Shape,
    reader: Reader,
    /// If the source has been trimmed: the time from which it still has everything.
    complete_since_ms: Option<u64>,
    twins: Fingerprints,
    /// Those of the twins that the source is not known to have.
    elders: Fingerprints,
}

impl Job {
    fn new(queue: DestinationId, namespace: NamespaceId, plan: Plan, shape: Shape) -> Self {
        Self {
            queue,
            namespace,
            request: None,
            stage: Stage::Flush,
            awaited: None,
            answers: Vec::new(),
            plan,
            pin: None,
            shape,
            reader: Reader::default(),
            complete_since_ms: None,
            twins: Fingerprints::default(),
            elders: Fingerprints::default(),
        }
    }
}

/// Why a replay cannot go on.
enum Failure {
    Refused(Refusal),
    Disk(Error),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

#[derive(Debug, Default)]
pub struct Replays {
    running: BTreeMap<DestinationId, Job>,
    ended: BTreeMap<DestinationId, ReplayProgress>,
    events: u64,
}

impl Replays {
    /// That of a queue's latest replay.
    pub fn progress(&self, queue: DestinationId) -> Option<ReplayProgress> {
        let running = self.running.get(&queue).map(|job| progress(&job.plan, ReplayState::Running));
        running.or_else(|| self.ended.get(&queue).cloned())
    }

    pub fn is_any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Rises whenever one of them is given something to do.
    pub fn events(&self) -> u64 {
        self.events
    }
}

fn progress(plan: &Plan, state: ReplayState) -> ReplayProgress {
    let scanned = plan.total.saturating_sub(remaining(plan));
    ReplayProgress { state, scanned, total: plan.total, resent: plan.resent, error: None }
}

fn remaining(plan: &Plan) -> u64 {
    plan.ranges.iter().map(|(next, end)| end.0 - next.0).sum()
}

impl Shard {
    pub(super) fn start_replay(
        &mut self,
        caller: Caller,
        queue: DestinationId,
        replay: Replay,
    ) -> Result<(), Refusal> {
        let namespace = self.catalog.get(queue).ok_or_else(just_deleted)?.namespace;
        if self.replays.running.contains_key(&queue) {
            let reason = format!("queue {:?} has a replay running", replay.queue);
            return Err(Refusal::new(RefusalKind::Precondition, reason));
        }
        let source = match &replay.stream {
            Some(name) => self.catalog.find(namespace, Kind::Stream, name, None)?,
            None => {
                self.catalog.replay_log(namespace).ok_or_else(|| not_found(Kind::ReplayLog, ""))?
            }
        };
        let plan = Plan {
            source: source.id,
            started: Stamp::at(self.now.wall_ms),
            rank: self.store.queues.rank_for_replay(queue)?,
            ..Plan::default()
        };
        let request = Some((caller, replay.from));
        self.run_replay(Job { request, ..Job::new(queue, namespace, plan, Shape::of(source)) });
        Ok(())
    }

    /// Goes on with a replay that a lane has kept. If its source has gone, its first read fails.
    pub(super) fn resume_replay(&mut self, queue: DestinationId, plan: Plan, pin: Pin) {
        let shape = self.catalog.get(plan.source).map_or(Shape::Log, Shape::of);
        let (pin, reader) = (Some(pin), Reader::new(&plan.ranges));
        let job = Job::new(queue, self.namespace_of(queue), plan, shape);
        self.run_replay(Job { pin, reader, stage: Stage::Open, ..job });
    }

    pub(super) fn cancel_replay(&mut self, queue: DestinationId) -> Result<(), Refusal> {
        let none = || Refusal::new(RefusalKind::Precondition, "the queue has no replay running");
        let job = self.replays.running.remove(&queue).ok_or_else(none)?;
        let refusal = Refusal::new(RefusalKind::Precondition, "the replay was cancelled");
        self.end_replay(job, ReplayState::Cancelled, Some(refusal));
        Ok(())
    }

    /// Ends the replay of a queue that is about to be deleted.
    pub(super) fn forget_replay(&mut self, queue: DestinationId) {
        if let Some(job) = self.replays.running.remove(&queue) {
            self.end_replay(job, ReplayState::Cancelled, Some(just_deleted()));
        }
        self.replays.ended.remove(&queue);
    }

    pub(super) fn on_replay_answers(
        &mut self,
        queue: DestinationId,
        task: TaskKey,
        answers: Vec<Answer>,
    ) {
        if let Some(job) =
            self.replays.running.get_mut(&queue).filter(|job| job.awaited == Some(task))
        {
            (job.awaited, job.answers) = (None, answers);
            self.replays.events += 1;
        }
    }

    /// Takes a step of each replay, and tells whether any can go on at once. When the broker stops,
    /// one that has started stays as its lane has it.
    pub(super) fn advance_replays(&mut self) -> Result<bool, Error> {
        let (mut is_busy, is_stopping) = (false, self.lifecycle.is_stopping());
        let can_step =
            |job: &&Job| job.awaited.is_none() && (!is_stopping || job.request.is_some());
        let queues: Vec<_> =
            self.replays.running.values().filter(can_step).map(|job| job.queue).collect();
        for queue in queues {
            let mut job = self.replays.running.remove(&queue).expect("it was just listed");
            let stopping =
                || Refusal::new(RefusalKind::Precondition, "the broker is stopping").into();
            match if is_stopping { Err(stopping()) } else { self.step_replay(&mut job) } {
                Ok(Pace::Done) => self.end_replay(job, ReplayState::Done, None),
                Ok(pace) => {
                    is_busy |= pace == Pace::Busy;
                    self.replays.running.insert(queue, job);
                }
                Err(Failure::Refused(refusal)) => {
                    self.end_replay(job, ReplayState::Failed, Some(refusal))
                }
                Err(Failure::Disk(error)) => return Err(error),
            }
        }
        Ok(is_busy)
    }

    fn run_replay(&mut self, job: Job) {
        self.keep_source(&job, Some(job.plan.ranges.first().map_or(Offset(0), |&(next, _)| next)));
        self.store.queues.set_floor(job.queue, job.plan.rank);
        self.replays.running.insert(job.queue, job);
        self.replays.events += 1;
    }

    /// One that has not started leaves no trace but the refusal.
    fn end_replay(&mut self, mut job: Job, state: ReplayState, refusal: Option<Refusal>) {
        self.store.queues.set_floor(job.queue, Rank::default());
        self.keep_source(&job, None);
        if let Some((caller, _)) = job.request {
            return self.outbox.answer(caller, refusal.map_or(Answer::Done, Answer::Refused));
        }
        self.store.write_plan((job.namespace, job.queue), None, &mut job.pin);
        let error = refusal.filter(|_| state == ReplayState::Failed).map(|it| it.reason);
        if let Some((error, entry)) = error.as_ref().zip(self.catalog.get(job.queue)) {
            tracing::warn!("the replay to queue {:?} has failed: {error}", entry.definition.name);
        }
        self.replays
            .ended
            .insert(job.queue, ReplayProgress { error, ..progress(&job.plan, state) });
    }

    /// A replay log in service is always full, and would trim a replay's start from under it.
    fn keep_source(&mut self, job: &Job, from: Option<Offset>) {
        if let Some(entry) =
            self.catalog.get(job.plan.source).filter(|it| it.kind() == Kind::ReplayLog)
        {
            let (log, queue) = (PartitionId { stream: entry.id, index: 0 }, job.queue);
            self.outbox
                .control(self.catalog.shard_of(entry, 0), Control::Keep { log, queue, from });
        }
    }

    /// Makes calls, at least one, and has the job wait for their answers.
    fn ask(&mut self, job: &mut Job, calls: impl IntoIterator<Item = (ShardId, Call)>) -> Pace {
        let task = self.start(Work::Replay(job.queue, Vec::new()));
        (0..)
            .zip(calls)
            .for_each(|(part, (to, call))| self.call_for(CallId { task, part }, to, call));
        self.step(task);
        job.awaited = Some(task);
        Pace::Waiting
    }

    /// Reads some of the source's partitions. Each result has its partition as its place.
    fn read_source(&mut self, job: &mut Job, parts: Vec<(u32, ReadPart)>) -> Result<Pace, Failure> {
        let source = self.catalog.get(job.plan.source).ok_or_else(source_deleted)?;
        let read = |(index, part)| {
            let parts = vec![(index as usize, PartitionId { stream: source.id, index }, part)];
            (
                self.catalog.shard_of(source, index),
                Call::Read(Read { parts, min_bytes: 0, max_bytes: usize::MAX }),
            )
        };
        let calls: Vec<_> = parts.into_iter().map(read).collect();
        Ok(self.ask(job, calls))
    }
}

fn source_deleted() -> Refusal {
    Refusal::new(RefusalKind::NotFound, "the replay's source has been deleted")
}
