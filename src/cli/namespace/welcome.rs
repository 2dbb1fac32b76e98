//! How a tenant connects: its URLs, and a line for each protocol that a shell takes as it is.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::api::json::Namespace;
use crate::cli::client::{Target, encoded, namespace_path};
use crate::cli::user::Credential;

/// A namespace's URL at the address that this command has used, and then at its server names.
pub fn urls(target: &Target, namespace: &Namespace) -> Vec<String> {
    let named = namespace.server_names.iter();
    let named = named.map(|host| format!("https://{host}:{}", target.origin.port));
    std::iter::once(url(target, &namespace.name)).chain(named).collect()
}

fn url(target: &Target, namespace: &str) -> String {
    format!("{}/{}", target.origin, encoded(namespace))
}

/// They lead to the address that this command has used, which is the one that is known to work.
#[derive(Debug, Serialize)]
pub struct Lines {
    pub mqtt: String,
    pub amqp: String,
    pub kafka: String,
    pub http: String,
    pub cli: String,
    pub console: String,
}

impl Lines {
    pub fn new(target: &Target, credential: &Credential) -> Result<Self> {
        let Credential { namespace, user, login, password, .. } = credential;
        let (origin, password) = (&target.origin, password.0.as_str());
        let (address, port, console) =
            (origin.address(), origin.port.to_string(), url(target, namespace));
        let ca = target.files.ca.as_ref().map(std::path::absolute).transpose()?;
        let ca =
            ca.as_ref().map(|path| path.to_str().context("--ca-file is not UTF-8")).transpose()?;
        let trusting = |flag| ca.into_iter().flat_map(move |path| [flag, path]);

        let mut mqtt = vec!["mosquitto_pub", "-h", &origin.host, "-p", &port];
        mqtt.extend(trusting("--cafile"));
        mqtt.extend((origin.is_tls && ca.is_none()).then_some("--tls-use-os-certs"));
        mqtt.extend(["-u", login, "-P", password, "-q", "1", "-t", "hello", "-m", "world"]);

        let mut kafka = format!("kcat -L -b {}", shlex::try_quote(&address)?);
        for (name, value) in [
            ("security.protocol", Some(if origin.is_tls { "SASL_SSL" } else { "SASL_PLAINTEXT" })),
            ("ssl.ca.location", ca),
            ("sasl.mechanism", Some("SCRAM-SHA-256")),
            ("sasl.username", Some(login)),
            ("sasl.password", Some(password)),
        ] {
            if let Some(value) = value {
                kafka += &format!(" -X {name}={}", shlex::try_quote(value)?);
            }
        }

        let pair = format!("{user}:{password}");
        let status = format!("{origin}/api/v1/{}/status", namespace_path(namespace));
        let http = ["curl", "-u", &pair].into_iter().chain(trusting("--cacert")).chain([&*status]);

        let cli = ["trifurca", "status", "--url", &console, "--user", login];
        let cli = shlex::try_join(cli.into_iter().chain(trusting("--ca-file")))?;

        let scheme = if origin.is_tls { "amqps" } else { "amqp" };
        let (name, secret, vhost) = (encoded(user), encoded(password), encoded(namespace));
        Ok(Self {
            mqtt: shlex::try_join(mqtt)?,
            amqp: format!("{scheme}://{name}:{secret}@{address}/{vhost}"),
            kafka,
            http: shlex::try_join(http)?,
            cli: format!("TRIFURCA_PASSWORD={} {cli}", shlex::try_quote(password)?),
            console,
        })
    }
}
