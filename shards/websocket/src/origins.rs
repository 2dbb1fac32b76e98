//! Which web pages may connect. A browser lets any page try, also on loopback.

use std::net::IpAddr;

/// The origins that are let in. A client that names none is no page, and always is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origins {
    /// Pages that the browser's own host has served.
    #[default]
    Local,
    /// These, each as `SCHEME://HOST[:PORT]`.
    Listed(Vec<String>),
    /// All.
    Any,
}

impl Origins {
    pub(crate) fn admits(&self, origin: &[u8]) -> bool {
        match self {
            Self::Local => str::from_utf8(origin).is_ok_and(is_local),
            Self::Listed(all) => all.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(origin)),
            Self::Any => true,
        }
    }
}

fn is_local(origin: &str) -> bool {
    let Some((_, authority)) = origin.split_once("://") else { return false };
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(authority, |(host, _)| host).trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_local_by_its_whole_host() {
        for origin in ["http://localhost", "https://127.0.0.1:8080", "http://[::1]", "ws://[::1]:1"]
        {
            assert!(Origins::Local.admits(origin.as_bytes()), "{origin}");
        }
        for origin in ["null", "http://localhost.example", "http://127.0.0.1.example:80", ""] {
            assert!(!Origins::Local.admits(origin.as_bytes()), "{origin}");
        }
    }
}
