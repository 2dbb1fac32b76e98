//! Creating, showing, changing, binding and deleting queues, streams, subscriptions and exchanges.

use axum::Json;
use axum::extract::State;
use trifurca_model::{IfExists, Kind, Request};

use super::{Answer, Asker, Created, Member, collection_path, member_path};
use crate::api::access::Need;
use crate::api::changes::destinations;
use crate::api::definition::{self, New};
use crate::api::engine::Engine;
use crate::api::extract::{Body, Names, Paging, Query};
use crate::api::json::{
    Destination, Discarded, NewBinding, NewExchange, NewQueue, NewStream, NewSubscription, Page,
    Update,
};
use crate::api::table::{Table, WithStatus};

pub fn add(table: &mut Table) {
    add_kind::<NewQueue>(table);
    add_kind::<NewSubscription>(table);
    add_kind::<NewStream>(table);
    add_kind::<NewExchange>(table);
}

fn add_kind<N: New>(table: &mut Table) {
    let (kind, all, one) = (N::KIND, &collection_path(N::KIND), &member_path(N::KIND, ""));
    let it = if kind == Kind::Exchange { "an exchange".into() } else { format!("a {kind}") };
    table.get(all, Need::Monitor, &format!("List the {kind}s"), list::<N>);
    table.post(all, Need::Admin, &format!("Create {it}"), create::<N>);
    table.get(one, Need::Monitor, &format!("Show {it}"), show::<N>);
    table.delete(one, Need::Admin, &format!("Delete {it}"), delete::<N>);
    if kind != Kind::Exchange {
        table.patch(one, Need::Admin, &format!("Change {it}"), update::<N>);
    }
    if kind != Kind::Subscription {
        let (binds, unbinds) = (&member_path(kind, "/bind"), &member_path(kind, "/unbind"));
        table.post(binds, Need::Admin, &format!("Add a binding to {it}"), bind::<N, true>);
        table.post(unbinds, Need::Admin, &format!("Remove a binding to {it}"), bind::<N, false>);
    }
}

async fn list<N: New>(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Destination>> {
    Ok(Json(engine.destinations(&namespace, N::KIND, paging.page()?).await?.into()))
}

async fn create<N: New>(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Body(new): Body<N>,
) -> Created<Destination> {
    let request = Request::Create(new.into_definition()?, IfExists::Refuse);
    Ok(WithStatus(engine.describe(&namespace, request).await?.into()))
}

async fn show<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Member,
) -> Answer<Destination> {
    Ok(Json(engine.describe(&namespace, Request::Show(N::KIND, name)).await?.into()))
}

async fn update<N: New>(
    engine: State<Engine>,
    caller: Asker,
    Names((namespace, name)): Member,
    Body(update): Body<Update>,
) -> Answer<Destination> {
    destinations::update(&engine, &caller, &namespace, (N::KIND, &name), update).await?;
    show::<N>(engine, Names((namespace, name))).await
}

async fn bind<N: New, const IS_WANTED: bool>(
    engine: State<Engine>,
    Names((namespace, name)): Member,
    Body(new): Body<NewBinding>,
) -> Answer<Destination> {
    let binding = definition::binding(new)?;
    let request =
        Request::Bind { kind: N::KIND, name: name.clone(), binding, is_wanted: IS_WANTED };
    engine.ask(&namespace, request).await?;
    show::<N>(engine, Names((namespace, name))).await
}

async fn delete<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Member,
) -> Answer<Discarded> {
    let request = Request::Delete { kind: N::KIND, name, if_unused: false, if_empty: false };
    engine.discard(&namespace, request).await.map(Json)
}
