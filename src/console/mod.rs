//! The web console: static files in the binary, which ask the API for all that they show.

mod files;

use axum::Router;
use axum::http::HeaderName;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::{MethodRouter, get};

use self::files::{ASSETS, File, PAGE};

/// Names and payloads are strangers' text. With no trusted types, the browser itself refuses to
/// make markup of any string.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "same-origin"),
    // After an upgrade, a cached module would not fit the others.
    (CACHE_CONTROL, "no-cache"),
];

/// The console's routes, which need no login. The page is the same for every namespace, so it
/// tells nobody which exist.
pub fn routes() -> Router {
    let pages = Router::new().route("/", serve(&PAGE)).route("/{namespace}", serve(&PAGE));
    ASSETS.iter().fold(pages, |all, it| all.route(&format!("/console/{}", it.path), serve(it)))
}

fn serve(file: &'static File) -> MethodRouter {
    let content_type = [(CONTENT_TYPE, file.content_type())];
    get(move || async move { (HEADERS, content_type, file.text) })
}
