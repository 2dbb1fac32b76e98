//! Fetch: reads batches from partitions, waiting for them if need be.

use std::iter;

use trifurca_model::limits::FETCH_BYTES;
use trifurca_model::{Fetch, FetchPart, Fetched, Offset, Reply, Request};

use super::topics::Topics;
use super::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::batch::{self, Compression};
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode, limits};

/// Versions 0 to 3 are offered because librdkafka derives features from them.
pub(crate) const API: Api =
    Api { key: 1, name: "Fetch", versions: 0..=11, flexible_from: 12, handle };

const BATCHES_FROM: i16 = 4;
const ZSTD_FROM: i16 = 10;

/// Declines a fetch session, so that the client names all its partitions every time.
const NO_SESSION: i32 = 0;

#[derive(Debug)]
struct Read(Topics);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let _replica_id = request.i32()?;
    let max_wait_ms = clamp(request.i32()?, limits::FETCH_WAIT_MS);
    let min_bytes = clamp(request.i32()?, FETCH_BYTES);
    let max_bytes = if version >= 3 { clamp(request.i32()?, FETCH_BYTES) } else { FETCH_BYTES };
    if version >= 4 {
        // Without transactions, every record is committed.
        let _isolation_level = request.i8()?;
    }
    let mut incremental = false;
    if version >= 7 {
        let _session_id = request.i32()?;
        let session_epoch = request.i32()?;
        incremental = session_epoch > 0;
    }
    let mut parts = Vec::new();
    let topics = Topics::read(request, |request, partition| {
        if version >= 9 {
            let _leader_epoch = request.i32()?;
        }
        // A negative offset turns into one that is out of every partition's range.
        let offset = Offset(request.i64()?.cast_unsigned());
        if version >= 5 {
            let _follower_start_offset = request.i64()?;
        }
        parts.push(FetchPart { partition, offset, max_bytes: clamp(request.i32()?, FETCH_BYTES) });
        Ok(())
    })?;
    // The rest, a session's forgotten topics and the client's rack, has no bearing here.

    if incremental {
        write_head(ErrorCode::FETCH_SESSION_ID_NOT_FOUND, version, &mut call.response);
        call.response.array(0);
        return Ok(Action::Respond);
    }
    if version < BATCHES_FROM {
        let code = ErrorCode::UNSUPPORTED_VERSION;
        *call.warning = Some(format!(
            "Kafka Fetch v{version} got {code}: record batches need v{BATCHES_FROM} (Kafka 0.11)"
        ));
        write_body(&topics, iter::repeat(Err(code)), version, &mut call.response);
        return Ok(Action::Respond);
    }
    let fetch = Fetch { parts, min_bytes, max_bytes, max_wait_ms };
    Ok(Action::Ask(Request::Fetch(fetch), Box::new(Read(topics))))
}

fn clamp(value: i32, most: u32) -> u32 {
    u32::try_from(value).unwrap_or(0).min(most)
}

impl Answer for Read {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let Reply::Fetched(results) = reply else { unreachable!("Fetch got {reply:?}") };
        let results = results.into_iter().map(|result| match result? {
            fetched if version < ZSTD_FROM && has_zstd(&fetched.batches) => {
                Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE)
            }
            fetched => Ok(fetched),
        });
        write_body(&self.0, results, version, response);
    }
}

fn has_zstd(batches: &[u8]) -> bool {
    batch::split(batches).flatten().any(|batch| batch.compression() == Ok(Compression::Zstd))
}

fn write_head(code: ErrorCode, version: i16, response: &mut Encoder<'_>) {
    if version >= 1 {
        response.i32(THROTTLE_MS);
    }
    if version >= 7 {
        response.error_code(code);
        response.i32(NO_SESSION);
    }
}

fn write_body(
    topics: &Topics,
    results: impl Iterator<Item = Result<Fetched, ErrorCode>>,
    version: i16,
    response: &mut Encoder<'_>,
) {
    write_head(ErrorCode::NONE, version, response);
    topics.write(response, results, |response, result| {
        response.error_code(ErrorCode::of(&result));
        let (start, end, batches) = result.map_or((-1, -1, Vec::new()), |found| {
            (found.start_offset.0.cast_signed(), found.end_offset.0.cast_signed(), found.batches)
        });
        response.i64(end); // high watermark
        if version >= 4 {
            response.i64(end); // last stable offset
            if version >= 5 {
                response.i64(start);
            }
            response.array(0); // aborted transactions
        }
        if version >= 11 {
            response.i32(-1); // preferred read replica
        }
        response.bytes(&batches);
    });
}
