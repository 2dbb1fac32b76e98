//! The bodies that concern namespaces, users and logins.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use trifurca_model::{Quotas, Role, Rules};

/// A password or its hash, which never shows in a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "", extend("format" = "password"))]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hidden(..)")
    }
}

/// A namespace, with every field present.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Namespace {
    pub name: String,
    /// The TLS server names that choose it.
    #[serde(default)]
    pub server_names: BTreeSet<String>,
    #[serde(default)]
    pub quotas: Quotas,
}

impl From<trifurca_model::Namespace> for Namespace {
    fn from(it: trifurca_model::Namespace) -> Self {
        Self { name: it.name, server_names: it.server_names, quotas: it.quotas }
    }
}

/// Changes what it names of a namespace.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamespaceUpdate {
    /// Replaces them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_names: Option<BTreeSet<String>>,
    pub quotas: QuotaChanges,
}

/// A quota that is left out stays, and null lifts one.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QuotaChanges {
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub connections: Option<Option<u64>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub storage_bytes: Option<Option<u64>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub publish_rate: Option<Option<u64>>,
}

impl QuotaChanges {
    pub fn applied_to(self, old: Quotas) -> Quotas {
        Quotas {
            connections: self.connections.unwrap_or(old.connections),
            storage_bytes: self.storage_bytes.unwrap_or(old.storage_bytes),
            publish_rate: self.publish_rate.unwrap_or(old.publish_rate),
        }
    }
}

/// Creates a user. With neither a password nor a hash it logs in by certificate alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<Hidden>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<Hidden>,
}

/// Changes what it names of a user.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserUpdate {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Replaces them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// Null removes the password.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub password: Option<Option<Hidden>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<Hidden>,
}

/// A user, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct User {
    pub name: String,
    pub role: Role,
    pub rules: Rules,
    pub has_password: bool,
}

impl From<trifurca_model::User> for User {
    fn from(trifurca_model::User { name, role, rules, secret }: trifurca_model::User) -> Self {
        Self { name, role, rules, has_password: secret.is_some() }
    }
}

/// Asks for a session cookie.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    /// `USER` or `NAMESPACE:USER`.
    pub user: String,
    pub password: Hidden,
    pub namespace: Option<String>,
}

/// Whom the broker takes a client for.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    /// Null while the broker is open.
    pub user: Option<String>,
    /// The user's own, unless it is confined to another.
    pub namespace: String,
    /// Where it is confined, a role over the broker counts as that role in the one namespace.
    pub role: Role,
    /// The broker has never had a user, so it asks for no login here.
    pub is_open: bool,
    /// The only namespace that the listener or the TLS server name lets it reach.
    pub confined_to: Option<String>,
}

/// Tells a field that is null from one that is left out.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}
