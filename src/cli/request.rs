//! `api`: any request of the HTTP API, with the login and the TLS of the other commands.

use std::io::{self, Read};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;
use ureq::http::Method;
use ureq::http::uri::PathAndQuery;

use super::client::Client;
use super::output::{self, escape};
use crate::api::SEARCH_TIME;

#[derive(Debug, Args)]
pub struct Request {
    /// Under the namespace, such as queues; or else from the root, such as /metrics
    #[arg(value_parser = checked_path)]
    path: String,
    /// The JSON to send, or - for standard input
    body: Option<String>,
    /// The HTTP method [default: GET, or POST with a body]
    #[arg(long, short = 'X', value_parser = |text: &str| text.to_uppercase().parse::<Method>())]
    method: Option<Method>,
}

impl Request {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { path, body, method } = self;
        let method = method.unwrap_or(if body.is_some() { Method::POST } else { Method::GET });
        let path = if path.starts_with('/') { path } else { client.within(&path) };
        let mut body = body.unwrap_or_default().into_bytes();
        if body == b"-" {
            body.clear();
            io::stdin().read_to_end(&mut body).context("cannot read standard input")?;
        }
        let answer = client.exchange(SEARCH_TIME, method, &path, &body)?;
        let text = String::from_utf8_lossy(&answer);
        match serde_json::from_slice::<Value>(&answer) {
            Ok(value) => client.target.report_json(&value),
            Err(_) if client.target.json => output::json(&text),
            Err(_) => text.lines().try_for_each(|line| output::line(escape(line))),
        }
    }
}

fn checked_path(text: &str) -> Result<String, &'static str> {
    let is_whole = format!("/{text}").parse::<PathAndQuery>().is_ok() && !text.contains('#');
    is_whole.then(|| text.to_owned()).ok_or("escape it as in a URL: %20 for a space, %23 for #")
}
