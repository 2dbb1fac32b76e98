//! `stream`: the commands that only streams have.

mod options;
mod peek;
pub mod tables;

use anyhow::Result;
use clap::{Args, Subcommand};
use trifurca_model::{Kind, format_time};
use ureq::http::Method;

use super::admin::{self, Named};
use super::client::Client;
use super::exchange::Binding;
use super::output::{self, headed, or_dash, row};
use crate::api::json::{List, Locate, Located, Partitions, Trim, Trimmed};
use crate::place::Place;

/// The help of an argument that is a [`Place`], which follows `lead`.
pub fn place_help(lead: &str) -> String {
    format!(
        "{lead}: beginning, end, an offset, a time such as 2026-01-31T09:30:00Z, or how long ago, \
         such as 2h"
    )
}

#[derive(Debug, Args)]
pub struct Chosen {
    /// Only this partition, counted from 0; repeatable [default: all]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    partition: Vec<u32>,
}

impl From<Chosen> for Partitions {
    fn from(Chosen { partition }: Chosen) -> Self {
        (!partition.is_empty()).then(|| partition.into_iter().collect())
    }
}

#[derive(Debug, Subcommand)]
pub enum Action {
    #[command(flatten)]
    Common(Box<admin::Action<options::Create>>),
    #[command(flatten)]
    Binding(Binding),
    /// Print a few records of one partition
    Peek(peek::Peek),
    /// Print the offset that each partition of one has at a time
    Offsets {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_name = "PLACE", help = place_help("What to look up"))]
        at: Place,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// Delete the oldest records of one, or all of them
    Trim {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_name = "PLACE", help = place_help("Delete what lies before this"))]
        before: Place,
        #[command(flatten)]
        chosen: Chosen,
        /// Print what would go, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Common(action) => action.run(client),
            Self::Binding(action) => action.run(client, Kind::Stream),
            Self::Peek(peek) => peek.run(client),
            Self::Offsets { named, at, chosen } => {
                let path = client.member(Kind::Stream, &named.name) + "/offsets";
                let body = Locate { at, partitions: chosen.into() };
                client.report(&client.send(Method::POST, &path, &body)?, offsets)
            }
            Self::Trim { named, before, chosen, dry_run } => {
                let path = client.member(Kind::Stream, &named.name) + "/trim";
                let body = Trim { before, partitions: chosen.into(), dry_run };
                client.report(&client.send(Method::POST, &path, &body)?, starts)?;
                if dry_run {
                    output::note("this was a dry run: nothing is deleted");
                }
                Ok(())
            }
        }
    }
}

fn offsets(all: &List<Located>) -> String {
    let rows = all.items.iter().map(|it| {
        let time = it.timestamp_ms.and_then(|ms| ms.try_into().ok()).map(format_time);
        row![it.partition, it.offset, or_dash(time)]
    });
    headed("PARTITION OFFSET TIME", rows)
}

fn starts(all: &List<Trimmed>) -> String {
    let rows = (all.items.iter())
        .map(|it| row![it.partition, it.from, it.to, it.to.0.saturating_sub(it.from.0)]);
    headed("PARTITION FROM TO DELETED", rows)
}
