//! Which web pages may connect. A browser lets any page try, also on loopback.

use std::net::IpAddr;

/// The other origins whose pages are let in, each as `SCHEME://HOST[:PORT]`, or `*` for all.
///
/// A client that names no origin is no page, and many that are none name the server's own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins(pub Vec<String>);

impl Origins {
    /// Whether a page from `origin` may connect to `host`.
    pub(crate) fn admits(&self, origin: &[u8], host: &[u8], is_rebindable: bool) -> bool {
        let is_listed = |it: &String| it == "*" || it.as_bytes().eq_ignore_ascii_case(origin);
        let authority = str::from_utf8(origin).ok().and_then(|it| Some(it.split_once("://")?.1));
        let own = authority.filter(|authority| authority.as_bytes().eq_ignore_ascii_case(host));
        // Whoever owns any other name can point it at 127.0.0.1: DNS rebinding.
        self.0.iter().any(is_listed) || own.is_some_and(|own| !is_rebindable || is_loopback(own))
    }
}

fn is_loopback(authority: &str) -> bool {
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(authority, |(host, _)| host).trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_own_origin_is_let_in_but_on_loopback_only_by_a_name_of_loopback() {
        for (origin, host, on_loopback, elsewhere) in [
            ("http://localhost", "localhost", true, true),
            ("https://127.0.0.1:4110", "127.0.0.1:4110", true, true),
            ("http://[::1]:4110", "[::1]:4110", true, true),
            ("http://rebound.example:4110", "rebound.example:4110", false, true),
            ("http://localhost.example", "localhost.example", false, true),
            ("http://localhost:3000", "localhost:4110", false, false),
            ("null", "null", false, false),
        ] {
            let admits = |it| Origins::default().admits(origin.as_bytes(), host.as_bytes(), it);
            assert_eq!((admits(true), admits(false)), (on_loopback, elsewhere), "{origin}");
        }
    }
}
