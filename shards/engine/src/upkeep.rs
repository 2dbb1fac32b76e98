//! The work that a shard does by itself, as a simulation sees it when it aims a crash.

/// Work that takes several commits, so that a crash can come in the middle of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// The catalog's journal has a new snapshot that is not synced yet.
    Checkpointing,
    /// A lane copies what is live in its oldest segment to its end.
    Reclaiming,
    /// A partition's tail is on its way into a chunk.
    MovingChunk,
    /// A partition is having a pass of compaction.
    Compacting,
    /// A lane has messages to publish that not every destination has synced.
    Forwarding,
    /// A queue has a replay running.
    Replaying,
}
