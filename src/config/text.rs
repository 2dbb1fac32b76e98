//! Reading the small text files that an operator names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use trifurca_model::Password;

/// Whatever is longer was named by mistake, and may have no end.
const FILE_BYTES: u64 = 16 << 20;

/// The text of a file in UTF-8, or in the encoding that its byte order mark names.
pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    let invalid = |why: &str| io::Error::new(io::ErrorKind::InvalidData, why);
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > FILE_BYTES => Err(invalid("it is longer than 16 MiB")),
        (_, _, true) => Err(invalid("it is not text in UTF-8")),
        (text, _, false) => Ok(text.into_owned()),
    }
}

/// The one line of a file, without its line ending.
pub fn read_password(path: &Path) -> Result<Password> {
    let text = read(path).with_context(|| format!("cannot read the password file {path:?}"))?;
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(
        !password.is_empty() && !password.contains(['\r', '\n']),
        "the password file {path:?} must have one line, which is the password"
    );
    Ok(Password(password.into()))
}
