//! The flags of `trifurca serve` that concern Kafka clients.

use std::net::IpAddr;
use std::num::NonZeroU16;

use trifurca_kafka::Cluster;
use trifurca_model::{GroupOptions, TopicDefaults, limits};

use crate::units::parse_wait;

/// The longest name in the DNS.
const HOST_BYTES: usize = 253;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaOptions {
    /// Where Kafka clients are told to connect [default: the address that each has reached]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = parse_advertised)]
    advertise: Option<Advertised>,
    /// The partitions of a topic that a Kafka client creates without naming a number
    #[arg(long, value_name = "N", default_value_t = TopicDefaults::default().partitions,
        value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::PARTITIONS)))]
    default_partitions: u32,
    /// The retention.ms of a topic that a Kafka client creates without one [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = parse_retention)]
    default_retention: Option<u64>,
    /// Create no topic just because a Kafka client asks about it
    #[arg(long)]
    no_auto_create_topics: bool,
    /// How long the first rebalance of an empty group waits for further members [default: 500ms]
    #[arg(long, value_name = "DURATION", value_parser = parse_wait)]
    group_join_delay: Option<u64>,
    /// How long a group with no members keeps its offsets [default: 30days]
    #[arg(long, value_name = "DURATION", value_parser = parse_retention)]
    offsets_retention: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Advertised {
    /// An IPv6 address has no brackets, as in Kafka's responses.
    host: String,
    port: Option<u16>,
}

impl KafkaOptions {
    pub fn cluster(&self) -> Cluster {
        let usual = GroupOptions::default();
        Cluster {
            advertised_host: self.advertise.as_ref().map(|it| it.host.clone()),
            advertised_port: self.advertise.as_ref().and_then(|it| it.port),
            creates_topics: !self.no_auto_create_topics,
            topics: TopicDefaults {
                partitions: self.default_partitions,
                retention_ms: self.default_retention,
            },
            groups: GroupOptions {
                join_delay_ms: self.group_join_delay.unwrap_or(usual.join_delay_ms),
                offsets_retention_ms: self.offsets_retention.unwrap_or(usual.offsets_retention_ms),
            },
        }
    }
}

/// The host is not looked up: only the clients need to be able to resolve it.
fn parse_advertised(text: &str) -> Result<Advertised, &'static str> {
    let has_port = text.parse::<IpAddr>().is_err() && !text.ends_with(']');
    let split = text.rsplit_once(':').filter(|_| has_port);
    let (host, port) = split.map_or((text, None), |(host, port)| (host, Some(port)));
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_name = (1..=HOST_BYTES).contains(&host.len())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let host = bracketed.unwrap_or(host);
    match host.parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => return Err("name an address that clients can connect to"),
        Err(_) if !is_name => {
            return Err("write a host such as broker.example, 10.0.0.7:9092 or [fd00::7]:9092");
        }
        _ => {}
    }
    let port = port.map(str::parse::<NonZeroU16>).transpose().or(Err("a port is 1 to 65535"))?;
    Ok(Advertised { host: host.into(), port: port.map(NonZeroU16::get) })
}

/// Zero would delete everything at once, though it may well be meant as no limit.
fn parse_retention(text: &str) -> Result<u64, &'static str> {
    Some(parse_wait(text)?).filter(|&ms| ms > 0).ok_or("that would keep nothing")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advertised_address_is_a_name_or_an_ip_address_with_or_without_a_port() {
        for (text, host, port) in [
            ("broker_1.example", "broker_1.example", None),
            ("broker:9092", "broker", Some(9092)),
            ("10.0.0.7:1", "10.0.0.7", Some(1)),
            ("fd00::7", "fd00::7", None),
            ("[fd00::7]", "fd00::7", None),
            ("[fd00::7]:9092", "fd00::7", Some(9092)),
        ] {
            assert_eq!(parse_advertised(text), Ok(Advertised { host: host.into(), port }));
        }
    }

    #[test]
    fn an_address_that_no_client_could_use_is_refused() {
        let hosts = ["", ":9092", "0.0.0.0", "[::]:9092", "a b", "[a]", "PLAINTEXT://a:9092"];
        for text in hosts.into_iter().chain(["a:", "a:0", "a:65536", "a:1,b:2"]) {
            assert!(parse_advertised(text).is_err(), "{text}");
        }
    }
}
