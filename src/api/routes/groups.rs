//! Consumer groups: their members and lag, moving their offsets, and deleting them.

use axum::Json;
use axum::extract::State;
use trifurca_model::{
    GroupReply, GroupRequest, GroupReset, MovedOffset, Reply, Request, ResetScope,
};

use super::streams::Chosen;
use super::{Answer, Member, path};
use crate::api::access::Need;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names, Paging, Query};
use crate::api::json::{Discarded, GROUPS, Group, List, Page, Reset};
use crate::api::table::Table;

pub fn add(table: &mut Table) {
    let one = &path(&format!("{GROUPS}/{{name}}"));
    table.get(&path(GROUPS), Need::Monitor, "List the consumer groups with their lag", list);
    table.get(one, Need::Monitor, "Show a group", show);
    table.delete(one, Need::Admin, "Delete a group that has no members", delete);
    table.post(&format!("{one}/reset"), Need::Admin, "Move a group's offsets", reset);
}

async fn list(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Group>> {
    Ok(Json(paging.page()?.of(engine.groups(&namespace).await?, |it| &it.name).into()))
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
    Ok(Json(Discarded::default()))
}
