//! OffsetCommit: stores how far a group has read.

use std::iter;

use trifurca_model::{CommittedOffset, GroupAction, Reply};

use super::{ask, item_codes, read_claim, result};
use crate::DecodeError;
use crate::api::topics::Topics;
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;

pub(crate) const API: Api =
    Api { key: 8, name: "OffsetCommit", versions: 1..=8, flexible_from: 8, handle };

#[derive(Debug)]
struct Committing(Topics);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let (group, claim) = (request.string()?, read_claim(request, version >= 7)?);
    if (2..=4).contains(&version) {
        // Offsets expire with their group, whatever an old client asks for here or below.
        let _retention_ms = request.i64()?;
    }
    let mut offsets = Vec::new();
    let topics = Topics::read(request, |request, partition| {
        let offset = request.i64()?;
        let leader_epoch = if version >= 6 { request.i32()? } else { -1 };
        if version == 1 {
            let _timestamp_ms = request.i64()?;
        }
        // librdkafka sends any bytes here, and Kafka replaces those that are not UTF-8.
        let metadata = String::from_utf8_lossy(request.raw_string()?.unwrap_or_default()).into();
        offsets.push((partition, CommittedOffset { offset, leader_epoch, metadata }));
        Ok(())
    })?;
    request.tags()?;
    ask([(group, GroupAction::Commit(claim, offsets))], Committing(topics))
}

impl Answer for Committing {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        if version >= 3 {
            response.i32(THROTTLE_MS);
        }
        let write = |response: &mut Encoder<'_>, code| response.error_code(code);
        match item_codes(result(reply)) {
            Ok(codes) => self.0.write(response, codes, write),
            Err(code) => self.0.write(response, iter::repeat(code), write),
        }
        response.tags();
    }
}
