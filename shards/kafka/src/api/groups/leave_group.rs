//! LeaveGroup: removes members from a group, without waiting for their sessions to end.

use trifurca_model::{GroupAction, MemberName, Reply};

use super::{ask, item_codes, read_member, result};
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 13, name: "LeaveGroup", versions: 0..=5, flexible_from: 4, handle };

/// From this version on, a request has any number of members, each with a code of its own.
const BATCHED_FROM: i16 = 3;

#[derive(Debug)]
struct Leaving(Vec<MemberName>);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let group = request.string()?;
    let mut members = Vec::new();
    for _ in 0..if version >= BATCHED_FROM { request.array()? } else { 1 } {
        members.push(read_member(request, version >= BATCHED_FROM)?);
        if version >= 5 {
            let _reason = request.raw_string()?;
        }
        request.tags()?;
    }
    request.tags()?;
    ask([(group, GroupAction::Leave(members.clone()))], Leaving(members))
}

impl Answer for Leaving {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let codes = item_codes(result(reply));
        if version >= 1 {
            response.i32(THROTTLE_MS);
        }
        if version < BATCHED_FROM {
            return response.error_code(codes.map_or_else(|code| code, |codes| codes[0]));
        }
        response.error_code(ErrorCode::of(&codes));
        let codes = codes.unwrap_or_default();
        response.array(codes.len());
        for (member, code) in self.0.iter().zip(codes) {
            response.string(&member.id);
            response.nullable_string(member.instance_id.as_deref());
            response.error_code(code);
            response.tags();
        }
        response.tags();
    }
}
