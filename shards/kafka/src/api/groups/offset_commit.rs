//! OffsetCommit: tells a consumer at once that its offsets are not stored.

use std::iter;

use super::join_group::NO_GROUPS;
use crate::DecodeError;
use crate::api::topics::Topics;
use crate::api::{Action, Api, Call, THROTTLE_MS};

pub(crate) const API: Api =
    Api { key: 8, name: "OffsetCommit", versions: 1..=7, flexible_from: 8, handle };

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let (_group, _generation, _member) = (request.string()?, request.i32()?, request.string()?);
    if version >= 7 {
        let _instance = request.raw_string()?;
    }
    if (2..=4).contains(&version) {
        let _retention_ms = request.i64()?;
    }
    let topics = Topics::read(request, |request, _| {
        let _offset = request.i64()?;
        if version >= 6 {
            let _leader_epoch = request.i32()?;
        }
        if version == 1 {
            let _timestamp_ms = request.i64()?;
        }
        let _metadata = request.raw_string()?;
        Ok(())
    })?;

    *call.warning = Some("Kafka OffsetCommit refused: consumer groups are not supported".into());
    if version >= 3 {
        call.response.i32(THROTTLE_MS);
    }
    topics.write(&mut call.response, iter::repeat(NO_GROUPS), |response, code| {
        response.error_code(code)
    });
    Ok(Action::Respond)
}
