//! OffsetFetch: reports that nothing is committed, so a consumer follows `auto.offset.reset`.

use crate::api::{Action, Api, Call, THROTTLE_MS};
use crate::batch::LEADER_EPOCH;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 9, name: "OffsetFetch", versions: 1..=5, flexible_from: 6, handle };

const NOT_COMMITTED: i64 = -1;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request, response) = (call.version, &mut call.request, &mut call.response);
    let _group = request.string()?;
    if version >= 3 {
        response.i32(THROTTLE_MS);
    }
    // Null asks for every topic that has a commit.
    let topics = request.nullable_array()?.unwrap_or(0);
    response.array(topics);
    for _ in 0..topics {
        response.string(request.string()?);
        let partitions = request.array()?;
        response.array(partitions);
        for _ in 0..partitions {
            response.i32(request.i32()?);
            response.i64(NOT_COMMITTED);
            if version >= 5 {
                response.i32(LEADER_EPOCH);
            }
            response.string(""); // metadata
            response.error_code(ErrorCode::NONE);
        }
    }
    if version >= 2 {
        response.error_code(ErrorCode::NONE);
    }
    Ok(Action::Respond)
}
