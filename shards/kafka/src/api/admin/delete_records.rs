//! DeleteRecords: moves the start of partitions forward.

use trifurca_model::{Offset, Reply, Request};

use crate::api::topics::Topics;
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(super) const API: Api =
    Api { key: 21, name: "DeleteRecords", versions: 0..=2, flexible_from: 2, handle };

/// The offset that stands for a partition's end.
const END: i64 = -1;

#[derive(Debug)]
struct Trims(Topics);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let mut trims = Vec::new();
    let topics = Topics::read(&mut call.request, |request, partition| {
        // Any other negative offset turns into one that is out of every partition's range.
        let before = Some(request.i64()?).filter(|&offset| offset != END);
        trims.push((partition, before.map(|offset| Offset(offset.cast_unsigned()))));
        Ok(())
    })?;
    let _timeout_ms = call.request.i32()?;
    Ok(Action::Ask(Request::Trim(trims), Box::new(Trims(topics))))
}

impl Answer for Trims {
    fn write(self: Box<Self>, reply: Reply, _version: i16, response: &mut Encoder<'_>) {
        let Reply::Found(starts) = reply else { unreachable!("Trim got {reply:?}") };
        response.i32(THROTTLE_MS);
        self.0.write(response, starts, |response, start| {
            response.i64(start.ok().flatten().map_or(-1, |start| start.offset.0.cast_signed()));
            response.error_code(ErrorCode::of(&start.map_err(ErrorCode::from)));
        });
        response.tags();
    }
}
