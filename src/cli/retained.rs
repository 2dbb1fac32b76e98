//! `retained`: the message that each topic keeps for later MQTT subscribers.

use anyhow::Result;
use clap::{ArgGroup, Subcommand};
use trifurca_model::{TopicError, dotted, format_time};
use ureq::http::Method;

use super::client::{Client, with_query};
use super::messages::preview;
use super::output::{headed, messages, row};
use crate::api::json::{Discarded, List, Retained};
use crate::units::rounded_bytes;

#[derive(Debug, Subcommand)]
pub enum Action {
    /// List them, with the start of each payload
    List {
        /// Only those whose topics match, as a/+/# or a.*.# [default: all]
        #[arg(value_parser = checked_filter)]
        filter: Option<String>,
    },
    /// Remove them
    #[command(group(ArgGroup::new("which").required(true)))]
    Clear {
        /// Those whose topics match, as a/+/# or a.*.#
        #[arg(group = "which", value_parser = checked_filter)]
        filter: Option<String>,
        /// All of the namespace
        #[arg(long, group = "which")]
        all: bool,
    },
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        let path = |filter| with_query(&client.within("retained"), [("filter", filter)]);
        match self {
            Self::List { filter } => client.report(&client.list(&path(filter))?, overview),
            Self::Clear { filter, .. } => {
                let cleared: Discarded = client.call(Method::DELETE, &path(filter))?;
                client.report(&cleared, |it| format!("removed {}", messages(it.discarded)))
            }
        }
    }
}

/// Checks a filter, which the broker then reads for itself.
fn checked_filter(text: &str) -> Result<String, TopicError> {
    dotted::typed_filter(text).map(|_| text.to_owned())
}

fn overview(all: &List<Retained>) -> String {
    let rows = all.items.iter().map(|it| {
        let (size, published) = (rounded_bytes(it.size), format_time(it.published_at_ms));
        row![it.topic, size, published, preview(&it.preview, it.size)]
    });
    headed("TOPIC SIZE PUBLISHED PAYLOAD", rows)
}
