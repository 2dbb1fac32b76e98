//! Logging in and out, for browsers.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Answer, Asker};
use crate::api::access::{Logins, Need};
use crate::api::error::Error;
use crate::api::extract::Body;
use crate::api::json::{Credentials, Discarded, Session};
use crate::api::openapi::{Draft, Output};
use crate::api::server::Visitor;
use crate::api::table::Table;

pub fn add(table: &mut Table) {
    const PATH: &str = "/api/v1/session";
    table.get(PATH, Need::Login, "Show whom the broker takes the client for", show);
    table.post(PATH, Need::Nothing, "Log in, and get a session cookie", log_in);
    table.delete(PATH, Need::Nothing, "End the cookie's session", log_out);
}

/// A JSON answer that may set the session's cookie.
struct WithCookie<T>(T, Option<HeaderValue>);

impl<T: Serialize> IntoResponse for WithCookie<T> {
    fn into_response(self) -> Response {
        (AppendHeaders(self.1.map(|cookie| (SET_COOKIE, cookie))), Json(self.0)).into_response()
    }
}

impl<T: JsonSchema> Output for WithCookie<T> {
    fn describe(draft: &mut Draft<'_>) {
        draft.json::<T>(200);
    }
}

async fn show(Extension(caller): Asker) -> Answer<Session> {
    Ok(Json(caller.into()))
}

async fn log_in(
    logins: State<Logins>,
    visitor: Extension<Arc<Visitor>>,
    headers: HeaderMap,
    Body(credentials): Body<Credentials>,
) -> Result<WithCookie<Session>, Error> {
    let (caller, cookie) = logins.log_in(&visitor, &headers, credentials).await?;
    Ok(WithCookie(caller.into(), cookie))
}

async fn log_out(
    logins: State<Logins>,
    visitor: Extension<Arc<Visitor>>,
    headers: HeaderMap,
) -> Result<WithCookie<Discarded>, Error> {
    Ok(WithCookie(Discarded::default(), Some(logins.log_out(&visitor, &headers))))
}
