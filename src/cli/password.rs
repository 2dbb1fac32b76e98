//! Reading a password from where a process list does not show it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use trifurca_model::Password;

use super::output::escape;

/// The most that MQTT can carry.
const MOST_BYTES: u64 = u16::MAX as u64;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The first line of a file, or for `-` of standard input.
pub fn read(path: &Path) -> Result<Password> {
    if path == "-" {
        return first_line(io::stdin().lock())
            .context("cannot read a password from standard input");
    }
    let file = File::open(path).map_err(Into::into);
    file.and_then(|file| first_line(BufReader::new(file)))
        .with_context(|| format!("cannot read a password from {path:?}"))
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

fn first_line(input: impl BufRead) -> Result<Password> {
    let mut line = Vec::new();
    input.take(MOST_BYTES + 1).read_until(b'\n', &mut line)?;
    ensure!(line.len() as u64 <= MOST_BYTES, "its first line is over {MOST_BYTES} bytes");
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    ensure!(!line.is_empty(), "its first line is empty");
    Ok(Password(line.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for text in [" p w ", " p w \n", "\u{feff} p w \r\n", " p w \nmore"] {
            assert_eq!(first_line(text.as_bytes()).unwrap().0, b" p w ");
        }
        assert!(
            ["", "\n", &"x".repeat(70_000)].iter().all(|it| first_line(it.as_bytes()).is_err())
        );
    }
}
