//! What can go wrong with stored data.

use std::io;

use crate::{FORMAT_VERSION, FileName};

/// A failure that the broker cannot carry on from. A failed sync in particular is never retried:
/// the kernel may have dropped the data and would report the second try as a success.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The disk failed an operation.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Data that was acknowledged is not as it was written.
    #[error(
        "{file} is damaged at byte {offset}: {problem}; restore the data directory from a backup"
    )]
    Damaged {
        /// The file, below the data directory.
        file: FileName,
        /// Where the damaged commit, record or chunk starts.
        offset: u64,
        /// What is wrong there.
        problem: String,
    },
    /// The data was written by a later release.
    #[error(
        "{file} has format version {version}, and this release reads version {FORMAT_VERSION}; \
         run the release that wrote it"
    )]
    UnknownFormat {
        /// The file, below the data directory.
        file: FileName,
        /// Its version.
        version: u32,
    },
}

impl Error {
    /// Damage in `file` at `offset`.
    pub fn damaged(file: FileName, offset: impl Into<u64>, problem: impl ToString) -> Self {
        Self::Damaged { file, offset: offset.into(), problem: problem.to_string() }
    }
}
