//! Metadata: names the broker and lists streams as topics, creating them on request.

use trifurca_model::{Kind, Refusal, RefusalKind, Reply, Request, StreamSummary};

use super::{Action, Answer, Api, CLUSTER_ID, Call, NODE_ID, OPERATIONS_OMITTED, THROTTLE_MS};
use crate::batch::LEADER_EPOCH;
use crate::cluster::Node;
use crate::codec::Encoder;
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 3, name: "Metadata", versions: 0..=8, flexible_from: 9, handle };

#[derive(Debug)]
struct Lookup {
    node: Node,
    /// The names that the engine is not asked about, such as those that no stream can have.
    refused: Vec<StreamSummary>,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    // Version 0 has no null array, and asks for all topics with an empty one.
    let count = request.nullable_array()?.filter(|&count| count > 0 || version >= 1);
    let mut asked =
        (0..count.unwrap_or(0)).map(|_| request.string()).collect::<Result<Vec<_>, _>>()?;
    let may_create = (version < 4 || request.bool()?) && call.cluster.creates_topics;
    let create = may_create.then_some(call.cluster.topics);

    // Repeating the name of a large stream must not multiply the response.
    asked.sort_unstable();
    asked.dedup();
    let (mut legal, mut refused) = (Vec::new(), Vec::new());
    let denial = call.refusal.map(|_| Refusal::new(RefusalKind::Denied, String::new()));
    for name in asked.into_iter().map(String::from) {
        match denial.clone().map_or_else(|| Kind::Stream.check_name(&name), Err) {
            Ok(()) => legal.push(name),
            Err(refusal) => refused.push(StreamSummary { name, partitions: Err(refusal) }),
        }
    }
    let names = count.map(|_| legal);
    let lookup = Box::new(Lookup { node: call.node.clone(), refused });
    Ok(match (denial, &names) {
        (None, _) => Action::Ask(Request::FindStreams { names, create }, lookup),
        // An empty list would say that there are no topics.
        (Some(_), None) => Action::Dismiss,
        (Some(_), Some(_)) => {
            lookup.write(Reply::Streams(Vec::new()), version, &mut call.response);
            Action::Respond
        }
    })
}

impl Answer for Lookup {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let Reply::Streams(streams) = reply else { unreachable!("FindStreams got {reply:?}") };
        if version >= 3 {
            response.i32(THROTTLE_MS);
        }
        response.array(1);
        response.i32(NODE_ID);
        response.string(&self.node.host);
        response.i32(self.node.port.into());
        if version >= 1 {
            response.nullable_string(None); // rack
        }
        if version >= 2 {
            response.string(CLUSTER_ID);
        }
        if version >= 1 {
            response.i32(NODE_ID); // controller
        }
        response.array(streams.len() + self.refused.len());
        for stream in streams.iter().chain(&self.refused) {
            write_topic(stream, version, response);
        }
        if version >= 8 {
            response.i32(OPERATIONS_OMITTED);
        }
    }
}

fn write_topic(stream: &StreamSummary, version: i16, response: &mut Encoder<'_>) {
    let (code, partitions) = match &stream.partitions {
        Ok(partitions) => (ErrorCode::NONE, *partitions),
        Err(refusal) => (error_code(refusal.kind), 0),
    };
    response.error_code(code);
    response.string(&stream.name);
    if version >= 1 {
        response.bool(false); // internal
    }
    response.array(partitions as usize);
    for index in 0..partitions {
        response.error_code(ErrorCode::NONE);
        response.i32(index.cast_signed());
        response.i32(NODE_ID); // leader
        if version >= 7 {
            response.i32(LEADER_EPOCH);
        }
        for _replicas_then_those_in_sync in 0..2 {
            response.array(1);
            response.i32(NODE_ID);
        }
        if version >= 5 {
            response.array(0); // offline replicas
        }
    }
    if version >= 8 {
        response.i32(OPERATIONS_OMITTED);
    }
}

fn error_code(kind: RefusalKind) -> ErrorCode {
    match kind {
        RefusalKind::Invalid => ErrorCode::INVALID_TOPIC_EXCEPTION,
        // Another client's creation got in between, and this code makes the client ask again.
        RefusalKind::AlreadyExists => ErrorCode::LEADER_NOT_AVAILABLE,
        other => other.into(),
    }
}
