//! JoinGroup: waits for a group's next generation, and tells its leader who is in it.

use trifurca_model::{
    GroupAction, GroupOutcome, GroupRoll, JoinGroup, MemberName, MemberProfile, Reply,
};

use super::{ask, read_member, result};
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 11, name: "JoinGroup", versions: 0..=9, flexible_from: 6, handle };

#[derive(Debug)]
struct Joining {
    /// An error repeats it.
    member_id: String,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let group = request.string()?;
    let session_timeout_ms = request.i32()?.try_into().unwrap_or(0);
    let rebalance_timeout_ms = if version >= 1 { request.i32()?.try_into().ok() } else { None };
    let MemberName { id: member_id, instance_id } = read_member(request, version >= 5)?;
    let protocol_type = request.string()?.into();
    let mut protocols = Vec::new();
    for _ in 0..request.array()? {
        protocols.push((request.string()?.into(), request.bytes()?.into()));
        request.tags()?;
    }
    if version >= 8 {
        let _reason = request.raw_string()?;
    }
    request.tags()?;

    let profile = MemberProfile {
        instance_id,
        client_id: String::from_utf8_lossy(call.client_id).into(),
        host: call.peer.to_string(),
        session_timeout_ms,
        rebalance_timeout_ms: rebalance_timeout_ms.unwrap_or(session_timeout_ms),
        protocols,
    };
    let join = JoinGroup {
        member_id: member_id.clone(),
        protocol_type,
        profile,
        takes_invitation: version >= 4,
        can_keep_assignment: version >= 9,
    };
    ask([(group, GroupAction::Join(join.into()))], Joining { member_id })
}

impl Answer for Joining {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let result = result(reply);
        let (code, member_id, joined) = match &result {
            Ok(GroupOutcome::Joined(it)) => (ErrorCode::NONE, &it.member_id, Some(it)),
            Ok(GroupOutcome::Invited(id)) => (ErrorCode::MEMBER_ID_REQUIRED, id, None),
            Ok(outcome) => unreachable!("a join got {outcome:?}"),
            Err(error) => ((*error).into(), &self.member_id, None),
        };
        let roll = joined.map(|joined| &joined.roll);
        if version >= 2 {
            response.i32(THROTTLE_MS);
        }
        response.error_code(code);
        response.i32(roll.map_or(-1, |roll| roll.generation));
        let protocol = roll.map(|roll| &*roll.protocol);
        if version >= 7 {
            response.nullable_string(roll.map(|roll| &*roll.protocol_type));
            response.nullable_string(protocol);
        } else {
            response.string(protocol.unwrap_or_default());
        }
        response.string(roll.map_or("", |roll| &roll.leader));
        if version >= 9 {
            response.bool(joined.is_some_and(|joined| joined.keeps_assignment));
        }
        response.string(member_id);
        match roll {
            Some(roll) => write_members(roll, version, response),
            None => response.array(0),
        }
        response.tags();
    }
}

fn write_members(roll: &GroupRoll, version: i16, response: &mut Encoder<'_>) {
    response.array(roll.members.len());
    for member in &roll.members {
        response.string(&member.id);
        if version >= 5 {
            response.nullable_string(member.profile.instance_id.as_deref());
        }
        response.bytes(member.profile.metadata(&roll.protocol).unwrap_or_default());
        response.tags();
    }
}
