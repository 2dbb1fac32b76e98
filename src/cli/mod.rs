//! The command line: its arguments, and the clients behind them.

mod admin;
mod consume;
mod destinations;
mod http;
mod kafka;
mod mqtt;
mod output;
mod printer;
mod publish;
mod socket;
mod target;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};
use trifurca_model::dotted;

use crate::serve;
use admin::{Action, QueueOptions, StreamOptions, SubscriptionOptions};
pub use output::{StdoutClosed, note};
use target::Client;

/// A message broker that speaks MQTT, AMQP 0-9-1 and Kafka on one port
#[derive(Debug, Parser)]
#[command(name = "trifurca", version)]
pub enum Cli {
    /// Run the broker
    Serve(serve::Options),
    /// Manage queues, which give each message to one consumer
    Queue(Managing<Action<QueueOptions>>),
    /// Manage streams, which keep messages in partitioned logs
    Stream(Managing<Action<StreamOptions>>),
    /// Manage named subscriptions, which give each message to every connected consumer
    Subscription(Managing<Action<SubscriptionOptions>>),
    /// Publish a message to a topic
    Publish {
        /// The topic, as a/b or a.b
        #[arg(value_parser = dotted::typed_topic)]
        topic: String,
        #[command(flatten)]
        message: publish::Message,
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
    /// Show the broker's counters
    Status(Client),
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
            Self::Subscription(Managing { action, client }) => action.run(&client),
            Self::Publish { topic, message, client } => message.publish(&client, &topic),
            Self::Send { queue, message, client } => message.send(&client, &queue),
            Self::Consume { consume, client } => consume.run(&client),
            Self::Status(client) => admin::status(&client),
            Self::Bench(args) => return trifurca_bench::run(*args),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
