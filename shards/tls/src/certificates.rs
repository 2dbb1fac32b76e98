//! From PEM text to an [`Acceptor`]: the server's certificates, and who vouches for its clients.

use std::sync::Arc;
use std::time::SystemTime;

use rustls::client::verify_server_name;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{
    ClientHello, NoServerSessionStorage, ParsedCertificate, ResolvesServerCert,
    WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore, ServerConfig};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::Acceptor;

/// What is wrong with a file. It is told of as "it", and none of its content is repeated.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it has no BEGIN CERTIFICATE block; name the certificate's file, in PEM")]
    NoCertificate,
    #[error("a certificate in it is damaged, or not X.509 version 3; have it issued again")]
    BadCertificate,
    #[error("it has no BEGIN PRIVATE KEY block; name the key's file, in PEM")]
    NoKey,
    #[error("it is encrypted; remove the passphrase with `openssl pkey`")]
    EncryptedKey,
    #[error("it is damaged, or not RSA (2048 to 4096 bits), ECDSA (P-256, P-384) or Ed25519")]
    BadKey,
    #[error("it is the key of another certificate than the first in that file")]
    OtherKey,
}

/// A server's certificate, followed by those of its intermediate authorities.
#[derive(Debug)]
pub struct Chain {
    certificates: Vec<CertificateDer<'static>>,
    expires_at: SystemTime,
}

impl Chain {
    /// Reads the certificates in `pem`, and passes over anything else.
    pub fn parse(pem: &[u8]) -> Result<Self, Flaw> {
        let certificates = certificates(pem)?;
        ParsedCertificate::try_from(&certificates[0]).or(Err(Flaw::BadCertificate))?;
        let own = Certificate::from_der(&certificates[0]).or(Err(Flaw::BadCertificate))?;
        let not_after = own.tbs_certificate().validity().not_after.to_unix_duration();
        Ok(Self { certificates, expires_at: SystemTime::UNIX_EPOCH + not_after })
    }

    /// When clients stop trusting it.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }

    /// Joins it to the first private key in `pem`.
    pub fn with_key(self, pem: &[u8]) -> Result<Pair, Flaw> {
        const MARK: &[u8] = b"ENCRYPTED";
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(|error| match error {
            _ if pem.windows(MARK.len()).any(|it| it == MARK) => Flaw::EncryptedKey,
            pem::Error::NoItemsFound => Flaw::NoKey,
            _ => Flaw::BadKey,
        })?;
        match CertifiedKey::from_der(self.certificates, key, &provider()) {
            Ok(pair) => Ok(Pair(Arc::new(pair))),
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(Flaw::OtherKey)
            }
            Err(_) => Err(Flaw::BadKey),
        }
    }
}

/// A [`Chain`] with its key.
#[derive(Debug)]
pub struct Pair(Arc<CertifiedKey>);

impl Pair {
    fn is_for(&self, name: &ServerName<'_>) -> bool {
        let own = ParsedCertificate::try_from(&self.0.cert[0]);
        own.and_then(|own| verify_server_name(&own, name)).is_ok()
    }
}

/// The authorities whose certificates name users.
#[derive(Debug)]
pub struct ClientAuthorities(Arc<dyn ClientCertVerifier>);

impl ClientAuthorities {
    /// Trusts each certificate in `pem`. Unless one `is_required`, a client may show none.
    pub fn parse(pem: &[u8], is_required: bool) -> Result<Self, Flaw> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(pem)? {
            roots.add(certificate).or(Err(Flaw::BadCertificate))?;
        }
        let strict = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let builder = if is_required { strict } else { strict.allow_unauthenticated() };
        Ok(Self(builder.build().expect("there is a root, and no revocation list")))
    }
}

impl Acceptor {
    /// Shows each client the first of `pairs` that is for the name that it asks for, or else the
    /// first of all.
    ///
    /// # Errors
    ///
    /// The system has no randomness to give.
    pub fn with(
        pairs: Vec<Pair>,
        clients: Option<ClientAuthorities>,
    ) -> Result<Self, rustls::Error> {
        let is_resumable = clients.is_none();
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |it| it.0);
        // No protocol is offered for ALPN: rustls would refuse a client that names only others,
        // and the first bytes tell the protocol anyway.
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(ByName(pairs)));
        // A cache would be shared by the shards. Tickets are not, and end with this acceptor.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        // Resuming checks no certificate and earns a new ticket, so an expired one would last.
        if is_resumable {
            config.ticketer = ring::Ticketer::new()?;
        }
        Self::new(config)
    }
}

#[derive(Debug)]
struct ByName(Vec<Pair>);

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().and_then(|name| ServerName::try_from(name).ok());
        let mut usable =
            self.0.iter().filter(|it| it.0.key.choose_scheme(hello.signature_schemes()).is_some());
        let named = name.and_then(|name| usable.clone().find(|it| it.is_for(&name)));
        named.or_else(|| usable.next()).map(|it| it.0.clone())
    }
}

/// At least one.
fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Flaw> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    Some(all.or(Err(Flaw::BadCertificate))?)
        .filter(|all| !all.is_empty())
        .ok_or(Flaw::NoCertificate)
}

/// The cryptography that servers and clients use.
#[expect(deprecated, reason = "the provider with post-quantum key exchange is a large C library")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
