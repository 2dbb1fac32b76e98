//! The commands that manage destinations, and `status`.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;
use trifurca_model::Kind;
use ureq::http::Method;

use super::destinations;
use super::output::{self, row};
use super::target::Client;
use crate::api::json::{
    Deleted, Destination, List, NewQueue, NewStream, NewSubscription, Status, Update,
};

#[derive(Debug, Subcommand)]
pub enum Action<O: Options> {
    /// Create one
    Create {
        #[command(flatten)]
        named: Named,
        /// Take the messages that match this filter, as a/+/# or a.*.#; repeatable
        #[arg(long, value_name = "FILTER")]
        bind: Vec<String>,
        #[command(flatten)]
        options: O,
    },
    /// List them all
    List,
    /// Show one's settings and state
    Show(Named),
    /// Change one's filters
    #[command(group(ArgGroup::new("change").required(true).multiple(true)))]
    Update {
        #[command(flatten)]
        named: Named,
        /// Add this filter; repeatable
        #[arg(long, value_name = "FILTER", group = "change")]
        bind: Vec<String>,
        /// Remove this filter; repeatable
        #[arg(long, value_name = "FILTER", group = "change")]
        unbind: Vec<String>,
    },
    /// Delete one, with its messages
    Delete(Named),
}

#[derive(Debug, Args)]
pub struct Named {
    /// Its name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
}

/// The options of `create` for one kind of destination.
pub trait Options: Args {
    const KIND: Kind;

    /// The body that creates it.
    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize;
}

#[derive(Debug, Args)]
pub struct QueueOptions {
    /// Let it and its messages go when the broker stops
    #[arg(long)]
    temporary: bool,
}

impl Options for QueueOptions {
    const KIND: Kind = Kind::Queue;

    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize {
        NewQueue { name, filters, durable: self.temporary.then_some(false) }
    }
}

#[derive(Debug, Args)]
pub struct SubscriptionOptions {}

impl Options for SubscriptionOptions {
    const KIND: Kind = Kind::Subscription;

    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize {
        NewSubscription { name, filters }
    }
}

#[derive(Debug, Args)]
pub struct StreamOptions {
    /// How many partitions it has [default: 1]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Do not publish what Kafka clients produce to it to the topic of its name
    #[arg(long)]
    no_publish_onward: bool,
}

impl Options for StreamOptions {
    const KIND: Kind = Kind::Stream;

    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize {
        let publish_onward = self.no_publish_onward.then_some(false);
        NewStream { name, filters, partitions: self.partitions, publish_onward }
    }
}

impl<O: Options> Action<O> {
    pub fn run(self, client: &Client) -> Result<()> {
        let kind = O::KIND;
        let path = |name| client.path(kind, name);
        match self {
            Self::Create { named: Named { name }, bind, options } => {
                let body = serde_json::to_string(&options.into_body(name, bind))?;
                let new: Destination = client.call(Method::POST, &path(None), &body)?;
                report(client, &new, |new| format!("created {kind} {:?}", new.name))
            }
            Self::List => {
                let list: List = client.call(Method::GET, &path(None), "")?;
                report(client, &list, |list| destinations::overview(kind, &list.items))
            }
            Self::Show(Named { name }) => {
                let found = client.call(Method::GET, &path(Some(&name)), "")?;
                report(client, &found, destinations::details)
            }
            Self::Update { named: Named { name }, bind, unbind } => {
                let body = serde_json::to_string(&Update { bind, unbind })?;
                let updated = client.call(Method::PATCH, &path(Some(&name)), &body)?;
                report(client, &updated, destinations::details)
            }
            Self::Delete(Named { name }) => {
                let deleted: Deleted = client.call(Method::DELETE, &path(Some(&name)), "")?;
                report(client, &deleted, |deleted| match deleted.discarded {
                    0 => format!("deleted {kind} {name:?}"),
                    1 => format!("deleted {kind} {name:?} and 1 message"),
                    count => format!("deleted {kind} {name:?} and {count} messages"),
                })
            }
        }
    }
}

pub fn status(client: &Client) -> Result<()> {
    report(client, &client.call(Method::GET, "status", "")?, |status: &Status| {
        let head = "SHARD CONNECTIONS PUBLISHED DELIVERED UNROUTABLE DROPPED EXPIRED";
        let rows = status.shards.iter().enumerate().map(|(index, it)| {
            let dropped =
                it.dropped_slow_subscriber + it.dropped_session_full + it.dropped_too_large;
            row![
                index,
                it.connections,
                it.published,
                it.delivered,
                it.unroutable,
                dropped,
                it.expired
            ]
        });
        let table = output::headed(head, rows);
        format!("Trifurca {} at {}\n\n{table}", output::escape(&status.version), client.url)
    })
}

fn report<T: Serialize>(client: &Client, answer: &T, text: impl Fn(&T) -> String) -> Result<()> {
    if client.json { output::json(answer) } else { output::line(text(answer)) }
}
