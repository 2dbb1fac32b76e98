//! Reading the small text files that an operator names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

/// Whatever is longer was named by mistake, and may have no end.
const FILE_BYTES: u64 = 16 << 20;

pub fn read(path: &Path) -> io::Result<String> {
    decode(File::open(path)?)
}

/// Text in UTF-8, or in the encoding that its byte order mark names.
pub fn decode(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    let invalid = |why: &str| io::Error::new(io::ErrorKind::InvalidData, why);
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > FILE_BYTES => Err(invalid("it is longer than 16 MiB")),
        (_, _, true) => Err(invalid("it is not text in UTF-8")),
        (text, _, false) => Ok(text.into_owned()),
    }
}

pub fn read_password(path: &Path) -> Result<String> {
    let text = read(path).with_context(|| format!("cannot read the password file {path:?}"))?;
    let wrong = || format!("the password file {path:?} must have one line, which is the password");
    Ok(only_line(&text).with_context(wrong)?.into())
}

/// The text without its line ending, unless it is empty or has several lines.
pub fn only_line(text: &str) -> Option<&str> {
    Some(text.trim_end_matches(['\r', '\n']))
        .filter(|it| !it.is_empty() && !it.contains(['\r', '\n']))
}
