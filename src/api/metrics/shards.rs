//! The metrics of the shards and of their disk.

use std::fmt;

use prometheus_client::metrics::MetricType::{Counter, Gauge};
use trifurca_model::{MemoryUse, ShardMetrics, ShardStatus};

use super::families::{Families, Family};
use super::sum;
use crate::memory;
use crate::space::Space;

const DISK: [Family<Space>; 3] = [
    (Gauge, "disk_free_bytes", "Free space for the data directory", |it| it.free_bytes),
    (Gauge, "disk_reserve_bytes", "Publishers are paused below this", |it| it.reserve_bytes),
    (Gauge, "disk_low", "1 while publishers are paused for disk space", |it| it.low.into()),
];

const TRAFFIC: [Family<ShardStatus>; 5] = [
    (Gauge, "shard_connections", "Connections that are logged in", |it| it.connections),
    (Counter, "shard_published_messages", "Messages that have come in", |it| it.published),
    (Counter, "shard_delivered_messages", "Deliveries and fetched records", |it| it.delivered),
    (Counter, "shard_received_bytes", "What clients have sent", |it| it.received_bytes),
    (Counter, "shard_sent_bytes", "What clients have been sent", |it| it.sent_bytes),
];

const MEMORY: [Family<MemoryUse>; 5] = [
    (Gauge, "shard_memory_budget_bytes", "Its share of the memory budget", |it| it.budget_bytes),
    (Gauge, "shard_input_bytes", "Held for what clients have begun to send", |it| it.input_bytes),
    (Gauge, "shard_output_bytes", "Held for what clients have not read", |it| it.output_bytes),
    (Gauge, "shard_waiting_connections", "In line for a large message's room", |it| it.waiting),
    (Counter, "shard_shed_connections", "Closed to keep to the memory budget", |it| it.closed),
];

pub fn encode(out: &mut Families<'_>, shards: &[ShardMetrics], space: Space) -> fmt::Result {
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    out.family(Gauge, "build_info", "1, with the broker's version", [(&version, 1)])?;
    out.table::<[(&str, &str); 0], _>(&DISK, &[([], &space)])?;
    let resident = memory::resident_bytes().map(|bytes| (&[] as &[(&str, &str); 0], bytes));
    out.family(Gauge, "memory_resident_bytes", "What the process has in memory", resident)?;

    let labels: Vec<_> = (0..shards.len()).map(|index| [("shard", index)]).collect();
    let totals: Vec<_> =
        shards.iter().map(|it| sum(it.namespaces.iter().map(|it| &it.1))).collect();
    out.table(&TRAFFIC, &labels.iter().copied().zip(&totals).collect::<Vec<_>>())?;
    let held = labels.iter().copied().zip(shards.iter().map(|it| &it.memory));
    out.table(&MEMORY, &held.collect::<Vec<_>>())?;
    let each = || labels.iter().zip(shards);
    let turns = each().map(|(labels, it)| (labels, it.turns));
    out.family(Counter, "shard_turns", "Turns of the event loop that had work", turns)?;
    let refused = each().map(|(labels, it)| (labels, it.turned_away));
    out.family(Counter, "shard_turned_away_connections", "Over the open-file limit", refused)?;
    let busy = each().map(|(labels, it)| (labels, it.busy_ns));
    out.seconds("shard_busy_seconds", "Time spent in those turns", busy)?;
    let routing = each().map(|(labels, it)| (labels, it.routing));
    out.histograms("shard_routing_seconds", "The turn in which a message was routed", routing)?;
    let commits = each().map(|(labels, it)| (labels, it.commits));
    out.histograms("shard_commit_seconds", "From a commit's write to the end of its sync", commits)
}
