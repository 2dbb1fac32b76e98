//! Producing to partition 0 of a topic, and fetching it without a group, over Kafka's protocol.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use trifurca_kafka::ErrorCode;
use trifurca_kafka::batch::{Builder, Compression};
use trifurca_kafka::client::{
    self, Cluster, FetchFrom, FetchLimits, ProduceTo, Requests, Response,
};
use trifurca_model::Offset;

use super::dial::Dial;
use super::site::Role;
use super::{Client, Connection, Consuming, Publishing, template};
use crate::load::{Acks, Burst, Deliveries};
use crate::settings::{Codec, KafkaAcks};

const PARTITION: u32 = 0;
const METADATA_RETRY: Duration = Duration::from_millis(50);
const FETCH_BYTES: u32 = 1024 * 1024;
const FETCH_LIMITS: FetchLimits = FetchLimits {
    max_wait_ms: 500,
    min_bytes: 1,
    max_bytes: FETCH_BYTES,
    partition_max_bytes: FETCH_BYTES,
};

/// Has the topic created, and connects to its leader.
fn dial_leader(role: &Role<'_>, requests: &mut Requests) -> Result<Dial> {
    let mut dial = Dial::open(&role.target.address, role.timeout)?;
    let deadline = Instant::now() + role.timeout;
    loop {
        requests.metadata(Some(&[&role.topic]), true, &mut dial.out);
        let leader = dial.exchange("Metadata response", |input, _| {
            let Some((response, size)) = Response::split_first(input)? else { return Ok(None) };
            Ok(Some((leader_address(&response.metadata()?), size)))
        })?;
        match leader {
            Ok(address) if address == role.target.address => return Ok(dial),
            Ok(address) => return Dial::open(&address, role.timeout),
            Err(ErrorCode::LEADER_NOT_AVAILABLE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                if Instant::now() < deadline =>
            {
                std::thread::sleep(METADATA_RETRY);
            }
            Err(code) => bail!("the broker did not create the topic {}: {code}", role.topic),
        }
    }
}

fn leader_address(cluster: &Cluster<'_>) -> Result<String, ErrorCode> {
    let topic = cluster.topics.first().ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let partitions = topic.partitions.as_ref().map_err(|code| *code)?;
    let partition = partitions.iter().find(|partition| partition.index == PARTITION);
    let leader = partition.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?.leader?;
    let broker = cluster.brokers.iter().find(|broker| broker.node_id == leader);
    let client::Broker { host, port, .. } = broker.ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

pub(super) fn publisher(
    role: &Role<'_>,
    acks: KafkaAcks,
    batch_records: u32,
    compression: Codec,
) -> Result<Client<dyn Publishing>> {
    let mut requests = Requests::new(&*role.name);
    let dial = dial_leader(role, &mut requests)?;
    let producer = Producer {
        requests,
        topic: role.topic.clone(),
        acks: match acks {
            KafkaAcks::None => client::Acks::None,
            KafkaAcks::Leader => client::Acks::Leader,
            KafkaAcks::All => client::Acks::All,
        },
        batch_records: batch_records as usize,
        compression: match compression {
            Codec::None => Compression::None,
            Codec::Gzip => Compression::Gzip,
            Codec::Snappy => Compression::Snappy,
            Codec::Lz4 => Compression::Lz4,
            Codec::Zstd => Compression::Zstd,
        },
        payload: template::payload(role.payload_bytes),
        builder: Builder::default(),
        batch: Vec::new(),
        awaited: VecDeque::new(),
    };
    Ok(dial.into_client(role.index, Box::new(producer)))
}

pub(super) fn consumer(role: &Role<'_>) -> Result<Client<dyn Consuming>> {
    let mut requests = Requests::new(&*role.name);
    let dial = dial_leader(role, &mut requests)?;
    let fetcher = Fetcher {
        requests,
        topic: role.topic.clone(),
        // The topic is new.
        offset: Offset(0),
        is_fetching: false,
        inflated: Vec::new(),
    };
    Ok(dial.into_client(role.index, Box::new(fetcher)))
}

struct Producer {
    requests: Requests,
    topic: String,
    acks: client::Acks,
    batch_records: usize,
    compression: Compression,
    payload: Vec<u8>,
    builder: Builder,
    batch: Vec<u8>,
    /// Each open request's correlation id, and the sequence number after its last record.
    awaited: VecDeque<(i32, u64)>,
}

impl Connection for Producer {}

impl Publishing for Producer {
    fn publish(&mut self, mut burst: Burst, out: &mut Vec<u8>) {
        let timestamp_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as i64);
        loop {
            let mut end = 0;
            for stamp in burst.by_ref().take(self.batch_records) {
                stamp.write(&mut self.payload);
                self.builder.push(timestamp_ms, None, Some(&self.payload), &[]);
                end = stamp.sequence + 1;
            }
            if self.builder.is_empty() {
                return;
            }
            self.batch.clear();
            self.builder.finish_with(None, self.compression, &mut self.batch);
            let part = ProduceTo { topic: &self.topic, partition: PARTITION, batch: &self.batch };
            let correlation_id = self.requests.produce(self.acks, &[part], out);
            if self.acks != client::Acks::None {
                self.awaited.push_back((correlation_id, end));
            }
        }
    }

    fn receive(&mut self, input: &[u8], acks: &mut Acks<'_>) -> Result<usize> {
        each_response(input, |response| {
            let (_, end) = self
                .awaited
                .pop_front_if(|(id, _)| *id == response.correlation_id)
                .context("the broker answered out of turn")?;
            let [part] = response.produce()?[..] else {
                bail!("the broker did not answer for exactly one partition");
            };
            match (part.result, part.message) {
                (Ok(_), _) => acks.all_before(end),
                (Err(code), None) => bail!("the broker refused a batch: {code}"),
                (Err(code), Some(text)) => bail!("the broker refused a batch: {code}, {text:?}"),
            }
        })
    }
}

struct Fetcher {
    requests: Requests,
    topic: String,
    offset: Offset,
    is_fetching: bool,
    inflated: Vec<u8>,
}

impl Connection for Fetcher {}

impl Consuming for Fetcher {
    fn receive(
        &mut self,
        input: &[u8],
        deliveries: &mut Deliveries<'_>,
        _out: &mut Vec<u8>,
    ) -> Result<usize> {
        const REFUSED: &str = "the broker refused a fetch";
        each_response(input, |response| {
            ensure!(std::mem::take(&mut self.is_fetching), "the broker answered out of turn");
            for part in response.fetch()?.context(REFUSED)? {
                for batch in part.result.context(REFUSED)?.batches() {
                    let batch = batch?;
                    for record in batch.records(&mut self.inflated)? {
                        let record = record?;
                        // A fetch may start with records from before the offset that it asked for.
                        if record.offset.0 >= self.offset.0 {
                            let value = record.value.unwrap_or_default();
                            deliveries.accept(value, value.len())?;
                        }
                    }
                    self.offset = batch.next_offset();
                }
            }
            Ok(())
        })
    }

    fn respond(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.is_fetching, true) {
            let part = FetchFrom { topic: &self.topic, partition: PARTITION, offset: self.offset };
            self.requests.fetch(FETCH_LIMITS, &[part], out);
        }
    }
}

fn each_response(
    input: &[u8],
    mut handle: impl FnMut(Response<'_>) -> Result<()>,
) -> Result<usize> {
    let mut rest = input;
    while let Some((response, size)) = Response::split_first(rest)? {
        handle(response)?;
        rest = &rest[size..];
    }
    Ok(input.len() - rest.len())
}
