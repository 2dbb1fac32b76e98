//! `status` and `disk`.

use anyhow::Result;
use trifurca_model::ShardStatus;
use ureq::http::Method;

use super::output::{escape, headed, row, table};
use super::target::Client;
use crate::api::json::{Reserve, Status};
use crate::space::Space;
use crate::units::{exact_bytes, rounded_bytes};

pub fn status(client: &Client) -> Result<()> {
    client.report(
        &client.call(Method::GET, "status")?,
        |Status { version, shards, disk, .. }| {
            let shards = &shards.iter().map(|shard| shard.counters).collect::<Vec<_>>();
            let title = format!("Trifurca {} at {}", escape(version), client.url);
            [title, traffic(shards), losses(shards), space(disk), sessions(shards)].join("\n\n")
        },
    )
}

pub fn disk(client: &Client, reserve_bytes: Option<u64>) -> Result<()> {
    let found = match reserve_bytes {
        Some(reserve_bytes) => client.send(Method::PUT, "disk", &Reserve { reserve_bytes }),
        None => client.call(Method::GET, "disk"),
    };
    client.report(&found?, space)
}

fn traffic(shards: &[ShardStatus]) -> String {
    let rows = shards.iter().enumerate().map(|(index, it)| {
        row![index, it.connections, it.published, it.delivered, it.unroutable, it.dropped()]
    });
    headed("SHARD CONNECTIONS PUBLISHED DELIVERED UNROUTABLE DROPPED", rows)
}

fn sessions(shards: &[ShardStatus]) -> String {
    let sum = |counter: fn(&ShardStatus) -> u64| shards.iter().map(counter).sum::<u64>();
    table([
        row!["MQTT sessions", sum(|it| it.sessions)],
        row!["of those, connected", sum(|it| it.sessions_connected)],
        row!["their subscriptions", sum(|it| it.subscriptions)],
        row!["shared subscriptions", sum(|it| it.shared_subscriptions)],
        row!["retained messages", sum(|it| it.retained)],
    ])
}

/// What has left queues without an ack and what streams have let go, over all shards.
fn losses(shards: &[ShardStatus]) -> String {
    let sum = |counter: fn(&ShardStatus) -> u64| shards.iter().map(counter).sum::<u64>();
    table([
        row!["expired", sum(|it| it.expired)],
        row!["dropped by a full queue", sum(|it| it.overflowed)],
        row!["refused by a full queue", sum(|it| it.rejected_full)],
        row!["rejected by a consumer", sum(|it| it.rejected_by_consumer)],
        row!["over the delivery limit", sum(|it| it.over_delivery_limit)],
        row!["dead-lettered", sum(|it| it.dead_lettered)],
        row!["dead letters dropped", sum(|it| it.dead_letters_dropped)],
        row!["removed by retention", sum(|it| it.retention_removed)],
        row!["removed by compaction", sum(|it| it.compaction_removed)],
    ])
}

fn space(space: &Space) -> String {
    // The default is a share of the file system, which is no round number.
    let is_round = space.reserve_bytes.is_multiple_of(1 << 20);
    let reserve = if is_round { exact_bytes } else { rounded_bytes };
    table([
        row!["disk free", rounded_bytes(space.free_bytes)],
        row!["disk reserve", reserve(space.reserve_bytes)],
        row!["publishers", if space.low { "paused, as disk space is low" } else { "running" }],
    ])
}
