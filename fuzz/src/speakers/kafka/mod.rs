//! A Kafka client that produces, fetches, takes part in a group and manages topics.

mod fields;

use std::collections::VecDeque;
use std::sync::LazyLock;

use trifurca_kafka::batch::{Builder, Compression, Producer};
use trifurca_kafka::client::{Acks, FetchFrom, FetchLimits, ProduceTo, Requests, Response, SeekIn};
use trifurca_model::wire::Reader;
use trifurca_model::{Header, Offset, SeekTo};

use self::fields::Fields;
use super::words::{self, PASSWORD, USER};
use super::{Speaker, sometimes_garble};
use crate::choices::Choices;
use crate::vectors;

const STREAMS: &[&str] = &["t", "u", "t", "a.b", "_x", ".."];

const CONFIGS: &[(&str, &[&str])] = &[
    ("cleanup.policy", &["compact", "delete", "compact,delete"]),
    ("message.timestamp.type", &["LogAppendTime", "CreateTime"]),
    ("min.cleanable.dirty.ratio", &["0", "1", "NaN"]),
    ("trifurca.publish.onward", &["true", "false"]),
    ("trifurca.allow.publish.to", &["true", "false"]),
    ("trifurca.key.level", &[]),
    ("retention.ms", &[]),
    ("retention.bytes", &[]),
    ("delete.retention.ms", &[]),
    ("min.compaction.lag.ms", &[]),
    ("max.compaction.lag.ms", &[]),
    ("segment.ms", &[]),
    ("max.message.bytes", &[]),
];

// The keys and versions of the requests whose responses are read.
const FETCH: [u8; 4] = [0, 1, 0, 11];
const JOIN_GROUP: [u8; 4] = [0, 11, 0, 5];

/// The length, key, version and correlation id of a request.
const HEAD_BYTES: usize = 12;

/// kafka-python's, but for the one after which frames have no correlation id.
static CAPTURED: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let exchanges = vectors::kafka_exchanges().filter(|(name, _)| *name != "SaslHandshake-v0");
    exchanges.map(|(_, mut both)| both.swap_remove(0)).collect()
});

#[derive(Debug, Default)]
pub struct Kafka {
    sent: i32,
    /// The correlation id, key and version of each request that may still be answered.
    open: VecDeque<(i32, [u8; 4])>,
    sequence: i32,
    member_id: String,
    generation: i32,
}

impl Speaker for Kafka {
    fn greet(choices: &mut Choices<'_>, out: &mut Vec<u8>) -> Self {
        let mut this = Self::default();
        this.send(request(|it, out| it.api_versions(out)), out);
        if !choices.one_in(4) {
            this.send(request(|it, out| it.sasl_handshake(out)), out);
            this.send(request(|it, out| it.sasl_plain(USER, PASSWORD.as_bytes(), out)), out);
        }
        this
    }

    fn speak(&mut self, choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let kind = choices.below(16);
        let (topic, partition) = (choices.usual(STREAMS), choices.usual(&[0, 0, 1, 2, u32::MAX]));
        let mut frame = match kind {
            0..5 => {
                let acks = choices.usual(&[Acks::All, Acks::All, Acks::Leader, Acks::None]);
                let batch = &self.batch(choices);
                request(|it, out| it.produce(acks, &[ProduceTo { topic, partition, batch }], out))
            }
            5 | 6 => {
                let offset = Offset(choices.number());
                let [max_wait_ms, min_bytes, max_bytes, partition_max_bytes] =
                    [(); 4].map(|()| choices.number() as u32);
                // The connection's later requests wait for as long as this one does.
                let max_wait_ms = if choices.one_in(4) { max_wait_ms } else { 0 };
                let limits = FetchLimits { max_wait_ms, min_bytes, max_bytes, partition_max_bytes };
                let parts = [partition, 1].map(|partition| FetchFrom { topic, partition, offset });
                request(|it, out| it.fetch(limits, &parts, out))
            }
            7 => {
                let time = SeekTo::Time(choices.number().cast_signed());
                let to = choices.pick(&[time, SeekTo::LatestTime, SeekTo::Start, SeekTo::End]);
                request(|it, out| it.list_offsets(&[SeekIn { topic, partition, to }], out))
            }
            8..12 => self.in_group(choices, topic, partition).0,
            12 | 13 => manage(choices, topic, partition).0,
            _ => CAPTURED[choices.below(CAPTURED.len())].clone(),
        };
        let mut body = frame.split_off(HEAD_BYTES);
        sometimes_garble(choices, &mut body);
        self.send([frame, body].concat(), out);
    }

    fn hear(&mut self, output: &[u8]) -> Option<usize> {
        let (response, size) = Response::split_first(output).expect("the broker writes frames")?;
        // A produce with `acks=0` has no response.
        let mut open = std::iter::from_fn(|| self.open.pop_front());
        let asked = open.find(|&(id, _)| id == response.correlation_id);
        match asked.expect("responses come in the order of their requests").1 {
            FETCH => check_fetched(response),
            JOIN_GROUP => {
                (self.generation, self.member_id) =
                    joined(&output[8..size]).expect("a member can read its answer");
            }
            _ => {}
        }
        Some(size)
    }
}

impl Kafka {
    /// Gives a request its length and its correlation id.
    fn send(&mut self, mut frame: Vec<u8>, out: &mut Vec<u8>) {
        self.sent += 1;
        let len = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&len.to_be_bytes());
        frame[8..HEAD_BYTES].copy_from_slice(&self.sent.to_be_bytes());
        self.open.push_back((self.sent, frame[4..8].try_into().expect("four bytes")));
        out.extend(frame);
    }

    fn batch(&mut self, choices: &mut Choices<'_>) -> Vec<u8> {
        let (codec, count) = (choices.usual(&[0, 0, 2, 1, 3, 4]), choices.pick(&[1, 2, 3]));
        let producer = choices.one_in(3).then(|| {
            let (next, epoch) = (self.sequence, choices.usual(&[0, 0, 0, 1, i16::MAX, -2]));
            let base_sequence = choices.usual(&[next, next, 0, next - count, i32::MAX]);
            self.sequence += count;
            Producer { id: 7, epoch, base_sequence }
        });
        let (mut builder, mut batch) = (Builder::default(), Vec::new());
        for _ in 0..count {
            let key = choices.usual(&[Some(&b"k"[..]), Some(b"l"), Some(b"k"), None]);
            let value = (!choices.one_in(6)).then(|| words::payload(choices));
            let header = choices.flag().then(|| words::header(choices)).map(|(name, value)| {
                Header { name: name.as_bytes().into(), value: Some(value.into_bytes().into()) }
            });
            builder.push(choices.edge().cast_signed(), key, value.as_deref(), header.as_slice());
        }
        builder.finish_with(producer, Compression::ALL[codec], &mut batch);
        batch
    }

    fn in_group(&self, choices: &mut Choices<'_>, topic: &str, partition: u32) -> Fields {
        let (kind, group) = (choices.below(10), choices.usual(&["g", "g", "g", "h", ""]));
        let instance_id = choices.one_in(4).then_some("i");
        let (generation, member) = match choices.below(6) {
            5 => (-1, ""),
            _ => (self.generation, &*self.member_id),
        };
        let claim = |key, version| {
            let fields = Fields::request(key, version).string(group).i32(generation);
            fields.string(member).nullable(instance_id)
        };
        // Both a subscription and an assignment start like this.
        let mut topics = Fields::default().i16(0).i32(1).string(topic).i32(1).u32(partition).0;
        if choices.one_in(4) {
            choices.garble(&mut topics);
        }
        match kind {
            0..4 => {
                let session_ms = choices.usual(&[10_000, 10_000, 1_800_000, 0, i32::MAX]);
                let fields = Fields::request(11, 5).string(group).i32(session_ms);
                let fields =
                    fields.u32(choices.number() as u32).string(member).nullable(instance_id);
                let protocol = choices.usual(&["range", "range", "range", "sticky"]);
                fields.string("consumer").i32(1).string(protocol).bytes(&topics)
            }
            4 | 5 => claim(14, 3).i32(1).string(member).bytes(&topics),
            6 => claim(12, 3),
            7 | 8 => {
                let fields = claim(8, 7).i32(1).string(topic).i32(1).u32(partition);
                fields.u64(choices.number()).i32(-1).string("note")
            }
            _ => Fields::request(13, 3).string(group).i32(1).string(member).nullable(instance_id),
        }
    }
}

/// Creates, alters, grows, trims or deletes a topic.
fn manage(choices: &mut Choices<'_>, topic: &str, partition: u32) -> Fields {
    const TOPIC_RESOURCE: u8 = 2;
    let (kind, (config, values)) = (choices.below(10), choices.pick(CONFIGS));
    let value = match values {
        [] => choices.number().cast_signed().to_string(),
        _ => choices.pick(values).into(),
    };
    let count = choices.usual(&[1, 2, 3, 20, -1, i32::MAX]);
    match kind {
        0 | 1 => {
            let fields = Fields::request(19, 4).i32(1).string(topic).i32(count).i16(1).i32(0);
            fields.i32(1).string(config).string(&value).i32(1000).u8(0)
        }
        2..6 => {
            let fields = Fields::request(44, 0).i32(1).u8(TOPIC_RESOURCE).string(topic).i32(1);
            fields.string(config).u8(choices.usual(&[0, 0, 0, 1, 2, 3])).string(&value).u8(0)
        }
        6 => Fields::request(37, 1).i32(1).string(topic).i32(count).i32(-1).i32(1000).u8(0),
        7 | 8 => {
            let fields = Fields::request(21, 1).i32(1).string(topic).i32(1).u32(partition);
            fields.u64(choices.number()).i32(1000)
        }
        _ => Fields::request(20, 3).i32(1).string(topic).i32(1000),
    }
}

fn request(write: impl FnOnce(&mut Requests, &mut Vec<u8>) -> i32) -> Vec<u8> {
    let mut frame = Vec::new();
    write(&mut Requests::new("c"), &mut frame);
    frame
}

fn check_fetched(response: Response<'_>) {
    let parts = response.fetch().expect("a consumer can read its answer").unwrap_or_default();
    for batch in parts.into_iter().flat_map(|part| part.result).flat_map(|it| it.batches()) {
        let mut inflated = Vec::new();
        let records = batch.and_then(|batch| batch.records(&mut inflated));
        let read = records.and_then(|mut records| records.try_for_each(|record| record.map(drop)));
        read.expect("a consumer can read all that was stored");
    }
}

/// The generation and the member id in the body of a response to JoinGroup.
fn joined(body: &[u8]) -> Option<(i32, String)> {
    let mut reader = Reader::new(body);
    let (_throttle_ms, _code) = (reader.i32().ok()?, reader.i16().ok()?);
    let generation = reader.i32().ok()?;
    let mut string = || reader.u16().and_then(|len| reader.take(len.into())).ok();
    let (_protocol, _leader, member_id) = (string()?, string()?, string()?);
    Some((generation, String::from_utf8(member_id.into()).ok()?))
}
