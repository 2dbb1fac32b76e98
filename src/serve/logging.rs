//! The log on standard error, and what a shard's panic does to the process.

use std::fmt::{self, Write};
use std::io::{self, IsTerminal};
use std::{panic, process, thread};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

/// How the name of a shard's thread starts.
pub const SHARD_THREAD: &str = "shard-";

/// Lines beyond these are dropped: a log that nobody reads must not stall a shard.
const WAITING_LINES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(level: LevelFilter, format: LogFormat) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(WAITING_LINES)
        .thread_name("log")
        .finish(io::stderr());
    let log =
        tracing_subscriber::fmt().with_target(false).with_max_level(level).with_writer(writer);
    match format {
        LogFormat::Text => log
            .with_ansi(io::stderr().is_terminal())
            .fmt_fields(debug_fn(write_field).delimited(" "))
            .init(),
        LogFormat::Json => log.json().flatten_event(true).with_thread_names(true).init(),
    }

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

fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    match field.name() {
        "message" => write!(OneLine(line), "{value:?}"),
        name => write!(OneLine(line), "{name}={value:?}"),
    }
}

/// Escapes what would let a client's text start a line of its own, or steer a terminal.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|it| match it {
            // The separators of lines and paragraphs, and the overrides of direction.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(self.0, "{}", it.escape_unicode())
            }
            _ if it.is_control() => write!(self.0, "{}", it.escape_debug()),
            _ => self.0.write_char(it),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_on_its_line() {
        let mut line = OneLine(String::new());
        line.write_str("é \"a\"\r\n\x1b[2J\u{85}\u{2028}").unwrap();
        assert_eq!(line.0, r#"é "a"\r\n\u{1b}[2J\u{85}\u{2028}"#);
    }
}
