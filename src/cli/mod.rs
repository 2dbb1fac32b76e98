//! The command line: its arguments, and the clients behind them.

mod admin;
mod backup;
mod client;
mod connections;
mod consume;
mod destinations;
mod exchange;
mod exit;
mod group;
mod kafka;
mod messages;
mod mqtt;
mod namespace;
pub mod output;
mod password;
mod printer;
mod publish;
mod queue;
mod replay;
mod request;
mod retained;
mod sessions;
mod status;
mod stream;
#[cfg(test)]
mod tests;
mod trace;
mod user;

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use trifurca_model::dotted;
use ureq::http::Method;

use crate::api::definitions::Definitions;
use crate::{config, doctor, import, offline, serve, units};
use admin::{Action, SubscriptionOptions};
pub use client::{Client, ClientOptions, Target, Url};
pub use exit::Exit;
pub use output::{StdoutClosed, note};

const EXIT_HELP: &str = "Exit status: 0 success, 1 failure, 2 wrong usage, 3 not found, 4 login or \
                         action denied, 5 conflict, 6 broker unreachable, 7 import incomplete, \
                         8 data damaged, 9 data of another format";

/// A message broker that speaks MQTT, AMQP 0-9-1 and Kafka on one port
#[derive(Debug, Parser)]
#[command(name = "trifurca", version, after_help = EXIT_HELP)]
pub enum Cli {
    /// Run the broker
    Serve(config::Arguments),
    /// Check a config file, or hash a password for one
    #[command(subcommand)]
    Config(config::Command),
    /// Check that this host can run the broker well, and say what to change
    Doctor(doctor::Doctor),
    /// Verify a stopped broker's data directory, and list all damage with what it costs
    Check(offline::Check),
    /// Salvage what is intact in a damaged data directory, and list what is lost
    Repair(offline::Repair),
    /// Manage namespaces, which keep tenants apart
    Namespace(Managing<namespace::Action>),
    /// Manage users, who log in to every protocol with the same password and rules
    User(Managing<user::Action>),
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
        client: ClientOptions,
    },
    /// Send a message to one queue
    Send {
        /// The queue's name
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        queue: String,
        #[command(flatten)]
        message: publish::Message,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Print messages from a filter, a queue, a subscription or a stream
    #[group(skip)]
    Consume {
        #[command(flatten)]
        consume: consume::Consume,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Resend earlier messages to a queue, from the replay log or a stream
    #[group(skip)]
    Replay {
        #[command(flatten)]
        replay: replay::Replay,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Manage the namespace's replay log
    ReplayLog(Managing<replay::LogAction>),
    /// Show and disconnect the clients that are connected
    Client(Managing<connections::Action>),
    /// Show and delete the sessions of MQTT clients
    Session(Managing<sessions::Action>),
    /// List and remove retained messages
    Retained(Managing<retained::Action>),
    /// Show a topic's name in each protocol, and where a message to it would go
    #[group(skip)]
    Explain {
        #[command(flatten)]
        explain: trace::Explain,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// List the messages that were dropped lately, with where and why
    Drops(ClientOptions),
    /// Print the definitions of the broker or of a namespace, without passwords or messages
    Export(ClientOptions),
    /// Create what an export, RabbitMQ's definitions or Mosquitto's password and ACL files define
    Import(import::Import),
    /// Show the counters of the broker or of a namespace
    Status(ClientOptions),
    /// Succeed if the broker is ready; it needs no login
    Health {
        /// Succeed if it is merely alive
        #[arg(long)]
        alive: bool,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Show whom the broker takes you for
    Whoami(ClientOptions),
    /// Show the broker's free disk space, or change its reserve
    Disk {
        /// Pause publishers below this much free space, until the broker restarts
        #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
        reserve: Option<u64>,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Take a consistent copy of a running broker, from which a broker can start
    #[group(skip)]
    Backup {
        #[command(flatten)]
        backup: backup::Backup,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Make any request of the HTTP API
    #[group(skip)]
    Api {
        #[command(flatten)]
        request: request::Request,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Print the script that completes this command in a shell
    Completions { shell: Shell },
    /// Measure a broker's throughput and latency over MQTT, AMQP 0-9-1 or Kafka
    Bench(Box<trifurca_bench::Args>),
}

#[derive(Debug, Args)]
#[command(arg_required_else_help = true)]
pub struct Managing<A: Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    client: ClientOptions,
}

impl Cli {
    /// Reads the process's arguments, or exits after printing help or what is wrong with them.
    pub fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| without_logins(error).exit())
    }

    /// Does what the arguments ask.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(arguments) => return serve::run(arguments.settings()?),
            Self::Config(command) => command.run(),
            Self::Doctor(doctor) => return doctor.run(),
            Self::Check(check) => return check.run(),
            Self::Repair(repair) => return repair.run(),
            Self::Namespace(Managing { action, client }) => action.run(&client.open()?),
            Self::User(Managing { action, client }) => action.run(&client.open()?),
            Self::Queue(Managing { action, client }) => action.run(&client.open()?),
            Self::Stream(Managing { action, client }) => action.run(&client.open()?),
            Self::Group(Managing { action, client }) => action.run(&client.open()?),
            Self::Subscription(Managing { action, client }) => action.run(&client.open()?),
            Self::Exchange(Managing { action, client }) => action.run(&client.open()?),
            Self::Publish { topic, message, retain, client } => {
                message.publish(&client.target()?, &topic, retain)
            }
            Self::Send { queue, message, client } => message.send(&client.target()?, &queue),
            Self::Consume { consume, client } => consume.run(&client.target()?),
            Self::Replay { replay, client } => return replay.run(&client.open()?),
            Self::ReplayLog(Managing { action, client }) => action.run(&client.open()?),
            Self::Client(Managing { action, client }) => action.run(&client.open()?),
            Self::Session(Managing { action, client }) => action.run(&client.open()?),
            Self::Retained(Managing { action, client }) => action.run(&client.open()?),
            Self::Explain { explain, client } => explain.run(&client.open()?),
            Self::Drops(client) => trace::drops(&client.open()?),
            Self::Export(client) => export(&client.open()?),
            Self::Import(import) => return import.run(),
            Self::Status(client) => status::status(&client.open()?),
            Self::Health { alive, client } => {
                status::health(&client.target_without_login()?, alive)
            }
            Self::Whoami(client) => status::whoami(&client.open()?),
            Self::Disk { reserve, client } => status::disk(&client.open()?, reserve),
            Self::Backup { backup, client } => backup.run(&client.open()?),
            Self::Api { request, client } => request.run(&client.open()?),
            Self::Completions { shell } => completions(shell),
            Self::Bench(args) => return trifurca_bench::run(*args),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn export(client: &Client) -> Result<()> {
    let path = "definitions";
    let path = if client.is_broker_wide() { path.to_owned() } else { client.within(path) };
    client.target.report_json(&client.call::<Definitions>(Method::GET, &path)?)
}

fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "trifurca", &mut script);
    output::line(script.trim_ascii_end())
}

/// Clap quotes an argument that is out of place, which may be a URL with a password.
fn without_logins(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        if let Some(ContextValue::String(text)) = error.get(kind)
            && let Some((scheme, rest)) = text.split_once("://")
            && let Some((_, place)) = rest.rsplit_once('@')
        {
            error.insert(kind, ContextValue::String(format!("{scheme}://...@{place}")));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

/// Reads one of `all` by its `name`, and lists them in the help.
fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&it| name(it)))
        .map(move |text| *all.iter().find(|&&it| name(it) == text).expect("it is a possible value"))
}
