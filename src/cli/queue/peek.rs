//! `queue peek`: the messages that wait, for a person to read.

use anyhow::Result;
use clap::{Args, value_parser};
use trifurca_model::{Header, Kind, format_time, limits};
use ureq::http::Method;

use crate::api::json::{self, List, Waiting};
use crate::cli::admin::Named;
use crate::cli::output::{self, escape, row, table};
use crate::cli::target::Client;

/// How much is shown of a header's name, and of anything else.
const NAME_BYTES: usize = 60;
const VALUE_BYTES: usize = 1000;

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
        if found.items.is_empty() && !client.json {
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
    let part = |name| excerpt(&waiting.message.bytes(name).unwrap_or_default(), VALUE_BYTES);
    let mut rows = vec![
        row!["message", place],
        row!["topic", part("topic")],
        row!["published", format_time(waiting.published_at_ms)],
    ];
    rows.extend(waiting.due_at_ms.map(|due_at_ms| row!["due", format_time(due_at_ms)]));
    if waiting.delivery_count > 0 {
        rows.push(row!["deliveries", waiting.delivery_count]);
    }
    rows.extend(waiting.message.headers().map(|Header { name, value }| {
        let value = excerpt(&value.unwrap_or_default(), VALUE_BYTES);
        row!["header", format!("{}: {value}", excerpt(&name, NAME_BYTES))]
    }));
    rows.push(row!["payload", part("payload")]);
    table(rows)
}

fn excerpt(bytes: &[u8], most: usize) -> String {
    if bytes.len() <= most {
        return escape(bytes);
    }
    let end = str::from_utf8(bytes).map_or(most, |text| text.floor_char_boundary(most));
    format!("{}... ({} bytes)", escape(&bytes[..end]), bytes.len())
}
