//! Heartbeat: keeps a member's session alive, and tells it of a rebalance.

use trifurca_model::{GroupAction, Reply};

use super::{ask, code_of, read_claim, result};
use crate::DecodeError;
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;

pub(crate) const API: Api =
    Api { key: 12, name: "Heartbeat", versions: 0..=4, flexible_from: 4, handle };

#[derive(Debug)]
struct Beat;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let request = &mut call.request;
    let (group, claim) = (request.string()?, read_claim(request, call.version >= 3)?);
    request.tags()?;
    ask([(group, GroupAction::Heartbeat(claim))], Beat)
}

impl Answer for Beat {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        if version >= 1 {
            response.i32(THROTTLE_MS);
        }
        response.error_code(code_of(&result(reply)));
        response.tags();
    }
}
