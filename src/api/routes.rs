//! The routes: each turns a request into the engine's terms, and its reply into JSON.

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use trifurca_model::{
    DEFAULT_NAMESPACE, Definition, Filter, IfExists, Kind, QueueSettings, Reply, Request, Settings,
    StreamSettings, dotted,
};

use super::BODY_BYTES;
use super::engine::Engine;
use super::error::Error;
use super::extract::{Body, Names};
use super::json::{
    self, Deleted, Destination, List, NewQueue, NewStream, NewSubscription, Status, Update,
};

pub const HEALTH_PATH: &str = "/healthz";

type Answer<T> = Result<Json<T>, Error>;

pub fn router(engine: Engine) -> Router {
    Router::new()
        .route(HEALTH_PATH, get(health))
        .route("/api/v1/status", get(status))
        .merge(destinations::<NewQueue>())
        .merge(destinations::<NewSubscription>())
        .merge(destinations::<NewStream>())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(engine)
}

fn destinations<N: New>() -> Router<Engine> {
    let path = format!("/api/v1/namespaces/{{namespace}}/{}", json::collection(N::KIND));
    Router::new()
        .route(&path, get(list::<N>).post(create::<N>))
        .route(&format!("{path}/{{name}}"), get(show::<N>).patch(update::<N>).delete(delete::<N>))
}

/// The body that creates one kind of destination.
trait New: DeserializeOwned + Send + 'static {
    const KIND: Kind;

    /// Its name, filters and settings.
    fn into_parts(self) -> (String, Vec<String>, Settings);
}

impl New for NewQueue {
    const KIND: Kind = Kind::Queue;

    fn into_parts(self) -> (String, Vec<String>, Settings) {
        let usual = QueueSettings::default();
        let settings = QueueSettings { durable: self.durable.unwrap_or(usual.durable), ..usual };
        (self.name, self.filters, Settings::Queue(settings))
    }
}

impl New for NewSubscription {
    const KIND: Kind = Kind::Subscription;

    fn into_parts(self) -> (String, Vec<String>, Settings) {
        (self.name, self.filters, Settings::Subscription)
    }
}

impl New for NewStream {
    const KIND: Kind = Kind::Stream;

    fn into_parts(self) -> (String, Vec<String>, Settings) {
        let usual = StreamSettings::default_for(&self.name);
        let settings = StreamSettings {
            partitions: self.partitions.unwrap_or(usual.partitions),
            publish_onward: self.publish_onward.unwrap_or(usual.publish_onward),
        };
        (self.name, self.filters, Settings::Stream(settings))
    }
}

async fn health(engine: State<Engine>) -> Answer<serde_json::Value> {
    status(engine).await.map(|_| Json(serde_json::json!({ "status": "ok" })))
}

async fn status(engine: State<Engine>) -> Answer<Status> {
    match engine.ask(DEFAULT_NAMESPACE, Request::Status).await? {
        Reply::Status(shards) => {
            Ok(Json(Status { version: env!("CARGO_PKG_VERSION").to_owned(), shards }))
        }
        other => unreachable!("{other:?} does not answer Status"),
    }
}

async fn list<N: New>(engine: State<Engine>, Names(namespace): Names<String>) -> Answer<List> {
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
    let (name, filters, settings) = new.into_parts();
    // The engine would make up a name for a queue without one.
    if name.is_empty() {
        return Err(Error::invalid(format!("a {} needs a name", N::KIND)));
    }
    let definition = Definition { name, settings, filters: parse_filters(&filters)? };
    let reply = engine.ask(&namespace, Request::Create(definition, IfExists::Refuse)).await?;
    Ok((StatusCode::CREATED, destination(reply)))
}

async fn show<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Names<(String, String)>,
) -> Answer<Destination> {
    engine.ask(&namespace, Request::Show(N::KIND, name)).await.map(destination)
}

async fn update<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Names<(String, String)>,
    Body(update): Body<Update>,
) -> Answer<Destination> {
    let (add, remove) = (parse_filters(&update.bind)?, parse_filters(&update.unbind)?);
    let rebind = Request::Rebind { kind: N::KIND, name: name.clone(), add, remove };
    engine.ask(&namespace, rebind).await?;
    show::<N>(engine, Names((namespace, name))).await
}

async fn delete<N: New>(
    engine: State<Engine>,
    Names((namespace, name)): Names<(String, String)>,
) -> Answer<Deleted> {
    let request = Request::Delete { kind: N::KIND, name, if_unused: false, if_empty: false };
    match engine.ask(&namespace, request).await? {
        Reply::Removed(discarded) => Ok(Json(Deleted { discarded })),
        other => unreachable!("{other:?} does not answer Delete"),
    }
}

async fn no_route(uri: Uri) -> Error {
    Error::new(StatusCode::NOT_FOUND, "no_route", format!("there is nothing at {:?}", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> Error {
    let message = format!("{:?} does not take {method}", uri.path());
    Error::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}

fn destination(reply: Reply) -> Json<Destination> {
    match reply {
        Reply::Destination(description) => Json(description.into()),
        other => unreachable!("{other:?} is not a destination"),
    }
}

fn parse_filters<C: FromIterator<Filter>>(typed: &[String]) -> Result<C, Error> {
    let parse = |text: &String| {
        dotted::typed_filter(text)
            .map_err(|error| Error::invalid(format!("cannot use the filter {text:?}: {error}")))
    };
    typed.iter().map(parse).collect()
}
