//! A group for the engine in memory. It has one member, and agrees to everything.

use trifurca_model::{
    CommittedOffset, GroupAction, GroupMember, GroupOutcome, GroupReply, GroupRequest, GroupRoll,
    GroupState, GroupSummary, JoinedGroup, MemberProfile, StreamOffsets,
};

pub fn answer(request: GroupRequest) -> GroupReply {
    match request {
        GroupRequest::Act(actions) => {
            GroupReply::Outcomes(actions.into_iter().map(|(_, action)| Ok(act(action))).collect())
        }
        GroupRequest::List => {
            let GroupRoll { state, protocol_type, .. } = roll();
            GroupReply::Listed(vec![GroupSummary { name: "g".into(), state, protocol_type }])
        }
        other => panic!("a Kafka session asked {other:?}"),
    }
}

fn act(action: GroupAction) -> GroupOutcome {
    let each = |count| GroupOutcome::Each(vec![Ok(()); count]);
    match action {
        GroupAction::Join(_) => {
            let joined =
                JoinedGroup { member_id: "m".into(), roll: roll(), keeps_assignment: false };
            GroupOutcome::Joined(joined.into())
        }
        GroupAction::Sync(mut sync) => {
            let GroupRoll { protocol_type, protocol, .. } = roll();
            let assignment = sync.assignments.pop().unwrap_or_default().1;
            GroupOutcome::Assigned { protocol_type, protocol, assignment }
        }
        GroupAction::Heartbeat(_) | GroupAction::Delete => GroupOutcome::Done,
        GroupAction::Leave(members) => each(members.len()),
        GroupAction::Commit(_, offsets) => each(offsets.len()),
        GroupAction::DeleteOffsets(partitions) => each(partitions.len()),
        GroupAction::FetchOffsets(wanted) => {
            let committed = || CommittedOffset { offset: 1, leader_epoch: 4, metadata: "n".into() };
            let streams = wanted.into_iter().flatten().map(|(stream, indexes)| {
                let partitions = indexes.into_iter().map(|at| (at, (at == 0).then(committed)));
                StreamOffsets { stream, partitions: partitions.collect() }
            });
            GroupOutcome::Offsets(streams.collect())
        }
        GroupAction::Describe => GroupOutcome::Described(roll().into()),
    }
}

fn roll() -> GroupRoll {
    let profile = MemberProfile {
        instance_id: Some("i".into()),
        client_id: "c".into(),
        host: "h".into(),
        session_timeout_ms: 1000,
        rebalance_timeout_ms: 1000,
        protocols: vec![("range".into(), (*b"wish").into())],
    };
    let assignment = (*b"share").into();
    GroupRoll {
        state: GroupState::Stable,
        generation: 3,
        protocol_type: "consumer".into(),
        protocol: "range".into(),
        leader: "m".into(),
        members: vec![GroupMember { id: "m".into(), profile: profile.into(), assignment }],
    }
}
