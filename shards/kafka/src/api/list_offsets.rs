//! ListOffsets: finds the start or end of partitions, or the offset for a time.

use trifurca_model::{Reply, Request, SeekTo};

use super::topics::Topics;
use super::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::batch::LEADER_EPOCH;
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 2, name: "ListOffsets", versions: 1..=7, flexible_from: 6, handle };

/// The timestamp that asks for a partition's end.
pub(crate) const LATEST: i64 = -1;

/// The timestamp that asks for a partition's start.
pub(crate) const EARLIEST: i64 = -2;

/// The timestamp that asks for the record with the latest one.
pub(crate) const LATEST_TIME: i64 = -3;
const LATEST_TIME_FROM: i16 = 7;

#[derive(Debug)]
struct Seeks {
    topics: Topics,
    /// For each partition, whether the engine was asked about it.
    asked: Vec<bool>,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let _replica_id = request.i32()?;
    if version >= 2 {
        // Without transactions, every record is committed.
        let _isolation_level = request.i8()?;
    }
    let (mut seeks, mut asked) = (Vec::new(), Vec::new());
    let topics = Topics::read(request, |request, partition| {
        if version >= 4 {
            let _leader_epoch = request.i32()?;
        }
        let to = match request.i64()? {
            LATEST => Some(SeekTo::End),
            EARLIEST => Some(SeekTo::Start),
            LATEST_TIME if version >= LATEST_TIME_FROM => Some(SeekTo::LatestTime),
            timestamp_ms @ 0.. => Some(SeekTo::Time(timestamp_ms)),
            // Newer versions give these meanings of their own, for tiered storage.
            _ => None,
        };
        asked.push(to.is_some());
        seeks.extend(to.map(|to| (partition, to)));
        Ok(())
    })?;
    Ok(Action::Ask(Request::Seek(seeks), Box::new(Seeks { topics, asked })))
}

impl Answer for Seeks {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let Reply::Found(found) = reply else { unreachable!("Seek got {reply:?}") };
        let mut found = found.into_iter();
        let results = self.asked.iter().map(|&asked| {
            if !asked {
                return Err(ErrorCode::UNSUPPORTED_VERSION);
            }
            Ok(found.next().expect("one result for each look-up")?)
        });
        if version >= 2 {
            response.i32(THROTTLE_MS);
        }
        self.topics.write(response, results, |response, result| {
            response.error_code(ErrorCode::of(&result));
            let found = result.ok().flatten();
            response.i64(found.and_then(|found| found.timestamp_ms).unwrap_or(-1));
            response.i64(found.map_or(-1, |found| found.offset.0.cast_signed()));
            if version >= 4 {
                response.i32(LEADER_EPOCH);
            }
        });
        response.tags();
    }
}
