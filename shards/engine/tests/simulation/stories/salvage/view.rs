//! All that a broker serves from a data directory, and how that may differ after a repair.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_engine::Now;
use trifurca_engine::offline::{Consequence, Report, Subject};
use trifurca_kafka::batch;
use trifurca_model::{
    AdminReply, AdminRequest, Cleanup, Description, Fetch, FetchPart, Kind, Offset, Page,
    PartitionName, Reply, Request, Settings, Stats, User,
};
use trifurca_storage::sim::SimDisk;

use super::harm::check;
use crate::Outcome;
use crate::stage::Stage;
use crate::world::{SIZES, World};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct View {
    pub queues: BTreeMap<String, Vec<Vec<u8>>>,
    pub streams: BTreeMap<String, Vec<Partition>>,
    /// The streams that give up records by themselves.
    shrinking: BTreeSet<String>,
    pub users: Vec<User>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Partition {
    records: BTreeMap<u64, Option<Vec<u8>>>,
    end: u64,
}

impl View {
    /// Starts a broker on a copy of `disk`, reads everything, and stops it.
    pub fn of(disk: &SimDisk, now: Now, rng: &mut fastrand::Rng) -> Outcome<Self> {
        let world = World::start(disk.clone(), (rng.u16(1..=4), SIZES), now, rng.fork())?;
        let (mut stage, mut view) = (Stage { world, rng: rng.fork() }, Self::default());
        stage.settle()?;
        for queue in stage.list(Kind::Queue)?.into_iter().map(|it| it.definition.name) {
            view.queues.insert(queue.clone(), peek(&mut stage.world, &queue)?);
        }
        for found in stage.list(Kind::Stream)? {
            let (name, settings) = (found.definition.name, found.definition.settings);
            let (Settings::Stream(settings), Stats::Stream(stats)) = (settings, found.stats) else {
                unreachable!()
            };
            if settings.cleanup != Cleanup::Delete
                || settings.retention_ms.or(settings.retention_bytes).is_some()
            {
                view.shrinking.insert(name.clone());
            }
            let partitions = (0..).zip(stats).map(|(index, it)| {
                fetch(
                    &mut stage.world,
                    PartitionName { stream: name.clone(), index },
                    it.start_offset,
                )
            });
            view.streams.insert(name.clone(), partitions.collect::<Outcome<_>>()?);
        }
        let Reply::Admin(reply) = stage.world.admin(Request::Admin(
            AdminRequest::Users(Page { after: None, limit: 100 }).into(),
        ))??
        else {
            unreachable!()
        };
        let AdminReply::Users(users) = *reply else { unreachable!() };
        view.users = users.items;
        stage.world.stop()?;
        let left = check(&mut stage.world.end(true))?;
        ensure!(left.is_intact(), "the broker has left damage: {left:?}");
        Ok(view)
    }

    /// Leaves out the records that came after `streams`. A start goes on with dead letters and the
    /// like, in an order of its own.
    pub fn go_back_to(&mut self, streams: &[Description]) {
        for (name, partitions) in &mut self.streams {
            let ends = match streams.iter().find(|it| it.definition.name == *name) {
                Some(Description { stats: Stats::Stream(stats), .. }) => &stats[..],
                _ => &[],
            };
            for (index, partition) in partitions.iter_mut().enumerate() {
                partition.end = ends.get(index).map_or(0, |it| it.end_offset.0);
                partition.records.split_off(&partition.end);
            }
        }
    }

    /// Every record is at its offset in `after`, or is reported. Returns how many offsets are lost.
    pub fn check_streams(&self, after: &Self, report: &Report) -> Outcome<usize> {
        let mut lost = 0;
        let is_adrift =
            report.consequences.iter().any(|it| matches!(it, Consequence::CatalogUncertain));
        for (name, partitions) in &self.streams {
            // With the catalog's end lost, a deleted namesake may have come back in its place.
            let is_heir = |it: &String| it == name || (it.starts_with("recovered-") && is_adrift);
            let heirs = after.streams.iter().filter(|(it, _)| is_heir(it));
            let mut verdicts = Vec::from_iter(
                heirs.map(|heir| self.check_stream((name, partitions), heir, report)),
            );
            verdicts.sort_by_key(|it| it.as_ref().map_or(usize::MAX, |&lost| lost));
            let is_empty = partitions.iter().all(|it| it.records.is_empty());
            lost += match verdicts.into_iter().next() {
                Some(Ok(lost)) => lost,
                // With its definition and all its records lost, there is nothing to tell of it.
                _ if !after.streams.contains_key(name) && (is_empty || has_lane_doubt(report)) => 0,
                verdict => verdict.unwrap_or(Err(format!("the stream {name} is gone").into()))?,
            };
        }
        Ok(lost)
    }

    fn check_stream(
        &self,
        (name, before): (&String, &Vec<Partition>),
        (heir, after): (&String, &Vec<Partition>),
        report: &Report,
    ) -> Outcome<usize> {
        let (mut lost, nothing) = (0, Partition::default());
        for (index, before) in (0..).zip(before) {
            let (mut gaps, mut certain_end) = (Vec::new(), u64::MAX);
            for consequence in &report.consequences {
                match consequence {
                    Consequence::RecordsLost { of, partition, first, last, .. }
                        if (&of.name, *partition) == (heir, index) =>
                    {
                        gaps.push(*first..=*last)
                    }
                    Consequence::EndUncertain { of, partition, end }
                        if (&of.name, *partition) == (heir, index) =>
                    {
                        certain_end = *end
                    }
                    _ => {}
                }
            }
            // A partition is gone only with the growth that made it and with all its records.
            let after = after.get(index as usize).unwrap_or(&nothing);
            if std::ptr::eq(after, &nothing) && has_lane_doubt(report) {
                continue;
            }
            ensure!(
                after.end >= before.end.min(certain_end),
                "{name}#{index} ends at {} and not {}",
                after.end,
                before.end
            );
            for (offset, value) in before.records.range(..certain_end) {
                let is_listed = gaps.iter().any(|gap| gap.contains(offset));
                match after.records.get(offset) {
                    Some(found) => ensure!(
                        found == value && !is_listed,
                        "{name}#{index} has another record at {offset}"
                    ),
                    None if is_listed => lost += 1,
                    None => ensure!(
                        self.shrinking.contains(name),
                        "{name}#{index} has lost {offset} unreported"
                    ),
                }
            }
            lost += before.records.range(certain_end..).count();
        }
        Ok(lost)
    }

    /// The messages of `queue` keep their order, and those that go or come back are reported.
    /// Returns how many have gone, and how many of those the report counts.
    pub fn check_queue(
        &self,
        queue: &str,
        after: &Self,
        report: &Report,
    ) -> Outcome<(usize, usize)> {
        let (before, nothing) = (&self.queues[queue], Vec::new());
        let shared = |(_, it): &(&String, &Vec<_>)| {
            (it.iter().filter(|it| before.contains(it)).count(), usize::MAX - it.len())
        };
        let heir = after
            .queues
            .iter()
            .filter(|(name, _)| name.starts_with("recovered-"))
            .max_by_key(shared);
        let (heir, after) = after
            .queues
            .get_key_value(queue)
            .or(heir)
            .map_or((queue, &nothing), |(name, it)| (name, it));
        let is_it = |it: &Subject| it.kind == "queue" && it.name == heir;
        let (mut counted, mut repeats, mut is_in_doubt) = (0, 0, false);
        for consequence in &report.consequences {
            match consequence {
                Consequence::MessagesLost { of, messages, .. } if is_it(of) => {
                    counted = *messages as usize
                }
                Consequence::MayRepeat { of, at_most } if is_it(of) => repeats += *at_most as usize,
                Consequence::MayResend { at_most } => repeats += *at_most as usize,
                Consequence::LaneUncertain { queues, .. } => {
                    is_in_doubt |= heir != queue || after.is_empty() || queues.iter().any(is_it)
                }
                _ => {}
            }
        }
        let kept = Vec::from_iter(after.iter().filter(|it| before.contains(it)));
        let (lost, back) =
            (before.iter().filter(|it| !after.contains(it)).count(), after.len() - kept.len());
        ensure!(lost == 0 || is_in_doubt, "{queue} has lost {lost} unreported");
        if heir == queue {
            // A message that is lost here and sent again from another lane comes last.
            let is_resent = counted > 0
                && report.consequences.iter().any(|it| matches!(it, Consequence::MayResend { .. }));
            let mut first_times = BTreeSet::new();
            let kept = kept.into_iter().filter(|&it| first_times.insert(it));
            ensure!(
                is_resent || kept.eq(before.iter().filter(|it| after.contains(it))),
                "{queue} is out of order"
            );
            ensure!(back <= repeats, "{queue} has {back} again, and {repeats} are reported");
        }
        Ok((lost, lost.min(counted)))
    }
}

fn has_lane_doubt(report: &Report) -> bool {
    report.consequences.iter().any(|it| matches!(it, Consequence::LaneUncertain { .. }))
}

fn peek(world: &mut World, queue: &str) -> Outcome<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    loop {
        let request = Request::Peek { queue: queue.into(), skip: all.len() as u64, count: 1000 };
        match world.admin(request)? {
            Ok(Reply::Peeked(page)) if !page.is_empty() => {
                all.extend(page.iter().map(|it| it.message.view().body().to_vec()))
            }
            _ => return Ok(all),
        }
    }
}

fn fetch(world: &mut World, partition: PartitionName, mut offset: Offset) -> Outcome<Partition> {
    let mut records = BTreeMap::new();
    loop {
        let parts = vec![FetchPart { partition: partition.clone(), offset, max_bytes: 1 << 20 }];
        let request = Fetch { parts, min_bytes: 0, max_bytes: 1 << 20, max_wait_ms: 0 };
        let Reply::Fetched(mut parts) = world.admin(Request::Fetch(request))?? else {
            unreachable!()
        };
        let fetched = parts.remove(0).map_err(|error| format!("{partition:?}: {error:?}"))?;
        if offset == fetched.end_offset {
            return Ok(Partition { records, end: offset.0 });
        }
        ensure!(!fetched.batches.is_empty(), "a reader of {partition:?} is stuck at {offset}");
        for batch in batch::split(&fetched.batches) {
            let (batch, mut inflated) = (batch?, Vec::new());
            ensure!(batch.is_intact(), "{partition:?} serves a damaged batch at {offset}");
            let wanted = batch.records(&mut inflated)?.flatten().filter(|it| it.offset >= offset);
            records.extend(wanted.map(|it| (it.offset.0, it.value.map(<[u8]>::to_vec))));
            offset = batch.next_offset();
        }
    }
}
