//! Who is asking, and whether they may.

mod caller;
mod cookies;
mod logins;
pub mod origins;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

pub use self::caller::{Caller, Need};
pub use self::cookies::COOKIE_NAME;
pub use self::logins::Logins;
use super::error::Error;
use super::extract::{Names, Target};
use super::server::Visitor;

/// What stands before one route.
#[derive(Clone, Debug)]
pub struct Gate {
    pub logins: Logins,
    pub need: Need,
    pub takes_query: bool,
}

/// Passes a request on, with its [`Target`] and its [`Caller`], if that meets the route's need.
pub async fn admit(
    State(Gate { logins, need, takes_query }): State<Gate>,
    Extension(visitor): Extension<Arc<Visitor>>,
    Names(mut names): Names<HashMap<String, String>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    if need == Need::Nothing {
        return Ok(next.run(request).await);
    }
    let in_path = names.remove("namespace");
    let target = Target::new(in_path.clone(), request.uri().query().unwrap_or_default());
    let caller = logins.caller(&visitor, request.headers(), target.namespace.clone()).await?;
    visitor.place.pass_to(caller.party());
    if let Some(namespace) = &in_path {
        caller.check_reach(namespace)?;
    }
    caller.check(need)?;
    if !takes_query {
        // To ignore one such as `?if_empty=true` would delete what the client meant to keep.
        target.check_no_query()?;
    }

    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let account = caller.account().filter(|_| !method.is_safe());
    request.extensions_mut().insert(caller);
    request.extensions_mut().insert(target);
    let response = next.run(request).await;
    if let Some(account) = account {
        let (address, status) = (visitor.address, response.status().as_u16());
        tracing::info!("user {account:?} at {address} asked {method} {path:?}, and got {status}");
    }
    Ok(response)
}
