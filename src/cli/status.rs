//! `status`, `disk`, `health` and `whoami`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use trifurca_model::ShardStatus;
use ureq::http::{Method, StatusCode};

use super::Exit;
use super::client::{Client, Http, Target};
use super::output::{escape, headed, row, set_only, table};
use crate::api::json::{NamespaceStatus, Reserve, Status};
use crate::space::Space;
use crate::units::{exact_bytes, rounded_bytes};

pub fn status(client: &Client) -> Result<()> {
    let origin = &client.target.origin;
    if !client.is_broker_wide() {
        let found = client.call(Method::GET, &client.within("status"))?;
        return client.report(&found, |NamespaceStatus { counters, .. }| {
            let title = format!("Namespace {:?} at {origin}", client.namespace);
            let all = &[*counters];
            [title, totals(counters), losses(all), sessions(all)].join("\n\n")
        });
    }
    client.report(
        &client.call(Method::GET, "status")?,
        |Status { version, shards, disk, .. }| {
            let shards = &shards.iter().map(|shard| shard.counters).collect::<Vec<_>>();
            let title = format!("Trifurca {} at {origin}", escape(version));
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

/// Succeeds if the broker is ready, or with `only_alive` if it answers at all.
pub fn health(target: &Target, only_alive: bool) -> Result<()> {
    let (path, state) = if only_alive { ("/healthz", "alive") } else { ("/readyz", "ready") };
    let (http, origin) = (Http::new(target), &target.origin);
    let response = http.request(Duration::ZERO, Method::GET, path, b"")?;
    if response.status == StatusCode::SERVICE_UNAVAILABLE {
        return Err(Exit::Unreachable.error(format_args!("{origin} is not {state}; see its log")));
    }
    http.success(response)?;
    target.report(&json!({ "state": state }), |_| format!("{origin} is {state}"))
}

pub fn whoami(client: &Client) -> Result<()> {
    client.report(&client.session, |it| {
        table(set_only([
            ("user", it.user.clone().or(Some("none: the broker is open".to_owned()))),
            ("role", Some(it.role.to_string())),
            ("namespace", Some(it.namespace.clone())),
            ("working in", (client.namespace != it.namespace).then(|| client.namespace.clone())),
            ("confined to", it.confined_to.clone()),
        ]))
    })
}

fn totals(it: &ShardStatus) -> String {
    table([
        row!["connections", it.connections],
        row!["published", it.published],
        row!["delivered", it.delivered],
        row!["unroutable", it.unroutable],
        row!["dropped", it.dropped()],
        row!["stored", rounded_bytes(it.stored_bytes)],
    ])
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

/// What was refused, has left queues without an ack, or was let go by streams, over all shards.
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
        row!["denied by a rule", sum(|it| it.denied)],
        row!["over the storage quota", sum(|it| it.over_quota)],
        row!["logins refused", sum(|it| it.logins_refused)],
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
