//! ApiVersions: tells a client what the broker speaks.

use super::{Action, Api, Call, THROTTLE_MS, all};
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 18, name: "ApiVersions", versions: 0..=4, flexible_from: 3, handle };

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let Call { request, response, .. } = call;
    // An unknown version is answered in version 0, and the client tries again from the list.
    let (version, code) = if API.versions.contains(&call.version) {
        (call.version, ErrorCode::NONE)
    } else {
        (0, ErrorCode::UNSUPPORTED_VERSION)
    };
    if version >= 3 {
        let _software_name = request.raw_string()?;
        let _software_version = request.raw_string()?;
        request.tags()?;
    }

    response.error_code(code);
    response.array(all().count());
    for api in all() {
        response.i16(api.key);
        response.i16(*api.versions.start());
        response.i16(*api.versions.end());
        response.tags();
    }
    if version >= 1 {
        response.i32(THROTTLE_MS);
    }
    response.tags();
    Ok(Action::Respond)
}
