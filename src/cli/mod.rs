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

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, Subcommand};
use trifurca_model::dotted;

use admin::{Action, QueueOptions, StreamOptions, SubscriptionOptions};
pub use output::{StdoutClosed, note};

/// A message broker that speaks MQTT, AMQP 0-9-1 and Kafka on one port
#[derive(Debug, Parser)]
#[command(name = "trifurca", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: target::Client,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Manage queues, which give each message to one consumer
    #[command(subcommand)]
    Queue(Action<QueueOptions>),
    /// Manage streams, which keep messages in partitioned logs
    #[command(subcommand)]
    Stream(Action<StreamOptions>),
    /// Manage named subscriptions, which give each message to every connected consumer
    #[command(subcommand)]
    Subscription(Action<SubscriptionOptions>),
    /// Publish a message to a topic
    Publish {
        /// The topic, as a/b or a.b
        #[arg(value_parser = dotted::typed_topic)]
        topic: String,
        #[command(flatten)]
        message: publish::Message,
    },
    /// Send a message to one queue
    Send {
        /// The queue's name
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        queue: String,
        #[command(flatten)]
        message: publish::Message,
    },
    /// Print messages from a filter, a queue, a subscription or a stream
    Consume(consume::Consume),
    /// Show the broker's counters
    Status,
}

impl Cli {
    /// Does what the arguments ask.
    pub fn run(self) -> Result<()> {
        let client = &self.client;
        match self.command {
            Command::Queue(action) => action.run(client),
            Command::Stream(action) => action.run(client),
            Command::Subscription(action) => action.run(client),
            Command::Publish { topic, message } => message.publish(client, &topic),
            Command::Send { queue, message } => message.send(client, &queue),
            Command::Consume(consume) => consume.run(client),
            Command::Status => admin::status(client),
        }
    }
}
