//! JoinGroup: tells a subscriber that there are no consumer groups.

use crate::api::{Action, Api, Call, THROTTLE_MS};
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 11, name: "JoinGroup", versions: 0..=5, flexible_from: 6, handle };

/// Clients retry the coordinator's own codes in silence. This one they report.
pub(super) const NO_GROUPS: ErrorCode = ErrorCode::UNSUPPORTED_VERSION;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let _group = call.request.string()?;
    *call.warning = Some(
        "Kafka JoinGroup refused: consumer groups are not supported; assign partitions instead"
            .into(),
    );
    let response = &mut call.response;
    if call.version >= 2 {
        response.i32(THROTTLE_MS);
    }
    response.error_code(NO_GROUPS);
    response.i32(-1); // generation
    for _protocol_leader_and_member in 0..3 {
        response.string("");
    }
    response.array(0); // members
    Ok(Action::Respond)
}
