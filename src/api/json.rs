//! The API's bodies, which the command line shares.

use serde::{Deserialize, Serialize};
use trifurca_model::{
    Description, Filter, Kind, PartitionStats, QueueSettings, QueueStats, Settings, ShardStatus,
    Stats, StreamSettings, SubscriptionStats,
};

/// The path segment that destinations of `kind` lie under.
pub fn collection(kind: Kind) -> &'static str {
    match kind {
        Kind::Queue => "queues",
        Kind::Subscription => "subscriptions",
        Kind::Stream => "streams",
    }
}

/// Creates a queue.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewQueue {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
    pub durable: Option<bool>,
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
#[serde(deny_unknown_fields)]
pub struct NewStream {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
    pub partitions: Option<u32>,
    pub publish_onward: Option<bool>,
}

/// Changes a destination's filters: first `unbind`, then `bind`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Update {
    pub bind: Vec<String>,
    pub unbind: Vec<String>,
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
        settings: QueueSettings,
        #[serde(flatten)]
        stats: QueueStats,
    },
    Subscription(SubscriptionStats),
    Stream {
        #[serde(flatten)]
        settings: StreamSettings,
        partition_stats: Vec<PartitionStats>,
    },
}

impl From<Description> for Destination {
    fn from(Description { definition, stats }: Description) -> Self {
        let details = match (definition.settings, stats) {
            (Settings::Queue(settings), Stats::Queue(stats)) => Details::Queue { settings, stats },
            (Settings::Subscription, Stats::Subscription(stats)) => Details::Subscription(stats),
            (Settings::Stream(settings), Stats::Stream(partition_stats)) => {
                Details::Stream { settings, partition_stats }
            }
            (settings, stats) => unreachable!("{stats:?} are not the stats of {settings:?}"),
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

/// The destinations of one kind, by name.
#[derive(Debug, Serialize, Deserialize)]
pub struct List {
    pub items: Vec<Destination>,
}

/// What a deletion discarded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Deleted {
    /// A queue's ready messages; zero for other kinds.
    pub discarded: u64,
}

/// The broker's version and counters.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub shards: Vec<ShardStatus>,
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
