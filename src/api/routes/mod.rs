//! The routes: each turns a request into the engine's terms, and its reply into JSON.

mod broker;
mod destinations;
mod groups;
mod queues;
mod replay;
mod streams;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use trifurca_model::Kind;

pub use self::broker::HEALTH_PATH;
use super::BODY_BYTES;
use super::engine::Engine;
use super::error::Error;
use super::extract::Names;
use super::json;

const NAMESPACE_PATH: &str = "/api/v1/namespaces/{namespace}";

type Answer<T> = Result<Json<T>, Error>;

/// The namespace and the name in a [`member_path`].
type Member = Names<(String, String)>;

pub fn router(engine: Engine) -> Router {
    Router::new()
        .merge(broker::routes())
        .merge(destinations::routes())
        .merge(queues::routes())
        .merge(replay::routes())
        .merge(streams::routes())
        .merge(groups::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(engine)
        .merge(crate::console::routes())
}

fn collection_path(kind: Kind) -> String {
    format!("{NAMESPACE_PATH}/{}", json::collection(kind))
}

/// The path of one destination, followed by `rest`.
fn member_path(kind: Kind, rest: &str) -> String {
    format!("{}/{{name}}{rest}", collection_path(kind))
}

async fn no_route(uri: Uri) -> Error {
    Error::new(StatusCode::NOT_FOUND, "no_route", format!("there is nothing at {:?}", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> Error {
    let message = format!("{:?} does not take {method}", uri.path());
    Error::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
