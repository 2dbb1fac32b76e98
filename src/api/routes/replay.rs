//! A namespace's replay log, and a queue's replay.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use trifurca_model::{
    Definition, IfExists, Kind, REPLAY_LOG, Refusal, RefusalKind, Replay, ReplayLogSettings,
    ReplayProgress, Request, Settings, Stats,
};

use super::{Answer, Member, collection_path, member_path};
use crate::api::SEARCH_TIME;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names};
use crate::api::json::{Discarded, NewReplay, NewReplayLog, ReplayLog};

pub fn routes() -> Router<Engine> {
    Router::new()
        .route(&collection_path(Kind::ReplayLog), get(show_log).put(set_log).delete(delete_log))
        .route(&member_path(Kind::Queue, "/replay"), get(progress).post(start).delete(cancel))
}

async fn show_log(engine: State<Engine>, Names(namespace): Names<String>) -> Answer<ReplayLog> {
    let log =
        engine.describe(&namespace, Request::Show(Kind::ReplayLog, REPLAY_LOG.into())).await?;
    match (log.definition.settings, log.stats) {
        (Settings::ReplayLog(settings), Stats::ReplayLog(stats)) => {
            Ok(Json(ReplayLog { settings, stats }))
        }
        other => unreachable!("{other:?} is not a replay log"),
    }
}

async fn set_log(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Body(NewReplayLog { max_bytes }): Body<NewReplayLog>,
) -> Answer<ReplayLog> {
    let settings = Settings::ReplayLog(ReplayLogSettings { max_bytes });
    let create = Request::Create(Definition::new(REPLAY_LOG, settings.clone()), IfExists::Refuse);
    match engine.ask(&namespace, create).await {
        Err(error) if error.is_already_exists() => {
            engine.ask(&namespace, Request::Configure(REPLAY_LOG.into(), settings)).await
        }
        created => created,
    }?;
    show_log(engine, Names(namespace)).await
}

async fn delete_log(engine: State<Engine>, Names(namespace): Names<String>) -> Answer<Discarded> {
    let (kind, name) = (Kind::ReplayLog, REPLAY_LOG.into());
    let request = Request::Delete { kind, name, if_unused: false, if_empty: false };
    engine.discard(&namespace, request).await.map(Json)
}

async fn start(
    engine: State<Engine>,
    Names((namespace, queue)): Member,
    Body(NewReplay { from, stream }): Body<NewReplay>,
) -> Result<(StatusCode, Json<ReplayProgress>), Error> {
    let replay = Replay { queue: queue.clone(), stream, from: from.parse()? };
    engine.ask_within(SEARCH_TIME, &namespace, Request::Replay(replay)).await?;
    Ok((StatusCode::ACCEPTED, progress(engine, Names((namespace, queue))).await?))
}

async fn progress(
    engine: State<Engine>,
    Names((namespace, queue)): Member,
) -> Answer<ReplayProgress> {
    let found = engine.describe(&namespace, Request::Show(Kind::Queue, queue.clone())).await?;
    let Stats::Queue(stats) = found.stats else { unreachable!("{found:?} is not a queue") };
    stats.replay.map(Json).ok_or_else(|| {
        let reason = format!("queue {queue:?} has had no replay since the broker started");
        Refusal::new(RefusalKind::NotFound, reason).into()
    })
}

async fn cancel(
    engine: State<Engine>,
    Names((namespace, queue)): Member,
) -> Answer<ReplayProgress> {
    engine.ask(&namespace, Request::CancelReplay { queue: queue.clone() }).await?;
    progress(engine, Names((namespace, queue))).await
}
