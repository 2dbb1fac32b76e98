//! The routes: each turns a request into the engine's terms, and its reply into JSON.

mod backup;
mod broker;
mod clients;
mod definitions;
mod destinations;
mod groups;
mod messages;
mod namespaces;
mod queues;
mod records;
mod replay;
mod session;
mod streams;
mod trace;
mod users;

use axum::http::{Method, StatusCode, Uri};
use axum::{Extension, Json, Router};
use trifurca_model::Kind;

use super::access::{Caller, Logins};
use super::error::Error;
use super::extract::Names;
use super::json;
use super::table::{Table, WithStatus};

const NAMESPACE_PATH: &str = "/api/v1/namespaces/{namespace}";

type Answer<T> = Result<Json<T>, Error>;
type Created<T> = Result<WithStatus<201, T>, Error>;

/// The namespace and the name in a [`member_path`].
type Member = Names<(String, String)>;

/// Who asks.
type Asker = Extension<Caller>;

pub fn router(logins: Logins) -> Router {
    let mut table = Table::new(logins);
    let parts = [
        broker::add,
        backup::add,
        session::add,
        namespaces::add,
        users::add,
        destinations::add,
        queues::add,
        replay::add,
        streams::add,
        records::add,
        groups::add,
        clients::add,
        messages::add,
        trace::add,
        definitions::add,
    ];
    parts.into_iter().for_each(|add| add(&mut table));
    table
        .into_router()
        .merge(crate::console::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
}

/// The path of `rest` in a namespace.
fn path(rest: &str) -> String {
    format!("{NAMESPACE_PATH}/{rest}")
}

fn collection_path(kind: Kind) -> String {
    path(json::collection(kind))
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
