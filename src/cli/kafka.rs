//! Reading a stream, as a Kafka consumer without a group.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use trifurca_kafka::ErrorCode;
use trifurca_kafka::batch::Record;
use trifurca_kafka::client::{FetchFrom, FetchLimits, Requests, Response, SeekIn};
use trifurca_model::{DEFAULT_NAMESPACE, Kind, Offset, SeekTo, TOPIC_HEADER, dotted};

use super::output;
use super::printer::Printer;
use super::socket::{self, Frames, LOST};
use super::target::Client;
use crate::api::object::Object;

const LIMITS: FetchLimits = FetchLimits {
    max_wait_ms: 5000,
    min_bytes: 1,
    max_bytes: 8 * 1024 * 1024,
    partition_max_bytes: 1024 * 1024,
};

/// An offset for each partition.
type Positions = BTreeMap<u32, Offset>;

/// Where to start in each partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Beginning,
    End,
    At(Offset),
}

impl Start {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "beginning" => Ok(Self::Beginning),
            "end" => Ok(Self::End),
            _ => text.parse().map(Offset).map(Self::At).or(Err("use beginning, end or an offset")),
        }
    }
}

/// Prints the records of `topic` until the printer has enough.
pub fn consume(client: &Client, topic: &str, start: Start, printer: &mut Printer) -> Result<()> {
    ensure!(
        client.namespace == DEFAULT_NAMESPACE,
        "--namespace is not supported with --stream: Kafka clients are in the default namespace"
    );
    Kind::Stream.check_name(topic)?;
    let mut connection = Connection::open(client)?;
    let mut positions = connection.starts(topic, start)?;
    output::note(format_args!("subscribed to stream {topic}"));

    // A partition that has not reached the offset yet is read from its end.
    let floor = if let Start::At(offset) = start { offset } else { Offset(0) };
    let mut inflated = Vec::new();
    for round in 0.. {
        let from = |(&partition, &offset)| FetchFrom { topic, partition, offset };
        let mut parts: Vec<_> = positions.iter().map(from).collect();
        // The first partitions may fill a response, so they take turns.
        parts.rotate_left(round % positions.len());
        connection.send(|requests, out| requests.fetch(LIMITS, &parts, out))?;
        let Some(response) = connection.receive(printer.deadline)? else { break };
        for part in response.fetch()?? {
            let partition = part.partition;
            let context = || format!("cannot read partition {partition} of stream {topic:?}");
            let position = positions.get_mut(&partition).with_context(context)?;
            for batch in part.result.with_context(context)?.batches() {
                let batch = batch.with_context(context)?;
                for record in batch.records(&mut inflated).with_context(context)? {
                    let record = record.with_context(context)?;
                    if record.offset >= floor.max(*position) && !batch.is_control() {
                        printer.print(record.value, || describe(topic, partition, &record))?;
                    }
                    if printer.is_full() {
                        return Ok(());
                    }
                }
                *position = batch.next_offset().max(*position);
            }
        }
    }
    Ok(())
}

fn describe(stream: &str, partition: u32, record: &Record<'_>) -> Object {
    // A routed message names its topic. One that a Kafka client produced has the stream's.
    let header = record.headers().find(|header| *header.name == *TOPIC_HEADER.as_bytes());
    let named = header.and_then(|header| header.value);
    let mut buffer = Vec::new();
    let own = dotted::key_to_topic(stream.as_bytes(), &mut buffer).ok();
    Object::default()
        .with_bytes("topic", named.as_deref().or(own.map(|topic| topic.as_bytes())))
        .with("partition", partition)
        .with("offset", record.offset.0)
        .with("timestamp_ms", (record.timestamp_ms >= 0).then_some(record.timestamp_ms))
        .with_bytes("key", record.key)
        .with_headers(record.headers())
}

struct Connection {
    stream: TcpStream,
    frames: Frames,
    requests: Requests,
}

impl Connection {
    fn open(client: &Client) -> Result<Self> {
        let stream = socket::connect(&client.url)?;
        Ok(Self { frames: Frames::new(&stream)?, stream, requests: Requests::new("trifurca") })
    }

    fn send(&mut self, encode: impl FnOnce(&mut Requests, &mut Vec<u8>) -> i32) -> Result<()> {
        let mut out = Vec::new();
        encode(&mut self.requests, &mut out);
        self.stream.write_all(&out).context(LOST)
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Response<'_>>> {
        let size = |input: &[u8]| Ok(Response::split_first(input)?.map(|(_, size)| size));
        let Some(frame) = self.frames.next(deadline, size)? else { return Ok(None) };
        Ok(Response::split_first(frame)?.map(|(response, _)| response))
    }

    fn ask(
        &mut self,
        encode: impl FnOnce(&mut Requests, &mut Vec<u8>) -> i32,
    ) -> Result<Response<'_>> {
        self.send(encode)?;
        Ok(self.receive(None)?.expect("only a deadline ends the wait without a response"))
    }

    fn starts(&mut self, topic: &str, start: Start) -> Result<Positions> {
        let partitions = self.partitions(topic)?;
        let mut seek = |to| self.seek(topic, &partitions, to);
        match start {
            Start::Beginning => seek(SeekTo::Start),
            Start::End => seek(SeekTo::End),
            Start::At(wanted) => {
                let (starts, ends) = (seek(SeekTo::Start)?, seek(SeekTo::End)?);
                let last = ends.values().copied().max().unwrap_or_default();
                ensure!(wanted <= last, "stream {topic:?} ends at offset {last}, before {wanted}");
                let nearest = |((partition, start), end)| (partition, wanted.max(start).min(end));
                Ok(starts.into_iter().zip(ends.into_values()).map(nearest).collect())
            }
        }
    }

    fn partitions(&mut self, topic: &str) -> Result<Vec<u32>> {
        let response = self.ask(|requests, out| requests.metadata(Some(&[topic]), false, out))?;
        match response.metadata()?.topics.pop().map(|info| info.partitions) {
            Some(Ok(partitions)) => Ok(partitions.iter().map(|info| info.index).collect()),
            None | Some(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) => {
                bail!("there is no stream {topic:?}; create it with `trifurca stream create`")
            }
            Some(Err(code)) => bail!("cannot look up stream {topic:?}: {code}"),
        }
    }

    fn seek(&mut self, topic: &str, partitions: &[u32], to: SeekTo) -> Result<Positions> {
        let parts: Vec<_> =
            partitions.iter().map(|&partition| SeekIn { topic, partition, to }).collect();
        let context = || format!("cannot find the offsets of stream {topic:?}");
        let mut positions = Positions::new();
        for part in self.ask(|requests, out| requests.list_offsets(&parts, out))?.list_offsets()? {
            let found = part.result.with_context(context)?.with_context(context)?;
            positions.insert(part.partition, found.offset);
        }
        ensure!(!positions.is_empty(), context());
        Ok(positions)
    }
}
