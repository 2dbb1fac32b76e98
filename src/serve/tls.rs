//! The flags of `trifurca serve` that concern TLS, and loading the files that they name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use trifurca_tls::{Acceptor, Chain, ClientAuthorities, Flaw};

use crate::config::text;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "TLS")]
pub struct TlsOptions {
    /// The server's certificate and its chain, in PEM; may be repeated, for other server names
    #[arg(long, value_name = "FILE")]
    tls_cert: Vec<PathBuf>,
    /// The private key of each --tls-cert, in the same order
    #[arg(long, value_name = "FILE")]
    tls_key: Vec<PathBuf>,
    /// The authorities whose client certificates log in as the user in their common name
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Refuse a TLS client that shows no certificate
    #[arg(long)]
    tls_require_client_cert: bool,
    /// Refuse connections that do not use TLS
    #[arg(long)]
    pub require_tls: bool,
}

/// The certificates in use, and the files that they came from.
#[derive(Debug)]
pub struct Certificates {
    options: TlsOptions,
    /// Of each file, from before it was last read.
    stamps: Vec<Option<Stamp>>,
    acceptor: Acceptor,
}

/// Changes when a file is written or replaced, also behind a link: its inode, size and change time.
type Stamp = (u64, u64, i64, i64);

impl Certificates {
    /// `None` if `options` do not ask for TLS.
    pub fn load(options: &TlsOptions) -> Result<Option<Self>> {
        let (certificates, keys) = (options.tls_cert.len(), options.tls_key.len());
        ensure!(
            certificates == keys,
            "each --tls-cert needs one --tls-key, but there are {certificates} and {keys}"
        );
        ensure!(
            options.tls_client_ca.is_some() || !options.tls_require_client_cert,
            "--tls-require-client-cert needs --tls-client-ca, to check the certificates with"
        );
        if certificates == 0 {
            ensure!(
                options.tls_client_ca.is_none(),
                "--tls-client-ca needs the server's own --tls-cert and --tls-key"
            );
            return Ok(None);
        }
        let stamps = options.stamps();
        Ok(Some(Self { options: options.clone(), stamps, acceptor: options.acceptor()? }))
    }

    pub fn acceptor(&self) -> Acceptor {
        self.acceptor.clone()
    }

    pub fn have_changed(&self) -> bool {
        self.stamps != self.options.stamps()
    }

    /// Reads all the files again. If one is bad, nothing changes.
    pub fn reload(&mut self) -> Result<()> {
        self.stamps = self.options.stamps();
        self.acceptor = self.options.acceptor()?;
        Ok(())
    }
}

impl TlsOptions {
    fn stamps(&self) -> Vec<Option<Stamp>> {
        let stamp = |it: fs::Metadata| (it.ino(), it.size(), it.ctime(), it.ctime_nsec());
        let files = self.tls_cert.iter().chain(&self.tls_key).chain(&self.tls_client_ca);
        files.map(|path| fs::metadata(path).ok().map(stamp)).collect()
    }

    fn acceptor(&self) -> Result<Acceptor> {
        let mut pairs = Vec::new();
        for (certificate, key) in self.tls_cert.iter().zip(&self.tls_key) {
            let chain = parse(certificate, Chain::parse)
                .with_context(|| format!("cannot use the TLS certificate {certificate:?}"))?;
            if chain.expires_at() < SystemTime::now() {
                let when = humantime::format_rfc3339_seconds(chain.expires_at());
                tracing::warn!("the TLS certificate {certificate:?} expired at {when}; renew it");
            }
            let pair = parse(key, |pem| chain.with_key(pem));
            pairs.push(pair.with_context(|| {
                format!("cannot use the TLS key {key:?} with the certificate {certificate:?}")
            })?);
        }
        let clients = self.tls_client_ca.as_ref().map(|path| {
            parse(path, |pem| ClientAuthorities::parse(pem, self.tls_require_client_cert))
                .with_context(|| format!("cannot use the client authorities {path:?}"))
        });
        Ok(Acceptor::with(pairs, clients.transpose()?)?)
    }
}

fn parse<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Flaw>) -> Result<T> {
    match text::read(path) {
        Ok(pem) => Ok(parse(pem.as_bytes())?),
        Err(error) => Err(anyhow!(match error.kind() {
            io::ErrorKind::InvalidData => {
                format!("{error}; name a file in PEM, or convert this one with `openssl`")
            }
            _ => format!("{error}; name a file that the broker's user may read"),
        })),
    }
}
