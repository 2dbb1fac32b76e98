//! Refusing a data directory of another format before anything in it is touched.

use std::io::ErrorKind;

use trifurca_storage::{
    BLOCK_BYTES, BlockingDisk, Error, FORMAT_VERSION, Operation, Output, Survey,
};

use crate::layout;

/// The one name that every format has, whatever else it changes. Without it, the version is 1.
pub const FORMAT_FILE: &str = "format";

/// What it holds in a backup until all of that has arrived.
pub const UNFINISHED_BACKUP: &str = "unfinished backup\n";

/// In every format the file starts with this, the version and a newline.
const PREFIX: &str = "trifurca data format ";

/// What [`FORMAT_FILE`] holds in a directory of this release.
pub fn format_line() -> String {
    format!("{PREFIX}{FORMAT_VERSION}\n")
}

/// Fails unless this release can read the directory. It only reads, and only a block of each segment.
pub fn check_format(disk: &mut dyn BlockingDisk) -> Result<(), Error> {
    let file = FORMAT_FILE.into();
    match disk.run(Operation::Read { file, offset: 0, len: BLOCK_BYTES }) {
        Ok(Output::Data(bytes)) => check_line(&bytes)?,
        Ok(other) => unreachable!("a read yielded {other:?}"),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    // Each shard would notice its own lanes, but only after the others had written to theirs.
    let lanes = layout::lanes_on(disk)?.into_iter().map(layout::lane);
    let mut journals = lanes.chain([layout::CATALOG.into()]);
    journals.try_for_each(|directory| Survey::check_version(disk, &directory))
}

fn check_line(bytes: &[u8]) -> Result<(), Error> {
    let (text, file) = (String::from_utf8_lossy(bytes), FORMAT_FILE.into());
    let line = text.split_once('\n').and_then(|(line, _)| line.strip_prefix(PREFIX));
    match line.and_then(|version| version.parse().ok()) {
        Some(FORMAT_VERSION) => Ok(()),
        Some(version) => Err(Error::UnknownFormat { file, version }),
        None if text == UNFINISHED_BACKUP => Err(Error::UnfinishedBackup),
        None => Err(Error::NoFormat { file }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_line_is_agreed_with_later_formats() {
        assert!(check_line(format_line().as_bytes()).is_ok());
        let later = check_line(b"trifurca data format 12\n\xff whatever follows");
        assert!(matches!(later, Err(Error::UnknownFormat { version: 12, .. })));
        for garbled in [&b""[..], b"trifurca data format 1", b"trifurca data format x\n", b"1\n"] {
            assert!(matches!(check_line(garbled), Err(Error::NoFormat { .. })));
        }
    }
}
