//! Creating, showing, changing, binding and deleting queues, streams, subscriptions and exchanges.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, patch, post};
use axum::{Json, Router};
use trifurca_model::{Description, IfExists, Reply, Request, Settings};

use super::{Answer, Member, collection_path, member_path};
use crate::api::definition::{self, New, parse_filters};
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names};
use crate::api::json::{
    Destination, Discarded, List, NewBinding, NewExchange, NewQueue, NewStream, NewSubscription,
    Update,
};
use crate::api::settings;

pub fn routes() -> Router<Engine> {
    Router::new()
        .merge(collection::<NewQueue>())
        .merge(collection::<NewSubscription>())
        .merge(collection::<NewStream>())
        .merge(collection::<NewExchange>())
        .merge(updates::<NewQueue>())
        .merge(updates::<NewSubscription>())
        .merge(updates::<NewStream>())
        .merge(bindings::<NewQueue>())
        .merge(bindings::<NewStream>())
        .merge(bindings::<NewExchange>())
}

fn collection<N: New>() -> Router<Engine> {
    Router::new()
        .route(&collection_path(N::KIND), get(list::<N>).post(create::<N>))
        .route(&member_path(N::KIND, ""), get(show::<N>).delete(delete::<N>))
}

fn updates<N: New>() -> Router<Engine> {
    Router::new().route(&member_path(N::KIND, ""), patch(update::<N>))
}

fn bindings<N: New>() -> Router<Engine> {
    Router::new()
        .route(&member_path(N::KIND, "/bind"), post(bind::<N, true>))
        .route(&member_path(N::KIND, "/unbind"), post(bind::<N, false>))
}

async fn list<N: New>(
    engine: State<Engine>,
    Names(namespace): Names<String>,
) -> Answer<List<Destination>> {
    match engine.ask(&namespace, Request::List(N::KIND)).await? {
        Reply::Destinations(all) => {
            Ok(Json(List { items: all.into_iter().map(Destination::from).collect() }))
        }
        other => unreachable!("{other:?} does not answer List"),
    }
}

async fn create<N: New>(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Body(new): Body<N>,
) -> Result<(StatusCode, Json<Destination>), Error> {
    let request = Request::Create(new.into_definition()?, IfExists::Refuse);
    Ok((StatusCode::CREATED, Json(engine.describe(&namespace, request).await?.into())))
}

async fn show<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Member,
) -> Answer<Destination> {
    Ok(Json(engine.describe(&namespace, Request::Show(N::KIND, name)).await?.into()))
}

async fn update<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Member,
    Body(update): Body<Update>,
) -> Answer<Destination> {
    let (add, remove): (Vec<_>, Vec<_>) =
        (parse_filters(&update.bind)?, parse_filters(&update.unbind)?);
    let rebind = async {
        if add.is_empty() && remove.is_empty() {
            return Ok(Reply::Done);
        }
        let rebind = Request::Rebind { kind: N::KIND, name: name.clone(), add, remove };
        engine.ask(&namespace, rebind).await
    };

    // Of the two changes, the one that the engine may still refuse goes first.
    let _turn = engine.configuring.lock().await;
    let Description { definition, .. } =
        engine.describe(&namespace, Request::Show(N::KIND, name.clone())).await?;
    match definition.settings {
        Settings::Queue(old) => {
            let new = settings::update_queue(&old, update.settings)?;
            rebind.await?;
            if new != *old {
                engine.ask(&namespace, Request::Configure(name.clone(), new.into())).await?;
            }
        }
        Settings::Stream(from) => {
            let to = settings::update_stream(&name, &from, update.settings)?.into();
            if to != from {
                let alter = Request::AlterStream { name: name.clone(), from, to };
                engine.ask(&namespace, alter).await?;
            }
            rebind.await?;
        }
        _ => {
            if let Some(field) = update.settings.keys().next() {
                let message = format!("only a {}'s filters can change, not {field:?}", N::KIND);
                return Err(Error::invalid(message));
            }
            rebind.await?;
        }
    }
    show::<N>(engine.clone(), Names((namespace, name))).await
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
