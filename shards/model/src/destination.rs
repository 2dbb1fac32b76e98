//! What a namespace holds by name, as users define and see them.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, ExchangeSettings, ExchangeStats, Filter, PartitionStats, QueueSettings, QueueStats,
    Refusal, RefusalKind, ReplayLogSettings, StreamSettings, limits,
};

/// The kinds of destination. Each has its own set of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Each message goes to one consumer and leaves on its ack.
    Queue,
    /// Each message goes to every consumer that is connected now.
    Subscription,
    /// A partitioned, durable log.
    Stream,
    /// Each message goes on to the destinations that are bound to it.
    Exchange,
    /// Every guaranteed message of the namespace, up to a size.
    ReplayLog,
}

impl Kind {
    /// Checks that a destination of this kind may be called `name`.
    pub fn check_name(self, name: &str) -> Result<(), Refusal> {
        let is_kafka = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let most =
            if self == Self::Stream { limits::STREAM_NAME_BYTES } else { limits::NAME_BYTES };
        let reason = if name.is_empty() || name.len() > most {
            format!("{self} names have 1 to {most} bytes, not {}", name.len())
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
            Self::Exchange => "exchange",
            Self::ReplayLog => "replay log",
        })
    }
}

/// A destination's kind, with the settings of that kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settings {
    /// A queue.
    Queue(Arc<QueueSettings>),
    /// A named subscription.
    Subscription,
    /// A stream.
    Stream(Arc<StreamSettings>),
    /// An exchange.
    Exchange(ExchangeSettings),
    /// A replay log.
    ReplayLog(ReplayLogSettings),
}

impl Settings {
    /// The kind that these settings are for.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Queue(_) => Kind::Queue,
            Self::Subscription => Kind::Subscription,
            Self::Stream(_) => Kind::Stream,
            Self::Exchange(_) => Kind::Exchange,
            Self::ReplayLog(_) => Kind::ReplayLog,
        }
    }
}

impl From<QueueSettings> for Settings {
    fn from(settings: QueueSettings) -> Self {
        Self::Queue(settings.into())
    }
}

impl From<StreamSettings> for Settings {
    fn from(settings: StreamSettings) -> Self {
        Self::Stream(settings.into())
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
    /// What a queue or an exchange asks exchanges for, besides. Only
    /// [`Request::Bind`](crate::Request::Bind) changes these.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub bindings: BTreeSet<Binding>,
}

impl Definition {
    /// A destination that nothing is routed to yet.
    pub fn new(name: impl Into<String>, settings: impl Into<Settings>) -> Self {
        let (filters, bindings) = Default::default();
        Self { name: name.into(), settings: settings.into(), filters, bindings }
    }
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
    /// Of an exchange.
    Exchange(ExchangeStats),
    /// Of a replay log, which is like one partition.
    ReplayLog(PartitionStats),
}

/// The present state of a named subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SubscriptionStats {
    /// Consumers attached now.
    pub consumers: u64,
    /// Messages written to its consumers since the broker started.
    #[serde(default)]
    pub delivered: u64,
}
