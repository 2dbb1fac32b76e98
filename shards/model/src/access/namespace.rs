//! A namespace, as an operator defines it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Refusal, RefusalKind, limits};

/// The first segments of the broker's own HTTP paths.
const ROUTES: [&str; 5] = ["api", "console", "healthz", "metrics", "readyz"];

/// An isolated set of topics, destinations, client ids, groups and users.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    /// It serves as an AMQP virtual host, in a URL's path and ahead of a user's name.
    pub name: String,
    /// The TLS server names that choose it, in lower case. No two namespaces share one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub server_names: BTreeSet<String>,
    /// What it may use of the broker.
    #[serde(default)]
    pub quotas: Quotas,
}

/// The bounds on a namespace, over all shards. `None` is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    /// Logins beyond this many connections are refused.
    pub connections: Option<u64>,
    /// While it stores this much, messages that would be stored are rejected.
    pub storage_bytes: Option<u64>,
    /// Publishers are slowed to this many messages a second, together.
    pub publish_rate: Option<u64>,
}

impl Namespace {
    /// A namespace with no server name and no quota.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Checks its name, server names and quotas.
    pub fn check(&self) -> Result<(), Refusal> {
        let (name, most) = (&self.name, limits::NAMESPACE_BYTES);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let is_host = |host: &str| {
            let is_label = |it: &str| !it.is_empty() && it.bytes().all(is_plain);
            host.len() <= 253 && host.split('.').all(is_label) && host == host.to_lowercase()
        };
        let reason = if name.is_empty()
            || name.len() > most
            || name.starts_with(['.', '-'])
            || !name.bytes().all(is_plain)
        {
            format!(
                "namespace name {name:?} must be 1 to {most} ASCII letters, digits, `.`, `_` and \
                 `-`, and not start with `.` or `-`"
            )
        } else if ROUTES.contains(&name.as_str()) {
            format!(
                "no namespace can be called {name:?}, as its URL would be the broker's own /{name}"
            )
        } else if let Some(host) = self.server_names.iter().find(|host| !is_host(host)) {
            format!("server name {host:?} is not a host name in lower case")
        } else if self.quotas.publish_rate == Some(0) {
            "a publish rate is at least 1 message a second".into()
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalKind::Invalid, reason))
    }
}
