//! Creating, showing, changing and deleting namespaces.

use axum::Json;
use axum::extract::State;
use trifurca_model::AdminRequest;

use super::{Answer, Asker, Created, NAMESPACE_PATH};
use crate::api::access::Need;
use crate::api::changes::namespaces;
use crate::api::engine::Engine;
use crate::api::extract::{Body, Names, Paging, Query};
use crate::api::json::{Discarded, Namespace, NamespaceUpdate, Page};
use crate::api::table::{Table, WithStatus};

pub fn add(table: &mut Table) {
    const ALL: &str = "/api/v1/namespaces";
    table.get(ALL, Need::Monitor, "List the namespaces that the login reaches", list);
    table.post(ALL, Need::BrokerAdmin, "Create a namespace", create);
    table.get(NAMESPACE_PATH, Need::Monitor, "Show a namespace", show);
    table.patch(NAMESPACE_PATH, Need::BrokerAdmin, "Change its server names or quotas", update);
    table.delete(NAMESPACE_PATH, Need::BrokerAdmin, "Delete it with all that it holds", delete);
}

async fn list(
    engine: State<Engine>,
    caller: Asker,
    Query(paging): Query<Paging>,
) -> Answer<Page<Namespace>> {
    let page = paging.page()?;
    let reached = engine.namespaces().await?.into_iter().filter(|it| caller.reaches(&it.name));
    Ok(Json(page.of(reached, |it| &it.name).into()))
}

async fn create(
    engine: State<Engine>,
    caller: Asker,
    Body(new): Body<Namespace>,
) -> Created<Namespace> {
    let new = namespaces::checked(&new.name, &new.server_names, new.quotas)?;
    namespaces::create(&engine, &caller, new.clone()).await?;
    Ok(WithStatus(new.into()))
}

async fn show(engine: State<Engine>, Names(name): Names<String>) -> Answer<Namespace> {
    Ok(Json(engine.namespace(&name).await?.into()))
}

async fn update(
    engine: State<Engine>,
    caller: Asker,
    Names(name): Names<String>,
    Body(NamespaceUpdate { server_names, quotas }): Body<NamespaceUpdate>,
) -> Answer<Namespace> {
    namespaces::update(&engine, &caller, &name, server_names, |old| quotas.applied_to(old)).await?;
    show(engine, Names(name)).await
}

async fn delete(engine: State<Engine>, Names(name): Names<String>) -> Answer<Discarded> {
    engine.administer(&name, AdminRequest::DeleteNamespace).await?;
    Ok(Json(Discarded::default()))
}
