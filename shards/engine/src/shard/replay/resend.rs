//! Reading a replay's source, and its last stage: putting what matches in the queue.

use std::mem;

use trifurca_model::{LogError, Offset, Refusal, RefusalKind};

use super::source::{Logged, fingerprint};
use super::{Failure, Job, Stage, source_deleted};
use crate::crossing;

use crate::mesh::{Answer, ReadPart, ReadResult};
use crate::shard::Shard;
use crate::shard::chores::{Budget, Pace};
use crate::store::Standing;

/// What is fetched at once, of all partitions together and of each.
const FETCH_BYTES: usize = 4 * 1024 * 1024;
const PARTITION_BYTES: usize = 1024 * 1024;

/// The most partitions in one round of fetches. Each yields a batch, however large.
const FETCH_PARTITIONS: usize = 8;

impl Job {
    /// What a read of the source has yielded, by partition.
    pub(super) fn take_results(&mut self) -> Result<Vec<(u32, ReadResult)>, Refusal> {
        let results = mem::take(&mut self.answers).into_iter().flat_map(|answer| match answer {
            Answer::Read(results) => results,
            other => unreachable!("{other:?} is not of a read"),
        });
        let explain = |error| match error {
            LogError::OffsetOutOfRange => Refusal::new(
                RefusalKind::Precondition,
                "its source was trimmed faster than it was read",
            ),
            _ => source_deleted(),
        };
        results.map(|(place, result)| Ok((place as u32, result.map_err(explain)?))).collect()
    }

    pub(super) fn take_fetched(&mut self) -> Result<(), Refusal> {
        for (partition, result) in self.take_results()? {
            let batches = result.into_fetched().batches;
            // Only damage leads there, and asking again would go on for ever.
            if batches.is_empty() {
                let reason = "its source has lost records since it started";
                return Err(Refusal::new(RefusalKind::Precondition, reason));
            }
            self.reader.supply(partition, &batches, &self.shape);
        }
        Ok(())
    }
}

impl Shard {
    /// Fetches what the reader lacks for its next message. It is done when there is none.
    pub(super) fn fetch_source(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        if job.reader.wanted().len() == 0 {
            return Ok(if job.reader.peek().is_some() { Pace::Busy } else { Pace::Done });
        }
        let max_bytes = PARTITION_BYTES.min(FETCH_BYTES / job.plan.ranges.len());
        let parts = job
            .reader
            .wanted()
            .take(FETCH_PARTITIONS)
            .map(|(index, offset)| (index, ReadPart::Fetch { offset, max_bytes }));
        let parts = parts.collect();
        self.read_source(job, parts)
    }

    pub(super) fn resend(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        job.take_fetched()?;
        job.stage = Stage::Resend;
        if !self.has_room_to_replay(job) {
            return Ok(Pace::Waiting);
        }
        let (mut budget, mut has_moved) = (Budget::new(), false);
        while let Some(logged) = job.reader.pop() {
            job.plan.ranges[logged.partition as usize].0 = Offset(logged.offset.0 + 1);
            self.resend_one(job, &logged);
            budget.spend(logged.message.view().size());
            has_moved = true;
            if budget.is_spent() {
                break;
            }
        }
        if has_moved {
            self.keep_source(job, Some(job.plan.ranges[0].0));
            self.store.write_plan((job.namespace, job.queue), Some(&job.plan), &mut job.pin);
        }
        self.fetch_source(job)
    }

    fn resend_one(&mut self, job: &mut Job, logged: &Logged) {
        let (message, plan) = (logged.message.view(), &job.plan);
        let is_early = logged.stamp < plan.since
            || plan.first.is_some_and(|(partition, first)| {
                logged.partition == partition && logged.offset < first
            });
        let twin = (!job.twins.is_empty())
            .then(|| job.twins.take(fingerprint(logged.stamp, &message)))
            .flatten();
        let store = &mut self.store;
        // A twin is replaced even if it would not be resent, so that it keeps its place in the order.
        let is_wanted = twin
            .is_some_and(|twin| store.queues.withdraw(job.queue, twin, &mut store.lanes))
            || (!is_early
                && self.router.reaches(
                    &self.catalog,
                    (job.namespace, job.queue),
                    &message,
                    &logged.copies,
                ));
        if is_wanted {
            let (now_ms, delay_ms) = (self.now.wall_ms, crossing::delay_ms(&message));
            let ready_at_ms =
                if delay_ms > 0 { now_ms.max(logged.stamp.ms() + delay_ms) } else { now_ms };
            let standing =
                Standing { stamp: logged.stamp, ready_at_ms, deliveries: 0, due_at_ms: None };
            store.queues.insert(
                (job.queue, job.plan.rank),
                &message,
                standing,
                &mut store.lanes,
                now_ms,
            );
            job.plan.resent += 1;
        }
    }

    /// A replay could fill memory faster than the disk empties it, or fill the disk. With little
    /// space it still keeps up with its consumers, as they can free none until it has ended.
    pub(super) fn has_room_to_replay(&self, job: &Job) -> bool {
        let slot = self.store.queues.home_of(job.queue).expect("a replay ends with its queue");
        (self.shortage.is_none() || self.store.queues.is_starved(job.queue))
            && self.store.lanes[slot].journal.owed_bytes() < self.config.sizes.credit_bytes / 4
    }
}
