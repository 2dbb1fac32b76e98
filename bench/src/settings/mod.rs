//! What a run does: the options that shape its result, checked against each other.

mod check;
mod one_or_many;
mod spread;
mod words;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::spread::Spread;
use crate::args::RunArgs;
use crate::target::{Protocol, Targets};

const DURATION: Duration = Duration::from_secs(10);
/// Ends a counted run against a broker that hardly moves.
const COUNTED_DURATION: Duration = Duration::from_secs(60 * 60);

/// A send carries at most this fraction of the window, so that the broker has one part to work on
/// while the generator reads another and writes a third.
const BURSTS_PER_WINDOW: u32 = 4;
/// Keeps a send within the CPU's cache, and a Kafka batch within the usual limit of 1 MB.
const BURST_BYTES_MAX: usize = 512 * 1024;
/// Roughly what a protocol adds to a payload.
const FRAMING_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum MqttVersion {
    #[serde(rename = "3.1.1")]
    #[value(name = "3.1.1")]
    V311,
    #[serde(rename = "5")]
    #[value(name = "5")]
    V5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum KafkaAcks {
    #[serde(rename = "0")]
    #[value(name = "0")]
    None,
    #[serde(rename = "1")]
    #[value(name = "1")]
    Leader,
    #[serde(rename = "all")]
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// How messages are published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "protocol", rename_all = "lowercase")]
pub enum Publish {
    Mqtt { version: MqttVersion, qos: u8 },
    Amqp { confirms: bool, persistent: bool },
    Kafka(ProduceTerms),
}

/// What a Kafka publisher's requests are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProduceTerms {
    pub acks: KafkaAcks,
    pub batch_records: u32,
    pub request_records: Option<u32>,
    pub compression: Codec,
    #[serde(default)]
    pub incompressible: bool,
}

/// How messages are consumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "protocol", rename_all = "lowercase")]
pub enum Consume {
    Mqtt { version: MqttVersion, qos: u8, persistent_sessions: bool },
    Amqp(QueueTerms),
    Kafka,
}

/// An AMQP consumer's queue, and how it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueTerms {
    pub durable: bool,
    pub shared_queue: bool,
    pub acks: bool,
    /// Zero is no limit.
    pub prefetch: u16,
}

/// Publisher `i` and consumer `i` belong to topic `i % topics`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub publish: Publish,
    /// There are `consumers` on each of these protocols.
    #[serde(with = "one_or_many")]
    pub consume: Vec<Consume>,
    pub publishers: u16,
    pub consumers: u16,
    pub topics: u16,
    /// How many numbered queues stand in place of each one.
    pub queues: Option<u16>,
    /// How many partitions a Kafka topic has, if not only the first is used.
    pub partitions: Option<u16>,
    /// How many numbered topics below its own a publisher uses.
    pub subtopics: Option<u16>,
    /// As `subtopics`, but with one order over them all, so that they need no memory.
    pub distinct_topics: Option<u32>,
    pub payload_bytes: usize,
    pub window: u32,
    pub rate_per_s: Option<u64>,
    /// Publishing ends after this many, unless the duration is over first.
    pub messages: Option<u64>,
    /// Consuming starts when publishing has ended.
    pub backlog: bool,
    pub warmup_ms: u64,
    pub duration_ms: u64,
}

impl Settings {
    /// Fills in defaults, and refuses by name an option that would have no effect.
    pub fn new(args: &RunArgs, targets: Option<&Targets>) -> Result<Self> {
        let (from, to) = match targets {
            Some(targets) => {
                (targets.publish.protocol, targets.consume.iter().map(|it| it.protocol).collect())
            }
            None => {
                let from = args.protocol.unwrap_or(Protocol::Mqtt);
                (from, args.consume_protocols(from))
            }
        };
        check::protocol_options(args, from, &to)?;
        check::load(args)?;
        let (version, qos) =
            (args.mqtt_version.unwrap_or(MqttVersion::V311), args.qos.unwrap_or(0));
        let publish = match from {
            Protocol::Mqtt => Publish::Mqtt { version, qos },
            Protocol::Amqp => Publish::Amqp { confirms: args.confirms, persistent: args.durable },
            Protocol::Kafka => Publish::Kafka(ProduceTerms {
                acks: args.acks.unwrap_or(KafkaAcks::All),
                batch_records: args.batch.unwrap_or(args.window.div_ceil(BURSTS_PER_WINDOW)),
                request_records: args.request,
                compression: args.compression.unwrap_or(Codec::None),
                incompressible: args.incompressible,
            }),
        };
        let consume = |protocol| match protocol {
            Protocol::Mqtt => Consume::Mqtt {
                version,
                qos: args.consume_qos.unwrap_or(qos),
                persistent_sessions: args.persistent_sessions,
            },
            Protocol::Amqp => Consume::Amqp(QueueTerms {
                durable: args.durable,
                shared_queue: args.shared_queue,
                acks: args.consumer_acks,
                prefetch: args.prefetch.unwrap_or(0),
            }),
            Protocol::Kafka => Consume::Kafka,
        };
        ensure!(
            !args.backlog || publish.is_acknowledged(),
            "--backlog needs acknowledged publishes, such as --confirms, to tell when it is full"
        );
        ensure!(
            args.consumers > 0 || publish.is_acknowledged(),
            "--consumers 0 needs acknowledged publishes, or nothing would be measured"
        );
        let (warmup, duration) = match args.messages {
            Some(_) => (Duration::ZERO, args.duration.unwrap_or(COUNTED_DURATION)),
            None => (args.warmup, args.duration.unwrap_or(DURATION)),
        };
        let settings = Self {
            publish,
            consume: to.into_iter().map(consume).collect(),
            publishers: args.publishers,
            consumers: args.consumers,
            topics: args.topics,
            queues: args.queues,
            partitions: args.partitions,
            subtopics: args.subtopics,
            distinct_topics: args.distinct_topics,
            payload_bytes: args.size,
            window: args.window,
            rate_per_s: args.rate,
            messages: args.messages,
            backlog: args.backlog,
            warmup_ms: warmup.as_millis() as u64,
            duration_ms: duration.as_millis() as u64,
        };
        check::pairs(&settings)?;
        Ok(settings)
    }

    /// Where a publisher's messages go.
    pub fn spread(&self) -> Spread {
        match self.publish {
            Publish::Kafka(terms) => Spread::new(self.partitions, terms.batch_records),
            _ => Spread::new(self.queues.or(self.subtopics), 1),
        }
    }

    /// The publishers of `topic`. A publisher's place in this list is its rank.
    pub fn publishers_of(&self, topic: u16) -> impl ExactSizeIterator<Item = usize> + use<> {
        (usize::from(topic)..self.publishers.into()).step_by(self.topics.into())
    }

    /// How many of the messages are `publisher`'s to send, if they are counted.
    pub fn share_of(&self, publisher: u16) -> Option<u64> {
        Some(self.messages?.saturating_sub(publisher.into()).div_ceil(self.publishers.into()))
    }

    /// How many deliveries a counted run should make.
    pub fn deliveries(&self) -> Option<u64> {
        let protocols = self.consume.len() as u64;
        let copies = |topic: u16| match self.shares_queues() {
            true => 1,
            false => {
                protocols * u64::from(self.consumers.saturating_sub(topic).div_ceil(self.topics))
            }
        };
        (0..self.publishers).map(|it| Some(self.share_of(it)? * copies(it % self.topics))).sum()
    }

    /// Whether a topic's consumers get one copy of a message between them.
    pub fn shares_queues(&self) -> bool {
        matches!(self.consume[..], [Consume::Amqp(QueueTerms { shared_queue: true, .. })])
    }

    /// The most messages that one send should carry.
    pub fn burst_max(&self) -> u32 {
        let share = self.window.div_ceil(BURSTS_PER_WINDOW);
        let fitting = BURST_BYTES_MAX.div_ceil(self.payload_bytes + FRAMING_BYTES) as u32;
        match self.publish {
            Publish::Kafka(ProduceTerms { request_records: Some(records), .. }) => records,
            Publish::Kafka(ProduceTerms { batch_records: batch, .. }) if batch <= fitting => {
                share.div_ceil(batch).min(fitting / batch) * batch
            }
            Publish::Kafka(_) => fitting,
            _ => share.min(fitting),
        }
    }

    /// Whether every client asked for at-least-once delivery, so that any loss is a fault.
    pub fn guarantees_delivery(&self) -> bool {
        self.publish.is_acknowledged() && self.consume.iter().all(|it| it.is_at_least_once())
    }
}

impl Publish {
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Mqtt { .. } => Protocol::Mqtt,
            Self::Amqp { .. } => Protocol::Amqp,
            Self::Kafka(_) => Protocol::Kafka,
        }
    }

    /// Whether the broker answers each publish.
    pub fn is_acknowledged(self) -> bool {
        match self {
            Self::Mqtt { qos, .. } => qos > 0,
            Self::Amqp { confirms, .. } => confirms,
            Self::Kafka(terms) => terms.acks != KafkaAcks::None,
        }
    }
}

impl Consume {
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Mqtt { .. } => Protocol::Mqtt,
            Self::Amqp(_) => Protocol::Amqp,
            Self::Kafka => Protocol::Kafka,
        }
    }

    fn is_at_least_once(self) -> bool {
        match self {
            Self::Mqtt { qos, .. } => qos > 0,
            Self::Amqp(terms) => terms.acks,
            Self::Kafka => true,
        }
    }
}

#[cfg(test)]
impl Settings {
    pub fn parse(line: &str) -> Result<Self> {
        Self::new(&RunArgs::parse(line), None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_shared_out_whole() {
        let options = "--messages 10 --publishers 4 --consumers 3 --topics 2";
        let settings = Settings::parse(options).unwrap();
        assert_eq!([0, 1, 2, 3].map(|it| settings.share_of(it)), [3, 3, 2, 2].map(Some));
        assert_eq!(settings.deliveries(), Some(2 * 5 + 5));
    }

    #[test]
    fn a_kafka_send_is_whole_batches_unless_one_is_too_large() {
        let burst = |options: &str| {
            let line = format!("--protocol kafka --size 1024 --window 5000 {options}");
            Settings::parse(&line).unwrap().burst_max()
        };
        let options = ["--batch 100", "--batch 1000", "--batch 100 --request 1000"];
        assert_eq!(options.map(burst), [400, 497, 1000]);
    }

    #[test]
    fn delivery_is_guaranteed_only_if_both_sides_ask() {
        let guarantees = |line| Settings::parse(line).unwrap().guarantees_delivery();
        assert!(guarantees("--qos 1"));
        assert!(guarantees("--protocol kafka"));
        assert!(guarantees("--qos 1 --consume-protocol mqtt,kafka"));
        assert!(!guarantees("--qos 1 --consume-protocol mqtt,kafka --consume-qos 0"));
        assert!(!guarantees("--protocol kafka --consume-protocol mqtt"));
        assert!(!guarantees("--protocol amqp --consumer-acks"));
    }
}
