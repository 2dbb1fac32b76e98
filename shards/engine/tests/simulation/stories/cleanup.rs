//! Compaction, retention and trims remove only what they may, and in the end all that they should.

use std::collections::BTreeMap;

use trifurca_engine::Upkeep;
use trifurca_kafka::batch;
use trifurca_model::{
    Cleanup as Policy, Fetch, FetchPart, Kind, LogError, Offset, PartitionName, PartitionStats,
    Reply, Request, SeekTo, Stats, StreamSettings,
};

use crate::Outcome;
use crate::history::identify;
use crate::producer::Producer;
use crate::stage::{Coverage, Stage, Story};
use crate::world::SIZES;

const STREAM: &str = "table";

pub struct Cleanup {
    settings: StreamSettings,
    /// With more than a pass of compaction has room for, or fewer.
    keys: u16,
    producer: Producer,
    /// The trims that wait for their answer, by ticket.
    trims: Vec<(u64, Offset)>,
    trim_asked: Offset,
    trim_answered: Offset,
    coverage: Coverage,
}

fn partition() -> PartitionName {
    PartitionName { stream: STREAM.into(), index: 0 }
}

impl Story for Cleanup {
    const CLIMAX: Option<Upkeep> = Some(Upkeep::Compacting);

    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let (age, size) = (Some(6000), Some(40_000));
        let (retention_ms, retention_bytes) =
            stage.pick(&[(None, None), (age, None), (None, size), (None, size), (age, size)]);
        let settings = StreamSettings {
            cleanup: stage.pick(&[Policy::Delete, Policy::Compact, Policy::CompactDelete]),
            retention_ms,
            retention_bytes,
            tombstone_retention_ms: 1500,
            max_compaction_lag_ms: Some(300),
            ..Default::default()
        };
        stage.create(STREAM, settings.clone(), &[])?;
        let (keys, producer) = (stage.pick(&[5, 300]), Producer::new(STREAM));
        let (trims, trim_asked, trim_answered, coverage) = Default::default();
        Ok(Self { settings, keys, producer, trims, trim_asked, trim_answered, coverage })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.trims.clear();
        self.check(stage)?;
        self.producer.connect(stage);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..1000) {
            0 if self.settings.cleanup.deletes() => {
                let start = Offset(stage.rng.u64(..=self.acknowledged_end()));
                self.trims.push((
                    stage.world.ask(Request::Trim(vec![(partition(), Some(start))])),
                    start,
                ));
                self.trim_asked = self.trim_asked.max(start);
            }
            1..8 => stage.world.pass_time(500),
            8..100 => self.producer.offer(stage, |it| (it.rng.u16(..self.keys), it.one_in(6))),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for &(ticket, start) in &self.trims {
            if let Some(Reply::Found(found)) = stage.world.take_answer(ticket).transpose()? {
                ensure!(found[0]?.is_some_and(|it| it.offset >= start), "a trim got {found:?}");
                self.trim_answered = self.trim_answered.max(start);
            }
        }
        self.producer.listen(stage)
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.producer.finish(stage)?;
        self.check(stage)?;
        // A pass learns few keys, so it takes many.
        for _ in 0..20 + self.producer.sent.len() / SIZES.compaction_keys {
            stage.world.pass_time(1000);
            stage.settle()?;
        }
        let (kept, stats) = (self.check(stage)?, stats(stage)?);
        let StreamSettings { cleanup, retention_ms, retention_bytes, .. } = self.settings;
        let mut keys = BTreeMap::new();
        for sent in
            kept.iter().map(|&offset| self.producer.sent[offset]).filter(|_| cleanup.compacts())
        {
            ensure!(keys.insert(sent.key, sent).is_none() && !sent.is_tombstone, "{sent:?} stays");
        }
        if cleanup.deletes() {
            ensure!(retention_ms.is_none() || stats.bytes == 0, "old records stay: {stats:?}");
            ensure!(retention_bytes.is_none_or(|most| stats.bytes <= most), "too large: {stats:?}");
        }
        let (used, spare) =
            (stage.world.used_bytes("streams"), u64::from(SIZES.partition_file_bytes));
        ensure!(
            used <= 3 * stats.bytes + 2 * spare * u64::from(stats.bytes > 0),
            "{used} bytes on disk: {stats:?}"
        );
        Ok(self.coverage)
    }
}

impl Cleanup {
    fn acknowledged_end(&self) -> u64 {
        self.producer
            .sent
            .iter()
            .rposition(|sent| sent.is_acknowledged)
            .map_or(0, |at| at as u64 + 1)
    }

    /// Reads the partition, and returns the offsets that it has if each one that it lacks has a reason.
    fn check(&mut self, stage: &mut Stage) -> Outcome<Vec<usize>> {
        let (kept, PartitionStats { start_offset: start, end_offset: end, .. }) =
            self.read(stage)?;
        let (sent, now_ms) = (&self.producer.sent, stage.world.client_ms());
        let StreamSettings { cleanup, retention_ms, retention_bytes, .. } = self.settings;
        let has_expired = |offset: usize| {
            cleanup.deletes()
                && retention_ms.is_some_and(|most_ms| now_ms - sent[offset].at_ms > most_ms)
        };
        ensure!(
            end.0 >= self.acknowledged_end(),
            "it ends at {end}, before an acknowledged record"
        );
        ensure!(start >= self.trim_answered, "it starts at {start}, before an acknowledged trim");
        let is_bounded = cleanup.deletes() && retention_bytes.is_some();
        let is_retention = start > self.trim_asked;
        ensure!(
            !is_retention || is_bounded || has_expired(start.0 as usize - 1),
            "why start at {start}?"
        );

        // By key: whether its latest record is there. Without that, no older one may be.
        let mut later = BTreeMap::new();
        for offset in (start.0 as usize..end.0 as usize).rev() {
            let (record, is_kept) = (sent[offset], kept.binary_search(&offset).is_ok());
            let latest = later.get(&record.key).copied();
            let is_old_tombstone = record.is_tombstone
                && now_ms - record.at_ms >= self.settings.tombstone_retention_ms;
            let may_go =
                cleanup.compacts() && (latest.is_some() || is_old_tombstone || has_expired(offset));
            ensure!(is_kept || may_go, "offset {offset} is lost: {record:?}");
            ensure!(
                !is_kept || latest != Some(false),
                "offset {offset} has outlived its successor"
            );
            later.entry(record.key).or_insert(is_kept);
            *self.coverage.entry("superseded").or_default() +=
                usize::from(!is_kept && latest.is_some());
            *self.coverage.entry("tombstone gone").or_default() +=
                usize::from(!is_kept && latest.is_none() && !has_expired(offset));
        }
        for (what, happened) in [
            ("trimmed", self.trim_answered > Offset(0)),
            ("over its size", is_retention && is_bounded && retention_ms.is_none()),
            ("expired", is_retention && !is_bounded),
        ] {
            *self.coverage.entry(what).or_default() += usize::from(happened);
        }
        self.check_seek(stage, &kept)?;
        Ok(kept)
    }

    fn check_seek(&self, stage: &mut Stage, kept: &[usize]) -> Outcome {
        let times = || kept.iter().map(|&offset| (offset as u64, self.producer.sent[offset].at_ms));
        let Some((_, latest_ms)) = times().next_back() else { return Ok(()) };
        let time_ms = stage.rng.u64(self.producer.sent[0].at_ms - 1..=latest_ms + 1);
        for (to, time_ms) in
            [(SeekTo::Time(time_ms as i64), time_ms), (SeekTo::LatestTime, latest_ms)]
        {
            let reply = stage.world.admin(Request::Seek(vec![(partition(), to)]))??;
            let Reply::Found(found) = reply else { unreachable!() };
            let first = times().find(|&(_, at_ms)| at_ms >= time_ms).map(|(offset, _)| offset);
            ensure!(
                found[0]?.map(|it| it.offset.0) == first,
                "{to:?} finds {found:?}, not {first:?}"
            );
        }
        Ok(())
    }

    /// The offsets of all its records, which must be as they were sent.
    fn read(&self, stage: &mut Stage) -> Outcome<(Vec<usize>, PartitionStats)> {
        let stats = stats(stage)?;
        let (mut kept, mut next) = (Vec::new(), stats.start_offset);
        while next < stats.end_offset {
            let part = FetchPart {
                partition: partition(),
                offset: next,
                max_bytes: stage.rng.u32(..20_000),
            };
            let fetch =
                Fetch { parts: vec![part], min_bytes: 0, max_bytes: u32::MAX, max_wait_ms: 0 };
            let Reply::Fetched(mut parts) = stage.world.admin(Request::Fetch(fetch))?? else {
                unreachable!()
            };
            let batches =
                parts.remove(0).map_err(|error: LogError| format!("at {next}: {error}"))?.batches;
            ensure!(!batches.is_empty(), "a fetch at {next} makes no progress");
            for batch in batch::split(&batches).map(Result::unwrap) {
                for record in batch
                    .records(&mut Vec::new())?
                    .map(Result::unwrap)
                    .filter(|it| it.offset >= next)
                {
                    let (offset, sent) =
                        (record.offset.0 as usize, self.producer.sent[record.offset.0 as usize]);
                    let number = record.value.map(|value| identify(value).1 as usize);
                    let is_same = (record.key, number, record.timestamp_ms as u64)
                        == (
                            Some(&sent.key.to_be_bytes()[..]),
                            (!sent.is_tombstone).then_some(offset),
                            sent.at_ms,
                        );
                    ensure!(is_same, "{record:?} was sent as {sent:?}");
                    kept.push(offset);
                }
                ensure!(batch.next_offset() > next, "a batch before {next} is fetched");
                next = batch.next_offset();
            }
        }
        Ok((kept, stats))
    }
}

/// Once the broker has done what is due. No time passes while it is asked, so nothing more will be.
fn stats(stage: &mut Stage) -> Outcome<PartitionStats> {
    stage.settle()?;
    let Stats::Stream(partitions) = &stage.list(Kind::Stream)?[0].stats else { unreachable!() };
    Ok(partitions[0])
}
