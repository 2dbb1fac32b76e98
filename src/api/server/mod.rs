//! HTTP/1.1 on the connections that the shards hand over.

mod places;
mod wire;

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::time::timeout;
use trifurca_engine::HttpClient;

#[cfg(test)]
pub use self::places::CONNECTIONS;
pub use self::places::Party;
use self::places::{Place, Places};
use self::wire::Wire;
use super::{READ_TIME, SEARCH_TIME};

const HEAD_BYTES: usize = 64 * 1024;

/// After this long a connection takes no further request.
const KEEP_ALIVE_TIME: Duration = Duration::from_secs(300);

/// What its last request then has, which also bounds a client that does not read. A download that
/// makes [progress](Visitor::note_progress) gets as much again.
const LAST_REQUEST_TIME: Duration = SEARCH_TIME.saturating_add(Duration::from_secs(60));

const LINGER_TIME: Duration = Duration::from_secs(1);

/// What a connection tells of its client. Each of its requests carries this.
#[derive(Debug)]
pub struct Visitor {
    pub listener: u16,
    /// Only this host can reach the listener.
    pub is_local: bool,
    pub address: IpAddr,
    pub is_tls: bool,
    pub server_name: Option<String>,
    /// The name in its certificate, which has been verified.
    pub certified_name: Option<String>,
    pub place: Place,
    has_progressed: AtomicBool,
}

impl Visitor {
    /// The client has taken another part of a long answer.
    pub fn note_progress(&self) {
        self.has_progressed.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone, Debug)]
pub struct Server {
    router: Router,
    places: Places,
}

impl Server {
    pub fn new(router: Router) -> Self {
        Self { router, places: Places::default() }
    }

    pub async fn serve(
        &self,
        stream: std::net::TcpStream,
        HttpClient { listener, peer, read, tunnel, .. }: HttpClient,
        is_local: bool,
    ) -> io::Result<()> {
        stream.set_nonblocking(true)?;
        let address = peer.ip().to_canonical();
        let visitor = Arc::new(Visitor {
            listener,
            is_local,
            address,
            is_tls: tunnel.is_some(),
            server_name: tunnel.as_ref().and_then(|it| it.server_name()).map(Into::into),
            certified_name: tunnel.as_ref().and_then(|it| it.client_name()),
            place: self.places.take(Party::stranger(address, is_local)),
            has_progressed: AtomicBool::new(false),
        });
        let wire = Wire::new(TcpStream::from_std(stream)?, read, tunnel);
        tokio::select! {
            served = self.converse(wire, &visitor) => served,
            () = visitor.place.lost() => Ok(()),
        }
    }

    async fn converse(&self, mut wire: Wire, visitor: &Arc<Visitor>) -> io::Result<()> {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(move |mut request| {
            hyper::Request::extensions_mut(&mut request).insert(visitor.clone());
            router.call(request)
        });
        let served = {
            let mut connection = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(READ_TIME)
                    .max_buf_size(HEAD_BYTES)
                    .half_close(true)
                    .serve_connection(TokioIo::new(&mut wire), service)
            );
            match timeout(KEEP_ALIVE_TIME, connection.as_mut()).await {
                Ok(served) => served,
                Err(_) => {
                    connection.as_mut().graceful_shutdown();
                    loop {
                        match timeout(LAST_REQUEST_TIME, connection.as_mut()).await {
                            Err(_) if visitor.has_progressed.swap(false, Ordering::Relaxed) => {}
                            served => break served?,
                        }
                    }
                }
            }
        };
        // Closing on a refused body that is still arriving would reset the answer away.
        let _ = timeout(LINGER_TIME, wire.drain()).await;
        served.map_err(io::Error::other)
    }
}
