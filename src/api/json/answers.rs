//! The bodies of answers.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trifurca_model::{
    Binding, Description, ExchangeSettings, ExchangeStats, Filter, GroupReport, Offset, Paged,
    PartitionStats, QueueSettings, QueueStats, ReplayLogSettings, Settings, Stats, StreamSettings,
    SubscriptionStats,
};

use crate::api::object::Object;
use crate::api::openapi::fields;

/// A destination and its present state.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    pub name: String,
    /// Spelled so that they can be sent back.
    pub filters: Vec<String>,
    #[serde(flatten)]
    pub details: Details,
}

/// What only one kind of destination has.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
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
        bindings: Vec<Binding>,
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
                Details::Stream { settings: (*settings).clone(), partition_stats, bindings }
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
pub fn spell(filter: &Filter) -> String {
    let text = filter.as_str();
    if text.contains('/') { text.to_owned() } else { text.replace('.', "\\.") }
}

/// The replay log and its present state.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplayLog {
    #[serde(flatten)]
    pub settings: ReplayLogSettings,
    #[serde(flatten)]
    pub stats: PartitionStats,
}

/// A message that waits in a queue.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    pub published_at_ms: u64,
    pub delivery_count: u32,
    pub due_at_ms: Option<u64>,
    /// Its topic, headers and payload.
    #[serde(flatten)]
    #[schemars(schema_with = "fields::message")]
    pub message: Object,
}

/// Where a place lies in one partition.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Located {
    pub partition: u32,
    pub offset: Offset,
    /// That of the record which a time has led to.
    pub timestamp_ms: Option<i64>,
}

/// How a trim has moved the start of one partition.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trimmed {
    pub partition: u32,
    pub from: Offset,
    pub to: Offset,
}

/// A consumer group and its present state.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    #[serde(flatten)]
    pub report: GroupReport,
    /// The sum over the partitions that it has an offset in, if there are any.
    pub lag: Option<u64>,
}

impl From<GroupReport> for Group {
    fn from(report: GroupReport) -> Self {
        let lag = report.partitions.iter().filter_map(|it| it.lag).reduce(u64::saturating_add);
        Self { report, lag }
    }
}

/// Several of anything.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct List<T> {
    pub items: Vec<T>,
}

/// One part of a list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `after` that asks for the next part, if there is one.
    pub next: Option<String>,
}

impl<T: Into<U>, U> From<Paged<T>> for Page<U> {
    fn from(Paged { items, next }: Paged<T>) -> Self {
        Self { items: items.into_iter().map(Into::into).collect(), next }
    }
}

/// What a deletion or a purge has discarded.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Discarded {
    /// A queue's ready and delayed messages, or retained messages; zero for all else.
    pub discarded: u64,
}

/// The body of every error.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub error: Problem,
}

/// What went wrong.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// For programs.
    pub code: String,
    /// For people.
    pub message: String,
}
