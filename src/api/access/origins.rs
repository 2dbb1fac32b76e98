//! Which web pages may ask. Any page can make a browser talk to the broker, on loopback too, and
//! with whatever credentials the browser keeps for it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_MAX_AGE, CACHE_CONTROL, CONTENT_TYPE, HOST, ORIGIN,
    VARY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::api::error::Error;
use crate::api::server::Visitor;

const ANY: &str = "*";

/// What every answer has, unless its route says otherwise.
const USUAL_HEADERS: [(HeaderName, &str); 4] = [
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (VARY, "origin"),
];

const PREFLIGHT_HEADERS: [(HeaderName, &str); 3] = [
    (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"),
    (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, x-requested-with"),
    (ACCESS_CONTROL_MAX_AGE, "600"),
];

/// Where a request that is let in comes from.
enum Site {
    /// The console, or no page at all.
    Own,
    /// An origin that is allowed by name, and may use the browser's credentials.
    Listed(HeaderValue),
    /// One that `*` allows, which must bring credentials of its own.
    Unlisted,
}

/// Turns away the pages of sites that are not `allowed`, and gives every answer its headers.
pub async fn screen(
    State(allowed): State<Arc<[String]>>,
    Extension(visitor): Extension<Arc<Visitor>>,
    request: Request,
    next: Next,
) -> Response {
    // A script that handles a 401 itself does not want the browser to prompt.
    let may_prompt = !request.headers().contains_key("x-requested-with");
    let mut response = match site(&allowed, visitor.is_tls, &request) {
        Ok(Site::Own) => next.run(request).await,
        Ok(Site::Listed(origin)) => {
            let credentials = [(ACCESS_CONTROL_ALLOW_CREDENTIALS, "true")];
            (credentials, share(origin, request, next).await).into_response()
        }
        Ok(Site::Unlisted) => share(HeaderValue::from_static(ANY), request, next).await,
        Err(error) => error.into_response(),
    };
    let challenge = (may_prompt && response.status() == StatusCode::UNAUTHORIZED)
        .then_some((WWW_AUTHENTICATE, r#"Basic realm="Trifurca", charset="UTF-8""#));
    for (name, value) in USUAL_HEADERS.into_iter().chain(challenge) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Answers so that pages from `origin` may read it.
async fn share(origin: HeaderValue, request: Request, next: Next) -> Response {
    let response = match *request.method() {
        Method::OPTIONS => (StatusCode::NO_CONTENT, PREFLIGHT_HEADERS).into_response(),
        _ => next.run(request).await,
    };
    ([(ACCESS_CONTROL_ALLOW_ORIGIN, origin)], response).into_response()
}

fn site(allowed: &[String], is_tls: bool, request: &Request) -> Result<Site, Error> {
    let headers = request.headers();
    let host = host(headers)?;
    // A proxy may have ended TLS, so the page of a plain connection can have either scheme.
    let schemes: &[&str] = if is_tls { &["https://"] } else { &["https://", "http://"] };
    let is_own = |origin: &HeaderValue| {
        let own = |scheme: &&str| [scheme.as_bytes(), host.as_bytes()].concat();
        schemes.iter().map(own).any(|own| origin.as_bytes().eq_ignore_ascii_case(&own))
    };
    let Some(origin) = headers.get_all(ORIGIN).iter().find(|it| !is_own(it)) else {
        return Ok(Site::Own);
    };
    if allowed.iter().any(|it| it != ANY && origin.as_bytes().eq_ignore_ascii_case(it.as_bytes())) {
        return Ok(Site::Listed(origin.clone()));
    }
    if !allowed.iter().any(|it| it == ANY) {
        return Err(Error::forbidden(format!(
            "Origin {origin:?} is another site; `serve --allow-origin` lets one in"
        )));
    }
    // A browser sends any other POST without asking first, and so with its credentials.
    let is_json = |it: &HeaderValue| it.as_bytes().starts_with(b"application/json");
    if request.method() == Method::POST && !headers.get(CONTENT_TYPE).is_some_and(is_json) {
        return Err(Error::not_json());
    }
    Ok(Site::Unlisted)
}

/// Whoever owns any other name can point it at 127.0.0.1, and be the same origin: DNS rebinding.
pub fn check_local_host(headers: &HeaderMap) -> Result<(), Error> {
    let host = host(headers)?;
    if is_loopback(host.as_bytes()) {
        return Ok(());
    }
    Err(Error::forbidden(format!(
        "Host {host:?} is not served until the broker has a user; use localhost or a loopback \
         address"
    )))
}

fn host(headers: &HeaderMap) -> Result<&HeaderValue, Error> {
    let mut hosts = headers.get_all(HOST).iter();
    match (hosts.next(), hosts.next()) {
        (Some(host), None) => Ok(host),
        _ => Err(Error::malformed("a request needs exactly one Host header")),
    }
}

fn is_loopback(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_local = name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback());
    is_local && !host.contains(&b'@')
}
