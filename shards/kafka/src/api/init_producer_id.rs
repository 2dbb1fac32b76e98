//! InitProducerId: gives an idempotent producer its id.

use trifurca_model::{Reply, Request};

use super::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 22, name: "InitProducerId", versions: 0..=4, flexible_from: 2, handle };

/// The answer to whatever is transactional. librdkafka retries most other codes until it times
/// out; this one it takes as fatal, as Java does.
pub(super) const NO_TRANSACTIONS: (ErrorCode, &str) =
    (ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "transactions are not supported");

#[derive(Debug)]
struct NewId;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let transactional_id = call.request.nullable_string()?;
    let _transaction_timeout_ms = call.request.i32()?;
    if call.version >= 3 {
        // As in Kafka, a producer without transactions gets a new id, whatever it had.
        let _producer_id = call.request.i64()?;
        let _producer_epoch = call.request.i16()?;
    }
    call.request.tags()?;

    if call.refusal.is_some() {
        write_body(Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED), &mut call.response);
        return Ok(Action::Respond);
    }
    if transactional_id.is_none() {
        return Ok(Action::Ask(Request::NewProducerId, Box::new(NewId)));
    }
    let (code, reason) = NO_TRANSACTIONS;
    *call.warning = Some(format!("Kafka InitProducerId refused: {reason}"));
    write_body(Err(code), &mut call.response);
    Ok(Action::Respond)
}

impl Answer for NewId {
    fn write(self: Box<Self>, reply: Reply, _version: i16, response: &mut Encoder<'_>) {
        let Reply::ProducerId(id) = reply else { unreachable!("NewProducerId got {reply:?}") };
        write_body(Ok(id), response);
    }
}

fn write_body(id: Result<i64, ErrorCode>, response: &mut Encoder<'_>) {
    response.i32(THROTTLE_MS);
    response.error_code(ErrorCode::of(&id));
    response.i64(id.unwrap_or(-1));
    response.i16(id.map_or(-1, |_| 0)); // epoch
    response.tags();
}
