//! `queue peek`: the messages that wait, for a person to read.

use anyhow::Result;
use clap::{Args, value_parser};
use trifurca_model::{Kind, format_time, limits};
use ureq::http::Method;

use crate::api::json::{self, List, Waiting};
use crate::cli::admin::Named;
use crate::cli::client::Client;
use crate::cli::messages::{content, part};
use crate::cli::output::{self, row, table};

#[derive(Debug, Args)]
pub struct Peek {
    #[command(flatten)]
    named: Named,
    /// Pass over this many, in the order of delivery
    #[arg(long, value_name = "N", default_value_t = json::Peek::default().skip)]
    skip: u64,
    /// The most to print
    #[arg(long, value_name = "N", default_value_t = json::Peek::default().count)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(limits::PEEK_MESSAGES)))]
    count: u32,
}

impl Peek {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { named: Named { name }, skip, count } = self;
        let path = client.member(Kind::Queue, &name) + "/peek";
        let found: List<Waiting> = client.send(Method::POST, &path, &json::Peek { skip, count })?;
        if found.items.is_empty() && !client.target.json {
            let further = if skip > 0 { "further " } else { "" };
            output::note(format_args!("no {further}message waits in queue {name:?}"));
            return Ok(());
        }
        client.report(&found, |found| {
            let blocks = found.items.iter().zip(skip + 1..).map(|(it, place)| block(place, it));
            blocks.collect::<Vec<_>>().join("\n\n")
        })
    }
}

fn block(place: u64, waiting: &Waiting) -> String {
    let mut rows = vec![
        row!["message", place],
        row!["topic", part(&waiting.message, "topic").unwrap_or_default()],
        row!["published", format_time(waiting.published_at_ms)],
    ];
    rows.extend(waiting.due_at_ms.map(|due_at_ms| row!["due", format_time(due_at_ms)]));
    if waiting.delivery_count > 0 {
        rows.push(row!["deliveries", waiting.delivery_count]);
    }
    rows.extend(content(&waiting.message));
    table(rows)
}
