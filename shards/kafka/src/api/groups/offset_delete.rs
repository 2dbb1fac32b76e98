//! OffsetDelete: forgets a group's offsets in topics that it no longer reads.

use trifurca_model::{GroupAction, Reply};

use super::{ask, item_codes, result};
use crate::api::topics::Topics;
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 47, name: "OffsetDelete", versions: 0..=0, flexible_from: i16::MAX, handle };

#[derive(Debug)]
struct Deleting(Topics);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (group, mut partitions) = (call.request.string()?, Vec::new());
    let topics = Topics::read(&mut call.request, |_, partition| {
        partitions.push(partition);
        Ok(())
    })?;
    ask([(group, GroupAction::DeleteOffsets(partitions))], Deleting(topics))
}

impl Answer for Deleting {
    fn write(self: Box<Self>, reply: Reply, _version: i16, response: &mut Encoder<'_>) {
        let codes = item_codes(result(reply));
        response.error_code(ErrorCode::of(&codes));
        response.i32(THROTTLE_MS);
        match codes {
            Ok(codes) => self.0.write(response, codes, |response, code| response.error_code(code)),
            Err(_) => response.array(0),
        }
    }
}
