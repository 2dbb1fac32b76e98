//! The value of `--url`, which may hold a password and so is never repeated.

use std::ffi::OsStr;
use std::fmt;
use std::net::Ipv6Addr;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode_str};
use trifurca_model::Password;
use ureq::http::uri::Authority;

const DEFAULT_PORT: u16 = 4110;
const FORM: &str = "write it as http[s]://[USER:PASSWORD@]HOST[:PORT][/NAMESPACE]";

/// A broker, and perhaps a namespace and a login there.
#[derive(Clone, Debug)]
pub struct Url {
    pub origin: Origin,
    pub namespace: Option<String>,
    pub user: Option<String>,
    pub password: Option<Password>,
}

/// Where a broker listens, for every protocol. It displays as a URL.
#[derive(Clone, Debug)]
pub struct Origin {
    pub is_tls: bool,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
}

impl Url {
    /// An error quotes nothing of `text`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (is_tls, rest) = match text.split_once("://") {
            Some(("http", rest)) => (false, rest),
            Some(("https", rest)) => (true, rest),
            _ => return Err(FORM),
        };
        // No host and no namespace has an `@`, so a password may hold anything.
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if user.is_empty() && !password.is_empty() {
            return Err("its password has no user");
        }
        let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
        let namespace = path.trim_end_matches('/');
        if namespace.contains(['/', '?', '#']) {
            return Err(FORM);
        }
        let (host, port) = host_and_port(address).ok_or(FORM)?;
        Ok(Self {
            origin: Origin { is_tls, host, port },
            namespace: decoded(namespace)?,
            user: decoded(user)?,
            password: (!password.is_empty())
                .then(|| Password(percent_decode_str(password).collect())),
        })
    }
}

fn host_and_port(address: &str) -> Option<(String, u16)> {
    let authority: Authority = address.parse().ok()?;
    let host = Some(authority.host()).filter(|host| !host.is_empty())?;
    let port = match address.strip_prefix(host)? {
        "" => DEFAULT_PORT,
        port => port.strip_prefix(':')?.parse().ok()?,
    };
    let host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        // The name of an interface may follow the address.
        Some(inner) => inner.split('%').next()?.parse::<Ipv6Addr>().ok().and(Some(inner))?,
        None => host,
    };
    (!host.contains(['[', ']'])).then(|| (host.to_owned(), port))
}

fn decoded(text: &str) -> Result<Option<String>, &'static str> {
    let text = percent_decode_str(text).decode_utf8().or(Err("an escape in it is not UTF-8"))?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

/// Any text as one part of a URL.
pub fn encoded(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    // Dots alone would be steps in a path.
    let set = if matches!(text, "." | "..") { NON_ALPHANUMERIC } else { RESERVED };
    percent_encoding::utf8_percent_encode(text, set)
}

/// Reads a [`Url`]. Unlike clap's own parsers, it does not quote a value that it refuses.
#[derive(Clone, Copy, Debug)]
pub struct Parser;

impl TypedValueParser for Parser {
    type Value = Url;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Url, clap::Error> {
        value.to_str().ok_or(FORM).and_then(Url::parse).map_err(|why| {
            let message = format!("--url or TRIFURCA_URL is not valid: {why}\n");
            clap::Error::raw(ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}

impl Origin {
    /// `HOST:PORT`.
    pub fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_tls { "https" } else { "http" }, self.address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read_and_only_the_origin_is_shown() {
        let url = Url::parse("https://a%3Ab:p@ss/w:rd%25@[::1]:8/acme/").unwrap();
        assert_eq!(url.origin.to_string(), "https://[::1]:8");
        assert_eq!((url.namespace.as_deref(), url.user.as_deref()), (Some("acme"), Some("a:b")));
        assert!(!format!("{url:?}").contains("p@ss"));
        assert_eq!(url.password.unwrap().0, b"p@ss/w:rd%");
    }

    #[test]
    fn only_the_host_is_required() {
        let Url { origin, namespace, user, password } = Url::parse("http://h").unwrap();
        assert_eq!(origin.address(), "h:4110");
        assert_eq!((namespace, user, password), (None, None, None));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["h:1", "mqtt://h", "http://", "http://h:99999", "http://h/a/b", "http://:p@h"]
        {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn brackets_hold_an_ipv6_address_and_nothing_else() {
        assert_eq!(Url::parse("http://[fe80::1%eth0]").unwrap().origin.host, "fe80::1%eth0");
        for text in ["http://[%u1]:1", "http://[h]", "http://[]", "http://h[]"] {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }
}
