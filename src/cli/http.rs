//! A client of the admin API.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use trifurca_model::Kind;
use ureq::Agent;
use ureq::http::{Method, Request};

use super::output;
use super::socket::{ANSWER_TIME, CONNECT_TIME};
use super::target::Client;
use crate::api::json::{self, Failure};

const RESPONSE_BYTES: u64 = 1 << 30;

impl Client {
    /// The path of the namespace's destinations of `kind`.
    pub fn collection(&self, kind: Kind) -> String {
        format!("namespaces/{}/{}", segment(&self.namespace), json::collection(kind))
    }

    /// The path of one destination.
    pub fn member(&self, kind: Kind, name: &str) -> String {
        format!("{}/{}", self.collection(kind), segment(name))
    }

    /// The path of the namespace's consumer groups.
    pub fn groups(&self) -> String {
        format!("namespaces/{}/{}", segment(&self.namespace), json::GROUPS)
    }

    /// The path of one consumer group.
    pub fn group(&self, name: &str) -> String {
        format!("{}/{}", self.groups(), segment(name))
    }

    /// Calls `path` under `/api/v1`, with no body.
    pub fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T> {
        self.exchange(ANSWER_TIME, method, path, "")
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
        self.exchange(ANSWER_TIME + extra, method, path, &serde_json::to_string(body)?)
    }

    /// Prints an answer, as `text` unless JSON was asked for.
    pub fn report<T: Serialize>(&self, answer: &T, text: impl Fn(&T) -> String) -> Result<()> {
        if self.json { output::json(answer) } else { output::line(text(answer)) }
    }

    fn exchange<T: DeserializeOwned>(
        &self,
        time: Duration,
        method: Method,
        path: &str,
        body: &str,
    ) -> Result<T> {
        let url = &self.url;
        let request = Request::builder()
            .method(method)
            .uri(format!("{url}/api/v1/{path}"))
            .header("content-type", "application/json")
            .body(body)?;
        let failed = |error| match error {
            ureq::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
                anyhow!("{url} closed the connection without an answer")
            }
            ureq::Error::Io(error) => url.unreachable(error),
            ureq::Error::Timeout(ureq::Timeout::Global) => {
                anyhow!("{url} did not answer within {time:?}")
            }
            other => url.unreachable(other),
        };
        let mut response = agent(time).run(request).map_err(failed)?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(RESPONSE_BYTES).read_to_vec();
        let body = body.map_err(failed)?;
        if status.is_success() {
            if let Ok(answer) = serde_json::from_slice(&body) {
                return Ok(answer);
            }
        } else if let Ok(Failure { error }) = serde_json::from_slice(&body) {
            bail!(error.message);
        }
        bail!("{url} answered {status}, but not as a Trifurca broker does; check --url")
    }
}

/// Any text as one segment of a path.
fn segment(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, NON_ALPHANUMERIC)
}

fn agent(time: Duration) -> Agent {
    Agent::config_builder()
        // The other protocols go straight to the same port, so no proxy applies.
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIME))
        .timeout_global(Some(time))
        .build()
        .into()
}
