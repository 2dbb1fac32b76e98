//! What the simulated disk can be made to do, and what it reports having done.

use crate::Operation;

/// A way in which an operation fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A read or a listing yields nothing.
    Read,
    /// Any part of a write has happened.
    Write,
    /// A file's data may be dropped, though reading it and syncing it again both seem to work.
    Sync,
    /// A creation, a rename or a removal ends after any of its steps.
    Naming,
}

impl Failure {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Sync, Self::Naming];

    /// Whether `operation` can fail in this way.
    pub fn can_befall(self, operation: &Operation) -> bool {
        match operation {
            Operation::Read { .. } | Operation::List(_) => self == Self::Read,
            Operation::Write { sync, .. } => self == Self::Write || (self == Self::Sync && *sync),
            Operation::Sync(_) => self == Self::Sync,
            Operation::Create(_) | Operation::Rename { .. } | Operation::Remove(_) => {
                self == Self::Naming
            }
        }
    }
}

/// Something that a power cut has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// A sector has its old bytes.
    DroppedSector,
    /// A sector is partly old and partly new.
    TornSector,
    /// A sector is new, though one before it is not.
    ReorderedSector,
    /// A sector that could be read since its sync failed has its old bytes.
    AbandonedSector,
    /// A file is shorter.
    Length,
    /// A file is gone.
    NewFile,
    /// A directory is gone, with all in it.
    NewDirectory,
    /// A file has its old name.
    Rename,
    /// A file or a directory is back.
    Removal,
}

impl Loss {
    /// Every one.
    pub const ALL: [Self; 9] = [
        Self::DroppedSector,
        Self::TornSector,
        Self::ReorderedSector,
        Self::AbandonedSector,
        Self::Length,
        Self::NewFile,
        Self::NewDirectory,
        Self::Rename,
        Self::Removal,
    ];
}

/// A mistake that a broker could make in its use of the disk. A checker must notice each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// A lane's commit is reported as synced once it is written. The sync comes before the lane's
    /// next operation.
    AcknowledgeBeforeSync,
    /// A failed sync is reported as a success, as a second try at it would be.
    IgnoreFailedSync,
    /// No directory is synced after a file is created.
    SkipSyncOfNewFile,
    /// No directory is synced after a file is renamed.
    SkipSyncOfRename,
    /// A directory that exists is taken to be durable, though its maker may have been killed.
    TrustExistingDirectories,
}
