//! The APIs of consumer groups, and what they have in common.

mod delete_groups;
mod describe_groups;
pub(super) mod find_coordinator;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod sync_group;

use std::collections::BTreeSet;

use trifurca_model::{
    GroupAction, GroupError, GroupOutcome, GroupReply, GroupRequest, GroupResult, GroupState,
    MemberClaim, MemberName, Reply, Request,
};

use super::{Action, Answer, Api};
use crate::codec::{Decoder, Encoder};
use crate::{DecodeError, ErrorCode};

/// Every one that is served.
pub(super) const ALL: &[&Api] = &[
    &offset_commit::API,
    &offset_fetch::API,
    &find_coordinator::API,
    &join_group::API,
    &heartbeat::API,
    &leave_group::API,
    &sync_group::API,
    &describe_groups::API,
    &list_groups::API,
    &delete_groups::API,
    &offset_delete::API,
];

/// Once a response about several groups is this long, the rest get an error that clients retry.
const RESPONSE_BYTES: usize = 64 * 1024 * 1024;

/// Has the engine act on some groups, and `answer` write the response.
fn ask<'a>(
    actions: impl IntoIterator<Item = (&'a str, GroupAction)>,
    answer: impl Answer + 'static,
) -> Result<Action<'a>, DecodeError> {
    let actions = actions.into_iter().map(|(group, action)| (group.into(), action)).collect();
    Ok(Action::Ask(Request::Group(GroupRequest::Act(actions)), Box::new(answer)))
}

fn results(reply: Reply) -> Vec<GroupResult> {
    let Reply::Group(GroupReply::Outcomes(results)) = reply else {
        unreachable!("actions on groups got {reply:?}")
    };
    results
}

/// The result of the only action that was asked for.
fn result(reply: Reply) -> GroupResult {
    results(reply).pop().expect("an action has a result")
}

/// `result`, unless `response` has no room for more.
fn if_room(response: &Encoder<'_>, result: GroupResult) -> GroupResult {
    if response.position() < RESPONSE_BYTES { result } else { Err(GroupError::Unavailable) }
}

/// The code of each item of an action, unless it has failed as a whole.
fn item_codes(result: GroupResult) -> Result<Vec<ErrorCode>, ErrorCode> {
    match result? {
        GroupOutcome::Each(results) => Ok(results.iter().map(code_of).collect()),
        outcome => unreachable!("an action with items got {outcome:?}"),
    }
}

fn code_of<T>(result: &Result<T, GroupError>) -> ErrorCode {
    result.as_ref().map_or_else(|&error| error.into(), |_| ErrorCode::NONE)
}

fn read_member(request: &mut Decoder<'_>, has_instance: bool) -> Result<MemberName, DecodeError> {
    let id = request.string()?.into();
    let instance_id = if has_instance { request.nullable_string()? } else { None };
    Ok(MemberName { id, instance_id: instance_id.map(String::from) })
}

fn read_claim(request: &mut Decoder<'_>, has_instance: bool) -> Result<MemberClaim, DecodeError> {
    Ok(MemberClaim { generation: request.i32()?, name: read_member(request, has_instance)? })
}

/// Reads an array of names, and leaves out the repeats.
fn read_names<'a>(request: &mut Decoder<'a>) -> Result<Vec<&'a str>, DecodeError> {
    let mut names =
        (0..request.array()?).map(|_| request.string()).collect::<Result<Vec<_>, _>>()?;
    let mut seen = BTreeSet::new();
    names.retain(|&name| seen.insert(name));
    Ok(names)
}

fn state_name(state: GroupState) -> &'static str {
    match state {
        GroupState::Empty => "Empty",
        GroupState::PreparingRebalance => "PreparingRebalance",
        GroupState::CompletingRebalance => "CompletingRebalance",
        GroupState::Stable => "Stable",
    }
}

impl From<GroupError> for ErrorCode {
    fn from(error: GroupError) -> Self {
        match error {
            GroupError::InvalidName => Self::INVALID_GROUP_ID,
            GroupError::NotFound => Self::GROUP_ID_NOT_FOUND,
            GroupError::NotEmpty => Self::NON_EMPTY_GROUP,
            GroupError::UnknownMember => Self::UNKNOWN_MEMBER_ID,
            GroupError::StaleGeneration => Self::ILLEGAL_GENERATION,
            GroupError::Fenced => Self::FENCED_INSTANCE_ID,
            GroupError::Rebalancing => Self::REBALANCE_IN_PROGRESS,
            GroupError::InconsistentProtocol => Self::INCONSISTENT_GROUP_PROTOCOL,
            GroupError::InvalidSessionTimeout => Self::INVALID_SESSION_TIMEOUT,
            GroupError::Full => Self::GROUP_MAX_SIZE_REACHED,
            GroupError::TooManyGroups => Self::POLICY_VIOLATION,
            GroupError::TooLarge => Self::MESSAGE_TOO_LARGE,
            GroupError::OffsetMetadataTooLarge => Self::OFFSET_METADATA_TOO_LARGE,
            GroupError::UnknownPartition => Self::UNKNOWN_TOPIC_OR_PARTITION,
            GroupError::Subscribed => Self::GROUP_SUBSCRIBED_TO_TOPIC,
            GroupError::Denied => Self::GROUP_AUTHORIZATION_FAILED,
            GroupError::StreamDenied => Self::TOPIC_AUTHORIZATION_FAILED,
            GroupError::Unavailable => Self::COORDINATOR_NOT_AVAILABLE,
        }
    }
}
