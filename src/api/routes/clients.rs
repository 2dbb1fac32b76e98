//! Showing and ending connections and client sessions.

use axum::Json;
use axum::extract::State;
use trifurca_model::{self as model, AdminReply, AdminRequest};

use super::{Answer, Member, path};
use crate::api::access::Need;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Names, Paging, Query};
use crate::api::json::{ClientSession, Connection, Discarded, Page};
use crate::api::table::Table;

pub fn add(table: &mut Table) {
    let (connection, session) = (&path("connections/{id}"), &path("sessions/{client_id}"));
    table.get(&path("connections"), Need::Monitor, "List the connections", list_connections);
    table.get(connection, Need::Monitor, "Show a connection", show_connection);
    table.delete(connection, Need::Admin, "Close a connection", disconnect);
    table.get(&path("sessions"), Need::Monitor, "List the MQTT sessions", list_sessions);
    table.get(session, Need::Monitor, "Show an MQTT session", show_session);
    table.delete(session, Need::Admin, "Discard an MQTT session with its messages", end_session);
}

async fn list_connections(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Connection>> {
    connections(&engine, &namespace, paging.page()?).await.map(Json)
}

async fn show_connection(
    engine: State<Engine>,
    Names((namespace, id)): Member,
) -> Answer<Connection> {
    let near = connections(&engine, &namespace, page_from(&id)).await?.items;
    let found = near.into_iter().find(|it| it.id == id).map(Json);
    found.ok_or_else(|| Error::not_found(format!("there is no connection {id:?}")))
}

async fn disconnect(engine: State<Engine>, Names((namespace, id)): Member) -> Answer<Discarded> {
    engine.administer(&namespace, AdminRequest::Disconnect(id)).await?;
    Ok(Json(Discarded::default()))
}

async fn list_sessions(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page<ClientSession>> {
    sessions(&engine, &namespace, paging.page()?).await.map(Json)
}

async fn show_session(
    engine: State<Engine>,
    Names((namespace, client_id)): Member,
) -> Answer<ClientSession> {
    let near = sessions(&engine, &namespace, page_from(&client_id)).await?.items;
    let found = near.into_iter().find(|it| it.client_id == client_id).map(Json);
    found.ok_or_else(|| Error::not_found(format!("client {client_id:?} has no session")))
}

async fn end_session(engine: State<Engine>, Names((namespace, id)): Member) -> Answer<Discarded> {
    engine.administer(&namespace, AdminRequest::EndSession(id)).await?;
    Ok(Json(Discarded::default()))
}

async fn connections(
    engine: &Engine,
    namespace: &str,
    page: model::Page,
) -> Result<Page<Connection>, Error> {
    match engine.administer(namespace, AdminRequest::Connections(page)).await? {
        AdminReply::Connections(page) => Ok(page.into()),
        other => unreachable!("{other:?} does not answer Connections"),
    }
}

async fn sessions(
    engine: &Engine,
    namespace: &str,
    page: model::Page,
) -> Result<Page<ClientSession>, Error> {
    match engine.administer(namespace, AdminRequest::Sessions(page)).await? {
        AdminReply::Sessions(page) => Ok(page.into()),
        other => unreachable!("{other:?} does not answer Sessions"),
    }
}

/// A page that has the item called `name` if there is one. It starts after the text just below
/// that name, and only names that hold a noncharacter can lie between the two.
fn page_from(name: &str) -> model::Page {
    let mut after = name.to_owned();
    if let Some(below) = after.pop().and_then(|last| ('\0'..last).next_back()) {
        after.extend([below, char::MAX]);
    }
    model::Page { after: Some(after), limit: 16 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_from_a_name_starts_with_it() {
        let names = ["a", "a\0", "a0", "a0zzz", "a1", "a\u{d7ff}z", "a\u{e000}", "b"];
        for name in names {
            assert_eq!(page_from(name).of(names, |it| it).items[0], name);
        }
    }
}
