//! The log on standard error.

use std::fmt::{self, Write};
use std::io::{self, IsTerminal};
use std::thread;
use std::time::SystemTime;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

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
    guard
}

/// An error of the current thread as the log would write it.
pub fn error_line(format: LogFormat, message: &str) -> String {
    let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let line = match format {
        LogFormat::Text => {
            let mut line = OneLine(format!("{timestamp} ERROR "));
            line.write_str(message).expect("a string takes everything");
            line.0
        }
        LogFormat::Json => serde_json::json!({
            "timestamp": timestamp,
            "level": "ERROR",
            "message": message,
            "threadName": thread::current().name(),
        })
        .to_string(),
    };
    line + "\n"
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
