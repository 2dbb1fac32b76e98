//! `queue redrive`, in rounds that each fit well within the API's time limit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use trifurca_model::{Kind, QueueStats, Redriven};
use ureq::http::Method;

use crate::api::json;
use crate::cli::admin::Named;
use crate::cli::client::Client;
use crate::cli::output::{messages, progress_bar};

/// Rounds start small, since nothing tells how large the messages are, and double while they are
/// quicker than [`ROUND_TIME`].
const FIRST_ROUND: u64 = 32;
const ROUND_TIME: Duration = Duration::from_millis(500);

#[derive(Debug, Args)]
pub struct Redrive {
    #[command(flatten)]
    named: Named,
    /// Move its messages to this queue instead, be they dead letters or not
    #[arg(long, value_name = "QUEUE", value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
    /// The most to move [default: as many as wait now]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
}

impl Redrive {
    pub fn run(self, client: &Client) -> Result<()> {
        client.report(&self.move_all(client)?, |&Redriven { moved, kept }| {
            let moved = format!("moved {}", messages(moved));
            match (kept, &self.to) {
                (0, _) => moved,
                (_, Some(to)) => format!("{moved}; kept {kept}, as queue {to:?} is full"),
                (_, None) => format!("{moved}; kept {kept} whose queue is unknown, gone or full"),
            }
        })
    }

    fn move_all(&self, client: &Client) -> Result<Redriven> {
        let queue = client.member(Kind::Queue, &self.named.name);
        let stats: QueueStats = client.call(Method::GET, &queue)?;
        // Messages that die again and come back must not keep this going for ever.
        let most = (stats.ready + stats.delayed).clamp(1, self.count.unwrap_or(u64::MAX));
        let (path, bar) = (queue + "/redrive", progress_bar("moving", most));
        let (mut moved, mut round_size) = (0, FIRST_ROUND);
        loop {
            let (count, started_at) = (round_size.min(most - moved), Instant::now());
            let body = json::Redrive { to: self.to.clone(), count: Some(count) };
            let round: Redriven = match client.send(Method::POST, &path, &body) {
                failed @ Err(_) if moved > 0 => {
                    failed.with_context(|| format!("after moving {}", messages(moved)))?
                }
                answer => answer?,
            };
            moved += round.moved;
            bar.set_position(moved);
            if round.moved < count || moved >= most {
                // Each round passes the messages that the rounds before it have kept.
                return Ok(Redriven { moved, kept: round.kept });
            }
            round_size = if started_at.elapsed() < ROUND_TIME { count * 2 } else { count };
        }
    }
}
