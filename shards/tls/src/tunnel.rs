//! The server's end of one TLS connection.

use std::io::{BufRead, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};
use x509_cert::Certificate;
use x509_cert::der::Decode;

/// Starts tunnels, with one set of certificates.
#[derive(Clone, Debug)]
pub struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    /// # Errors
    ///
    /// No connection could be made with `config`.
    pub fn new(config: ServerConfig) -> Result<Self, rustls::Error> {
        let config = Arc::new(config);
        ServerConnection::new(config.clone()).map(|_| Self(config))
    }

    /// The tunnel for a client that is about to say hello.
    pub fn accept(&self) -> Tunnel {
        let mut tls = ServerConnection::new(self.0.clone()).expect("`new` has made one");
        // Its user bounds what it sends, and takes the records at once.
        tls.set_buffer_limit(None);
        Tunnel { tls, has_peer_closed: false }
    }
}

/// Turns bytes from the wire into plain text, and back.
#[derive(Debug)]
pub struct Tunnel {
    tls: ServerConnection,
    has_peer_closed: bool,
}

impl Tunnel {
    /// Takes all of `wire`, and appends what it completes to `plain`.
    ///
    /// # Errors
    ///
    /// The connection must close, after a last [`send`](Self::send) for the alert.
    pub fn receive(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> Result<(), rustls::Error> {
        while !wire.is_empty() && !self.has_peer_closed {
            let read = self.tls.read_tls(&mut wire);
            read.map_err(|error| rustls::Error::General(error.to_string()))?;
            self.has_peer_closed = self.tls.process_new_packets()?.peer_has_closed();
            let mut reader = self.tls.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let length = chunk.len();
                plain.extend_from_slice(chunk);
                reader.consume(length);
            }
        }
        Ok(())
    }

    /// Appends to `wire` whatever the handshake owes, and then `plain`, encrypted.
    pub fn send(&mut self, plain: &[u8], wire: &mut Vec<u8>) {
        // A tunnel that has failed or closed takes nothing more, and nobody is left to tell.
        let _ = self.tls.writer().write_all(plain);
        while self.tls.wants_write() {
            self.tls.write_tls(wire).expect("a vector takes everything");
        }
    }

    /// Whether [`send`](Self::send) has something of its own to write.
    #[inline]
    pub fn owes_answer(&self) -> bool {
        self.tls.wants_write()
    }

    /// Whether the handshake is still going on.
    #[inline]
    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    /// Whether the client has said that it sends no more.
    #[inline]
    pub fn has_peer_closed(&self) -> bool {
        self.has_peer_closed
    }

    /// Appends the tunnel's goodbye to `wire`.
    pub fn close(&mut self, wire: &mut Vec<u8>) {
        self.tls.send_close_notify();
        self.send(&[], wire);
    }

    /// The host name that the client has asked for, in lower case.
    pub fn server_name(&self) -> Option<&str> {
        self.tls.server_name()
    }

    /// The common name in the client's certificate, which has been verified.
    pub fn client_name(&self) -> Option<String> {
        let certificate = Certificate::from_der(self.tls.peer_certificates()?.first()?).ok()?;
        certificate.tbs_certificate().subject().common_name().ok()?.map(Into::into)
    }
}
