//! Resetting a group's offsets: the asker's shard finds the places, and the group's stores them.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_model::{
    CommittedOffset, GroupReply, GroupReset, Kind, MovedOffset, NamespaceId, Offset, Refusal,
    RefusalKind, Reply, ResetScope, ResetTo, SeekTo, ShardId, StreamStart,
};

use super::limits;
use super::requests::{Asker, Job, Question};
use crate::catalog::just_deleted;
use crate::ids::PartitionId;
use crate::mesh::{Answer, Call, Read, ReadPart};
use crate::shard::{Shard, position};

#[derive(Debug)]
pub struct Resetting {
    reset: GroupReset,
    round: Round,
}

#[derive(Debug)]
enum Round {
    /// Asks which streams the group has offsets in.
    Streams(BTreeSet<String>),
    /// Looks two places up in each partition: its end, and then its start or the time.
    Places(Vec<PartitionId>, Vec<Option<Offset>>),
}

impl Resetting {
    pub fn take(&mut self, answer: Answer) {
        match (&mut self.round, answer) {
            (Round::Streams(streams), Answer::Reply(Reply::Group(GroupReply::Reports(drafts)))) => {
                let partitions = drafts.into_iter().flat_map(|draft| draft.partitions);
                streams.extend(partitions.map(|partition| partition.stream));
            }
            (Round::Places(_, places), Answer::Read(results)) => {
                for (place, result) in results {
                    places[place] = result.ok().and_then(|it| it.into_found()).map(|it| it.offset);
                }
            }
            (round, answer) => unreachable!("{round:?} made no call that {answer:?} answers"),
        }
    }
}

impl Shard {
    pub(super) fn start_reset(&mut self, asker: Asker, reset: GroupReset) -> Result<(), Refusal> {
        if !(1..=limits::NAME_BYTES).contains(&reset.group.len()) {
            let reason = format!("a group's name has 1 to {} bytes", limits::NAME_BYTES);
            return Err(Refusal::new(RefusalKind::Invalid, reason));
        }
        let namespace = asker.1;
        let partitions = match &reset.scope {
            ResetScope::All => {
                let (name, round) = (reset.group.clone(), Round::Streams(BTreeSet::new()));
                self.ask_for_report(asker, Job::Reset(Resetting { reset, round }), name);
                return Ok(());
            }
            ResetScope::Stream(stream) => self.owners(namespace, stream, None)?,
            ResetScope::Partitions(names) => {
                let each =
                    names.iter().map(|it| self.owners(namespace, &it.stream, Some(it.index)));
                each.collect::<Result<Vec<_>, _>>()?.concat()
            }
        };
        self.find_places(asker, reset, partitions)
    }

    pub(super) fn continue_reset(
        &mut self,
        asker: Asker,
        Resetting { reset, round }: Resetting,
    ) -> Result<(), Refusal> {
        let (partitions, places) = match round {
            Round::Streams(streams) => {
                let each = streams.iter().map(|stream| self.owners(asker.1, stream, None));
                let partitions = each.collect::<Result<Vec<_>, _>>()?.concat();
                return self.find_places(asker, reset, partitions);
            }
            Round::Places(partitions, places) => (partitions, places),
        };
        let offsets =
            partitions.into_iter().zip(places.as_chunks().0).map(|(id, &[end, found])| {
                let end = end.ok_or_else(just_deleted)?;
                Ok((id, position::offset_of(as_start(reset.to), found.unwrap_or(end), end)))
            });
        let offsets = offsets.collect::<Result<_, Refusal>>()?;
        let GroupReset { group, is_dry_run, .. } = reset;
        self.relay(
            asker,
            self.shard_of_group(&group),
            Question::Move { group, offsets, is_dry_run },
        );
        Ok(())
    }

    /// The last step, at the group's shard.
    pub(super) fn move_offsets(
        &mut self,
        (namespace, name): (NamespaceId, &str),
        offsets: Vec<(PartitionId, Offset)>,
        is_dry_run: bool,
    ) -> Result<Reply, Refusal> {
        let key = self.groups.find(namespace, name);
        key.map(|key| self.require_no_members(key)).transpose()?;
        let mut moved = Vec::new();
        for &(partition, to) in &offsets {
            let entry = self.catalog.get(partition.stream).ok_or_else(just_deleted)?;
            let from = key.and_then(|key| self.groups.table[key].offsets.get(partition));
            let from = from.and_then(|from| from.offset.try_into().ok()).map(Offset);
            let stream = entry.definition.name.clone();
            moved.push(MovedOffset { stream, partition: partition.index, from, to });
        }
        moved.sort_by(|a, b| (&a.stream, a.partition).cmp(&(&b.stream, b.partition)));

        if !is_dry_run {
            let key = key.map_or_else(|| self.create_group(namespace, name), Ok);
            let key = key.map_err(|error| Refusal::new(RefusalKind::Limit, error.to_string()))?;
            let commits = offsets.into_iter().map(|(partition, offset)| {
                let offset = offset.0.cast_signed();
                (Some(partition), CommittedOffset { offset, leader_epoch: -1, metadata: "".into() })
            });
            self.store_offsets(key, commits);
            self.review_group(key);
        }
        Ok(Reply::Group(GroupReply::Moved(moved)))
    }

    /// One partition of a stream or all, each with its shard.
    fn owners(
        &self,
        namespace: NamespaceId,
        stream: &str,
        only: Option<u32>,
    ) -> Result<Vec<(PartitionId, ShardId)>, Refusal> {
        let entry = self.catalog.find(namespace, Kind::Stream, stream, None)?;
        let count = entry.lanes.len() as u32;
        let indexes = match only {
            None => 0..count,
            Some(index) if index < count => index..index + 1,
            Some(index) => {
                let reason = format!("stream {stream:?} has no partition {index}");
                return Err(Refusal::new(RefusalKind::NotFound, reason));
            }
        };
        let owner =
            |index| (PartitionId { stream: entry.id, index }, self.catalog.shard_of(entry, index));
        Ok(indexes.map(owner).collect())
    }

    fn find_places(
        &mut self,
        asker: Asker,
        reset: GroupReset,
        partitions: Vec<(PartitionId, ShardId)>,
    ) -> Result<(), Refusal> {
        if partitions.is_empty() {
            let reason = format!("group {:?} has no offsets to move; name a stream", reset.group);
            return Err(Refusal::new(RefusalKind::Invalid, reason));
        }
        let second = position::to_look_up(as_start(reset.to), self.now.wall_ms);
        let partitions = BTreeMap::from_iter(partitions);
        let mut shares = BTreeMap::<ShardId, Vec<_>>::new();
        for (place, (&partition, &shard)) in (0..).step_by(2).zip(&partitions) {
            let seeks = [(place, SeekTo::End), (place + 1, second)];
            let parts = seeks.map(|(place, to)| (place, partition, ReadPart::Seek(to)));
            shares.entry(shard).or_default().extend(parts);
        }
        let calls = shares
            .into_iter()
            .map(|(to, parts)| (to, Call::Read(Read { parts, min_bytes: 0, max_bytes: 0 })));
        let places = vec![None; 2 * partitions.len()];
        let round = Round::Places(partitions.into_keys().collect(), places);
        self.run_job(asker, Job::Reset(Resetting { reset, round }), calls);
        Ok(())
    }
}

/// A group is moved to where a reader with this start would begin.
fn as_start(to: ResetTo) -> StreamStart {
    match to {
        ResetTo::Start => StreamStart::First,
        ResetTo::End => StreamStart::Next,
        ResetTo::Offset(offset) => StreamStart::Offset(offset),
        ResetTo::Time(time_ms) => StreamStart::Time(time_ms),
        ResetTo::Ago(ago_ms) => StreamStart::Ago(ago_ms),
    }
}
