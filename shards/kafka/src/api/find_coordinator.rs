//! FindCoordinator: tells a client that there are no consumer groups and no transactions.
//!
//! It is offered because librdkafka compresses with LZ4 only for a broker that has version 0.

use super::init_producer_id::NO_TRANSACTIONS;
use super::{Action, Api, Call, THROTTLE_MS};
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 10, name: "FindCoordinator", versions: 0..=2, flexible_from: 3, handle };

const KEY_TYPE_TRANSACTION: i8 = 1;

/// Clients retry `COORDINATOR_NOT_AVAILABLE` for ever and in silence. This code they report.
const NO_GROUPS: (ErrorCode, &str) = (
    ErrorCode::UNSUPPORTED_VERSION,
    "consumer groups are not supported: assign partitions and offsets, and do not commit",
);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let Call { request, response, .. } = call;
    let _key = request.string()?;
    let transactional = call.version >= 1 && request.i8()? == KEY_TYPE_TRANSACTION;
    let (code, reason) = if transactional { NO_TRANSACTIONS } else { NO_GROUPS };

    if call.version >= 1 {
        response.i32(THROTTLE_MS);
    }
    response.error_code(code);
    if call.version >= 1 {
        response.string(reason);
    }
    response.i32(-1); // node
    response.string(""); // host
    response.i32(-1); // port
    Ok(Action::Respond)
}
