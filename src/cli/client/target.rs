//! The broker that a command talks to, and as whom, in any protocol.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Error, Result};
use rustls::ClientConfig;
use serde::Serialize;
use trifurca_model::{DEFAULT_NAMESPACE, Password};

use super::socket::Socket;
use super::tls::{self, Files};
use super::url::Origin;
use super::{API, Http, namespace_path};
use crate::cli::{Exit, output};

/// What the client options come to.
#[derive(Clone, Debug)]
pub struct Target {
    pub origin: Origin,
    /// `None` leaves it to the listener, the server name and the certificate.
    pub namespace: Option<String>,
    /// Without its namespace.
    pub user: Option<String>,
    pub password: Option<Password>,
    pub files: Files,
    pub json: bool,
    pub(super) tls: Option<Arc<ClientConfig>>,
}

impl Target {
    pub fn connect(&self) -> Result<Socket> {
        let addresses = (&*self.origin.host, self.origin.port).to_socket_addrs();
        addresses.and_then(|all| self.dial(all)).map_err(|error| self.unreachable(&error))
    }

    pub(super) fn dial(&self, addresses: impl Iterator<Item = SocketAddr>) -> io::Result<Socket> {
        let socket = Socket::connect(addresses)?;
        match &self.tls {
            Some(config) => socket.encrypt(config.clone(), &self.origin.host),
            None => Ok(socket),
        }
    }

    /// The user name for MQTT and Kafka, which have no other place for a namespace.
    pub fn login_name(&self) -> Option<String> {
        let user = self.user.as_deref();
        match &self.namespace {
            Some(namespace) => Some(format!("{namespace}:{}", user.unwrap_or_default())),
            None => user.map(String::from),
        }
    }

    /// Fails if the broker is open and has no such namespace, since it would then take the prefix
    /// of the [login name](Self::login_name) for a part of the user's, and let it into `default`.
    pub fn check_namespace(&self) -> Result<()> {
        let Some(name) = self.namespace.as_ref().filter(|name| *name != DEFAULT_NAMESPACE) else {
            return Ok(());
        };
        // A broker that asks for a login, or serves no HTTP here, refuses that name by itself.
        let anybody = Self { password: None, ..self.clone() };
        match Http::new(&anybody).get(&format!("{API}{}", namespace_path(name))) {
            Err(error) if Exit::of(&error) == Exit::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// The error for a login that the broker has refused, with what to try.
    pub fn bad_login(&self, refusal: impl Display) -> Error {
        let advice = match (&self.user, &self.password, &self.files.cert) {
            (_, Some(_), _) if self.namespace.is_none() => {
                "a tenant's user needs its namespace in --url or --namespace"
            }
            (_, Some(_), _) => "an administrator can set a password with `trifurca user password`",
            (_, None, Some(_)) => "the certificate's common name must be NAMESPACE:USER",
            (Some(_), None, None) => "give the password in TRIFURCA_PASSWORD or --password-file",
            (None, None, None) => "log in with --user or TRIFURCA_USER",
        };
        Exit::Denied.error(format_args!("{refusal}; {advice}"))
    }

    /// The error for a connection that could not be made, or that failed before any answer.
    pub fn unreachable(&self, cause: &io::Error) -> Error {
        let origin = &self.origin;
        if let Some(error) = tls::explain(cause) {
            return error.context(format!("cannot use TLS with {origin}"));
        }
        let is_closed =
            matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
        Exit::Unreachable.error(match (is_closed, origin.is_tls) {
            (true, true) => format!(
                "{origin} closed the connection without an answer; if it has no certificate, use \
                 http://"
            ),
            (true, false) => format!(
                "{origin} closed the connection without an answer; if it requires TLS, use https://"
            ),
            (false, _) => format!(
                "cannot reach a broker at {origin}: {cause}; start one with `trifurca serve`, or \
                 name yours with --url or TRIFURCA_URL"
            ),
        })
    }

    /// Prints an answer, as `text` unless JSON was asked for.
    pub fn report<T: Serialize>(&self, answer: &T, text: impl Fn(&T) -> String) -> Result<()> {
        if self.json { output::json(answer) } else { output::line(text(answer)) }
    }

    /// Prints a document, which is indented unless one line of JSON was asked for.
    pub fn report_json(&self, document: &impl Serialize) -> Result<()> {
        if self.json { output::json(document) } else { output::indented_json(document) }
    }

    /// As [`report`](Self::report), for what cannot be asked for again and so must not be lost.
    pub fn reveal<T: Serialize>(&self, answer: &T, text: impl Fn(&T) -> String) -> Result<()> {
        self.report(answer, &text).inspect_err(|_| text(answer).lines().for_each(output::note))
    }
}
