//! Settings as a report words them.

use std::fmt;

use clap::ValueEnum;

use super::{Codec, Consume, KafkaAcks, ProduceTerms, Publish, QueueTerms, Settings};

impl Settings {
    /// What was asked of the broker. Whether it syncs before it acknowledges cannot be seen.
    pub fn durability(&self) -> String {
        let message = match self.publish {
            Publish::Mqtt { qos: 0, .. } => "at-most-once messages",
            Publish::Mqtt { .. } => "acknowledged messages",
            Publish::Amqp { persistent: false, .. } => "transient messages",
            Publish::Amqp { confirms: false, .. } => "unconfirmed persistent messages",
            Publish::Amqp { .. } => "confirmed persistent messages",
            Publish::Kafka(ProduceTerms { acks: KafkaAcks::None, .. }) => "unacknowledged records",
            Publish::Kafka(_) => "acknowledged records",
        };
        let destination = |consume: &Consume| match consume {
            Consume::Kafka => "a log",
            _ if self.consumers == 0 => "whatever is bound",
            Consume::Mqtt { persistent_sessions: true, .. } => "persistent sessions",
            Consume::Mqtt { .. } => "clean sessions",
            Consume::Amqp(QueueTerms { durable: true, .. }) => "durable queues",
            Consume::Amqp(_) => "temporary queues",
        };
        let destinations: Vec<_> = self.consume.iter().map(destination).collect();
        format!("{message} to {}", destinations.join(" and "))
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
            Self::Kafka(terms) => {
                let ProduceTerms { acks, batch_records, compression, .. } = terms;
                write!(f, "Kafka, acks={}, batch {batch_records}", spelled(acks))?;
                terms.request_records.map_or(Ok(()), |records| write!(f, ", request {records}"))?;
                write_flags(f, &[(terms.incompressible, "incompressible")])?;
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
