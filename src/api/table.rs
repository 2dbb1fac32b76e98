//! The table of routes. It is the only way into the router, and takes no route without its
//! [`Need`], so none can be left unguarded.

use std::sync::Arc;

use axum::extract::{FromRef, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::on;
use axum::{Extension, Json, Router, middleware};
use serde::Serialize;

use super::access::{self, Caller, Gate, Logins, Need};
use super::engine::Engine;
use super::extract::{Body, Names, OptionalBody, Query, Target};
use super::server::Visitor;

#[derive(Debug)]
pub struct Table {
    logins: Logins,
    router: Router<Logins>,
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
        Self { logins, router: Router::new() }
    }

    methods!(get GET post POST put PUT patch PATCH delete DELETE);

    fn add<H, T>(&mut self, method: Method, path: &str, need: Need, _summary: &str, handler: H)
    where
        H: Handler<T, Logins> + Signature<T>,
        T: 'static,
    {
        let gate = Gate { logins: self.logins.clone(), need, takes_query: H::TAKES_QUERY };
        let route = on(method.try_into().expect("it is a usual method"), handler)
            .route_layer(middleware::from_fn_with_state(gate, access::admit));
        self.router = std::mem::take(&mut self.router).route(path, route);
    }

    pub fn into_router(self) -> Router {
        self.router.with_state(self.logins)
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

pub trait Signature<T> {
    const TAKES_QUERY: bool;
}

pub trait Input {
    const IS_QUERY: bool = false;
}
impl<T> Input for State<T> {}
impl<T> Input for Names<T> {}
impl Input for HeaderMap {}
impl Input for Extension<Caller> {}
impl Input for Extension<Target> {}
impl Input for Extension<Arc<Visitor>> {}
impl<T, const M: usize> Input for Body<T, M> {}
impl<T> Input for OptionalBody<T> {}
impl<T> Input for Query<T> {
    const IS_QUERY: bool = true;
}

macro_rules! signature {
    ($($input:ident)*) => {
        impl<F, M, R, $($input: Input),*> Signature<(M, $($input,)*)> for F
        where
            F: FnOnce($($input),*) -> R,
        {
            const TAKES_QUERY: bool = $($input::IS_QUERY)||*;
        }
    };
}
signature!(A);
signature!(A B);
signature!(A B C);
signature!(A B C D);
