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
        "{file} is damaged at byte {offset}: {problem}; `trifurca check` lists all damage, \
         and `trifurca repair` salvages the rest if there is no backup to restore"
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
    /// The file that states the format's version does not.
    #[error(
        "the file {file:?} states no format version; if you know the directory to be whole and of \
         version {FORMAT_VERSION}, remove that file"
    )]
    NoFormat {
        /// The file, below the data directory.
        file: FileName,
    },
    /// The directory is a copy that lacks an unknown part.
    #[error("it is a backup that was not finished; use another, or take a new one")]
    UnfinishedBackup,
    /// A repair has replaced some of its files and not all.
    #[error("a repair was interrupted; run `trifurca repair` to finish it")]
    UnfinishedRepair,
    /// A repair has read the same bytes twice, and they were not the same.
    #[error("{file} reads differently each time; copy the directory to a sound disk first")]
    Unsteady {
        /// The file, below the data directory.
        file: FileName,
    },
}

impl Error {
    /// Damage in `file` at `offset`.
    pub fn damaged(file: FileName, offset: impl Into<u64>, problem: impl ToString) -> Self {
        Self::Damaged { file, offset: offset.into(), problem: problem.to_string() }
    }
}
