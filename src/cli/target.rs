//! The options that all client commands share, and the broker's address.

use std::fmt;

use anyhow::anyhow;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use trifurca_model::DEFAULT_NAMESPACE;
use ureq::http::uri::Authority;

const DEFAULT_PORT: u16 = 4110;

#[derive(Debug, Args)]
#[command(next_help_heading = "Client options")]
pub struct Client {
    /// The broker, as http://HOST:PORT
    #[arg(long, global = true, env = "TRIFURCA_URL", default_value = "http://127.0.0.1:4110")]
    #[arg(value_parser = Url::parse)]
    pub url: Url,
    /// The namespace to work in
    #[arg(long, global = true, default_value = DEFAULT_NAMESPACE)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub namespace: String,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// Where a broker listens, for every protocol.
#[derive(Clone, Debug)]
pub struct Url {
    /// `HOST:PORT`.
    pub address: String,
}

impl Url {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "write it as http://HOST:PORT";
        let rest = text.strip_prefix("http://").ok_or(FORM)?.trim_end_matches('/');
        let authority: Authority = rest.parse().map_err(|_| FORM)?;
        let host = authority.host();
        let port = match rest.strip_prefix(host).filter(|_| !host.is_empty()).ok_or(FORM)? {
            "" => DEFAULT_PORT,
            port => port.strip_prefix(':').and_then(|port| port.parse().ok()).ok_or(FORM)?,
        };
        Ok(Self { address: format!("{host}:{port}") })
    }

    /// The error for a broker that is not there.
    pub fn unreachable(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!(
            "cannot reach a broker at {self}: {cause}; start one with `trifurca serve`, or name \
             yours with --url or TRIFURCA_URL"
        )
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.address)
    }
}
