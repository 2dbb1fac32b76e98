//! The bounds on groups. `docs/limits.md` lists them for users.

use std::ops::RangeInclusive;

const MIB: usize = 1024 * 1024;

/// The most groups on one shard.
pub const GROUPS: usize = 100_000;

/// The longest name of a group, and the most of a client id that a member id repeats.
pub const NAME_BYTES: usize = 1024;

/// The most members of a group, counting those that have only been given an id.
pub const MEMBERS: usize = 10_000;

/// The most protocols that one member offers.
pub const PROTOCOLS: usize = 32;

/// The most that one member says of itself: its names and its metadata for every protocol.
pub const MEMBER_BYTES: usize = MIB;

/// The same for all members of a group, and also the most that they are assigned together. The
/// two make one record.
pub const GROUP_BYTES: usize = 8 * MIB;

/// The session timeouts that a member may ask for. The upper end is Kafka's.
pub const SESSION_TIMEOUT_MS: RangeInclusive<u32> = 100..=30 * 60_000;

/// The longest metadata of one offset, as in Kafka.
pub const OFFSET_METADATA_BYTES: usize = 4096;

/// The same for all offsets of a group.
pub const ALL_OFFSET_METADATA_BYTES: usize = 64 * MIB;
