//! Consumer groups: their members and lag, moving their offsets, and deleting them.

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use trifurca_model::{
    GroupReply, GroupRequest, GroupReset, MovedOffset, Reply, Request, ResetScope,
};

use super::streams::Chosen;
use super::{Answer, Member, NAMESPACE_PATH};
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names};
use crate::api::json::{Discarded, GROUPS, Group, List, Reset};

pub fn routes() -> Router<Engine> {
    Router::new()
        .route(&format!("{NAMESPACE_PATH}/{GROUPS}"), get(list))
        .route(&format!("{NAMESPACE_PATH}/{GROUPS}/{{name}}"), get(show).delete(delete))
        .route(&format!("{NAMESPACE_PATH}/{GROUPS}/{{name}}/reset"), post(reset))
}

async fn list(engine: State<Engine>, Names(namespace): Names<String>) -> Answer<List<Group>> {
    match engine.ask(&namespace, Request::Group(GroupRequest::ReportAll)).await? {
        Reply::Group(GroupReply::Reports(all)) => {
            Ok(Json(List { items: all.into_iter().map(Group::from).collect() }))
        }
        other => unreachable!("{other:?} does not answer ReportAll"),
    }
}

async fn show(engine: State<Engine>, Names((namespace, group)): Member) -> Answer<Group> {
    match engine.ask(&namespace, Request::Group(GroupRequest::Report(group))).await? {
        Reply::Group(GroupReply::Report(report)) => Ok(Json(report.into())),
        other => unreachable!("{other:?} does not answer Report"),
    }
}

async fn reset(
    engine: State<Engine>,
    Names((namespace, group)): Member,
    Body(Reset { to, stream, partitions, dry_run }): Body<Reset>,
) -> Answer<List<MovedOffset>> {
    let scope = match (stream, partitions) {
        (None, None) => ResetScope::All,
        (None, Some(_)) => return Err(Error::invalid("\"partitions\" needs their \"stream\"")),
        (Some(stream), None) => ResetScope::Stream(stream),
        (Some(stream), partitions) => {
            let chosen = Chosen::find(&engine, &namespace, &stream, partitions).await?;
            ResetScope::Partitions(chosen.names().collect())
        }
    };
    let reset = GroupReset { group, scope, to: to.into(), is_dry_run: dry_run };
    match engine.ask(&namespace, Request::Group(GroupRequest::Reset(reset))).await? {
        Reply::Group(GroupReply::Moved(items)) => Ok(Json(List { items })),
        other => unreachable!("{other:?} does not answer Reset"),
    }
}

async fn delete(engine: State<Engine>, Names((namespace, group)): Member) -> Answer<Discarded> {
    engine.ask(&namespace, Request::Group(GroupRequest::Remove(group))).await?;
    Ok(Json(Discarded { discarded: 0 }))
}
