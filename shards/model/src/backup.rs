//! Taking a copy of a running broker's files.

use crate::ShardId;

/// Names a backup from its beginning to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BackupId(pub u64);

/// The steps of a backup. Each names the [`AdminReply`](crate::AdminReply) that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackupStep {
    /// Fixes what the copy holds, and gets `Backup`.
    Begin,
    /// Gets `BackupBytes`: the next part of this shard's files, which is never more than the rest
    /// of one file. It is refused until the last one has been answered.
    Read(BackupId, ShardId),
    /// Lets go of what has not been read, and gets `Done`. So does [`Backup::PATIENCE_MS`] without
    /// a read.
    End(BackupId),
}

/// Files from which a broker starts as it would after a power cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    /// Its name in the further steps.
    pub id: BackupId,
    /// Each shard's are in the order in which it reads them.
    pub files: Vec<BackupFile>,
}

impl Backup {
    /// For how long its files are kept when nobody reads them.
    pub const PATIENCE_MS: u64 = 60_000;
}

/// One file of a [`Backup`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackupFile {
    /// The shard that reads it.
    pub shard: ShardId,
    /// Its path below the data directory.
    pub name: String,
    /// Its length in the copy. An empty one is not read.
    pub len: u64,
}
