//! DescribeLogDirs: reports the sizes of partitions, as if all were in one directory.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_model::{Description, Kind, Reply, Request, Stats};

use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::{Decoder, Encoder};
use crate::{DecodeError, ErrorCode};

pub(super) const API: Api =
    Api { key: 35, name: "DescribeLogDirs", versions: 0..=4, flexible_from: 2, handle };

/// The data directory's real path is no business of a client.
const DIRECTORY: &str = "/trifurca";

/// The partitions asked about, by topic, unless that is all of them.
#[derive(Debug)]
struct Asked(Option<BTreeMap<String, BTreeSet<i32>>>);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let topics =
        call.request.nullable_structures(|it| Ok((it.string()?, it.list(Decoder::i32)?)))?;
    let asked = topics.map(|topics| {
        let mut asked = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, indexes) in topics {
            asked.entry(name.to_owned()).or_default().extend(indexes);
        }
        asked
    });
    Ok(Action::Ask(Request::List(Kind::Stream), Box::new(Asked(asked))))
}

impl Asked {
    /// The index and size of each partition of `stream` that was asked about.
    fn sizes(&self, stream: &Description) -> Vec<(i32, u64)> {
        let Stats::Stream(partitions) = &stream.stats else { unreachable!("{stream:?} is listed") };
        let asked = self.0.as_ref().map(|topics| topics.get(&stream.definition.name));
        let is_asked = |index| asked.is_none_or(|it| it.is_some_and(|it| it.contains(&index)));
        (0..).zip(partitions).filter(|it| is_asked(it.0)).map(|(at, it)| (at, it.bytes)).collect()
    }
}

impl Answer for Asked {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let Reply::Destinations(streams) = reply else { unreachable!("List got {reply:?}") };
        let topics = streams.iter().map(|stream| (&stream.definition.name, self.sizes(stream)));
        let topics: Vec<_> = topics.filter(|(_, sizes)| !sizes.is_empty()).collect();
        response.i32(THROTTLE_MS);
        if version >= 3 {
            response.error_code(ErrorCode::NONE);
        }
        response.array(1);
        response.error_code(ErrorCode::NONE);
        response.string(DIRECTORY);
        response.structures(topics, |response, (name, sizes)| {
            response.string(name);
            response.structures(sizes, |response, (index, bytes)| {
                response.i32(index);
                response.i64(bytes.cast_signed());
                response.i64(0); // lag behind the leader
                response.bool(false); // is moving between directories
            });
        });
        if version >= 4 {
            response.i64(-1); // the volume's size: unknown
            response.i64(-1); // its free space
        }
        response.tags();
        response.tags();
    }
}
