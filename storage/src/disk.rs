//! The narrow interface to a disk.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

/// Reads and writes start and end on multiples of this.
pub const BLOCK_BYTES: usize = 4096;

/// A path below the data directory. Never made from a user's text.
pub type FileName = Arc<str>;

/// What a copy takes of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The file.
    pub file: FileName,
    /// How much of it, a multiple of [`BLOCK_BYTES`]. That much is synced, and does not change.
    pub len: u64,
}

/// One thing for the disk to do. Operations in flight together may happen in any order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Makes an empty file and its directories, durably, in place of any file of that name.
    Create(FileName),
    /// Writes `data` and then zeros, `padded_len` bytes in all.
    Write {
        /// The file, which exists.
        file: FileName,
        /// A multiple of [`BLOCK_BYTES`].
        offset: u64,
        /// What to write.
        data: Bytes,
        /// A multiple of [`BLOCK_BYTES`].
        padded_len: usize,
        /// End only once these bytes are durable.
        sync: bool,
    },
    /// Makes what has been written to a file durable.
    Sync(FileName),
    /// Gets [`Output::Data`], which is short at the end of the file.
    Read {
        /// The file.
        file: FileName,
        /// A multiple of [`BLOCK_BYTES`].
        offset: u64,
        /// A multiple of [`BLOCK_BYTES`].
        len: usize,
    },
    /// Renames a file within its directory, durably.
    Rename {
        /// The old name.
        from: FileName,
        /// The new name.
        to: FileName,
    },
    /// Removes a file or a directory tree, if it exists. A power cut may undo this.
    Remove(FileName),
    /// Gets [`Output::Entries`], which is empty if there is no such directory.
    List(FileName),
}

/// What an [`Operation`] yields when it succeeds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Nothing.
    Done,
    /// The bytes read.
    Data(Vec<u8>),
    /// The names in a directory, each with its length.
    Entries(Vec<(String, u64)>),
}

impl Output {
    pub(crate) fn into_data(self) -> Vec<u8> {
        match self {
            Self::Data(data) => data,
            other => unreachable!("a read yielded {other:?}"),
        }
    }
}

/// A disk that runs one operation at a time, for recovery.
pub trait BlockingDisk {
    /// Runs `operation` to its end.
    fn run(&mut self, operation: Operation) -> io::Result<Output>;

    /// The names in `directory`, each with its length.
    fn list(&mut self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        match self.run(Operation::List(directory.into()))? {
            Output::Entries(entries) => Ok(entries),
            other => unreachable!("a listing yielded {other:?}"),
        }
    }
}

pub(crate) fn round_up(len: usize) -> usize {
    len.next_multiple_of(BLOCK_BYTES)
}
