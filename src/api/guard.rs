//! Who may ask what. A web page can make a browser talk to loopback, so that alone is no proof.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;

use super::Access;
use super::error::Error;
use super::routes::HEALTH_PATH;

/// Passes a request on if its listener, its headers and its URL allow it.
pub async fn admit(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    let is_probe = request.uri().path() == HEALTH_PATH;
    match access {
        Access::Loopback => check_local(request.headers())?,
        Access::Anonymous if is_probe => {}
        Access::Anonymous => {
            return Err(Error::forbidden(
                "anonymous clients may not administer the broker; use a loopback listener",
            ));
        }
    }
    // To ignore one such as `?if_empty=true` would delete what the client meant to keep.
    if let Some(query) = request.uri().query().filter(|query| !is_probe && !query.is_empty()) {
        return Err(Error::malformed(format!("the query {query:?} is not supported")));
    }
    Ok(next.run(request).await)
}

fn check_local(headers: &HeaderMap) -> Result<(), Error> {
    let mut hosts = headers.get_all(HOST).iter();
    let (Some(host), None) = (hosts.next(), hosts.next()) else {
        return Err(Error::malformed("a request needs exactly one Host header"));
    };
    // Whoever owns any other name can point it at 127.0.0.1: DNS rebinding.
    if !is_loopback(host.as_bytes()) {
        return Err(Error::forbidden(format!(
            "Host {host:?} is not served here; use localhost or a loopback address"
        )));
    }
    let own = [b"http://", host.as_bytes()].concat();
    match headers.get_all(ORIGIN).iter().find(|it| !it.as_bytes().eq_ignore_ascii_case(&own)) {
        Some(origin) => Err(Error::forbidden(format!("Origin {origin:?} is another site"))),
        None => Ok(()),
    }
}

fn is_loopback(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_local = name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback());
    is_local && !host.contains(&b'@')
}
