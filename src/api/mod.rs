//! The HTTP side of the port: `/healthz` and the admin API. It runs on the control thread.

mod definition;
#[allow(dead_code, unused_imports)]
pub mod definitions;
mod engine;
mod error;
mod extract;
mod guard;
#[allow(dead_code, unused_imports)]
pub mod json;
pub mod object;
mod routes;
mod settings;
#[cfg(test)]
mod tests;

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

pub use self::engine::AdminCall;
use crate::space::Space;

/// How long the engine may take to find the start of a replay, for which it may read a whole log.
pub const SEARCH_TIME: Duration = Duration::from_secs(300);

/// The most connections of each kind of [`Access`].
const CONNECTIONS: usize = 128;
const HEAD_BYTES: usize = 64 * 1024;
const BODY_BYTES: usize = 1024 * 1024;
/// How long a client may take over a request's head, and again over its body.
const READ_TIME: Duration = Duration::from_secs(10);
/// A connection carries one request, so this also bounds a client that does not read.
const CONNECTION_TIME: Duration = SEARCH_TIME.saturating_add(Duration::from_secs(60));
const LINGER_TIME: Duration = Duration::from_secs(1);

/// The kind of listener that a connection came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only this host can reach it, and its clients administer the broker.
    Loopback,
    /// Anyone may reach it without a login, so it serves `/healthz` alone.
    Anonymous,
}

/// The HTTP server. Clones share its bounds.
#[derive(Clone, Debug)]
pub struct Api {
    // Apart, so that strangers cannot take the administrator's connections.
    loopback: Entrance,
    anonymous: Entrance,
}

#[derive(Clone, Debug)]
struct Entrance {
    router: Router,
    places: Arc<Semaphore>,
}

impl Api {
    /// A server that puts its questions to the engine through `calls`, and keeps the disk
    /// reserve in `space`.
    pub fn new(calls: mpsc::Sender<AdminCall>, space: watch::Sender<Space>) -> Self {
        let router = routes::router(engine::Engine::new(calls, space));
        let entrance = |access| Entrance {
            router: router.clone().layer(middleware::from_fn_with_state(access, guard::admit)),
            places: Arc::new(Semaphore::new(CONNECTIONS)),
        };
        Self { loopback: entrance(Access::Loopback), anonymous: entrance(Access::Anonymous) }
    }

    /// Serves a connection whose first bytes are `already_read`, until it ends.
    ///
    /// The runtime needs its I/O and time drivers.
    pub async fn serve(&self, stream: std::net::TcpStream, already_read: Vec<u8>, access: Access) {
        let entrance = match access {
            Access::Loopback => &self.loopback,
            Access::Anonymous => &self.anonymous,
        };
        // A client that stalls or goes away leaves nobody to tell.
        let _ = timeout(CONNECTION_TIME, entrance.serve(stream, already_read)).await;
    }
}

impl Entrance {
    async fn serve(&self, stream: std::net::TcpStream, already_read: Vec<u8>) -> io::Result<()> {
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream)?;
        let Ok(_place) = self.places.try_acquire() else {
            return stream.write_all(error::too_many_connections().as_bytes()).await;
        };
        let (reader, writer) = stream.split();
        let rewound = tokio::io::join(Cursor::new(already_read).chain(reader), writer);
        let served = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(READ_TIME)
            .max_buf_size(HEAD_BYTES)
            .keep_alive(false)
            .half_close(true)
            .serve_connection(TokioIo::new(rewound), TowerToHyperService::new(self.router.clone()))
            .await;
        // Closing on a refused body that is still arriving would reset the answer away.
        let _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        served.map_err(io::Error::other)
    }
}
