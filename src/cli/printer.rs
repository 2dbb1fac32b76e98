//! Printing the messages of `consume`, and knowing when there are enough.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::output;
use crate::api::object::Object;

#[derive(Clone, Copy, Debug)]
enum Form {
    Raw,
    Escaped,
    Json,
}

/// Standard output, with the limits of `--count` and `--timeout`.
#[derive(Debug)]
pub struct Printer {
    form: Form,
    printed: u64,
    pub count: Option<u64>,
    pub deadline: Option<Instant>,
}

impl Printer {
    pub fn new(json: bool, count: Option<u64>, timeout: Option<Duration>) -> Self {
        let plain = if io::stdout().is_terminal() { Form::Escaped } else { Form::Raw };
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { form: if json { Form::Json } else { plain }, printed: 0, count, deadline }
    }

    /// Writes and flushes one message. `describe` gives all of it but the payload.
    pub fn print(&mut self, payload: Option<&[u8]>, describe: impl Fn() -> Object) -> Result<()> {
        match self.form {
            Form::Raw => output::line(payload.unwrap_or_default()),
            Form::Escaped => output::line(output::escape(payload.unwrap_or_default())),
            Form::Json => output::json(&describe().with_bytes("payload", payload)),
        }?;
        self.printed += 1;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.count == Some(self.printed)
    }

    /// Fails if fewer messages came than were asked for.
    pub fn finish(self) -> Result<()> {
        match self.count {
            Some(count) if !self.is_full() => {
                bail!("timed out after {} of {count} messages", self.printed)
            }
            _ => Ok(()),
        }
    }
}
