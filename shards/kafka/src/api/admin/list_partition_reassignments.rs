//! ListPartitionReassignments: with one broker, no partition is ever on the move.

use crate::api::{Action, Api, Call, THROTTLE_MS};
use crate::{DecodeError, ErrorCode};

pub(super) const API: Api =
    Api { key: 46, name: "ListPartitionReassignments", versions: 0..=0, flexible_from: 0, handle };

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let response = &mut call.response;
    response.i32(THROTTLE_MS);
    response.error_code(ErrorCode::NONE);
    response.nullable_string(None);
    response.array(0); // topics
    response.tags();
    Ok(Action::Respond)
}
