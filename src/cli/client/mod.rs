//! Reaching a broker: the options that name it, the connection, and a client of the admin API.

mod frames;
mod http;
mod options;
mod socket;
mod target;
mod tls;
mod url;

use std::io::Read;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use trifurca_model::Kind;
use ureq::http::Method;

pub use self::frames::Frames;
pub use self::http::Http;
pub use self::options::ClientOptions;
pub use self::target::Target;
pub use self::url::{Url, encoded};
use super::Exit;
use crate::api::json::{self, List, PAGE_ITEMS, Page, Session};

pub const NAMESPACES: &str = "namespaces";
const API: &str = "/api/v1/";

/// A client of the admin API, which the broker has let in.
#[derive(Debug)]
pub struct Client {
    pub target: Target,
    /// Whom the broker takes it for.
    pub session: Session,
    /// The one that it works in.
    pub namespace: String,
    http: Http,
}

impl Client {
    pub fn open(target: Target) -> Result<Self> {
        if target.password.is_some() && target.user.as_ref().is_some_and(|it| it.contains(':')) {
            let message = "HTTP has no password login for a user with a colon in its name";
            return Err(Exit::Usage.error(message));
        }
        let http = Http::new(&target);
        let session: Session = parse(&http, &http.get(&locate(&target, "session"))?)?;
        if let Some(certified) = session.user.as_ref().filter(|_| target.password.is_none())
            && target.user.as_ref().is_some_and(|user| user != certified)
        {
            return Err(Exit::Denied.error(format_args!(
                "the certificate is that of user {certified:?}; leave out --user, or give a password"
            )));
        }
        let namespace = target.namespace.as_ref().unwrap_or(&session.namespace).clone();
        Ok(Self { target, session, namespace, http })
    }

    /// Whether it is about the whole broker: it may see that, and has named no namespace.
    pub fn is_broker_wide(&self) -> bool {
        let Session { role, confined_to, .. } = &self.session;
        role.is_broker_wide() && confined_to.is_none() && self.target.namespace.is_none()
    }

    /// The path of `rest` in the namespace.
    pub fn within(&self, rest: &str) -> String {
        format!("{}/{rest}", namespace_path(&self.namespace))
    }

    /// The path of one thing in a `collection` of the namespace.
    pub fn item(&self, collection: &str, name: &str) -> String {
        format!("{}/{}", self.within(collection), encoded(name))
    }

    /// The path of the namespace's destinations of `kind`.
    pub fn collection(&self, kind: Kind) -> String {
        self.within(json::collection(kind))
    }

    /// The path of one destination.
    pub fn member(&self, kind: Kind, name: &str) -> String {
        self.item(json::collection(kind), name)
    }

    /// Calls `path` under `/api/v1`, with no body.
    pub fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T> {
        parse(&self.http, &self.exchange(Duration::ZERO, method, path, b"")?)
    }

    /// As [`call`](Self::call), with a body.
    pub fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.send_patiently(Duration::ZERO, method, path, body)
    }

    /// As [`send`](Self::send), for what may take the broker `extra` time.
    pub fn send_patiently<T: DeserializeOwned>(
        &self,
        extra: Duration,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        parse(&self.http, &self.exchange(extra, method, path, &serde_json::to_vec(body)?)?)
    }

    /// What is at `path`, if anything is.
    pub fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        match self.call(Method::GET, path) {
            Err(error) if Exit::of(&error) == Exit::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// All the pages of a list.
    pub fn list<T: DeserializeOwned>(&self, path: &str) -> Result<List<T>> {
        let (mut items, mut after) = (Vec::new(), None);
        loop {
            let query = [("limit", Some(PAGE_ITEMS.to_string())), ("after", after)];
            let page: Page<T> = self.call(Method::GET, &with_query(path, query))?;
            items.extend(page.items);
            after = page.next;
            if after.is_none() {
                return Ok(List { items });
            }
        }
    }

    /// The body of a success, whatever it is. `path` lies under `/api/v1` unless it starts with `/`.
    pub fn exchange(
        &self,
        extra: Duration,
        method: Method,
        path: &str,
        body: &[u8],
    ) -> Result<Vec<u8>> {
        self.http.success(self.http.request(extra, method, &locate(&self.target, path), body)?)
    }

    /// The length of a success's body, and the body as it arrives.
    pub fn download(&self, method: Method, path: &str) -> Result<(u64, impl Read + use<>)> {
        self.http.download(method, &locate(&self.target, path))
    }

    /// Prints an answer, as `text` unless JSON was asked for.
    pub fn report<T: Serialize>(&self, answer: &T, text: impl Fn(&T) -> String) -> Result<()> {
        self.target.report(answer, text)
    }
}

/// The path of a namespace, under `/api/v1`.
pub fn namespace_path(name: &str) -> String {
    format!("{NAMESPACES}/{}", encoded(name))
}

/// `path` with those of `parameters` that have a value.
pub fn with_query<const N: usize>(path: &str, parameters: [(&str, Option<String>); N]) -> String {
    let mut path = path.to_owned();
    for (name, value) in parameters {
        if let Some(value) = value {
            path += &format!(
                "{}{name}={}",
                if path.contains('?') { '&' } else { '?' },
                encoded(&value)
            );
        }
    }
    path
}

/// The whole path. One that names no namespace is told in which to look for the user.
fn locate(target: &Target, path: &str) -> String {
    let path = if path.starts_with('/') { path.to_owned() } else { format!("{API}{path}") };
    let (route, query) = path.split_once('?').unwrap_or((&path, ""));
    let has_namespace = route.starts_with(&format!("{API}{NAMESPACES}/"))
        || query.split('&').any(|pair| pair.starts_with("namespace="));
    with_query(&path, [("namespace", target.namespace.clone().filter(|_| !has_namespace))])
}

fn parse<T: DeserializeOwned>(http: &Http, body: &[u8]) -> Result<T> {
    let body = if body.is_empty() { b"null" } else { body };
    serde_json::from_slice(body).map_err(|_| http.foreign("with success"))
}
