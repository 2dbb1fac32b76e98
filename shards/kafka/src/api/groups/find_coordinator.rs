//! FindCoordinator: names this broker for every group, and refuses transactions.
//!
//! librdkafka compresses with LZ4 only for a broker that offers version 0. Groups are refused by
//! JoinGroup and OffsetCommit instead of here: without a coordinator, a librdkafka consumer that
//! only assigns partitions gets an error from its poll, and its close waits for a last commit.

use crate::api::init_producer_id::NO_TRANSACTIONS;
use crate::api::{Action, Api, Call, NODE_ID, THROTTLE_MS};
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 10, name: "FindCoordinator", versions: 0..=2, flexible_from: 3, handle };

const KEY_TYPE_GROUP: i8 = 0;
const KEY_TYPE_TRANSACTION: i8 = 1;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let Call { version, request, response, node, .. } = call;
    let _key = request.string()?;
    let refusal = match if *version >= 1 { request.i8()? } else { KEY_TYPE_GROUP } {
        KEY_TYPE_GROUP => None,
        KEY_TYPE_TRANSACTION => Some(NO_TRANSACTIONS),
        _ => Some((ErrorCode::INVALID_REQUEST, "the coordinator's key type is unknown")),
    };

    if *version >= 1 {
        response.i32(THROTTLE_MS);
    }
    response.error_code(refusal.map_or(ErrorCode::NONE, |(code, _)| code));
    if *version >= 1 {
        response.nullable_string(refusal.map(|(_, reason)| reason));
    }
    let (node, host, port) = match refusal {
        None => (NODE_ID, &*node.host, node.port.into()),
        Some(_) => (-1, "", -1),
    };
    response.i32(node);
    response.string(host);
    response.i32(port);
    Ok(Action::Respond)
}
