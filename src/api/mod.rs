//! The HTTP side of the port: the API, the metrics and the console's files. It runs on the control
//! thread.

mod access;
mod changes;
mod definition;
pub mod definitions;
mod engine;
mod error;
mod extract;
pub mod json;
mod metrics;
pub mod object;
mod openapi;
mod routes;
mod server;
mod settings;
mod table;
#[cfg(test)]
mod tests;

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware;
use tokio::sync::{mpsc, watch};
use trifurca_engine::HttpClient;
use trifurca_logins::Verifier;

use self::access::{Caller, Logins, origins};
use self::definitions::{Applied, Definitions};
pub use self::engine::AdminCall;
use self::engine::Engine;
use self::server::Server;
use crate::space::Space;

/// How long the engine may take to find the start of a replay, for which it may read a whole log.
pub const SEARCH_TIME: Duration = Duration::from_secs(300);

const BODY_BYTES: usize = 1024 * 1024;

/// How long a client may take over a request's head, and again over its body.
const READ_TIME: Duration = Duration::from_secs(10);

/// What the server needs besides the engine.
#[derive(Debug)]
pub struct Setup {
    pub verifier: Verifier,
    /// The other sites whose pages may call it, each as `SCHEME://HOST[:PORT]`, or `*` for all.
    pub origins: Vec<String>,
    /// Whether the broker has started and is not stopping.
    pub is_ready: watch::Receiver<bool>,
    pub data_dir: Arc<Path>,
}

/// The HTTP server. Clones share its bounds and its sessions.
#[derive(Clone, Debug)]
pub struct Api {
    engine: Engine,
    server: Server,
}

impl Api {
    /// A server that puts its questions to the engine through `calls`, and keeps the disk
    /// reserve in `space`.
    pub fn new(calls: mpsc::Sender<AdminCall>, space: watch::Sender<Space>, setup: Setup) -> Self {
        let Setup { verifier, origins, is_ready, data_dir } = setup;
        let engine = Engine::new(calls, space, is_ready, verifier, data_dir);
        let router = routes::router(Logins::new(engine.clone()))
            .layer(middleware::from_fn_with_state(origins.into(), origins::screen));
        Self { engine, server: Server::new(router) }
    }

    /// Serves a connection until it ends. `is_local` tells that only this host reaches its listener.
    ///
    /// The runtime needs its I/O and time drivers.
    pub async fn serve(&self, stream: TcpStream, client: HttpClient, is_local: bool) {
        // A client that stalls or goes away leaves nobody to tell.
        let _ = self.server.serve(stream, client, is_local).await;
    }

    /// Applies the definitions of whoever runs the broker, whom no role binds.
    pub async fn apply(&self, definitions: Definitions) -> Applied {
        definitions::apply(&self.engine, &Caller::operator(), definitions).await
    }
}
