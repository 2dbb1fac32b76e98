//! The client's end of TLS, without I/O.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

/// Starts tunnels to servers whose certificates it can verify.
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// Trusts the authorities in `ca_file`, or else the system's.
    pub fn new(ca_file: Option<&Path>) -> Result<Self> {
        let trusted = match ca_file {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read certificates from --ca-file {path:?}"))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        ensure!(!roots.is_empty(), "there is no certificate to trust; --ca-file takes them in PEM");
        let config = ClientConfig::builder_with_provider(trifurca_tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(config.into()))
    }

    /// The tunnel to `HOST:PORT`, whose certificate must name the host.
    pub fn connect(&self, address: &str) -> Result<Tunnel> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
            .with_context(|| format!("no certificate can name {host:?}"))?;
        let mut tls = ClientConnection::new(self.0.clone(), name)?;
        // The window bounds what is sent, and the records are taken at once.
        tls.set_buffer_limit(None);
        Ok(Tunnel(Box::new(tls)))
    }
}

/// Turns plain text into bytes for the wire, and back.
#[derive(Debug)]
pub struct Tunnel(Box<ClientConnection>);

impl Tunnel {
    pub fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    /// Takes all of `wire`, and appends what it completes to `plain`.
    pub fn receive(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> Result<()> {
        // Nothing is read after the peer's goodbye.
        while !wire.is_empty() && self.0.read_tls(&mut wire)? > 0 {
            self.0.process_new_packets()?;
            let mut reader = self.0.reader();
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
        self.0.writer().write_all(plain).expect("the buffer has no limit");
        while self.0.wants_write() {
            self.0.write_tls(wire).expect("a vector takes everything");
        }
    }

    /// Appends the tunnel's goodbye to `wire`.
    pub fn close(&mut self, wire: &mut Vec<u8>) {
        self.0.send_close_notify();
        self.send(&[], wire);
    }
}
