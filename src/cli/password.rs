//! Reading a password from where a process list does not show it.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use trifurca_model::Password;

use super::output::escape;
use crate::config::text;

/// The most that MQTT can carry.
const MOST_BYTES: u64 = u16::MAX as u64;

/// The one line of a file, or for `-` the first of standard input, which leaves the rest to be a
/// payload.
pub fn read(path: &Path) -> Result<Password> {
    if path != "-" {
        return text::read_password(path).map(|line| Password(line.into()));
    }
    let mut line = String::new();
    let read = io::stdin().lock().take(MOST_BYTES + 1).read_line(&mut line);
    read.context("cannot read a password from standard input")?;
    let password = line.trim_end_matches(['\r', '\n']);
    ensure!(
        (1..=MOST_BYTES).contains(&(password.len() as u64)),
        "the first line of standard input must be a password of 1 to {MOST_BYTES} bytes"
    );
    Ok(Password(password.into()))
}

/// Whether there is a person to [`ask`].
pub fn can_ask() -> bool {
    io::stderr().is_terminal()
}

/// Asks on the terminal, with no echo.
pub fn ask(question: &str) -> Result<Password> {
    let typed = rpassword::prompt_password(escape(question) + ": ");
    Ok(Password(typed.context("cannot ask for a password on the terminal")?.into_bytes()))
}
