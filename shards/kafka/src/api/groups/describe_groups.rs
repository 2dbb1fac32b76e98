//! DescribeGroups: shows groups' members, with their subscriptions and assignments.

use trifurca_model::{
    GroupAction, GroupError, GroupMember, GroupOutcome, GroupRoll, GroupState, Reply,
};

use super::{ask, if_room, read_names, results, state_name};
use crate::api::{Action, Answer, Api, Call, OPERATIONS_OMITTED, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 15, name: "DescribeGroups", versions: 0..=5, flexible_from: 5, handle };

/// One bit for each operation on a group: read, delete and describe.
const ALL_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8;

#[derive(Debug)]
struct Describing {
    groups: Vec<String>,
    operations: i32,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let names = read_names(&mut call.request)?;
    let wants_operations = call.version >= 3 && call.request.bool()?;
    call.request.tags()?;
    let describing = Describing {
        groups: names.iter().map(|&name| name.into()).collect(),
        operations: if wants_operations { ALL_OPERATIONS } else { OPERATIONS_OMITTED },
    };
    ask(names.into_iter().map(|name| (name, GroupAction::Describe)), describing)
}

impl Answer for Describing {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        if version >= 1 {
            response.i32(THROTTLE_MS);
        }
        response.array(self.groups.len());
        for (name, result) in self.groups.iter().zip(results(reply)) {
            let (code, state, roll) = match if_room(response, result) {
                Ok(GroupOutcome::Described(it)) => {
                    (ErrorCode::NONE, state_name(it.state), Some(it))
                }
                Ok(outcome) => unreachable!("a description got {outcome:?}"),
                Err(GroupError::NotFound) => (ErrorCode::NONE, "Dead", None),
                Err(error) => (error.into(), "", None),
            };
            let roll = roll.as_deref();
            // As in Kafka, what a rebalance is about to change is left out.
            let stable = roll.filter(|roll| roll.state == GroupState::Stable);
            response.error_code(code);
            response.string(name);
            response.string(state);
            response.string(roll.map_or("", |roll| &roll.protocol_type));
            response.string(stable.map_or("", |roll| &roll.protocol));
            let members = roll.map_or(&[][..], |roll| &roll.members);
            response.array(members.len());
            members.iter().for_each(|member| write_member(member, stable, version, response));
            if version >= 3 {
                response.i32(self.operations);
            }
            response.tags();
        }
        response.tags();
    }
}

fn write_member(
    GroupMember { id, profile, assignment }: &GroupMember,
    stable: Option<&GroupRoll>,
    version: i16,
    response: &mut Encoder<'_>,
) {
    response.string(id);
    if version >= 4 {
        response.nullable_string(profile.instance_id.as_deref());
    }
    response.string(&profile.client_id);
    // Kafka prints the address as Java does, and tools strip the slash.
    response.string(&format!("/{}", profile.host));
    response.bytes(stable.and_then(|roll| profile.metadata(&roll.protocol)).unwrap_or_default());
    response.bytes(stable.map_or(&[], |_| assignment));
    response.tags();
}
