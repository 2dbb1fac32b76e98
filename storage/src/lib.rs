//! Durable bytes: journals with group commit, and the chunk files that partitions end up in.
//!
//! Nothing here touches a disk. Running code hands out [`Operation`]s and is told their
//! [`Output`]; recovery runs them one at a time through a [`BlockingDisk`]. So the same code runs
//! on direct I/O and on [`sim::SimDisk`]. `docs/storage.md` has the formats.

mod chunks;
mod damage;
mod disk;
mod draft;
mod error;
mod journal;
pub mod sim;

pub use chunks::{Chunk, ChunkFiles, ChunkProgress, FileNumber, Place, Purpose, Span};
pub use chunks::{ChunkSurvey, Stray};
pub use damage::{Damage, is_medium_error};
pub use disk::{BLOCK_BYTES, BlockingDisk, Extent, FileName, Operation, Output};
pub use draft::Draft;
pub use error::Error;
pub use journal::{Finding, Hole, Reach, Survey};
pub use journal::{
    Journal, JournalConfig, JournalTicket, Location, Position, Scan, Scanned, SegmentId, Snapshot,
    Usage,
};

/// The version of everything in a data directory, the records that the engine writes included.
pub const FORMAT_VERSION: u32 = 1;

fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}
