//! The command line: its arguments, and the clients behind them.

mod admin;
mod consume;
mod destinations;
mod exchange;
mod group;
mod http;
mod kafka;
mod mqtt;
mod output;
mod printer;
mod publish;
mod queue;
mod replay;
mod socket;
mod status;
mod stream;
mod target;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use trifurca_model::dotted;

use crate::{serve, units};
use admin::{Action, SubscriptionOptions};
pub use output::{StdoutClosed, note};
use target::Client;

/// A message broker that speaks MQTT, AMQP 0-9-1 and Kafka on one port
#[derive(Debug, Parser)]
#[command(name = "trifurca", version)]
pub enum Cli {
    /// Run the broker
    Serve(serve::Options),
    /// Manage queues, which give each message to one consumer
    Queue(Managing<queue::Action>),
    /// Manage streams, which keep messages in partitioned logs
    Stream(Managing<stream::Action>),
    /// Manage consumer groups, whose members share the partitions of streams
    Group(Managing<group::Action>),
    /// Manage named subscriptions, which give each message to every connected consumer
    Subscription(Managing<Action<SubscriptionOptions>>),
    /// Manage exchanges, which route messages by their bindings
    Exchange(Managing<exchange::Action>),
    /// Publish a message to a topic
    Publish {
        /// The topic, as a/b or a.b
        #[arg(value_parser = dotted::typed_topic)]
        topic: String,
        #[command(flatten)]
        message: publish::Message,
        /// Keep it for later MQTT subscribers; an empty payload removes the one that is kept
        #[arg(long)]
        retain: bool,
        #[command(flatten)]
        client: Client,
    },
    /// Send a message to one queue
    Send {
        /// The queue's name
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        queue: String,
        #[command(flatten)]
        message: publish::Message,
        #[command(flatten)]
        client: Client,
    },
    /// Print messages from a filter, a queue, a subscription or a stream
    #[group(skip)]
    Consume {
        #[command(flatten)]
        consume: consume::Consume,
        #[command(flatten)]
        client: Client,
    },
    /// Resend earlier messages to a queue, from the replay log or a stream
    #[group(skip)]
    Replay {
        #[command(flatten)]
        replay: replay::Replay,
        #[command(flatten)]
        client: Client,
    },
    /// Manage the namespace's replay log
    ReplayLog(Managing<replay::LogAction>),
    /// Show the broker's counters
    Status(Client),
    /// Show the broker's free disk space, or change its reserve
    Disk {
        /// Pause publishers below this much free space, until the broker restarts
        #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
        reserve: Option<u64>,
        #[command(flatten)]
        client: Client,
    },
    /// Measure a broker's throughput and latency over MQTT, AMQP 0-9-1 or Kafka
    Bench(Box<trifurca_bench::Args>),
}

#[derive(Debug, Args)]
#[command(arg_required_else_help = true)]
pub struct Managing<A: Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    client: Client,
}

impl Cli {
    /// Does what the arguments ask.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(options) => serve::run(&options),
            Self::Queue(Managing { action, client }) => action.run(&client),
            Self::Stream(Managing { action, client }) => action.run(&client),
            Self::Group(Managing { action, client }) => action.run(&client),
            Self::Subscription(Managing { action, client }) => action.run(&client),
            Self::Exchange(Managing { action, client }) => action.run(&client),
            Self::Publish { topic, message, retain, client } => {
                message.publish(&client, &topic, retain)
            }
            Self::Send { queue, message, client } => message.send(&client, &queue),
            Self::Consume { consume, client } => consume.run(&client),
            Self::Replay { replay, client } => return replay.run(&client),
            Self::ReplayLog(Managing { action, client }) => action.run(&client),
            Self::Status(client) => status::status(&client),
            Self::Disk { reserve, client } => status::disk(&client, reserve),
            Self::Bench(args) => return trifurca_bench::run(*args),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// Reads one of `all` by its `name`, and lists them in the help.
fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&it| name(it)))
        .map(move |text| *all.iter().find(|&&it| name(it) == text).expect("it is a possible value"))
}
