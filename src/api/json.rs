//! The API's bodies, which the command line shares.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trifurca_model::{
    Binding, Description, ExchangeSettings, ExchangeStats, ExchangeType, Filter, Kind,
    PartitionStats, QueueSettings, QueueStats, ReplayLogSettings, Settings, ShardStatus, Stats,
    StreamSettings, SubscriptionStats,
};

use super::object::Object;
use crate::space::Space;

/// Fields of [`QueueSettings`] or [`StreamSettings`], by name. Null stands for a field's default.
pub type Changes = Map<String, Value>;

/// The path segment that destinations of `kind` lie under.
pub fn collection(kind: Kind) -> &'static str {
    match kind {
        Kind::Queue => "queues",
        Kind::Subscription => "subscriptions",
        Kind::Stream => "streams",
        Kind::Exchange => "exchanges",
        Kind::ReplayLog => "replay-log",
    }
}

/// Creates a queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewQueue {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
    #[serde(flatten)]
    pub settings: Changes,
}

/// Creates a named subscription.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSubscription {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
}

/// Creates a stream.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewStream {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
    #[serde(flatten)]
    pub settings: Changes,
}

/// Creates an exchange.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewExchange {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<ExchangeType>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub internal: Option<bool>,
    pub alternate: Option<String>,
}

/// Changes a destination's filters, first `unbind` and then `bind`, and its settings.
#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    #[serde(default)]
    pub bind: Vec<String>,
    #[serde(default)]
    pub unbind: Vec<String>,
    #[serde(flatten)]
    pub settings: Changes,
}

/// Names a binding to add or remove.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewBinding {
    pub exchange: String,
    #[serde(default)]
    pub key: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

/// Asks for messages that wait in a queue.
#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Peek {
    pub skip: u64,
    pub count: u32,
}

impl Default for Peek {
    fn default() -> Self {
        Self { skip: 0, count: 10 }
    }
}

/// Moves messages out of a queue.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redrive {
    pub to: Option<String>,
    pub count: Option<u64>,
}

/// Starts a replay.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewReplay {
    pub from: String,
    pub stream: Option<String>,
}

/// Creates or resizes the replay log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewReplayLog {
    pub max_bytes: u64,
}

/// Replaces the disk reserve until the broker stops.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    pub reserve_bytes: u64,
}

/// A destination and its present state.
#[derive(Debug, Serialize, Deserialize)]
pub struct Destination {
    pub name: String,
    /// Spelled so that they can be sent back.
    pub filters: Vec<String>,
    #[serde(flatten)]
    pub details: Details,
}

/// What only one kind of destination has.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Details {
    Queue {
        #[serde(flatten)]
        settings: Arc<QueueSettings>,
        #[serde(flatten)]
        stats: QueueStats,
        bindings: Vec<Binding>,
    },
    Subscription(SubscriptionStats),
    Stream {
        #[serde(flatten)]
        settings: StreamSettings,
        partition_stats: Vec<PartitionStats>,
    },
    Exchange {
        #[serde(flatten)]
        settings: ExchangeSettings,
        #[serde(flatten)]
        stats: ExchangeStats,
        bindings: Vec<Binding>,
    },
}

impl From<Description> for Destination {
    fn from(Description { definition, stats }: Description) -> Self {
        let bindings = definition.bindings.into_iter().collect();
        let details = match (definition.settings, stats) {
            (Settings::Queue(settings), Stats::Queue(stats)) => {
                Details::Queue { settings, stats, bindings }
            }
            (Settings::Subscription, Stats::Subscription(stats)) => Details::Subscription(stats),
            (Settings::Stream(settings), Stats::Stream(partition_stats)) => {
                Details::Stream { settings: (*settings).clone(), partition_stats }
            }
            (Settings::Exchange(settings), Stats::Exchange(stats)) => {
                Details::Exchange { settings, stats, bindings }
            }
            other => unreachable!("{other:?} is not a named destination with its stats"),
        };
        let filters = definition.filters.iter().map(spell).collect();
        Self { name: definition.name, filters, details }
    }
}

/// A filter of one level has no `/`, so it would be read back as dotted.
fn spell(filter: &Filter) -> String {
    let text = filter.as_str();
    if text.contains('/') { text.to_owned() } else { text.replace('.', "\\.") }
}

/// The replay log and its present state.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReplayLog {
    #[serde(flatten)]
    pub settings: ReplayLogSettings,
    #[serde(flatten)]
    pub stats: PartitionStats,
}

/// A message that waits in a queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub published_at_ms: u64,
    pub delivery_count: u32,
    pub due_at_ms: Option<u64>,
    /// Its topic, headers and payload.
    #[serde(flatten)]
    pub message: Object,
}

/// Several of anything.
#[derive(Debug, Serialize, Deserialize)]
pub struct List<T> {
    pub items: Vec<T>,
}

/// What a deletion or a purge has discarded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Discarded {
    /// A queue's ready and delayed messages; zero for other kinds.
    pub discarded: u64,
}

/// The broker's version, counters and disk space.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub shards: Vec<ShardStatus>,
    pub disk: Space,
}

/// The body of every error.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: Problem,
}

/// What went wrong.
#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    /// For programs.
    pub code: String,
    /// For people.
    pub message: String,
}
