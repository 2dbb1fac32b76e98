//! The client's side of TLS: whom it trusts, what it shows, and what to do when that fails.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore,
    SignatureScheme,
};

use crate::cli::Exit;

/// The PEM files that the options name.
#[derive(Clone, Debug)]
pub struct Files {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

pub fn config(files: &Files) -> Result<Arc<ClientConfig>> {
    let provider = trifurca_tls::provider();
    let trusted = match &files.ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    ensure!(!roots.is_empty(), "there is no certificate to trust; name one with --ca-file");
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chains: chains.build()?, trusted }));
    let Some(cert) = &files.cert else { return Ok(builder.with_no_client_auth().into()) };
    let chain = certificates(cert)?;
    let path = files.key.as_ref().unwrap_or(cert);
    let key = PrivateKeyDer::from_pem_file(path).with_context(|| {
        format!("cannot read a private key from {path:?}; --key-file takes one in unencrypted PEM")
    })?;
    let config = builder.with_client_auth_cert(chain, key);
    Ok(config.with_context(|| format!("cannot use {cert:?} with the key in {path:?}"))?.into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {path:?}"))?;
    ensure!(!all.is_empty(), "{path:?} has no certificate in PEM");
    Ok(all)
}

/// What went wrong and what to try, if TLS is the cause.
pub fn explain(cause: &io::Error) -> Option<Error> {
    use AlertDescription as Alert;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};

    let cause = cause.get_ref()?.downcast_ref::<rustls::Error>()?;
    let (exit, advice) = match cause {
        InvalidCertificate(CertificateError::NotValidForNameContext { .. }) => {
            (Exit::Unreachable, "put a name that its certificate has in --url")
        }
        InvalidCertificate(CertificateError::ExpiredContext { .. }) => {
            (Exit::Unreachable, "the broker needs a new certificate")
        }
        InvalidCertificate(_) => {
            (Exit::Unreachable, "name the certificate of whoever signed it with --ca-file")
        }
        AlertReceived(Alert::CertificateRequired) => {
            (Exit::Denied, "it requires a client certificate: name yours with --cert-file")
        }
        AlertReceived(
            Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::DecryptError,
        ) => (Exit::Denied, "it does not accept the certificate in --cert-file"),
        InvalidMessage(_) | AlertReceived(_) => {
            (Exit::Unreachable, "if it has no certificate, use http://")
        }
        _ => return Some(Exit::Unreachable.error(cause)),
    };
    Some(exit.error(format_args!("{cause}; {advice}")))
}

/// Verifies as the web does, but also lets a trusted certificate be the server's own.
///
/// `openssl req -x509` marks what it signs as an authority, which the web's rules refuse of a
/// server. OpenSSL's clients accept it, so a broker that works with them must work with this one.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(own, intermediates, name, ocsp_response, now) {
            // Its dates have been checked by the time that this is found.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(why)))
                if why.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                if !self.trusted.contains(own) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
