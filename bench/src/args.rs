//! The command line, as typed.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use trifurca_runtime::DEFAULT_SPIN;

use crate::settings::{Codec, KafkaAcks, MqttVersion};
use crate::target::Protocol;

const DURATION_MAX: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const LABEL_CHARS_MAX: usize = 60;
const ID_CHARS_MAX: usize = 32;
const DISTINCT_TOPICS_MAX: u64 = 10_000_000;

/// Measure a broker's throughput and latency over MQTT, AMQP 0-9-1 or Kafka
#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) run: RunArgs,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print saved runs side by side, and draw their latency curves
    Compare(CompareArgs),
    /// Relay bytes for --url echo://HOST:PORT, to measure the machine without a broker
    Echo(EchoArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct EchoArgs {
    /// Where to listen, such as 127.0.0.1:4111; port 0 takes a free one
    #[arg(long, value_name = "ADDR")]
    pub listen: SocketAddr,
    /// The CPU to pin its one thread to [default: none]
    #[arg(long, value_name = "N")]
    pub cpus: Option<String>,
    /// How many microseconds to poll for before sleeping
    #[arg(long, default_value_t = DEFAULT_SPIN.as_micros() as u32, value_name = "N")]
    pub spin_us: u32,
}

#[derive(Debug, clap::Args)]
pub(crate) struct CompareArgs {
    /// Result files; ratios are to the first
    #[arg(required = true, num_args = 1..=8, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Where to draw latency by percentile
    #[arg(long, default_value = "latency.svg", value_name = "FILE")]
    pub svg: PathBuf,
}

// URLs stay text here because clap repeats a value that it refuses, password and all.
#[derive(Debug, clap::Args)]
pub(crate) struct RunArgs {
    /// mqtt://, amqp:// or kafka://, or for TLS mqtts://, amqps:// or kafkas://, then
    /// [USER[:PASSWORD]@]HOST:PORT[/NAMESPACE]; a password that is left out is read from
    /// TRIFURCA_PASSWORD. echo://HOST:PORT is a `bench echo` [default: start a temporary broker]
    #[arg(long, help_heading = "Target")]
    pub url: Option<String>,
    /// Consume from here rather than from --url
    #[arg(long, requires = "url", value_name = "URL", help_heading = "Target")]
    pub consume_url: Option<String>,
    /// The authorities that TLS trusts, in PEM [default: the system's]
    #[arg(long, requires = "url", value_name = "FILE", help_heading = "Target")]
    pub ca_file: Option<PathBuf>,
    /// The protocol to use with the temporary broker [default: mqtt]
    #[arg(long, conflicts_with = "url", help_heading = "Target")]
    pub protocol: Option<Protocol>,
    /// Consume on other protocols, at the same address: one of them, or a list such as
    /// mqtt,amqp,kafka for --consumers on each
    #[arg(long, conflicts_with = "consume_url", value_delimiter = ',')]
    #[arg(value_name = "PROTOCOL", help_heading = "Target")]
    pub consume_protocol: Vec<Protocol>,
    /// Leave the run's queues and sessions on the broker
    #[arg(long, requires = "url", help_heading = "Target")]
    pub keep: bool,
    /// The run's id, to use topics that exist: topic 0 is bench/ID/0 [default: a random one]
    #[arg(long, value_parser = parse_id, help_heading = "Target")]
    pub id: Option<String>,

    /// Publishing connections; number i publishes to topic i mod --topics
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    #[arg(value_name = "N", help_heading = "Load")]
    pub publishers: u16,
    /// Consuming connections; number i gets every message of topic i mod --topics. With 0, only
    /// publishing is measured
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "Load")]
    pub consumers: u16,
    /// Topics; give all three options the same number for independent pairs
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    #[arg(value_name = "N", help_heading = "Load")]
    pub topics: u16,
    /// Payload size, from 20 bytes to 16 MiB
    #[arg(long, default_value_t = 64, value_name = "BYTES", help_heading = "Load")]
    pub size: usize,
    /// The most messages per publisher that are not yet received everywhere and acknowledged
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    #[arg(value_name = "N", help_heading = "Load")]
    pub window: u32,
    /// Messages a second from all publishers together, such as 500, 20k or 1.5M
    /// [default: as fast as the window allows]
    #[arg(long, value_parser = parse_count, help_heading = "Load")]
    pub rate: Option<u64>,
    /// Stop after this many from all publishers together, such as 10M, and measure them all
    #[arg(long, value_parser = parse_count, conflicts_with = "warmup")]
    #[arg(value_name = "N", help_heading = "Load")]
    pub messages: Option<u64>,
    /// How long to run before measuring
    #[arg(long, default_value = "1s", value_parser = parse_time)]
    #[arg(value_name = "TIME", help_heading = "Load")]
    pub warmup: Duration,
    /// How long to measure; with --messages, the longest to publish for [default: 10s, or 1h]
    #[arg(long, value_parser = parse_positive_time, value_name = "TIME", help_heading = "Load")]
    pub duration: Option<Duration>,
    /// How long to wait for any answer, and for missing messages at the end
    #[arg(long, default_value = "10s", value_parser = parse_positive_time)]
    #[arg(value_name = "TIME", help_heading = "Load")]
    pub timeout: Duration,

    /// Quality of service, 0 or 1 [default: 0]
    #[arg(long, value_parser = value_parser!(u8).range(0..=1), help_heading = "MQTT")]
    pub qos: Option<u8>,
    /// Quality of service for consumers, 0 or 1 [default: --qos]
    #[arg(long, value_parser = value_parser!(u8).range(0..=1))]
    #[arg(value_name = "QOS", help_heading = "MQTT")]
    pub consume_qos: Option<u8>,
    /// Protocol version [default: 3.1.1]
    #[arg(long, value_name = "VERSION", help_heading = "MQTT")]
    pub mqtt_version: Option<MqttVersion>,
    /// Give consumers sessions that outlive their connections
    #[arg(long, help_heading = "MQTT")]
    pub persistent_sessions: bool,
    /// Publishers use this many topics below their own in turn, up to 10M, and consumers
    /// subscribe to them with /#
    #[arg(long, value_parser = parse_distinct_topics, value_name = "N", help_heading = "MQTT")]
    pub distinct_topics: Option<u32>,

    /// Have the broker confirm each publish
    #[arg(long, help_heading = "AMQP")]
    pub confirms: bool,
    /// Have consumers acknowledge deliveries
    #[arg(long, help_heading = "AMQP")]
    pub consumer_acks: bool,
    /// Durable queues and persistent messages
    #[arg(long, help_heading = "AMQP")]
    pub durable: bool,
    /// The most unacknowledged deliveries per consumer [default: no limit]
    #[arg(long, requires = "consumer_acks", value_name = "N", help_heading = "AMQP")]
    pub prefetch: Option<u16>,
    /// A topic's consumers compete for one queue, rather than having one each
    #[arg(long, help_heading = "AMQP")]
    pub shared_queue: bool,
    /// Make this many queues in place of each one, which a topic's messages go to in turn
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    #[arg(value_name = "N", help_heading = "AMQP")]
    pub queues: Option<u16>,
    /// Fill the queues with all --messages, and only then drain them
    #[arg(long, requires = "messages", help_heading = "AMQP")]
    pub backlog: bool,
    /// Wait for Enter when the queues are full
    #[arg(long, requires = "backlog", help_heading = "AMQP")]
    pub pause: bool,

    /// When the broker answers a produce request [default: all]
    #[arg(long, help_heading = "Kafka")]
    pub acks: Option<KafkaAcks>,
    /// The most records in a batch [default: a quarter of the window]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    #[arg(value_name = "N", help_heading = "Kafka")]
    pub batch: Option<u32>,
    /// Partitions of each topic, which a publisher's batches go to in turn
    /// [default: use partition 0 alone]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    #[arg(value_name = "N", help_heading = "Kafka")]
    pub partitions: Option<u16>,
    /// The most records in one send, whose batches for different partitions share a request
    /// [default: a quarter of the window, up to about 512 KiB]
    #[arg(long, requires = "batch", value_parser = value_parser!(u32).range(1..))]
    #[arg(value_name = "N", help_heading = "Kafka")]
    pub request: Option<u32>,
    /// MQTT or AMQP publishers use this many topics below their own in turn. The stream must be
    /// bound to them beforehand
    #[arg(long, requires_all = ["id", "partitions"], value_parser = value_parser!(u16).range(1..))]
    #[arg(value_name = "N", help_heading = "Kafka")]
    pub subtopics: Option<u16>,
    /// Give the records of a batch different random payloads
    #[arg(long, help_heading = "Kafka")]
    pub incompressible: bool,
    /// How batches are compressed [default: none]
    #[arg(long, value_name = "CODEC", help_heading = "Kafka")]
    pub compression: Option<Codec>,

    /// Generator threads [default: one for each of its CPUs]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    #[arg(value_name = "N", help_heading = "Placement")]
    pub threads: Option<u16>,
    /// The generator's CPUs, such as 2,4-7 [default: the upper half]
    #[arg(long, value_name = "LIST", help_heading = "Placement")]
    pub cpus: Option<String>,
    /// Sleep as soon as there is nothing to do, which leaves the CPUs to others
    #[arg(long, help_heading = "Placement")]
    pub no_spin: bool,
    /// The temporary broker's CPUs, with a shard on each [default: the others]
    #[arg(long, conflicts_with = "url", value_name = "LIST", help_heading = "Placement")]
    pub broker_cpus: Option<String>,
    /// Where the temporary broker's directory goes [default: $TMPDIR, or /var/tmp if that is tmpfs]
    #[arg(long, conflicts_with = "url", value_name = "DIR", help_heading = "Placement")]
    pub temp_dir: Option<PathBuf>,

    /// The run's name in comparisons [default: its id]
    #[arg(long, value_parser = parse_label, help_heading = "Result")]
    pub label: Option<String>,
    /// Where to save the result [default: trifurca-bench-ID.json]
    #[arg(long, short, value_name = "FILE", help_heading = "Result")]
    pub output: Option<PathBuf>,
    /// Print the result as JSON rather than as tables
    #[arg(long, help_heading = "Result")]
    pub json: bool,
}

impl RunArgs {
    /// The consumers' protocols, unless `--consume-url` names one.
    pub fn consume_protocols(&self, publish: Protocol) -> Vec<Protocol> {
        if self.consume_protocol.is_empty() { vec![publish] } else { self.consume_protocol.clone() }
    }
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    let (number, scale) = [("k", 1e3), ("M", 1e6)]
        .into_iter()
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)))
        .unwrap_or((text, 1.0));
    match number.parse::<f64>().map(|number| number * scale) {
        Ok(count @ 1.0..=1e9) => Ok(count.round() as u64),
        _ => Err("expected a number from 1 to 1000M, such as 500, 20k or 1.5M"),
    }
}

fn parse_distinct_topics(text: &str) -> Result<u32, &'static str> {
    match parse_count(text) {
        Ok(count @ ..=DISTINCT_TOPICS_MAX) => Ok(count as u32),
        _ => Err("expected a number from 1 to 10M, such as 500, 20k or 1M"),
    }
}

fn parse_time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(time) if time <= DURATION_MAX => Ok(time),
        Ok(_) => Err("the longest time is 7 days".into()),
        Err(error) => Err(error.to_string()),
    }
}

fn parse_positive_time(text: &str) -> Result<Duration, String> {
    Some(parse_time(text)?)
        .filter(|time| time.as_millis() > 0)
        .ok_or_else(|| "the shortest time is 1ms".into())
}

/// Accepts what is one level of a topic in every protocol, and safe in a file's name.
fn parse_id(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !(1..=ID_CHARS_MAX).contains(&text.len()) || !is_plain {
        return Err(format!("an id is 1 to {ID_CHARS_MAX} ASCII letters, digits and hyphens"));
    }
    Ok(text.to_owned())
}

/// Accepts what fits on one line of a table or a legend.
pub(crate) fn parse_label(text: &str) -> Result<String, String> {
    let is_unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    if !(1..=LABEL_CHARS_MAX).contains(&text.chars().count()) || text.contains(is_unprintable) {
        return Err(format!("a label is 1 to {LABEL_CHARS_MAX} printable characters"));
    }
    Ok(text.to_owned())
}

#[cfg(test)]
impl RunArgs {
    pub(crate) fn parse(line: &str) -> Self {
        use clap::{Args, FromArgMatches};
        let command = Self::augment_args(clap::Command::new("bench").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(line.split_whitespace()).unwrap())
            .unwrap()
    }
}
