//! The engine's own identifiers, and the source of those that must never repeat.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use trifurca_model::{ConsumerId, DestinationId, ShardId};

slotmap::new_key_type! {
    /// A connection on its shard. The id of one that has closed names nothing.
    pub struct ConnectionId;

    /// A client session on its shard.
    pub(crate) struct ClientKey;

    /// A request in progress on its shard.
    pub(crate) struct TaskKey;
}

/// A lane: one journal, and whatever is stored in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct LaneId(pub u16);

impl LaneId {
    /// The shard that owns it in a broker of `shards` shards.
    pub fn shard(self, shards: u16) -> ShardId {
        ShardId(self.0 % shards)
    }
}

/// One partition of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionId {
    pub stream: DestinationId,
    pub index: u32,
}

/// How often streams have gained partitions in this run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Growth(pub u32);

/// A connection, as any shard can name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConnectionRef {
    pub shard: ShardId,
    pub id: ConnectionId,
}

/// Stands for one connection under one state of its rules and its namespace's owners. A shard gives
/// out a new one whenever either changes, which voids what was noted of the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pass(NonZeroU64);

impl Pass {
    pub const FIRST: Self = Self(NonZeroU64::MIN);

    /// Returns this one, and becomes the next.
    pub fn issue(&mut self) -> Self {
        std::mem::replace(self, Self(self.0.saturating_add(1)))
    }
}

/// A consumer, as any shard can name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConsumerRef {
    pub connection: ConnectionRef,
    pub id: ConsumerId,
}

/// A message that a lane has taken on to publish. A lane's numbers rise, also across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ForwardId {
    pub lane: LaneId,
    pub number: u64,
}

/// When a message entered the broker, finely enough to tell it from its like in a replay: the
/// millisecond, then a count within that, whether it is for the replay log, and the shard.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    const LOGGED: u64 = 1 << 8;
    const COUNT: u64 = 1 << 9;
    const FINE_BITS: u32 = 20;

    /// The first of a millisecond.
    pub fn at(time_ms: u64) -> Self {
        Self(time_ms.saturating_mul(1 << Self::FINE_BITS))
    }

    #[inline]
    pub fn ms(self) -> u64 {
        self.0 >> Self::FINE_BITS
    }

    #[inline]
    pub fn is_logged(self) -> bool {
        self.0 & Self::LOGGED != 0
    }

    #[inline]
    pub fn with_logged(self, is_logged: bool) -> Self {
        Self(if is_logged { self.0 | Self::LOGGED } else { self.0 & !Self::LOGGED })
    }

    /// The stamp for the message after this one on `shard`.
    #[inline]
    pub fn next(self, now_ms: u64, shard: ShardId) -> Self {
        if self.ms() == now_ms {
            self.later(1)
        } else {
            Self(Self::at(now_ms).0 | u64::from(shard.0))
        }
    }

    /// The stamp so many `messages` on. The count stops at its highest rather than run into a
    /// millisecond that has not come.
    #[inline]
    pub fn later(self, messages: u64) -> Self {
        let highest = self.0 | ((1 << Self::FINE_BITS) - Self::COUNT);
        Self(self.0.saturating_add(messages * Self::COUNT).min(highest))
    }
}

/// Numbers that no shard has given out in any run, with no need to store a counter: the upper
/// bits are the run's epoch, and the shards take turns in the lower ones.
#[derive(Debug)]
pub(crate) struct IdSource {
    next: u64,
    step: u64,
}

impl IdSource {
    /// Leaves a million runs below the sign bit, which a Kafka producer id must not have.
    const COUNTER_BITS: u32 = 43;

    pub fn new(epoch: u64, shard: ShardId, shards: u16) -> Self {
        Self { next: epoch << Self::COUNTER_BITS | u64::from(shard.0), step: shards.into() }
    }

    /// The epoch of the run that gave out `number`.
    pub fn epoch_of(number: u64) -> u64 {
        number >> Self::COUNTER_BITS
    }

    pub fn next(&mut self) -> u64 {
        self.skip(1)
    }

    /// Takes `count` numbers, and returns the last.
    pub fn skip(&mut self, count: u64) -> u64 {
        self.next += count * self.step;
        self.next
    }
}
