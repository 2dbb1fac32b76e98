//! The broker as a whole: its health, its counters and its disk.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use trifurca_model::{DEFAULT_NAMESPACE, Reply, Request};

use super::Answer;
use crate::api::engine::Engine;
use crate::api::extract::Body;
use crate::api::json::{Reserve, Shard, Status};
use crate::space::Space;

pub const HEALTH_PATH: &str = "/healthz";

pub fn routes() -> Router<Engine> {
    Router::new()
        .route(HEALTH_PATH, get(health))
        .route("/api/v1/status", get(status))
        .route("/api/v1/disk", get(disk).put(set_reserve))
}

async fn health(engine: State<Engine>) -> Answer<serde_json::Value> {
    status(engine).await.map(|_| Json(serde_json::json!({ "status": "ok" })))
}

async fn status(engine: State<Engine>) -> Answer<Status> {
    match engine.ask(DEFAULT_NAMESPACE, Request::Status).await? {
        Reply::Status(shards) => {
            let version = env!("CARGO_PKG_VERSION").to_owned();
            let shard = |counters| {
                let (busy_ns, turns, routing, commits) = Default::default();
                Shard { counters, busy_ns, turns, routing, commits }
            };
            Ok(Json(Status {
                version,
                time_ms: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
                shards: shards.into_iter().map(shard).collect(),
                latency_bounds_us: trifurca_model::Latencies::BOUNDS_US.into(),
                disk: *engine.space.borrow(),
            }))
        }
        other => unreachable!("{other:?} does not answer Status"),
    }
}

async fn disk(engine: State<Engine>) -> Json<Space> {
    Json(*engine.space.borrow())
}

async fn set_reserve(engine: State<Engine>, Body(new): Body<Reserve>) -> Answer<Space> {
    engine.space.send_modify(|space| *space = Space::new(space.free_bytes, new.reserve_bytes));
    // This reaches every shard behind the news.
    status(engine).await.map(|status| Json(status.disk))
}
