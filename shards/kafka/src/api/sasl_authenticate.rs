//! SaslAuthenticate: carries one token of a login each way.

use trifurca_model::Password;

use super::{Action, Api, Call};
use crate::codec::Encoder;
use crate::rejection::Rejection;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 36, name: "SaslAuthenticate", versions: 0..=2, flexible_from: 2, handle };

/// A login lasts as long as its connection, so no client has to authenticate again.
const NO_EXPIRY: i64 = 0;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let token = Password(call.request.bytes()?.into());
    call.request.tags()?;
    Ok(Action::Prove { token })
}

pub(crate) fn write_body(
    token: Result<&str, &Rejection>,
    version: i16,
    response: &mut Encoder<'_>,
) {
    response.error_code(token.map_or_else(|rejection| rejection.code, |_| ErrorCode::NONE));
    response.nullable_string(token.err().map(|rejection| &*rejection.reason));
    response.bytes(token.unwrap_or_default().as_bytes());
    if version >= 1 {
        response.i64(NO_EXPIRY);
    }
    response.tags();
}
