//! SaslHandshake: chooses the mechanism of a login.

use super::{Action, Api, Call};
use crate::codec::Encoder;
use crate::sasl::MECHANISMS;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 17, name: "SaslHandshake", versions: 0..=1, flexible_from: i16::MAX, handle };

/// Before this version, the tokens that follow are frames of their own, with no header.
pub(crate) const WRAPPED_FROM: i16 = 1;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    Ok(Action::Choose { mechanism: call.request.string()? })
}

pub(crate) fn write_body(code: ErrorCode, response: &mut Encoder<'_>) {
    response.error_code(code);
    response.array(MECHANISMS.len());
    MECHANISMS.iter().for_each(|(name, _)| response.string(name));
}
