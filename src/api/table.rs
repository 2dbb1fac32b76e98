//! The table of routes. It is the only way into the router, and takes no route without its
//! [`Need`], so none can be left unguarded.

use std::sync::Arc;

use axum::extract::FromRef;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::on;
use axum::{Extension, Json, Router, middleware};
use schemars::JsonSchema;
use serde::Serialize;

use super::access::{self, Gate, Logins, Need};
use super::engine::Engine;
use super::openapi::{Draft, Operation, Output, Signature};

#[derive(Debug)]
pub struct Table {
    logins: Logins,
    router: Router<Logins>,
    operations: Vec<Operation>,
}

macro_rules! methods {
    ($($name:ident $method:ident)*) => {$(
        pub fn $name<H, T>(&mut self, path: &str, need: Need, summary: &str, handler: H)
        where
            H: Handler<T, Logins> + Signature<T>,
            T: 'static,
        {
            self.add(Method::$method, path, need, summary, handler);
        }
    )*};
}

impl Table {
    pub fn new(logins: Logins) -> Self {
        Self { logins, router: Router::new(), operations: Vec::new() }
    }

    methods!(get GET post POST put PUT patch PATCH delete DELETE);

    fn add<H, T>(&mut self, method: Method, path: &str, need: Need, summary: &str, handler: H)
    where
        H: Handler<T, Logins> + Signature<T>,
        T: 'static,
    {
        let gate = Gate { logins: self.logins.clone(), need, takes_query: H::TAKES_QUERY };
        let route = on(method.clone().try_into().expect("it is a usual method"), handler)
            .route_layer(middleware::from_fn_with_state(gate, access::admit));
        self.router = std::mem::take(&mut self.router).route(path, route);
        let (path, summary) = (path.into(), summary.into());
        self.operations.push(Operation { method, path, need, summary, describe: H::describe });
    }

    /// Its handlers can read the table's operations from an extension.
    pub fn into_router(self) -> Router {
        self.router.layer(Extension(Arc::<[_]>::from(self.operations))).with_state(self.logins)
    }
}

impl FromRef<Logins> for Engine {
    fn from_ref(logins: &Logins) -> Self {
        logins.engine.clone()
    }
}

/// A JSON answer with a status other than 200.
#[derive(Debug)]
pub struct WithStatus<const STATUS: u16, T>(pub T);

impl<const STATUS: u16, T: Serialize> IntoResponse for WithStatus<STATUS, T> {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(STATUS).expect("it is a status"), Json(self.0)).into_response()
    }
}

impl<const STATUS: u16, T: JsonSchema> Output for WithStatus<STATUS, T> {
    fn describe(draft: &mut Draft<'_>) {
        draft.json::<T>(STATUS);
    }
}
