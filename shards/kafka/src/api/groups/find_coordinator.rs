//! FindCoordinator: names this broker for every group, and refuses transactions.
//!
//! librdkafka compresses with LZ4 only for a broker that offers version 0.

use crate::api::init_producer_id::NO_TRANSACTIONS;
use crate::api::{Action, Api, Call, NODE_ID, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 10, name: "FindCoordinator", versions: 0..=4, flexible_from: 3, handle };

/// From this version on, a request has any number of keys.
const BATCHED_FROM: i16 = 4;

const KEY_TYPE_GROUP: i8 = 0;
const KEY_TYPE_TRANSACTION: i8 = 1;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, Call { request, response, node, refusal, warning, .. }) = (call.version, call);
    if version < BATCHED_FROM {
        let _key = request.string()?;
    }
    // A refused login has had its line in the log.
    let is_admitted = refusal.is_none();
    let refusal = match if version >= 1 { request.i8()? } else { KEY_TYPE_GROUP } {
        KEY_TYPE_GROUP => refusal.map(|reason| (ErrorCode::GROUP_AUTHORIZATION_FAILED, reason)),
        KEY_TYPE_TRANSACTION => Some(NO_TRANSACTIONS),
        _ => Some((ErrorCode::INVALID_REQUEST, "the coordinator's key type is unknown")),
    };
    **warning = refusal
        .filter(|_| is_admitted)
        .map(|(_, reason)| format!("Kafka FindCoordinator refused: {reason}"));
    let write_error = |response: &mut Encoder<'_>| {
        response.error_code(refusal.map_or(ErrorCode::NONE, |(code, _)| code));
        if version >= 1 {
            response.nullable_string(refusal.map(|(_, reason)| reason));
        }
    };
    let write_node = |response: &mut Encoder<'_>| {
        let (id, host, port) = match refusal {
            None => (NODE_ID, &*node.host, node.port.into()),
            Some(_) => (-1, "", -1),
        };
        response.i32(id);
        response.string(host);
        response.i32(port);
    };

    if version >= 1 {
        response.i32(THROTTLE_MS);
    }
    if version < BATCHED_FROM {
        write_error(response);
        write_node(response);
    } else {
        let keys = request.array()?;
        response.array(keys);
        for _ in 0..keys {
            response.string(request.string()?);
            write_node(response);
            write_error(response);
            response.tags();
        }
    }
    request.tags()?;
    response.tags();
    Ok(Action::Respond)
}
