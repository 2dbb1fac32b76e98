//! What a run does: the options that shape its result, checked against each other.

mod check;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::args::RunArgs;
use crate::target::{Protocol, Targets};

const DURATION: Duration = Duration::from_secs(10);
/// Ends a counted run against a broker that hardly moves.
const COUNTED_DURATION: Duration = Duration::from_secs(60 * 60);

/// A send carries at most this fraction of the window, so that the broker has one part to work on
/// while the generator reads another and writes a third.
const BURSTS_PER_WINDOW: u32 = 4;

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
    Kafka { acks: KafkaAcks, batch_records: u32, compression: Codec },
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub publish: Publish,
    pub consume: Consume,
    pub publishers: u16,
    pub consumers: u16,
    pub topics: u16,
    /// How many numbered queues stand in place of each one.
    pub queues: Option<u16>,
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
            Some(targets) => (targets.publish.protocol, targets.consume.protocol),
            None => {
                let from = args.protocol.unwrap_or(Protocol::Mqtt);
                (from, args.consume_protocol.unwrap_or(from))
            }
        };
        check::protocol_options(args, from, to)?;
        check::load(args)?;
        let (version, qos) =
            (args.mqtt_version.unwrap_or(MqttVersion::V311), args.qos.unwrap_or(0));
        let publish = match from {
            Protocol::Mqtt => Publish::Mqtt { version, qos },
            Protocol::Amqp => Publish::Amqp { confirms: args.confirms, persistent: args.durable },
            Protocol::Kafka => Publish::Kafka {
                acks: args.acks.unwrap_or(KafkaAcks::All),
                batch_records: args.batch.unwrap_or(args.window.div_ceil(BURSTS_PER_WINDOW)),
                compression: args.compression.unwrap_or(Codec::None),
            },
        };
        let consume = match to {
            Protocol::Mqtt => {
                Consume::Mqtt { version, qos, persistent_sessions: args.persistent_sessions }
            }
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
        let (warmup, duration) = match args.messages {
            Some(_) => (Duration::ZERO, args.duration.unwrap_or(COUNTED_DURATION)),
            None => (args.warmup, args.duration.unwrap_or(DURATION)),
        };
        Ok(Self {
            publish,
            consume,
            publishers: args.publishers,
            consumers: args.consumers,
            topics: args.topics,
            queues: args.queues,
            payload_bytes: args.size,
            window: args.window,
            rate_per_s: args.rate,
            messages: args.messages,
            backlog: args.backlog,
            warmup_ms: warmup.as_millis() as u64,
            duration_ms: duration.as_millis() as u64,
        })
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
        let copies = |topic: u16| match self.shares_queues() {
            true => 1,
            false => u64::from((self.consumers - topic).div_ceil(self.topics)),
        };
        (0..self.publishers).map(|it| Some(self.share_of(it)? * copies(it % self.topics))).sum()
    }

    /// Whether a topic's consumers get one copy of a message between them.
    pub fn shares_queues(&self) -> bool {
        matches!(self.consume, Consume::Amqp(QueueTerms { shared_queue: true, .. }))
    }

    /// The most messages that one send should carry.
    pub fn burst_max(&self) -> u32 {
        let share = self.window.div_ceil(BURSTS_PER_WINDOW);
        match self.publish {
            Publish::Kafka { batch_records, .. } => share.next_multiple_of(batch_records),
            _ => share,
        }
    }

    /// Whether both sides asked for at-least-once delivery, so that any loss is a fault.
    pub fn guarantees_delivery(&self) -> bool {
        self.publish.is_acknowledged()
            && match self.consume {
                Consume::Mqtt { qos, .. } => qos > 0,
                Consume::Amqp(terms) => terms.acks,
                Consume::Kafka => true,
            }
    }

    /// What was asked of the broker. Whether it syncs before it acknowledges cannot be seen.
    pub fn durability(&self) -> String {
        let message = match self.publish {
            Publish::Mqtt { qos: 0, .. } => "at-most-once messages",
            Publish::Mqtt { .. } => "acknowledged messages",
            Publish::Amqp { persistent: false, .. } => "transient messages",
            Publish::Amqp { confirms: false, .. } => "unconfirmed persistent messages",
            Publish::Amqp { .. } => "confirmed persistent messages",
            Publish::Kafka { acks: KafkaAcks::None, .. } => "unacknowledged records",
            Publish::Kafka { .. } => "acknowledged records",
        };
        let destination = match self.consume {
            Consume::Mqtt { persistent_sessions: true, .. } => "persistent sessions",
            Consume::Mqtt { .. } => "clean sessions",
            Consume::Amqp(QueueTerms { durable: true, .. }) => "durable queues",
            Consume::Amqp(_) => "temporary queues",
            Consume::Kafka => "a log",
        };
        format!("{message} to {destination}")
    }
}

impl Publish {
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Mqtt { .. } => Protocol::Mqtt,
            Self::Amqp { .. } => Protocol::Amqp,
            Self::Kafka { .. } => Protocol::Kafka,
        }
    }

    /// Whether the broker answers each publish.
    pub fn is_acknowledged(self) -> bool {
        match self {
            Self::Mqtt { qos, .. } => qos > 0,
            Self::Amqp { confirms, .. } => confirms,
            Self::Kafka { acks, .. } => acks != KafkaAcks::None,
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
}

/// A value as the command line spells it.
fn spelled(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

fn write_flags(f: &mut fmt::Formatter<'_>, flags: &[(bool, &str)]) -> fmt::Result {
    flags.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, name)| write!(f, ", {name}"))
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Mqtt { version, qos } => write!(f, "MQTT {}, QoS {qos}", spelled(version)),
            Self::Amqp { confirms, persistent } => {
                f.write_str("AMQP")?;
                write_flags(f, &[(persistent, "persistent"), (confirms, "confirms")])
            }
            Self::Kafka { acks, batch_records, compression } => {
                write!(f, "Kafka, acks={}, batch {batch_records}", spelled(acks))?;
                write_flags(f, &[(compression != Codec::None, &spelled(compression))])
            }
        }
    }
}

impl fmt::Display for Consume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Mqtt { version, qos, persistent_sessions } => {
                write!(f, "MQTT {}, QoS {qos}", spelled(version))?;
                write_flags(f, &[(persistent_sessions, "persistent")])
            }
            Self::Amqp(QueueTerms { durable, shared_queue, acks, prefetch }) => {
                f.write_str("AMQP")?;
                write_flags(f, &[(durable, "durable"), (shared_queue, "shared"), (acks, "acks")])?;
                write_flags(f, &[(prefetch > 0, &format!("prefetch {prefetch}"))])
            }
            Self::Kafka => f.write_str("Kafka"),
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
    fn delivery_is_guaranteed_only_if_both_sides_ask() {
        let guarantees = |line| Settings::parse(line).unwrap().guarantees_delivery();
        assert!(guarantees("--qos 1"));
        assert!(guarantees("--protocol kafka"));
        assert!(!guarantees("--protocol kafka --consume-protocol mqtt"));
        assert!(!guarantees("--protocol amqp --consumer-acks"));
    }
}
