//! Reports on groups, in two rounds however many there are: the groups' shards draft them, and
//! the partitions' shards then tell the ends that make the lag.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_model::{
    DestinationId, GroupPartition, GroupReply, GroupReport, Kind, MemberReport, NamespaceId,
    Offset, PartitionStats, Refusal, Reply, ShardId,
};

use super::Group;
use super::consumer_protocol::{self, CONSUMER};
use super::requests::{Asker, Job};
use crate::ids::PartitionId;
use crate::mesh::{Answer, Call, Measure};
use crate::shard::Shard;

#[derive(Debug)]
pub struct Reporting {
    is_of_one: bool,
    reports: Vec<GroupReport>,
    /// `None` in the first round.
    measures: Option<BTreeMap<PartitionId, PartitionStats>>,
}

impl Reporting {
    pub fn of_one() -> Self {
        Self { is_of_one: true, ..Self::of_all() }
    }

    pub fn of_all() -> Self {
        Self { is_of_one: false, reports: Vec::new(), measures: None }
    }

    pub fn take(&mut self, answer: Answer) {
        match (answer, &mut self.measures) {
            (Answer::Reply(Reply::Group(GroupReply::Reports(drafts))), None) => {
                self.reports.extend(drafts)
            }
            (Answer::Measures(some), Some(all)) => {
                all.extend(some.into_iter().map(|(stream, measure)| match measure {
                    Measure::Partition(index, stats) => (PartitionId { stream, index }, stats),
                    _ => unreachable!("only streams were measured"),
                }))
            }
            (answer, _) => unreachable!("a report made no call that {answer:?} answers"),
        }
    }
}

impl Shard {
    pub(super) fn draft_reports(
        &self,
        namespace: NamespaceId,
        name: Option<&str>,
    ) -> Result<Reply, Refusal> {
        let drafts = match name {
            Some(name) => vec![self.draft(&self.groups.table[self.named_group(namespace, name)?])],
            None => self.groups.list(namespace).map(|group| self.draft(group)).collect(),
        };
        Ok(Reply::Group(GroupReply::Reports(drafts)))
    }

    pub(super) fn continue_report(&mut self, asker: Asker, mut reporting: Reporting) {
        let (requester, namespace) = asker;
        let locate = |it: &GroupPartition| self.find_partition(namespace, &it.stream, it.partition);
        let Some(measures) = reporting.measures else {
            let mut questions = BTreeMap::<ShardId, BTreeSet<DestinationId>>::new();
            let partitions = reporting.reports.iter().flat_map(|report| &report.partitions);
            for (partition, shard) in partitions.flat_map(locate) {
                questions.entry(shard).or_default().insert(partition.stream);
            }
            let calls =
                questions.into_iter().map(|(to, ids)| (to, Call::Measure(Vec::from_iter(ids))));
            reporting.measures = Some(BTreeMap::new());
            self.run_job(asker, Job::Report(reporting), calls);
            return;
        };

        let mut reports = reporting.reports;
        for report in &mut reports {
            // A stream may have been deleted meanwhile.
            report.partitions.retain_mut(|it| {
                let stats = locate(it).ok().and_then(|(partition, _)| measures.get(&partition));
                let Some(stats) = stats else { return false };
                let unread = |at: Offset| stats.end_offset.0.saturating_sub(at.0);
                it.end_offset = stats.end_offset;
                it.lag = it.offset.map(|offset| unread(offset.max(stats.start_offset)));
                true
            });
        }
        reports.sort_by(|a, b| a.name.cmp(&b.name));
        let reply = match reports.pop_if(|_| reporting.is_of_one) {
            Some(report) => GroupReply::Report(report),
            None => GroupReply::Reports(reports),
        };
        self.reply(requester, Ok(Reply::Group(reply)));
    }

    fn draft(&self, group: &Group) -> GroupReport {
        let roll = group.membership.roll();
        let mut places = BTreeMap::<(&str, u32), (Option<Offset>, Option<&String>)>::new();
        for (partition, committed) in group.offsets.iter() {
            let offset = u64::try_from(committed.offset).ok().map(Offset);
            places.insert((self.name_of_stream(partition), partition.index), (offset, None));
        }
        for member in roll.members.iter().filter(|_| roll.protocol_type == CONSUMER) {
            let assigned = consumer_protocol::assignment(&member.assignment).unwrap_or_default();
            for (stream, indexes) in assigned {
                let entry = self.catalog.named(group.home.namespace, Kind::Stream, stream);
                let count = entry.map_or(0, |entry| entry.lanes.len() as u32);
                for index in indexes.into_iter().filter(|&index| index < count) {
                    places.entry((stream, index)).or_default().1 = Some(&member.id);
                }
            }
        }
        let partitions = places.into_iter().map(|((stream, partition), (offset, member_id))| {
            let (stream, member_id) = (stream.into(), member_id.cloned());
            GroupPartition {
                stream,
                partition,
                offset,
                end_offset: Offset(0),
                lag: None,
                member_id,
            }
        });
        let members = roll.members.iter().map(|member| MemberReport {
            member_id: member.id.clone(),
            instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            host: member.profile.host.clone(),
        });
        GroupReport {
            name: group.name.clone(),
            state: roll.state,
            generation: roll.generation,
            partitions: partitions.collect(),
            members: members.collect(),
            protocol: Some(roll.protocol).filter(|protocol| !protocol.is_empty()),
            protocol_type: roll.protocol_type,
        }
    }
}
