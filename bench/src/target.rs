//! Where brokers are, and how to log in to them.

use std::fmt;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::args::RunArgs;

const DEFAULT_VHOST: &str = "/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Protocol {
    Mqtt,
    Amqp,
    Kafka,
}

/// It has no `Debug`, so that the password cannot end up in a message.
#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// One broker. It displays as a URL without the login.
#[derive(Clone)]
pub struct Target {
    pub protocol: Protocol,
    /// `HOST:PORT`.
    pub address: String,
    pub login: Option<Login>,
    pub vhost: String,
}

/// The two sides of a run.
pub struct Targets {
    pub publish: Target,
    pub consume: Target,
}

impl Targets {
    /// `None` calls for a temporary broker.
    pub fn named_by(args: &RunArgs) -> Result<Option<Self>> {
        let Some(url) = &args.url else { return Ok(None) };
        let publish = Target::parse(url).context("--url is not valid")?;
        let consume = match &args.consume_url {
            Some(url) => Target::parse(url).context("--consume-url is not valid")?,
            None => Target {
                protocol: args.consume_protocol.unwrap_or(publish.protocol),
                ..publish.clone()
            },
        };
        Ok(Some(Self { publish, consume }))
    }
}

impl Target {
    /// A broker that takes any login.
    pub fn at(protocol: Protocol, address: SocketAddr) -> Self {
        Self { protocol, address: address.to_string(), login: None, vhost: DEFAULT_VHOST.into() }
    }

    /// No error quotes the URL: in a mistyped one, any part may be the password.
    fn parse(url: &str) -> Result<Self> {
        let (protocol, rest) = match url.split_once("://") {
            Some(("mqtt", rest)) => (Protocol::Mqtt, rest),
            Some(("amqp", rest)) => (Protocol::Amqp, rest),
            Some(("kafka", rest)) => (Protocol::Kafka, rest),
            Some(("mqtts" | "amqps", _)) => bail!("TLS is not supported"),
            _ => bail!("it must start with mqtt://, amqp:// or kafka://"),
        };
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => {
                let (user, password) = login.split_once(':').unwrap_or((login, ""));
                (Some(Login { user: decode(user)?, password: decode(password)? }), rest)
            }
            None => (None, rest),
        };
        ensure!(login.is_none() || protocol != Protocol::Kafka, "Kafka logins are not supported");
        let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_address = |(host, port): (&str, &str)| {
            !host.is_empty()
                && host.bytes().all(|byte| byte.is_ascii_graphic())
                && port.parse::<u16>().is_ok()
        };
        ensure!(address.rsplit_once(':').is_some_and(is_address), "it needs HOST:PORT");
        ensure!(!path.contains('?'), "query parameters are not supported");
        ensure!(path.is_empty() || protocol == Protocol::Amqp, "only amqp:// takes a path");
        let vhost = if path.is_empty() { DEFAULT_VHOST.into() } else { decode(path)? };
        ensure!(vhost.len() <= u8::MAX.into(), "the virtual host is over 255 bytes");
        Ok(Self { protocol, address: address.into(), login, vhost })
    }
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().context("an escape is not UTF-8")?.into_owned())
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, vhost, .. } = self;
        match self.protocol {
            Protocol::Mqtt => write!(f, "mqtt://{address}"),
            Protocol::Kafka => write!(f, "kafka://{address}"),
            Protocol::Amqp if vhost == DEFAULT_VHOST => write!(f, "amqp://{address}"),
            Protocol::Amqp => {
                write!(f, "amqp://{address}/{}", utf8_percent_encode(vhost, NON_ALPHANUMERIC))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_decoded_and_never_displayed() {
        let target = Target::parse("amqp://ada:p@ss%2F@[::1]:5672/a%2Fb").unwrap();
        assert_eq!(target.to_string(), "amqp://[::1]:5672/a%2Fb");
        assert_eq!(target.vhost, "a/b");
        assert_eq!(target.login.unwrap().password, "p@ss/");
    }

    #[test]
    fn errors_do_not_repeat_the_url() {
        for url in ["amqp://u:secret", "http://u:secret@h:1", "kafka://u:secret@h:1", "u:secret"] {
            let error = Target::parse(url).err().unwrap();
            assert!(!format!("{error:#}").contains("secret"), "{error:#}");
        }
    }
}
