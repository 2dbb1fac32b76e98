//! Where brokers are, and how to log in to them.

use std::net::SocketAddr;
use std::{env, fmt};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::args::RunArgs;
use crate::echo;
use crate::tls::Connector;

const DEFAULT_VHOST: &str = "/";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PASSWORD_VARIABLE: &str = "TRIFURCA_PASSWORD";
const SCHEMES: [(&str, Protocol, Transport); 7] = [
    ("mqtt", Protocol::Mqtt, Transport::Plain),
    ("amqp", Protocol::Amqp, Transport::Plain),
    ("kafka", Protocol::Kafka, Transport::Plain),
    ("mqtts", Protocol::Mqtt, Transport::Tls),
    ("amqps", Protocol::Amqp, Transport::Tls),
    ("kafkas", Protocol::Kafka, Transport::Tls),
    ("echo", Protocol::Mqtt, Transport::Echo),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Protocol {
    Mqtt,
    Amqp,
    Kafka,
}

/// What carries a protocol's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Plain,
    Tls,
    /// A bare relay, which has a hello of its own in place of a session.
    Echo,
}

/// It has no `Debug`, so that the password cannot end up in a message.
#[derive(Clone, Default)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// One broker. It displays as a URL without the login.
#[derive(Clone)]
pub struct Target {
    pub protocol: Protocol,
    pub transport: Transport,
    /// `HOST:PORT`.
    pub address: String,
    pub login: Option<Login>,
    /// AMQP's virtual host, which is Trifurca's namespace.
    pub vhost: String,
}

/// The two sides of a run.
pub struct Targets {
    pub publish: Target,
    /// One for each of the consumers' protocols.
    pub consume: Vec<Target>,
    /// There is one if a target uses TLS.
    pub connector: Option<Connector>,
}

impl Targets {
    /// `None` calls for a temporary broker.
    pub fn named_by(args: &RunArgs) -> Result<Option<Self>> {
        let Some(url) = &args.url else { return Ok(None) };
        let publish = Target::parse(url).context("--url is not valid")?;
        let consume = match &args.consume_url {
            Some(url) => vec![Target::parse(url).context("--consume-url is not valid")?],
            None => {
                let beside = |protocol| Target { protocol, ..publish.clone() };
                args.consume_protocols(publish.protocol).into_iter().map(beside).collect()
            }
        };
        let uses = |transport| consume.iter().chain([&publish]).any(|it| it.transport == transport);
        if uses(Transport::Echo) {
            echo::check(args)?;
        }
        let uses_tls = uses(Transport::Tls);
        ensure!(
            uses_tls || args.ca_file.is_none(),
            "--ca-file is for mqtts://, amqps:// and kafkas://, which this run does not use"
        );
        let connector = uses_tls.then(|| Connector::new(args.ca_file.as_deref())).transpose()?;
        Ok(Some(Self { publish, consume, connector }))
    }
}

impl Target {
    /// A broker that takes any login.
    pub fn at(protocol: Protocol, address: SocketAddr) -> Self {
        Self {
            protocol,
            transport: Transport::Plain,
            address: address.to_string(),
            login: None,
            vhost: DEFAULT_VHOST.into(),
        }
    }

    /// The login for MQTT and Kafka, which have no place for a namespace but the user's name.
    pub fn prefixed_login(&self) -> Option<Login> {
        if self.vhost == DEFAULT_VHOST {
            return self.login.clone();
        }
        let Login { user, password } = self.login.clone().unwrap_or_default();
        Some(Login { user: format!("{}:{user}", self.vhost), password })
    }

    /// No error quotes the URL: in a mistyped one, any part may be the password.
    fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let Some(&(_, protocol, transport)) = SCHEMES.iter().find(|it| it.0 == scheme) else {
            bail!("it must start with one of {}://", SCHEMES.map(|it| it.0).join("://, "));
        };
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => {
                let (user, password) = match login.split_once(':') {
                    Some((user, password)) => (user, decode(password)?),
                    None => (login, env::var(PASSWORD_VARIABLE).unwrap_or_default()),
                };
                (Some(Login { user: decode(user)?, password }), rest)
            }
            None => (None, rest),
        };
        let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_address = |(host, port): (&str, &str)| {
            !host.is_empty()
                && host.bytes().all(|byte| byte.is_ascii_graphic())
                && port.parse::<u16>().is_ok()
        };
        ensure!(address.rsplit_once(':').is_some_and(is_address), "it needs HOST:PORT");
        ensure!(!path.contains('?'), "query parameters are not supported");
        let vhost = if path.is_empty() { DEFAULT_VHOST.into() } else { decode(path)? };
        ensure!(vhost.len() <= u8::MAX.into(), "the namespace is over 255 bytes");
        ensure!(
            transport != Transport::Echo || (login.is_none() && path.is_empty()),
            "echo:// takes no login and no namespace"
        );
        Ok(Self { protocol, transport, address: address.into(), login, vhost })
    }
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().context("an escape is not UTF-8")?.into_owned())
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mqtt => "MQTT",
            Self::Amqp => "AMQP",
            Self::Kafka => "Kafka",
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = SCHEMES.iter().find(|it| (it.1, it.2) == (self.protocol, self.transport));
        let (scheme, ..) = found.expect("every target has a scheme");
        write!(f, "{scheme}://{}", self.address)?;
        if self.vhost != DEFAULT_VHOST {
            write!(f, "/{}", utf8_percent_encode(&self.vhost, RESERVED))?;
        }
        Ok(())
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
    fn a_namespace_goes_ahead_of_the_user() {
        let user = |url| Target::parse(url).unwrap().prefixed_login().map(|login| login.user);
        assert_eq!(user("kafka://ada:p@h:1/acme").unwrap(), "acme:ada");
        assert_eq!(user("mqtt://ada:p@h:1/").unwrap(), "ada");
        assert_eq!(user("mqtt://h:1/acme").unwrap(), "acme:");
        assert_eq!(user("mqtt://h:1"), None);
    }

    #[test]
    fn errors_do_not_repeat_the_url() {
        for url in ["amqp://u:secret", "http://u:secret@h:1", "kafka://u:secret@h:x", "u:secret"] {
            let error = Target::parse(url).err().unwrap();
            assert!(!format!("{error:#}").contains("secret"), "{error:#}");
        }
    }
}
