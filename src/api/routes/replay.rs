//! A namespace's replay log, and a queue's replay.

use axum::Json;
use axum::extract::State;
use trifurca_model::{
    Kind, REPLAY_LOG, Refusal, RefusalKind, Replay, ReplayProgress, Request, Settings, Stats,
};

use super::{Answer, Member, collection_path, member_path};
use crate::api::SEARCH_TIME;
use crate::api::access::Need;
use crate::api::changes::destinations;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names};
use crate::api::json::{Discarded, NewReplay, NewReplayLog, ReplayLog};
use crate::api::table::{Table, WithStatus};

pub fn add(table: &mut Table) {
    let (log, replay) = (&collection_path(Kind::ReplayLog), &member_path(Kind::Queue, "/replay"));
    table.get(log, Need::Monitor, "Show the replay log", show_log);
    table.put(log, Need::Admin, "Create or resize the replay log", set_log);
    table.delete(log, Need::Admin, "Delete the replay log", delete_log);
    table.get(replay, Need::Monitor, "Show how far a queue's latest replay has come", progress);
    table.post(replay, Need::Admin, "Start a replay into a queue", start);
    table.delete(replay, Need::Admin, "Cancel a queue's replay", cancel);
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
    destinations::set_replay_log(&engine, &namespace, max_bytes).await?;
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
) -> Result<WithStatus<202, ReplayProgress>, Error> {
    let replay = Replay { queue: queue.clone(), stream, from: from.parse()? };
    engine.ask_within(SEARCH_TIME, &namespace, Request::Replay(replay)).await?;
    Ok(WithStatus(progress(engine, Names((namespace, queue))).await?.0))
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
