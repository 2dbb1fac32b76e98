//! DescribeCluster: names the cluster and its one broker.

use super::write_outcome;
use crate::api::{Action, Api, CLUSTER_ID, Call, NODE_ID, OPERATIONS_OMITTED, THROTTLE_MS};
use crate::rejection::Rejection;
use crate::{DecodeError, ErrorCode};

pub(super) const API: Api =
    Api { key: 60, name: "DescribeCluster", versions: 0..=2, flexible_from: 0, handle };

/// The kind of endpoint that a broker is, as against a controller.
const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let Call { version, request, response, node, .. } = call;
    let _wants_authorized_operations = request.bool()?;
    let outcome = match if *version >= 1 { request.i8()? } else { BROKERS } {
        BROKERS => Ok(*node),
        CONTROLLERS => Err(ErrorCode::MISMATCHED_ENDPOINT_TYPE),
        _ => Err(ErrorCode::UNSUPPORTED_ENDPOINT_TYPE),
    };
    let outcome = outcome.map_err(|code| Rejection::new(code, "this endpoint is a broker's"));

    response.i32(THROTTLE_MS);
    write_outcome(&outcome, true, response);
    if *version >= 1 {
        response.i8(BROKERS);
    }
    response.string(CLUSTER_ID);
    response.i32(NODE_ID); // controller
    response.structures(outcome, |response, node| {
        response.i32(NODE_ID);
        response.string(&node.host);
        response.i32(node.port.into());
        response.nullable_string(None); // rack
        if *version >= 2 {
            response.bool(false); // fenced
        }
    });
    response.i32(OPERATIONS_OMITTED);
    response.tags();
    Ok(Action::Respond)
}
