//! A client of the admin API.

use std::io::ErrorKind;

use anyhow::{Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use trifurca_model::Kind;
use ureq::Agent;
use ureq::http::{Method, Request};

use super::socket::{ANSWER_TIME, CONNECT_TIME};
use super::target::Client;
use crate::api::json::{self, Failure};

const RESPONSE_BYTES: u64 = 1 << 30;

impl Client {
    /// The path of the namespace's destinations of `kind`, or of the one called `name`.
    pub fn path(&self, kind: Kind, name: Option<&str>) -> String {
        let segment = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let all = format!("namespaces/{}/{}", segment(&self.namespace), json::collection(kind));
        name.map_or_else(|| all.clone(), |name| format!("{all}/{}", segment(name)))
    }

    /// Calls `path` under `/api/v1`. `body` is JSON, or empty.
    pub fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: &str) -> Result<T> {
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
                anyhow!("{url} did not answer within {ANSWER_TIME:?}")
            }
            other => url.unreachable(other),
        };
        let mut response = agent().run(request).map_err(failed)?;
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

fn agent() -> Agent {
    Agent::config_builder()
        // The other protocols go straight to the same port, so no proxy applies.
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIME))
        .timeout_global(Some(ANSWER_TIME))
        .build()
        .into()
}
