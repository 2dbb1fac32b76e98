//! `stream peek`: a few records of one partition, for a person to read.

use anyhow::Result;
use clap::{Args, value_parser};
use trifurca_model::{Kind, format_time};
use ureq::http::Method;

use crate::api::json::{Record, Records};
use crate::cli::admin::Named;
use crate::cli::client::{Client, with_query};
use crate::cli::messages::{content, part};
use crate::cli::output::{self, set_only, table};

#[derive(Debug, Args)]
pub struct Peek {
    #[command(flatten)]
    named: Named,
    /// The partition, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    partition: u32,
    /// The first to print [default: print the newest]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// The most to print
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    count: u64,
}

impl Peek {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { named: Named { name }, partition, offset, count } = self;
        let query =
            [("partition", Some(partition.into())), ("offset", offset), ("count", Some(count))];
        let query = query.map(|(name, value)| (name, value.map(|value| value.to_string())));
        let path = with_query(&(client.member(Kind::Stream, &name) + "/records"), query);
        let found: Records = client.call(Method::GET, &path)?;
        if found.items.is_empty() && !client.target.json {
            let Records { start_offset, end_offset, .. } = found;
            output::note(format_args!(
                "no record is there: partition {partition} starts at {start_offset} and ends at \
                 {end_offset}"
            ));
            return Ok(());
        }
        client
            .report(&found, |found| found.items.iter().map(block).collect::<Vec<_>>().join("\n\n"))
    }
}

fn block(Record { offset, timestamp_ms, message, .. }: &Record) -> String {
    let mut rows = set_only([
        ("offset", Some(offset.to_string())),
        ("topic", part(message, "topic")),
        ("time", timestamp_ms.and_then(|ms| ms.try_into().ok()).map(format_time)),
        ("key", part(message, "key")),
    ]);
    rows.extend(content(message));
    table(rows)
}
