//! Damage as a finding rather than an error, and reading a disk that has bad sectors.

use std::io;

use crate::disk::round_up;
use crate::{BLOCK_BYTES, BlockingDisk, FileName, Operation};

/// Linux's EIO, EBADMSG and EUCLEAN: the device or the file system cannot produce the bytes.
const MEDIUM_ERRORS: [i32; 3] = [5, 74, 117];

/// A place where the stored bytes are not those that were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Below the data directory.
    pub file: FileName,
    /// Where it starts.
    pub offset: u64,
    /// How far it reaches, if that is known.
    pub bytes: Option<u64>,
    /// What is wrong there.
    pub problem: String,
}

impl Damage {
    /// Damage of `bytes` from `offset` on.
    pub fn new(file: FileName, offset: u64, bytes: Option<u64>, problem: impl ToString) -> Self {
        Self { file, offset, bytes, problem: problem.to_string() }
    }
}

pub(crate) const UNREADABLE: &str = "the disk cannot read this block";

/// What could be read of a file.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// Short at the end of the file, and with zeros for the blocks that cannot be read.
    pub bytes: Vec<u8>,
    /// Where the first of those is in the file.
    pub unreadable: Option<u64>,
}

/// Reads `len` bytes, block by block if need be. An error that says nothing of the data, such as a
/// denied permission, stays an error: a repair must not take it for a loss.
pub(crate) fn read(
    disk: &mut dyn BlockingDisk,
    file: &FileName,
    offset: u64,
    len: usize,
) -> io::Result<Reading> {
    let mut attempt =
        |offset, len| match disk.run(Operation::Read { file: file.clone(), offset, len }) {
            Ok(output) => Ok(Some(output.into_data())),
            Err(error) if is_medium_error(&error) => Ok(None),
            Err(error) => Err(error),
        };
    let len = round_up(len.max(1));
    if let Some(bytes) = attempt(offset, len)? {
        return Ok(Reading { bytes, unreadable: None });
    }
    let mut reading = Reading::default();
    for at in (offset..offset + len as u64).step_by(BLOCK_BYTES) {
        reading.bytes.extend(attempt(at, BLOCK_BYTES)?.unwrap_or_else(|| {
            reading.unreadable.get_or_insert(at);
            vec![0; BLOCK_BYTES]
        }));
    }
    Ok(reading)
}

/// Whether `error` is the disk's own word that the bytes are gone.
pub fn is_medium_error(error: &io::Error) -> bool {
    error.raw_os_error().is_some_and(|code| MEDIUM_ERRORS.contains(&code))
}
