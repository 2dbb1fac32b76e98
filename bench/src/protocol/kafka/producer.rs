//! A connection that fills a batch for each partition in turn.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use trifurca_kafka::batch::{Builder, Compression};
use trifurca_kafka::client::{self, ProduceTo, Requests};

use super::{dial_leader, each_response, explained};
use crate::load::{Acks, Burst};
use crate::protocol::site::Role;
use crate::protocol::{Client, Connection, Publishing, template};
use crate::settings::{Codec, KafkaAcks, ProduceTerms, Spread};

/// Incompressible payloads repeat after this much, which is more than a usual batch may hold.
const NOISE_BYTES: usize = 1024 * 1024;

pub fn publisher(
    role: &Role<'_>,
    terms: ProduceTerms,
    spread: Spread,
) -> Result<Client<dyn Publishing>> {
    let mut requests = Requests::new(&*role.name);
    let dial = dial_leader(role, &mut requests)?;
    let payloads = if terms.incompressible { NOISE_BYTES.div_ceil(role.payload_bytes) } else { 1 };
    let producer = Producer {
        requests,
        topic: role.topic.clone(),
        acks: match terms.acks {
            KafkaAcks::None => client::Acks::None,
            KafkaAcks::Leader => client::Acks::Leader,
            KafkaAcks::All => client::Acks::All,
        },
        spread,
        compression: match terms.compression {
            Codec::None => Compression::None,
            Codec::Gzip => Compression::Gzip,
            Codec::Snappy => Compression::Snappy,
            Codec::Lz4 => Compression::Lz4,
            Codec::Zstd => Compression::Zstd,
        },
        payloads: template::payload(payloads * role.payload_bytes),
        payload_bytes: role.payload_bytes,
        payload_at: 0,
        builder: Builder::default(),
        batches: Vec::new(),
        places: Vec::new(),
        awaited: VecDeque::new(),
    };
    Ok(dial.into_client(role.index, Box::new(producer)))
}

struct Producer {
    requests: Requests,
    topic: String,
    acks: client::Acks,
    spread: Spread,
    compression: Compression,
    /// Those that it uses in turn, end to end.
    payloads: Vec<u8>,
    payload_bytes: usize,
    payload_at: usize,
    builder: Builder,
    /// The batches of the next request, and for each its partition and its place among them.
    batches: Vec<u8>,
    places: Vec<(u32, Range<usize>)>,
    awaited: VecDeque<Awaited>,
}

/// A request that has not been answered.
struct Awaited {
    correlation_id: i32,
    batches: usize,
    /// The sequence number after its last record.
    end: u64,
}

impl Producer {
    /// Takes the records that go to the partition whose turn it is.
    fn add_batch(&mut self, burst: &mut Burst, timestamp_ms: i64) {
        let (partition, _) = self.spread.place(burst.sequence());
        let records = self.spread.run_from(burst.sequence());
        for stamp in burst.take(records) {
            if self.payload_at == self.payloads.len() {
                self.payload_at = 0;
            }
            let payload = &mut self.payloads[self.payload_at..][..self.payload_bytes];
            self.payload_at += self.payload_bytes;
            stamp.write(payload);
            self.builder.push(timestamp_ms, None, Some(payload), &[]);
        }
        let start = self.batches.len();
        self.builder.finish_with(None, self.compression, &mut self.batches);
        self.places.push((partition as u32, start..self.batches.len()));
    }
}

impl Connection for Producer {}

impl Publishing for Producer {
    fn publish(&mut self, mut burst: Burst, out: &mut Vec<u8>) {
        let timestamp_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as i64);
        while !burst.is_empty() {
            // A request holds at most one batch for a partition.
            while !burst.is_empty() && self.places.len() < self.spread.ways() {
                self.add_batch(&mut burst, timestamp_ms);
            }
            let (topic, batches) = (&*self.topic, &self.batches);
            let part = |(partition, at)| ProduceTo { topic, partition, batch: &batches[at] };
            let parts: Vec<_> = self.places.drain(..).map(part).collect();
            let correlation_id = self.requests.produce(self.acks, &parts, out);
            if self.acks != client::Acks::None {
                let (batches, end) = (parts.len(), burst.sequence());
                self.awaited.push_back(Awaited { correlation_id, batches, end });
            }
            self.batches.clear();
        }
    }

    fn receive(&mut self, input: &[u8], acks: &mut Acks<'_>) -> Result<usize> {
        each_response(input, |response| {
            let request = self
                .awaited
                .pop_front_if(|it| it.correlation_id == response.correlation_id)
                .context("the broker answered out of turn")?;
            let parts = response.produce()?;
            ensure!(parts.len() == request.batches, "the broker did not answer for each batch");
            for part in parts {
                if let Err(code) = part.result {
                    bail!("the broker refused a batch: {}", explained(code, part.message));
                }
            }
            acks.all_before(request.end)
        })
    }
}
