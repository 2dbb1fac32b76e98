//! HTTP requests, over the same [`Socket`]s as the other protocols.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use anyhow::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{Method, Request, StatusCode};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};
use ureq::{Agent, Body};

use super::Target;
use super::socket::{ANSWER_TIME, Socket};
use crate::api::json::Failure;
use crate::cli::Exit;

const RESPONSE_BYTES: u64 = 1 << 30;
/// Well under the time for which the broker keeps an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(2);

/// Makes requests of one broker with one login, and keeps the connection between them.
#[derive(Debug)]
pub struct Http {
    target: Target,
    agent: Agent,
}

#[derive(Debug)]
pub struct Response {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Http {
    pub fn new(target: &Target) -> Self {
        let config = Agent::config_builder()
            // The other protocols go straight to the same port, so no proxy applies.
            .proxy(None)
            .max_redirects(0)
            .max_idle_age(IDLE_TIME)
            .http_status_as_error(false)
            .build();
        let agent = Agent::with_parts(config, target.clone(), DefaultResolver::default());
        Self { target: target.clone(), agent }
    }

    /// The body of a success. `path` starts with `/`.
    pub fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.success(self.request(Duration::ZERO, Method::GET, path, b"")?)
    }

    /// Any response, for which the broker has `extra` time.
    pub fn request(
        &self,
        extra: Duration,
        method: Method,
        path: &str,
        body: &[u8],
    ) -> Result<Response> {
        let time = ANSWER_TIME + extra;
        self.read_all(self.send(Some(time), method, path, body)?, time)
    }

    /// The length of a success's body, and the body, which may take any time while it flows.
    pub fn download(&self, method: Method, path: &str) -> Result<(u64, impl Read + use<>)> {
        let response = self.send(None, method, path, b"")?;
        match response.body().content_length().filter(|_| response.status().is_success()) {
            Some(len) => Ok((len, response.into_body().into_reader())),
            None => {
                self.success(self.read_all(response, ANSWER_TIME)?)?;
                Err(self.foreign("with success"))
            }
        }
    }

    fn send(
        &self,
        time: Option<Duration>,
        method: Method,
        path: &str,
        body: &[u8],
    ) -> Result<ureq::http::Response<Body>> {
        let Target { origin, user, password, .. } = &self.target;
        let mut request = Request::builder().method(method).uri(format!("{origin}{path}"));
        request = request.header(CONTENT_TYPE, "application/json");
        if let Some((user, password)) = user.as_ref().zip(password.as_ref()) {
            let pair = [user.as_bytes(), b":", &password.0].concat();
            request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(pair)));
        }
        let request = self.agent.configure_request(request.body(body)?).timeout_global(time);
        self.agent.run(request.build()).map_err(|it| self.failed(it, time.unwrap_or(ANSWER_TIME)))
    }

    fn read_all(
        &self,
        mut response: ureq::http::Response<Body>,
        time: Duration,
    ) -> Result<Response> {
        let body = response.body_mut().with_config().limit(RESPONSE_BYTES).read_to_vec();
        Ok(Response { status: response.status(), body: body.map_err(|it| self.failed(it, time))? })
    }

    fn failed(&self, error: ureq::Error, time: Duration) -> Error {
        let origin = &self.target.origin;
        match error {
            ureq::Error::Timeout(_) => {
                Exit::Unreachable.error(format_args!("{origin} did not answer within {time:?}"))
            }
            ureq::Error::Protocol(_) => self.foreign("something else than HTTP"),
            other => self.target.unreachable(&other.into_io()),
        }
    }

    /// The body of a success, or else the broker's words for the failure.
    pub fn success(&self, Response { status, body }: Response) -> Result<Vec<u8>> {
        if status.is_success() {
            return Ok(body);
        }
        let Failure { error } = serde_json::from_slice(&body).map_err(|_| self.foreign(status))?;
        Err(match status {
            StatusCode::UNAUTHORIZED => self.target.bad_login(error.message),
            _ => Exit::from(status).error(error.message),
        })
    }

    /// The error for an `answer` that is not the API's.
    pub fn foreign(&self, answer: impl std::fmt::Display) -> Error {
        let origin = &self.target.origin;
        Exit::Unreachable.error(format_args!(
            "{origin} answered {answer}, but not as a Trifurca broker does; check --url"
        ))
    }
}

impl Connector for Target {
    type Out = Buffered;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<Buffered>, ureq::Error> {
        let ConnectionDetails { addrs, config, .. } = details;
        Ok(Some(Buffered {
            socket: self.dial(addrs.iter().copied())?,
            buffers: LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size()),
            is_tls: self.origin.is_tls,
        }))
    }
}

/// A socket as ureq takes it.
#[derive(Debug)]
pub struct Buffered {
    socket: Socket,
    buffers: LazyBuffers,
    is_tls: bool,
}

impl Transport for Buffered {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        Ok(self.socket.send(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        let wait = timeout.not_zero().map_or(ANSWER_TIME, |wait| *wait);
        let late = |error: io::Error| match error.kind() {
            ErrorKind::TimedOut => ureq::Error::Timeout(timeout.reason),
            _ => error.into(),
        };
        let count = self.socket.receive(self.buffers.input_append_buf(), wait).map_err(late)?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.socket.is_idle()
    }

    fn is_tls(&self) -> bool {
        self.is_tls
    }
}
