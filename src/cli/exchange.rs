//! `exchange`, and the bindings that lead from an exchange to a queue, a stream or another exchange.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::Value;
use trifurca_model::{ExchangeType, Kind};
use ureq::http::Method;

use super::admin::{self, Common, Named};
use super::client::Client;
use super::{destinations, one_of};
use crate::api::json::{NewBinding, NewExchange};

#[derive(Debug, Subcommand)]
pub enum Action {
    /// Create one
    Create {
        #[command(flatten)]
        named: Named,
        /// How it matches messages to its bindings [default: direct]
        #[arg(long = "type", value_name = "TYPE")]
        #[arg(value_parser = one_of(&ExchangeType::ALL, ExchangeType::name))]
        kind: Option<ExchangeType>,
        /// Let it and its bindings go when the broker stops
        #[arg(long)]
        temporary: bool,
        /// Delete it when the last binding from it goes
        #[arg(long)]
        auto_delete: bool,
        /// Let only other exchanges and dead-lettering feed it
        #[arg(long)]
        internal: bool,
        /// Pass what matches no binding on to this exchange
        #[arg(long, value_name = "EXCHANGE")]
        alternate: Option<String>,
    },
    #[command(flatten)]
    Common(Common),
    #[command(flatten)]
    Binding(Binding),
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Create { named, kind, temporary, auto_delete, internal, alternate } => {
                let new = NewExchange {
                    name: named.name,
                    kind,
                    durable: Some(!temporary),
                    auto_delete: Some(auto_delete),
                    internal: Some(internal),
                    alternate,
                };
                admin::create(client, Kind::Exchange, &new)
            }
            Self::Common(action) => action.run(client, Kind::Exchange),
            Self::Binding(action) => action.run(client, Kind::Exchange),
        }
    }
}

#[derive(Debug, Subcommand)]
pub enum Binding {
    /// Have an exchange route messages to one
    Bind(Terms),
    /// Remove the binding with exactly these terms
    Unbind(Terms),
}

#[derive(Debug, Args)]
pub struct Terms {
    #[command(flatten)]
    named: Named,
    /// The exchange that the messages come from
    #[arg(long, value_name = "SOURCE")]
    exchange: String,
    /// What a direct or topic exchange matches, as in AMQP: a.b or a.*.#
    #[arg(long)]
    key: Option<String>,
    /// What a headers exchange matches; NAME:=JSON for an integer, a boolean or null; repeatable
    #[arg(long = "argument", value_name = "NAME=TEXT", value_parser = parse_argument)]
    arguments: Vec<(String, Value)>,
}

impl Binding {
    pub fn run(self, client: &Client, kind: Kind) -> Result<()> {
        let (verb, Terms { named, exchange, key, arguments }) = match self {
            Self::Bind(terms) => ("bind", terms),
            Self::Unbind(terms) => ("unbind", terms),
        };
        let (key, arguments) = (key.unwrap_or_default(), arguments.into_iter().collect());
        let path = format!("{}/{verb}", client.member(kind, &named.name));
        let bound = client.send(Method::POST, &path, &NewBinding { exchange, key, arguments })?;
        client.report(&bound, destinations::details)
    }
}

fn parse_argument(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=TEXT or NAME:=JSON")?;
    Ok(match name.strip_suffix(':') {
        Some(name) => (name.into(), value.parse().or(Err("what follows := is not JSON"))?),
        None => (name.into(), value.into()),
    })
}
