//! `replay` and `replay-log`.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use signal_hook::consts::SIGINT;
use trifurca_model::{Kind, Refusal, ReplayProgress, ReplayStart, ReplayState, format_time};
use ureq::http::Method;

use super::client::Client;
use super::output::{self, messages, progress_bar, row, table};
use crate::api::SEARCH_TIME;
use crate::api::json::{Discarded, NewReplay, NewReplayLog, ReplayLog};
use crate::units;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The status with which a shell reports that Ctrl-C has ended a command.
const INTERRUPTED: u8 = 128 + SIGINT as u8;

#[derive(Debug, Args)]
pub struct Replay {
    /// The queue that gets the messages that its filters match
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    queue: String,
    /// Where to start: beginning, a time such as 2026-01-31T09:30:00Z, a duration such as 2h, or
    /// a message id [default: start nothing, and follow the queue's replay]
    #[arg(long, value_name = "WHEN", value_parser = parse_start)]
    from: Option<String>,
    /// Read this stream instead of the replay log
    #[arg(long, value_name = "NAME", requires = "from")]
    stream: Option<String>,
    /// Do not wait for the replay to end
    #[arg(long)]
    detach: bool,
    /// Stop the queue's replay; what it has resent stays
    #[arg(long, conflicts_with_all = ["from", "stream", "detach"])]
    cancel: bool,
}

/// Checks a start, which the broker then reads for itself.
pub fn parse_start(text: &str) -> Result<String, Refusal> {
    text.parse::<ReplayStart>().map(|_| text.to_owned())
}

impl Replay {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let Self { queue, from, stream, detach, cancel } = self;
        let path = client.member(Kind::Queue, &queue) + "/replay";
        let mut progress: ReplayProgress = match from {
            Some(from) => {
                client.send_patiently(SEARCH_TIME, Method::POST, &path, &NewReplay { from, stream })
            }
            None => client.call(if cancel { Method::DELETE } else { Method::GET }, &path),
        }?;
        if !(detach || cancel) {
            let Some(last) = follow(client, &path, progress)? else {
                output::note("the replay goes on; `trifurca replay QUEUE --cancel` stops it");
                return Ok(ExitCode::from(INTERRUPTED));
            };
            if last.state != ReplayState::Done {
                bail!("the replay into queue {queue:?} {}", describe(&last));
            }
            progress = last;
        }
        let text = |it: &_| format!("the replay into queue {queue:?} {}", describe(it));
        client.report(&progress, |it| output::escape(text(it))).map(|()| ExitCode::SUCCESS)
    }
}

/// Shows progress until the replay ends, or else until Ctrl-C, which gives `None`.
fn follow(client: &Client, path: &str, mut last: ReplayProgress) -> Result<Option<ReplayProgress>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, interrupted.clone()).context("cannot catch Ctrl-C")?;
    let bar = progress_bar("replaying", last.total);
    while last.state == ReplayState::Running {
        bar.set_length(last.total);
        bar.set_message(format!("{} resent", last.resent));
        bar.set_position(last.scanned);
        std::thread::sleep(POLL_INTERVAL);
        let answer = client.call(Method::GET, path);
        if interrupted.load(Ordering::Relaxed) {
            return Ok(None);
        }
        last = answer?;
    }
    Ok(Some(last))
}

/// Completes a sentence about a replay.
pub fn describe(progress: &ReplayProgress) -> String {
    let ReplayProgress { state, scanned, total, resent, error } = progress;
    let resent = format!("{} resent", messages(*resent));
    match state {
        ReplayState::Running => format!("is running: {scanned} of {total} read, {resent}"),
        ReplayState::Done => format!("is done: {resent}"),
        ReplayState::Cancelled => format!("was cancelled with {resent}"),
        ReplayState::Failed => {
            format!("has failed with {resent}: {}", error.as_deref().unwrap_or_default())
        }
    }
}

#[derive(Debug, Subcommand)]
pub enum LogAction {
    /// Start keeping every guaranteed message of the namespace, or change how much is kept
    Set {
        /// The size beyond which the oldest messages are trimmed, such as 10GiB
        #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
        max_bytes: u64,
    },
    /// Show its size and how far back it reaches
    Show,
    /// Delete it, with its messages
    Delete,
}

impl LogAction {
    pub fn run(self, client: &Client) -> Result<()> {
        let path = client.collection(Kind::ReplayLog);
        let log = match self {
            Self::Set { max_bytes } => client.send(Method::PUT, &path, &NewReplayLog { max_bytes }),
            Self::Show => client.call(Method::GET, &path),
            Self::Delete => {
                let deleted: Discarded = client.call(Method::DELETE, &path)?;
                return client.report(&deleted, |_| "deleted the replay log".to_owned());
            }
        }?;
        client.report(&log, |ReplayLog { settings, stats }| {
            table([
                row!["max bytes", units::exact_bytes(settings.max_bytes)],
                row!["bytes", units::rounded_bytes(stats.bytes)],
                row!["messages", stats.end_offset.0.saturating_sub(stats.start_offset.0)],
                row!["since", stats.complete_since_ms.map_or("its creation".into(), format_time)],
            ])
        })
    }
}
