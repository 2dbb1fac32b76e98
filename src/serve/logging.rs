//! The log on standard error, and what a shard's panic does to the process.

use std::io::{self, IsTerminal};
use std::{panic, process, thread};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// How the name of a shard's thread starts.
pub const SHARD_THREAD: &str = "shard-";

/// Lines beyond these are dropped: a log that nobody reads must not stall a shard.
const WAITING_LINES: usize = 4096;

pub fn start(level: LevelFilter) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(WAITING_LINES)
        .thread_name("log")
        .finish(io::stderr());
    let format = tracing_subscriber::fmt().with_target(false).with_ansi(io::stderr().is_terminal());
    format.with_max_level(level).with_writer(writer).init();

    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        // The other shards would wait for this one for ever. What was acknowledged is on disk.
        if thread::current().name().is_some_and(|name| name.starts_with(SHARD_THREAD)) {
            crate::cli::note(format_args!("error: a shard has met a bug, so the broker stops"));
            process::abort();
        }
    }));
    guard
}
