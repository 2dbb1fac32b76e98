//! Printing the messages of `consume`, and knowing when there are enough.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};
use trifurca_model::Header;

use super::output;

/// A JSON object in the making.
#[derive(Debug, Default)]
pub struct Object(Map<String, Value>);

impl Object {
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    /// Adds text or null under `name`, and anything else under `NAME_base64`.
    pub fn with_bytes(self, name: &str, bytes: Option<&[u8]>) -> Self {
        match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)).transpose() {
            Ok(text) => self.with(name, text),
            Err(bytes) => self.with(&format!("{name}_base64"), STANDARD.encode(bytes)),
        }
    }

    /// Adds them as a list, since names may repeat.
    pub fn with_headers<'a>(self, headers: impl IntoIterator<Item = Header<'a>>) -> Self {
        let pair = |Header { name, value }: Header<'_>| {
            Self::default().with_bytes("name", Some(&name)).with_bytes("value", value.as_deref()).0
        };
        self.with("headers", headers.into_iter().map(pair).collect::<Vec<_>>())
    }
}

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
            Form::Json => output::json(&describe().with_bytes("payload", payload).0),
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
