//! At a group's shard: what clients do to it.
//!
//! A change shows in memory at once, and every answer but a heartbeat's waits for the next sync.
//! So no client learns of an offset or a generation that a crash could take back.

use trifurca_model::{
    CommittedOffset, GroupAction, GroupError, GroupOutcome, GroupReply, GroupResult, Kind,
    MemberClaim, NamespaceId, PartitionName, Reply, StreamOffsets,
};

use super::offsets::Offsets;
use super::{GroupKey, limits};
use crate::ids::PartitionId;
use crate::mesh::{Answer, Caller};
use crate::shard::Shard;

impl Shard {
    pub(super) fn on_group_action(
        &mut self,
        caller: Caller,
        (namespace, name): (NamespaceId, &str),
        action: GroupAction,
    ) {
        let is_heartbeat = matches!(action, GroupAction::Heartbeat(_));
        let result = match self.group_for(namespace, name, &action) {
            Ok(Some(key)) => {
                let result = self.act(caller, key, action);
                if self.groups.table.contains_key(key) {
                    self.review_group(key);
                }
                result
            }
            Ok(None) => Some(self.act_on_nothing(namespace, action)),
            Err(error) => Some(Err(error)),
        };
        match result {
            Some(result) if is_heartbeat => self.outbox.answer(caller, answer(result)),
            Some(result) => self.answer_action(caller, result),
            None => {}
        }
    }

    pub(super) fn answer_action(&mut self, caller: Caller, result: GroupResult) {
        self.answer_when_synced(caller, answer(result));
    }

    /// Stores offsets whose committer has been checked.
    pub(super) fn store_offsets(
        &mut self,
        key: GroupKey,
        offsets: impl Iterator<Item = (Option<PartitionId>, CommittedOffset)>,
    ) -> Vec<Result<(), GroupError>> {
        let group = &mut self.groups.table[key];
        let writer = &mut self.store.group_writer(group.home, self.now.wall_ms);
        let commit = |(partition, committed): (Option<_>, _)| {
            group.offsets.commit(partition.ok_or(GroupError::UnknownPartition)?, committed, writer)
        };
        let results: Vec<_> = offsets.map(commit).collect();
        if results.iter().any(Result::is_ok) {
            group.changed_at_ms = self.now.wall_ms;
            if group.roll_pin.is_none() {
                self.store_roll(key);
            }
        }
        results
    }

    /// Finds the group that `action` is for, or makes it if the action may be a group's first.
    fn group_for(
        &mut self,
        namespace: NamespaceId,
        name: &str,
        action: &GroupAction,
    ) -> Result<Option<GroupKey>, GroupError> {
        use GroupAction::{Commit, Heartbeat, Join, Leave, Sync};
        // Old consumers that assign their own partitions commit under the empty name.
        let needs_name = matches!(action, Join(_) | Sync(_) | Heartbeat(_) | Leave(_));
        if name.len() > limits::NAME_BYTES || (name.is_empty() && needs_name) {
            return Err(GroupError::InvalidName);
        }
        if matches!(action, Join(_) | Sync(_)) && self.lifecycle.is_stopping() {
            return Err(GroupError::Unavailable);
        }
        match (self.groups.find(namespace, name), action) {
            (None, Join(_) | Commit(MemberClaim { generation: ..0, .. }, _)) => {
                self.create_group(namespace, name).map(Some)
            }
            (found, _) => Ok(found),
        }
    }

    /// `None` means that the membership answers.
    fn act(&mut self, caller: Caller, key: GroupKey, action: GroupAction) -> Option<GroupResult> {
        let (group, now_ms) = (&mut self.groups.table[key], self.now.monotonic_ms);
        Some(match action {
            GroupAction::Join(join) => {
                let unique =
                    u128::from(self.rng.u64(..)) << u64::BITS | u128::from(self.ids.next());
                self.with_membership(key, |it, now| it.join(*join, unique, caller, now));
                return None;
            }
            GroupAction::Sync(sync) => {
                self.with_membership(key, |it, now| it.sync(*sync, caller, now));
                return None;
            }
            GroupAction::Heartbeat(claim) => {
                group.membership.heartbeat(&claim, now_ms).map(|()| GroupOutcome::Done)
            }
            GroupAction::Leave(names) => {
                Ok(GroupOutcome::Each(self.with_membership(key, |it, now| it.leave(names, now))))
            }
            GroupAction::Commit(claim, offsets) => self.commit_offsets(key, &claim, offsets),
            GroupAction::FetchOffsets(wanted) => {
                let group = &self.groups.table[key];
                Ok(self.fetch_offsets(group.home.namespace, &group.offsets, wanted))
            }
            GroupAction::DeleteOffsets(partitions) => self.delete_offsets(key, &partitions),
            GroupAction::Describe => Ok(GroupOutcome::Described(group.membership.roll().into())),
            GroupAction::Delete if group.membership.has_members() => Err(GroupError::NotEmpty),
            GroupAction::Delete => {
                self.delete_group(key);
                Ok(GroupOutcome::Done)
            }
        })
    }

    fn act_on_nothing(&self, namespace: NamespaceId, action: GroupAction) -> GroupResult {
        match action {
            GroupAction::Join(_) | GroupAction::Sync(_) | GroupAction::Heartbeat(_) => {
                Err(GroupError::UnknownMember)
            }
            GroupAction::Leave(names) => {
                Ok(GroupOutcome::Each(vec![Err(GroupError::UnknownMember); names.len()]))
            }
            GroupAction::Commit(..) => Err(GroupError::StaleGeneration),
            GroupAction::FetchOffsets(wanted) => {
                Ok(self.fetch_offsets(namespace, &Offsets::default(), wanted))
            }
            GroupAction::DeleteOffsets(_) | GroupAction::Describe | GroupAction::Delete => {
                Err(GroupError::NotFound)
            }
        }
    }

    fn commit_offsets(
        &mut self,
        key: GroupKey,
        claim: &MemberClaim,
        offsets: Vec<(PartitionName, CommittedOffset)>,
    ) -> GroupResult {
        let group = &mut self.groups.table[key];
        group.membership.allow_commit(claim, self.now.monotonic_ms)?;
        let namespace = group.home.namespace;
        let locate = |(name, committed)| (self.partition_id(namespace, &name), committed);
        let located: Vec<_> = offsets.into_iter().map(locate).collect();
        Ok(GroupOutcome::Each(self.store_offsets(key, located.into_iter())))
    }

    fn fetch_offsets(
        &self,
        namespace: NamespaceId,
        offsets: &Offsets,
        wanted: Option<Vec<(String, Vec<u32>)>>,
    ) -> GroupOutcome {
        let Some(wanted) = wanted else {
            let all: Vec<_> = offsets.iter().collect();
            let streams = all.chunk_by(|(a, _), (b, _)| a.stream == b.stream).map(|same| {
                let partitions = same.iter().map(|&(id, it)| (id.index, Some(it.clone())));
                let stream = self.name_of_stream(same[0].0).into();
                StreamOffsets { stream, partitions: partitions.collect() }
            });
            return GroupOutcome::Offsets(streams.collect());
        };
        let streams = wanted.into_iter().map(|(stream, indexes)| {
            let id = self.catalog.named(namespace, Kind::Stream, &stream).map(|entry| entry.id);
            let get = |index| offsets.get(PartitionId { stream: id?, index }).cloned();
            let partitions = indexes.into_iter().map(|index| (index, get(index))).collect();
            StreamOffsets { stream, partitions }
        });
        GroupOutcome::Offsets(streams.collect())
    }

    fn delete_offsets(&mut self, key: GroupKey, partitions: &[PartitionName]) -> GroupResult {
        let group = &self.groups.table[key];
        let subscribed = group.membership.subscriptions()?;
        let check = |name: &PartitionName| match self.partition_id(group.home.namespace, name) {
            None => Err(GroupError::UnknownPartition),
            Some(_) if subscribed.as_ref().is_none_or(|it| it.contains(&*name.stream)) => {
                Err(GroupError::Subscribed)
            }
            Some(partition) => Ok(partition),
        };
        let checked: Vec<_> = partitions.iter().map(check).collect();
        let group = &mut self.groups.table[key];
        let writer = &mut self.store.group_writer(group.home, self.now.wall_ms);
        let delete = |it: Result<_, _>| it.map(|partition| group.offsets.delete(partition, writer));
        Ok(GroupOutcome::Each(checked.into_iter().map(delete).collect()))
    }

    /// The stream of an offset that a group has.
    pub(super) fn name_of_stream(&self, partition: PartitionId) -> &str {
        &self.catalog.get(partition.stream).expect("offsets go with their stream").definition.name
    }

    fn partition_id(&self, namespace: NamespaceId, name: &PartitionName) -> Option<PartitionId> {
        self.find_partition(namespace, &name.stream, name.index).ok().map(|(id, _)| id)
    }
}

fn answer(result: GroupResult) -> Answer {
    Answer::Reply(Reply::Group(GroupReply::Outcomes(vec![result])))
}
