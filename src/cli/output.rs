//! Writing to the user, so that other people's text cannot steer a terminal.

use std::fmt;
use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// The cells of a [`table`].
pub type Rows = Vec<Vec<String>>;

/// Nobody reads standard output any more.
#[derive(Debug)]
pub struct StdoutClosed;

impl fmt::Display for StdoutClosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for StdoutClosed {}

/// Writes `bytes` and a newline to standard output, and flushes them.
pub fn line(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(&[bytes.as_ref(), b"\n"].concat()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(StdoutClosed.into()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes one line to standard error.
pub fn note(text: impl fmt::Display) {
    // There is no other place to report a failure to.
    let _ = io::stderr().write_all((escape(text.to_string()) + "\n").as_bytes());
}

/// Writes `value` as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    line(harmless(&serde_json::to_string(value)?))
}

/// Writes `value` as JSON for people to read and edit.
pub fn indented_json(value: &impl Serialize) -> Result<()> {
    line(harmless(&serde_json::to_string_pretty(value)?))
}

/// JSON itself requires escapes only below U+0020, so a newline in it is one of its layout.
fn harmless(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        if steers(c) && c != '\n' {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

/// A variant's name in the API, which is also its name as a flag's value.
pub fn spelled(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().expect("the variant has no fields").to_owned()
}

/// A count of messages, in words.
pub fn messages(count: u64) -> String {
    format!("{count} message{}", if count == 1 { "" } else { "s" })
}

/// A line on standard error that is drawn only on a terminal, and goes when it is dropped.
pub fn progress_bar(doing: &'static str, total: u64) -> ProgressBar {
    let template = "{prefix} {bar:20.cyan/dim} {human_pos} of {human_len}  {wide_msg}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style.progress_chars("━╸─"))
        .with_prefix(doing)
        .with_finish(ProgressFinish::AndClear)
}

/// Spells out control characters, and bytes that are not UTF-8.
pub fn escape(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            if steers(c) {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Whether `c` is a control character, breaks a line, or overrides the direction of text.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Lines up rows of cells in columns.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.iter().map(escape).collect()).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let pad = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.width());
    let lines = rows.iter().map(|row| row.iter().zip(&widths).map(pad).collect::<Vec<_>>());
    lines.map(|cells| cells.join("  ").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// A [`table`] under `head`, which has a word for each column.
pub fn headed(head: &str, rows: impl Iterator<Item = Vec<String>>) -> String {
    table(std::iter::once(head.split(' ').map(String::from).collect()).chain(rows))
}

/// A row for [`table`], of anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// A row for each value, with `label` on the first.
pub fn listed(label: &str, values: impl Iterator<Item = String>) -> Rows {
    values.enumerate().map(|(index, it)| row![if index == 0 { label } else { "" }, it]).collect()
}

/// A row for each label that has a value.
pub fn set_only<const N: usize>(all: [(&str, Option<String>); N]) -> Rows {
    all.into_iter().filter_map(|(label, value)| Some(row![label, value?])).collect()
}

/// A value for [`set_only`].
pub fn flag(is_set: bool) -> Option<String> {
    is_set.then(|| yes_no(true))
}

pub fn yes_no(value: bool) -> String {
    if value { "yes" } else { "no" }.to_owned()
}

/// A cell that may have no value.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A cell with any number of values.
pub fn joined<'a>(values: impl IntoIterator<Item = &'a String>) -> String {
    let values: Vec<_> = values.into_iter().map(String::as_str).collect();
    or_dash((!values.is_empty()).then(|| values.join(", ")))
}
