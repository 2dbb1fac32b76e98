//! `session`: what the broker keeps for MQTT clients, connected or not.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use serde_json::Value;
use ureq::http::Method;

use super::client::Client;
use super::output::{headed, listed, or_dash, row, table};
use crate::api::json::{ClientSession, List};
use crate::units::duration;

pub const SESSIONS: &str = "sessions";

#[derive(Debug, Subcommand)]
pub enum Action {
    /// List them all
    List,
    /// Show one's subscriptions and backlog
    Show(Which),
    /// Discard one with its subscriptions and messages, and disconnect its client
    Delete(Which),
}

#[derive(Debug, Args)]
pub struct Which {
    /// Its client id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    client_id: String,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List => client.report(&client.list(&client.within(SESSIONS))?, overview),
            Self::Show(Which { client_id }) => client
                .report(&client.call(Method::GET, &client.item(SESSIONS, &client_id))?, details),
            Self::Delete(Which { client_id }) => {
                let deleted: Value =
                    client.call(Method::DELETE, &client.item(SESSIONS, &client_id))?;
                client.report(&deleted, |_| format!("deleted the session of client {client_id:?}"))
            }
        }
    }
}

fn overview(all: &List<ClientSession>) -> String {
    let rows = all.items.iter().map(|it| {
        let (user, connection) = (or_dash(it.user.as_ref()), or_dash(it.connection.as_ref()));
        row![it.client_id, user, connection, expiry(it), it.subscriptions.len(), it.backlog]
    });
    headed("CLIENT-ID USER CONNECTION EXPIRY SUBSCRIPTIONS BACKLOG", rows)
}

fn details(it: &ClientSession) -> String {
    let mut rows = vec![
        row!["client id", it.client_id],
        row!["user", or_dash(it.user.as_ref())],
        row!["connection", or_dash(it.connection.as_ref())],
        row!["expiry", expiry(it)],
        row!["backlog", it.backlog],
    ];
    let subscriptions = it.subscriptions.iter().map(|it| format!("{} (QoS {})", it.source, it.qos));
    rows.extend(listed("subscriptions", subscriptions));
    table(rows)
}

fn expiry(session: &ClientSession) -> String {
    match session.expiry_s {
        u32::MAX => "never".to_owned(),
        seconds => duration(u64::from(seconds) * 1000),
    }
}
