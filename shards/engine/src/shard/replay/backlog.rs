//! The middle stages of a replay: sorting out what waits in the queue already.
//!
//! A message that the replay will resend is its twin, and is replaced then. One from before the
//! replay's start, or before the source existed, is an elder: it moves ahead, to keep its
//! publisher's order. Times alone cannot tell the two apart near the start, since each shard and
//! some publishers stamp by themselves. So those in doubt are looked for in the source first.

use std::collections::BTreeSet;

use trifurca_model::{Guarantee, Offset, OwnedMessage};

use super::source::{Reader, Shape, fingerprint};
use super::{Failure, Job, Stage, remaining};
use crate::ids::Stamp;
use crate::shard::Shard;
use crate::shard::chores::{Budget, Pace};
use crate::store::{Visit, Walk, Walked};

/// How much later than the first message of a replay an elder may be stamped.
const SKEW_MS: u64 = 1000;

/// Messages of the backlog, each by its fingerprint and its sequence number.
#[derive(Debug, Default)]
pub struct Fingerprints(BTreeSet<(u64, u64)>);

impl Fingerprints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the first message that has `fingerprint`, and returns its sequence number.
    pub fn take(&mut self, fingerprint: u64) -> Option<u64> {
        let found = *self.0.range((fingerprint, 0)..=(fingerprint, u64::MAX)).next()?;
        self.0.remove(&found);
        Some(found.1)
    }
}

/// Which messages of the backlog may be elders: those that entered the broker before these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doubt {
    logged: Stamp,
    /// For guaranteed ones that came before there was a log.
    unlogged: Stamp,
    /// For those that no replay log takes.
    other: Stamp,
}

impl Doubt {
    fn covers(self, Visit { message, standing, .. }: &Visit<'_>) -> bool {
        standing.stamp
            < match message.guarantee {
                Guarantee::AtMostOnce | Guarantee::Transient => self.other,
                _ if standing.stamp.is_logged() => self.logged,
                _ => self.unlogged,
            }
    }
}

impl Shard {
    pub(super) fn open(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        job.take_fetched()?;
        job.stage = Stage::Open;
        if self.fetch_source(job)? == Pace::Waiting {
            return Ok(Pace::Waiting);
        }
        let Some(first) = job.reader.peek() else { return Ok(Pace::Done) };
        let started = job.plan.started;
        let doubt = match job.shape {
            // It has got further before a restart, and so has moved the elders already.
            _ if remaining(&job.plan) < job.plan.total => Doubt::default(),
            Shape::Log => {
                let unlogged = started.min(Stamp::at(first.stamp.ms() + SKEW_MS));
                // What is missing from a log that is read whole was never acknowledged.
                let is_whole = first.offset == Offset(0);
                let older = started.min(first.stamp);
                Doubt { logged: if is_whole { older } else { unlogged }, unlogged, other: older }
            }
            Shape::Stream(_) => Doubt { logged: started, unlogged: started, other: started },
        };
        job.stage = Stage::Survey(self.store.queues.walk(job.queue, Some(job.plan.rank))?, doubt);
        Ok(Pace::Busy)
    }

    /// Fingerprints the backlog.
    pub(super) fn survey_backlog(
        &mut self,
        job: &mut Job,
        mut walk: Walk,
        doubt: Doubt,
    ) -> Result<Pace, Failure> {
        let (mut budget, store) = (Budget::new(), &mut self.store);
        while !budget.is_spent() {
            let visit =
                match store.queues.step(&mut walk, &mut store.lanes).map_err(Failure::Disk)? {
                    Walked::Message(visit) => visit,
                    Walked::Stalled => break,
                    Walked::End => {
                        job.stage = if job.elders.is_empty() { Stage::Resend } else { Stage::Sift };
                        return Ok(Pace::Busy);
                    }
                };
            budget.spend(visit.message.size());
            let found = (job.shape.fingerprint_of(&visit), visit.sequence);
            job.twins.0.insert(found);
            job.elders.0.extend(doubt.covers(&visit).then_some(found));
        }
        job.stage = Stage::Survey(walk, doubt);
        Ok(if budget.is_spent() { Pace::Busy } else { Pace::Waiting })
    }

    /// Reads the source until every supposed elder has turned up in it, or to its end. A message
    /// can be held up on its way to the log for any time, so no later stamp rules one out.
    pub(super) fn sift(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        job.take_fetched()?;
        let mut budget = Budget::new();
        while !budget.is_spent()
            && !job.elders.is_empty()
            && let Some(logged) = job.reader.pop()
        {
            let message = logged.message.view();
            budget.spend(message.size());
            if logged.stamp >= job.plan.since {
                // A crash may have left the queue with a retry that the source has only once.
                let fingerprint = fingerprint(logged.stamp, &message);
                while job.elders.take(fingerprint).is_some() {}
            }
        }
        let pace = if job.elders.is_empty() { Pace::Done } else { self.fetch_source(job)? };
        if pace != Pace::Done {
            job.stage = Stage::Sift;
            return Ok(pace);
        }
        job.reader = Reader::new(&job.plan.ranges);
        job.stage = Stage::Advance(self.store.queues.walk(job.queue, Some(job.plan.rank))?);
        Ok(Pace::Busy)
    }

    /// Moves the elders to the replay's rank, in their order.
    pub(super) fn advance_elders(
        &mut self,
        job: &mut Job,
        mut walk: Walk,
    ) -> Result<Pace, Failure> {
        let mut budget = Budget::new();
        while !budget.is_spent() && self.has_room_to_replay(job) {
            let (store, now_ms) = (&mut self.store, self.now.wall_ms);
            let visit =
                match store.queues.step(&mut walk, &mut store.lanes).map_err(Failure::Disk)? {
                    Walked::Message(visit) if !job.elders.is_empty() => visit,
                    Walked::Stalled => break,
                    Walked::Message(_) | Walked::End => {
                        job.stage = Stage::Resend;
                        return Ok(Pace::Busy);
                    }
                };
            budget.spend(visit.message.size());
            let found @ (_, sequence) = (job.shape.fingerprint_of(&visit), visit.sequence);
            if job.elders.0.remove(&found) {
                job.twins.0.remove(&found);
                let (message, standing) = (OwnedMessage::from(&visit.message), visit.standing);
                store.queues.insert(
                    (job.queue, job.plan.rank),
                    &message.view(),
                    standing,
                    &mut store.lanes,
                    now_ms,
                );
                store.queues.withdraw(job.queue, sequence, &mut store.lanes);
            }
        }
        job.stage = Stage::Advance(walk);
        Ok(if budget.is_spent() { Pace::Busy } else { Pace::Waiting })
    }
}
