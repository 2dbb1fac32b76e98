//! The broker as a whole: its health, its counters, its disk, and the description of its API.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::Value;
use trifurca_model::{DEFAULT_NAMESPACE, Latencies, Reply, Request, ShardMetrics};

use super::{Answer, Asker, path};
use crate::api::access::Need;
use crate::api::engine::{Engine, aside};
use crate::api::error::Error;
use crate::api::extract::{Body, Names, Target};
use crate::api::json::{Health, NamespaceStatus, Reserve, Shard, Status};
use crate::api::metrics::{self, Exposition, sum};
use crate::api::openapi::{self, Operation};
use crate::api::table::Table;
use crate::clock::now_ms;
use crate::space::Space;

pub fn add(table: &mut Table) {
    table.get("/healthz", Need::Nothing, "Tell whether every shard answers", health);
    table.get("/readyz", Need::Nothing, "Tell whether the broker is ready for clients", readiness);
    table.get("/metrics", Need::Monitor, "Give the metrics in Prometheus's text format", scrape);
    table.get("/api/v1/status", Need::BrokerMonitor, "Show each shard's counters", status);
    table.get(&path("status"), Need::Monitor, "Show a namespace's counters", namespace_status);
    table.get("/api/v1/disk", Need::BrokerMonitor, "Show the free disk space", disk);
    table.put("/api/v1/disk", Need::BrokerAdmin, "Set the disk reserve", set_reserve);
    table.get("/api/v1/openapi.json", Need::Login, "Give this document", manual);
}

async fn health(engine: State<Engine>) -> Answer<Health> {
    engine.ask(DEFAULT_NAMESPACE, Request::Status).await?;
    Ok(Json(Health { status: "ok".into() }))
}

async fn readiness(engine: State<Engine>) -> Answer<Health> {
    if !*engine.is_ready.borrow() {
        return Err(Error::unavailable("the broker is starting or stopping"));
    }
    health(engine).await
}

async fn scrape(
    engine: State<Engine>,
    caller: Asker,
    Extension(target): Extension<Target>,
) -> Result<Exposition, Error> {
    let only = target.namespace.as_deref().or(caller.only_namespace());
    only.map_or(Ok(()), |namespace| caller.check_reach(namespace))?;
    metrics::scrape(&engine, only).await
}

async fn status(engine: State<Engine>) -> Answer<Status> {
    let shard =
        |ShardMetrics { busy_ns, turns, turned_away, routing, commits, namespaces, .. }| Shard {
            counters: sum(namespaces.iter().map(|(_, counters)| counters)),
            busy_ns,
            turns,
            turned_away,
            routing: routing.into(),
            commits: commits.into(),
        };
    let shards = engine.metrics().await?.into_iter().map(shard).collect();
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        time_ms: now_ms(),
        shards,
        latency_bounds_us: Latencies::BOUNDS_US.into(),
        disk: *engine.space.borrow(),
    }))
}

async fn namespace_status(
    engine: State<Engine>,
    Names(namespace): Names<String>,
) -> Answer<NamespaceStatus> {
    match engine.ask(&namespace, Request::Status).await? {
        Reply::Status(all) => Ok(Json(NamespaceStatus { time_ms: now_ms(), counters: sum(&all) })),
        other => unreachable!("{other:?} does not answer Status"),
    }
}

async fn disk(engine: State<Engine>) -> Answer<Space> {
    Ok(Json(*engine.space.borrow()))
}

async fn set_reserve(engine: State<Engine>, Body(new): Body<Reserve>) -> Answer<Space> {
    engine.space.send_modify(|space| space.set_reserve(new.reserve_bytes));
    // This reaches every shard behind the news.
    engine.ask(DEFAULT_NAMESPACE, Request::Status).await?;
    disk(engine).await
}

async fn manual(Extension(operations): Extension<Arc<[Operation]>>) -> Answer<Value> {
    aside(move || Json(openapi::document(&operations))).await
}
