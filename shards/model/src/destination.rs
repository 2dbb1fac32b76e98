//! Queues, subscriptions and streams, as users define and see them.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Filter, Offset, Refusal, RefusalKind, limits};

/// The three kinds of destination. Each has its own set of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Each message goes to one consumer and leaves on its ack.
    Queue,
    /// Each message goes to every consumer that is connected now.
    Subscription,
    /// A partitioned, durable log.
    Stream,
}

impl Kind {
    /// Checks that a destination of this kind may be called `name`.
    pub fn check_name(self, name: &str) -> Result<(), Refusal> {
        let is_kafka = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let most =
            if self == Self::Stream { limits::STREAM_NAME_BYTES } else { limits::NAME_BYTES };
        let reason = if name.is_empty() || name.len() > most {
            format!("a {self} name has 1 to {most} bytes, not {}", name.len())
        } else if self == Self::Stream
            && (!name.bytes().all(is_kafka) || matches!(name, "." | ".."))
        {
            format!(
                "stream name {name:?} is not a legal Kafka topic: use ASCII letters, digits, \
                 `.`, `_` and `-`"
            )
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalKind::Invalid, reason))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Queue => "queue",
            Self::Subscription => "subscription",
            Self::Stream => "stream",
        })
    }
}

/// How a queue behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueSettings {
    /// It and its messages survive a restart, unless it is exclusive.
    pub durable: bool,
    /// Only the connection that created it may use it, and it goes with that connection.
    pub exclusive: bool,
    /// It goes when its last consumer does.
    pub auto_delete: bool,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self { durable: true, exclusive: false, auto_delete: false }
    }
}

/// How a stream behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamSettings {
    /// How many partitions it has.
    pub partitions: u32,
    /// Records that Kafka clients produce to it are also published to the topic of its name.
    pub publish_onward: bool,
}

impl StreamSettings {
    /// The defaults for a stream called `name`. A leading `_` marks a tool's private topic.
    pub fn default_for(name: &str) -> Self {
        Self { partitions: 1, publish_onward: !name.starts_with('_') }
    }
}

/// A destination's kind, with the settings of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settings {
    /// A queue.
    Queue(QueueSettings),
    /// A named subscription.
    Subscription,
    /// A stream.
    Stream(StreamSettings),
}

impl Settings {
    /// The kind that these settings are for.
    pub fn kind(self) -> Kind {
        match self {
            Self::Queue(_) => Kind::Queue,
            Self::Subscription => Kind::Subscription,
            Self::Stream(_) => Kind::Stream,
        }
    }
}

/// A destination as its creator states it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// Unique among its kind in its namespace.
    pub name: String,
    /// Its kind and behaviour.
    pub settings: Settings,
    /// It gets a message once, however many of these match.
    pub filters: BTreeSet<Filter>,
}

/// A destination and its present state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// What it is.
    pub definition: Definition,
    /// What it holds.
    pub stats: Stats,
}

/// The present state of a destination.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stats {
    /// Of a queue.
    Queue(QueueStats),
    /// Of a named subscription.
    Subscription(SubscriptionStats),
    /// Of a stream, by partition.
    Stream(Vec<PartitionStats>),
}

/// The present state of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueStats {
    /// Messages that wait for a consumer.
    pub ready: u64,
    /// Messages that were delivered and are not acknowledged yet.
    pub unacked: u64,
    /// Consumers attached now.
    pub consumers: u64,
}

/// The present state of a named subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionStats {
    /// Consumers attached now.
    pub consumers: u64,
}

/// The present state of a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionStats {
    /// The oldest record's offset.
    pub start_offset: Offset,
    /// The offset after the newest record that is synced.
    pub end_offset: Offset,
    /// The size of its record batches.
    pub bytes: u64,
}
