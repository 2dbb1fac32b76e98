//! The bodies that tell how the broker is doing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trifurca_model::ShardStatus;

use crate::space::Space;

/// The broker's version, counters and disk space.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub version: String,
    /// When it was taken.
    pub time_ms: u64,
    pub shards: Vec<Shard>,
    /// The upper bounds of each histogram's buckets, but for the last, which has none.
    pub latency_bounds_us: Vec<u64>,
    pub disk: Space,
}

/// One shard's counters over all namespaces, and its load.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    #[serde(flatten)]
    pub counters: ShardStatus,
    /// The time that it has spent in turns that had work.
    pub busy_ns: u64,
    /// How many those were.
    pub turns: u64,
    /// Connections that were refused since the broker had all that its open-file limit allows.
    pub turned_away: u64,
    /// For each message that entered here: the length of the turn that routed it.
    pub routing: Histogram,
    /// For each commit: from its write to the end of its sync.
    pub commits: Histogram,
}

/// Durations since the broker started.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Histogram {
    /// How many fell into each bucket, and into no earlier one.
    pub counts: Vec<u64>,
    pub sum_ns: u64,
}

impl From<trifurca_model::Latencies> for Histogram {
    fn from(it: trifurca_model::Latencies) -> Self {
        Self { counts: it.counts.into(), sum_ns: it.sum_ns }
    }
}

/// The answer to a probe that has passed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    /// Always `ok`.
    pub status: String,
}

/// One namespace's counters over all shards.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceStatus {
    /// When they were taken.
    pub time_ms: u64,
    pub counters: ShardStatus,
}
