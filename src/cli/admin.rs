//! The commands that several kinds of destination share, and the options of subscriptions.

use anyhow::{Error, Result};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::Value;
use trifurca_model::Kind;
use ureq::http::Method;

use super::client::Client;
use super::output::messages;
use super::{Exit, destinations};
use crate::api::json::{Changes, Destination, Discarded, NewSubscription, Update};

/// What is done to a destination that has filters.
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
    /// Change one while it runs
    Update {
        #[command(flatten)]
        named: Named,
        /// Add this filter; repeatable
        #[arg(long, value_name = "FILTER")]
        bind: Vec<String>,
        /// Remove this filter; repeatable
        #[arg(long, value_name = "FILTER")]
        unbind: Vec<String>,
        #[command(flatten)]
        changes: O::Update,
    },
    #[command(flatten)]
    Common(Common),
}

/// What is done to every kind of destination.
#[derive(Debug, Subcommand)]
pub enum Common {
    /// List them all
    List,
    /// Show one's settings and state
    Show(Named),
    /// Delete one, with all that it holds
    Delete(Named),
}

#[derive(Debug, Args)]
pub struct Named {
    /// Its name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub name: String,
}

/// The options of `create` for one kind of destination.
pub trait Options: Args {
    const KIND: Kind;

    /// The options of `update`, besides the filters.
    type Update: Args + std::fmt::Debug + Into<Changes>;

    /// The body that creates it.
    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize;
}

/// The fields whose flags were given. The others are null.
pub fn given<const N: usize>(all: [(&str, Value); N]) -> Changes {
    let given = all.into_iter().filter(|(_, value)| !value.is_null());
    given.map(|(field, value)| (field.to_owned(), value)).collect()
}

/// Nothing but its filters can change.
#[derive(Debug, Args)]
pub struct OnlyFilters {}

impl From<OnlyFilters> for Changes {
    fn from(_: OnlyFilters) -> Self {
        Self::new()
    }
}

#[derive(Debug, Args)]
pub struct SubscriptionOptions {}

impl Options for SubscriptionOptions {
    const KIND: Kind = Kind::Subscription;
    type Update = OnlyFilters;

    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize {
        NewSubscription { name, filters }
    }
}

impl<O: Options> Action<O> {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Create { named: Named { name }, bind, options } => {
                create(client, O::KIND, &options.into_body(name, bind))
            }
            Self::Update { named: Named { name }, bind, unbind, changes } => {
                let update = Update { bind, unbind, settings: changes.into() };
                if update.bind.is_empty() && update.unbind.is_empty() && update.settings.is_empty()
                {
                    return Err(nothing_to_change());
                }
                let updated =
                    client.send(Method::PATCH, &client.member(O::KIND, &name), &update)?;
                client.report(&updated, destinations::details)
            }
            Self::Common(action) => action.run(client, O::KIND),
        }
    }
}

/// A required group would say this too, but would list every flag in the usage.
pub fn nothing_to_change() -> Error {
    Exit::Usage.error("nothing to change; --help lists what can be")
}

pub fn create(client: &Client, kind: Kind, body: &impl Serialize) -> Result<()> {
    let new: Destination = client.send(Method::POST, &client.collection(kind), body)?;
    client.report(&new, |new| format!("created {kind} {:?}", new.name))
}

impl Common {
    pub fn run(self, client: &Client, kind: Kind) -> Result<()> {
        match self {
            Self::List => {
                let list = client.list(&client.collection(kind))?;
                client.report(&list, |list| destinations::overview(kind, &list.items))
            }
            Self::Show(Named { name }) => {
                let found = client.call(Method::GET, &client.member(kind, &name))?;
                client.report(&found, destinations::details)
            }
            Self::Delete(Named { name }) => {
                let deleted: Discarded =
                    client.call(Method::DELETE, &client.member(kind, &name))?;
                client.report(&deleted, |deleted| match deleted.discarded {
                    0 => format!("deleted {kind} {name:?}"),
                    count => format!("deleted {kind} {name:?} and {}", messages(count)),
                })
            }
        }
    }
}
