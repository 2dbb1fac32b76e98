//! The addresses that the broker listens on, and the terms of each.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Result, bail};
use trifurca_engine::{Listener, Protocols};

use super::options::Options;

/// A listener as an operator asks for it. What is `None` follows the flag of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub address: SocketAddr,
    pub namespace: Option<String>,
    pub protocols: Protocols,
    pub proxy_protocol: bool,
    pub require_tls: Option<bool>,
    pub allow_anonymous: Option<bool>,
}

impl Wanted {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            namespace: None,
            protocols: Protocols::default(),
            proxy_protocol: false,
            require_tls: None,
            allow_anonymous: None,
        }
    }

    fn terms(&self, options: &Options) -> Listener {
        Listener {
            // A proxy on this host brings clients from anywhere.
            is_local: self.address.ip().to_canonical().is_loopback() && !self.proxy_protocol,
            allows_anonymous: self.allow_anonymous.unwrap_or(options.allow_anonymous),
            namespace: self.namespace.clone(),
            protocols: self.protocols,
            expects_proxy: self.proxy_protocol,
            requires_tls: self.require_tls.unwrap_or(options.tls.require_tls),
        }
    }
}

/// Every listener, in the order that the engine knows them by.
#[derive(Clone, Debug)]
pub struct Listeners(Vec<(SocketAddr, Listener)>);

impl Listeners {
    pub fn new(wanted: &[Wanted], options: &Options) -> Self {
        Self(wanted.iter().map(|it| (it.address, it.terms(options))).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(SocketAddr, Listener)> {
        self.0.iter()
    }

    /// The terms for the engine, with those of [`own`](Self::own) at the end.
    pub fn terms(&self) -> impl Iterator<Item = Listener> {
        let own = Listener { is_local: true, ..Listener::default() };
        self.iter().map(|(_, terms)| terms.clone()).chain([own])
    }

    /// A local listener with no socket, by which the broker asks whether it is still open.
    pub fn own(&self) -> u16 {
        self.0.len() as u16
    }

    /// Fails if one of them would take no client for want of a certificate.
    pub fn check_without_tls(&self) -> Result<()> {
        match self.iter().find(|(_, terms)| terms.requires_tls) {
            Some((address, _)) => {
                bail!("{address} requires TLS, so it needs --tls-cert and --tls-key")
            }
            None => Ok(()),
        }
    }

    /// Fails if one of them takes only users.
    pub fn check_without_users(&self) -> Result<()> {
        let Some((address, terms)) =
            self.iter().find(|(_, terms)| !terms.is_local && !terms.allows_anonymous)
        else {
            return Ok(());
        };
        let is = if terms.expects_proxy { "is behind a proxy" } else { "is not on loopback" };
        bail!(
            "{address} {is} and the broker has no users; create the first with \
             --admin-password-file or TRIFURCA_ADMIN_PASSWORD, or pass --allow-anonymous to let \
             anyone who reaches it publish and consume"
        )
    }
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found =
        text.to_socket_addrs().map_err(|error| format!("{error}; write it as HOST:PORT"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}
