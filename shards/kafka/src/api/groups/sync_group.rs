//! SyncGroup: takes the leader's assignments, and gives each member its own.

use trifurca_model::{GroupAction, GroupOutcome, Reply, SyncGroup};

use super::{ask, code_of, read_claim, result};
use crate::DecodeError;
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;

pub(crate) const API: Api =
    Api { key: 14, name: "SyncGroup", versions: 0..=5, flexible_from: 4, handle };

#[derive(Debug)]
struct Syncing;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let (group, claim) = (request.string()?, read_claim(request, version >= 3)?);
    let mut sync =
        SyncGroup { claim, protocol_type: None, protocol: None, assignments: Vec::new() };
    if version >= 5 {
        sync.protocol_type = request.nullable_string()?.map(String::from);
        sync.protocol = request.nullable_string()?.map(String::from);
    }
    for _ in 0..request.array()? {
        sync.assignments.push((request.string()?.into(), request.bytes()?.into()));
        request.tags()?;
    }
    request.tags()?;
    ask([(group, GroupAction::Sync(sync.into()))], Syncing)
}

impl Answer for Syncing {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let result = result(reply);
        let (names, assignment) = match &result {
            Ok(GroupOutcome::Assigned { protocol_type, protocol, assignment }) => {
                ([Some(&**protocol_type), Some(protocol)], &**assignment)
            }
            Ok(outcome) => unreachable!("a sync got {outcome:?}"),
            Err(_) => Default::default(),
        };
        if version >= 1 {
            response.i32(THROTTLE_MS);
        }
        response.error_code(code_of(&result));
        if version >= 5 {
            names.into_iter().for_each(|name| response.nullable_string(name));
        }
        response.bytes(assignment);
        response.tags();
    }
}
