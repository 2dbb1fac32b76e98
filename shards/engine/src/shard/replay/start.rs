//! The first stages of a replay: where its source ends, and where in it the start lies.

use std::mem;

use trifurca_model::{
    Field, PartitionStats, Refusal, RefusalKind, ReplayStart, SeekTo, format_time, limits,
};

use super::source::Reader;
use super::{Failure, Job, Stage, remaining, source_deleted};
use crate::crossing;
use crate::ids::Stamp;
use crate::mesh::{Answer, Call, Measure, ReadPart};
use crate::shard::Shard;
use crate::shard::chores::{Budget, Pace};

impl Shard {
    pub(super) fn step_replay(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        let everyone = self.outbox.everyone();
        match mem::replace(&mut job.stage, Stage::Stepping) {
            Stage::Flush => {
                job.stage = Stage::Sync;
                Ok(self.ask(job, everyone.map(|to| (to, Call::Flush))))
            }
            Stage::Sync => {
                job.stage = Stage::Measure;
                Ok(self.ask(job, everyone.map(|to| (to, Call::Sync))))
            }
            Stage::Measure => Ok(self.measure_source(job, Stage::Locate)),
            Stage::Locate => self.locate(job),
            Stage::Search(id) => self.search(job, id),
            Stage::Seek => {
                for (partition, result) in job.take_results()? {
                    let (next, end) = &mut job.plan.ranges[partition as usize];
                    *next = result.into_found().map_or(*end, |found| found.offset.min(*end));
                }
                if let Some((partition, offset)) = job.plan.first {
                    let (next, _) = &mut job.plan.ranges[partition as usize];
                    *next = offset.min(*next);
                }
                Ok(self.measure_source(job, Stage::Begin))
            }
            Stage::Begin => self.begin(job),
            Stage::Open => self.open(job),
            Stage::Survey(walk, doubt) => self.survey_backlog(job, walk, doubt),
            Stage::Sift => self.sift(job),
            Stage::Advance(walk) => self.advance_elders(job, walk),
            Stage::Resend => self.resend(job),
            Stage::Stepping => unreachable!("each step names the next"),
        }
    }

    fn locate(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        let partitions = self.take_measures(job)?;
        job.plan.ranges = partitions.iter().map(|it| (it.start_offset, it.end_offset)).collect();
        let since_ms = match &job.request.as_ref().expect("it has not started").1 {
            ReplayStart::Beginning => return Ok(self.measure_source(job, Stage::Begin)),
            ReplayStart::MessageId(id) => {
                (job.stage, job.reader) =
                    (Stage::Search(id.clone()), Reader::new(&job.plan.ranges));
                return Ok(Pace::Busy);
            }
            ReplayStart::Time(time_ms) => *time_ms,
            ReplayStart::Ago(ago_ms) => self.now.wall_ms.saturating_sub(*ago_ms),
        };
        check_kept(since_ms, job.complete_since_ms)?;
        self.seek_time(job, Stamp::at(since_ms))
    }

    fn search(&mut self, job: &mut Job, id: String) -> Result<Pace, Failure> {
        job.take_fetched()?;
        let mut budget = Budget::new();
        while let Some(logged) = job.reader.pop() {
            let message = logged.message.view();
            if crossing::properties(&message).get(Field::MessageId) == Some(id.as_bytes()) {
                job.plan.first = Some((logged.partition, logged.offset));
                return self.seek_time(job, logged.stamp);
            }
            budget.spend(message.size());
            if budget.is_spent() {
                break;
            }
        }
        let pace = self.fetch_source(job)?;
        if pace == Pace::Done {
            return Err(unknown_id(&id, job.complete_since_ms).into());
        }
        job.stage = Stage::Search(id);
        Ok(pace)
    }

    fn seek_time(&mut self, job: &mut Job, since: Stamp) -> Result<Pace, Failure> {
        (job.plan.since, job.stage) = (since, Stage::Seek);
        let seek = ReadPart::Seek(SeekTo::Time(since.ms() as i64));
        self.read_source(
            job,
            (0..job.plan.ranges.len() as u32).map(|index| (index, seek)).collect(),
        )
    }

    /// Asks every shard, so that the answers also come behind all that each has published so far.
    fn measure_source(&mut self, job: &mut Job, then: Stage) -> Pace {
        let source = job.plan.source;
        job.stage = then;
        self.ask(job, self.outbox.everyone().map(|to| (to, Call::Measure(vec![source]))))
    }

    /// The source's partitions, in order.
    fn take_measures(&self, job: &mut Job) -> Result<Vec<PartitionStats>, Refusal> {
        let mut partitions = measured(mem::take(&mut job.answers));
        self.catalog.get(job.plan.source).ok_or_else(source_deleted)?;
        partitions.sort_unstable_by_key(|&(index, _)| index);
        // One that was added while the shards answered has only live traffic, as have all after it.
        partitions.truncate((0..).zip(&partitions).take_while(|(at, it)| *at == it.0).count());
        job.complete_since_ms = partitions.iter().filter_map(|(_, it)| it.complete_since_ms).max();
        Ok(partitions.into_iter().map(|(_, stats)| stats).collect())
    }

    /// From here on it goes on after a restart.
    fn begin(&mut self, job: &mut Job) -> Result<Pace, Failure> {
        // The source may have been trimmed while the start was looked for.
        let partitions = self.take_measures(job)?;
        match job.plan.first {
            Some((partition, first)) if first >= partitions[partition as usize].start_offset => {}
            _ if job.plan.since > Stamp::default() => {
                check_kept(job.plan.since.ms(), job.complete_since_ms)?
            }
            _ => {}
        }
        for ((next, end), stats) in job.plan.ranges.iter_mut().zip(partitions) {
            *next = stats.start_offset.clamp(*next, *end);
        }
        let waiting = self.store.queues.stats(job.queue).map_or(0, |it| it.ready + it.delayed);
        if waiting > limits::REPLAY_BACKLOG {
            let reason = format!(
                "a replay starts on a queue with at most {} messages waiting, and this one has {waiting}",
                limits::REPLAY_BACKLOG
            );
            return Err(Refusal::new(RefusalKind::Limit, reason).into());
        }
        job.plan.total = remaining(&job.plan);
        (job.stage, job.reader) = (Stage::Open, Reader::new(&job.plan.ranges));
        self.store.write_plan((job.namespace, job.queue), Some(&job.plan), &mut job.pin);
        let (caller, _) = job.request.take().expect("it begins once");
        self.answer_when_synced(caller, Answer::Done);
        Ok(Pace::Busy)
    }
}

fn measured(answers: Vec<Answer>) -> Vec<(u32, PartitionStats)> {
    let measures = answers.into_iter().flat_map(|answer| match answer {
        Answer::Measures(measures) => measures,
        other => unreachable!("{other:?} is no measure"),
    });
    let partition = |(_, measure)| match measure {
        Measure::Partition(index, stats) => (index, stats),
        other => unreachable!("{other:?} is not of a partition"),
    };
    measures.map(partition).collect()
}

fn check_kept(since_ms: u64, complete_since_ms: Option<u64>) -> Result<(), Refusal> {
    complete_since_ms.filter(|&oldest_ms| oldest_ms > since_ms).map_or(Ok(()), |oldest_ms| {
        let (since, oldest) = (format_time(since_ms), format_time(oldest_ms));
        let reason = format!(
            "messages from {since} have been trimmed; the oldest time available is {oldest}"
        );
        Err(Refusal::new(RefusalKind::Precondition, reason))
    })
}

fn unknown_id(id: &str, complete_since_ms: Option<u64>) -> Refusal {
    let trimmed = complete_since_ms.map(|oldest_ms| {
        format!(", or it has been trimmed; the oldest time available is {}", format_time(oldest_ms))
    });
    let reason = format!("no message has the id {id:?}{}", trimmed.unwrap_or_default());
    Refusal::new(RefusalKind::NotFound, reason)
}
