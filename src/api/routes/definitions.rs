//! Exporting and importing definitions.

use axum::Json;
use axum::extract::State;

use super::{Answer, Asker, path};
use crate::api::access::Need;
use crate::api::definitions::{self, Applied, Definitions, VERSION};
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names};
use crate::api::table::Table;

const DOCUMENT_BYTES: usize = 32 * 1024 * 1024;

pub fn add(table: &mut Table) {
    let (all, one) = ("/api/v1/definitions", &path("definitions"));
    table.get(all, Need::Admin, "Export every namespace that the login reaches", export_all);
    table.post(all, Need::Admin, "Create what is missing, and update what differs", import_all);
    table.get(one, Need::Admin, "Export a namespace", export_one);
    table.post(one, Need::Admin, "Import one namespace's definitions into this one", import_one);
}

async fn export_all(engine: State<Engine>, caller: Asker) -> Answer<Definitions> {
    let mut namespaces = engine.namespaces().await?;
    namespaces.retain(|it| caller.reaches(&it.name));
    definitions::export(&engine, namespaces).await.map(Json)
}

async fn export_one(engine: State<Engine>, Names(name): Names<String>) -> Answer<Definitions> {
    definitions::export(&engine, vec![engine.namespace(&name).await?]).await.map(Json)
}

async fn import_all(
    engine: State<Engine>,
    caller: Asker,
    Body(document): Body<Definitions, DOCUMENT_BYTES>,
) -> Answer<Applied> {
    if document.version != VERSION {
        return Err(Error::invalid(format!(
            "this broker reads definitions of version {VERSION}, not {}",
            document.version
        )));
    }
    Ok(Json(definitions::apply(&engine, &caller, document).await))
}

async fn import_one(
    engine: State<Engine>,
    caller: Asker,
    Names(name): Names<String>,
    Body(mut document): Body<Definitions, DOCUMENT_BYTES>,
) -> Answer<Applied> {
    let [only] = &mut document.namespaces[..] else {
        return Err(Error::invalid(format!(
            "definitions for one namespace hold exactly one, not {}",
            document.namespaces.len()
        )));
    };
    only.name = engine.namespace(&name).await?.name;
    import_all(engine, caller, Body(document)).await
}
