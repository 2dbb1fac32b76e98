//! OffsetFetch: tells how far groups have read.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_model::{GroupAction, GroupOutcome, Reply, StreamOffsets};

use super::{ask, code_of, if_room, results};
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::{Decoder, Encoder};
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 9, name: "OffsetFetch", versions: 1..=8, flexible_from: 6, handle };

/// From this version on, a request has any number of groups.
const BATCHED_FROM: i16 = 8;

/// Each topic with its partitions. `None` asks for all that have an offset.
type Wanted = Option<Vec<(String, Vec<u32>)>>;

#[derive(Debug)]
struct Fetching {
    groups: Vec<String>,
    /// What version 1 has asked for, where an error has no place but in the partitions.
    wanted: Wanted,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    // As in Kafka, the last word on a group counts.
    let mut groups = BTreeMap::new();
    if version < BATCHED_FROM {
        groups.insert(request.string()?, read_wanted(request)?);
    } else {
        for _ in 0..request.array()? {
            groups.insert(request.string()?, read_wanted(request)?);
            request.tags()?;
        }
    }
    if version >= 7 {
        // Without transactions, every offset is stable.
        let _require_stable = request.bool()?;
    }
    request.tags()?;

    let fetching = Fetching {
        groups: groups.keys().map(|&group| group.into()).collect(),
        wanted: groups.values().next().filter(|_| version == 1).cloned().flatten(),
    };
    ask(groups.into_iter().map(|(group, it)| (group, GroupAction::FetchOffsets(it))), fetching)
}

/// A partition counts once, so that a short request cannot ask for a huge response.
fn read_wanted(request: &mut Decoder<'_>) -> Result<Wanted, DecodeError> {
    let Some(count) = request.nullable_array()? else { return Ok(None) };
    let (mut topics, mut seen) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for _ in 0..count {
        let (topic, mut indexes) = (request.string()?, Vec::new());
        let seen = seen.entry(topic).or_default();
        for _ in 0..request.array()? {
            let index = request.i32()?.cast_unsigned();
            indexes.extend(seen.insert(index).then_some(index));
        }
        request.tags()?;
        topics.push((topic.into(), indexes));
    }
    Ok(Some(topics))
}

impl Answer for Fetching {
    fn write(mut self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        if version >= 3 {
            response.i32(THROTTLE_MS);
        }
        if version >= BATCHED_FROM {
            response.array(self.groups.len());
        }
        for (group, result) in self.groups.iter().zip(results(reply)) {
            let result = if_room(response, result);
            let code = code_of(&result);
            let streams = match result {
                Ok(GroupOutcome::Offsets(streams)) => streams,
                Ok(outcome) => unreachable!("a fetch of offsets got {outcome:?}"),
                Err(_) => self.wanted.take().into_iter().flatten().map(without_offsets).collect(),
            };
            if version >= BATCHED_FROM {
                response.string(group);
            }
            write_streams(&streams, code, version, response);
            if version >= 2 {
                response.error_code(code);
            }
            if version >= BATCHED_FROM {
                response.tags();
            }
        }
        response.tags();
    }
}

fn without_offsets((stream, indexes): (String, Vec<u32>)) -> StreamOffsets {
    StreamOffsets { stream, partitions: indexes.into_iter().map(|index| (index, None)).collect() }
}

fn write_streams(
    streams: &[StreamOffsets],
    code: ErrorCode,
    version: i16,
    response: &mut Encoder<'_>,
) {
    response.array(streams.len());
    for StreamOffsets { stream, partitions } in streams {
        response.string(stream);
        response.array(partitions.len());
        for (index, committed) in partitions {
            let committed = committed.as_ref();
            response.i32(index.cast_signed());
            response.i64(committed.map_or(-1, |it| it.offset));
            if version >= 5 {
                response.i32(committed.map_or(-1, |it| it.leader_epoch));
            }
            response.string(committed.map_or("", |it| &it.metadata));
            response.error_code(code);
            response.tags();
        }
        response.tags();
    }
}
