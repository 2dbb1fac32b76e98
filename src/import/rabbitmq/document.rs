//! The parts of RabbitMQ's definitions file that are read. Versions differ in what else is there.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::api::json::Hidden;

/// The keys by which such a file is known.
pub const SECTIONS: [&str; 6] = ["vhosts", "users", "queues", "exchanges", "bindings", "policies"];

pub type Table = Map<String, Value>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Document {
    /// In the export of one virtual host, whose items name none.
    pub original_vhost_name: Option<String>,
    pub vhosts: Vec<Vhost>,
    pub users: Vec<User>,
    pub permissions: Vec<Within<Permission>>,
    pub topic_permissions: Vec<Within<TopicPermission>>,
    pub queues: Vec<Within<Queue>>,
    pub exchanges: Vec<Within<Exchange>>,
    pub bindings: Vec<Within<Binding>>,
    pub policies: Vec<Within<Policy>>,
    pub parameters: Vec<Within<Parameter>>,
    pub global_parameters: Vec<Named>,
}

/// An item of a virtual host.
#[derive(Debug, Deserialize)]
pub struct Within<T> {
    pub vhost: Option<String>,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Debug, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct Vhost {
    pub name: String,
    #[serde(default, deserialize_with = "table")]
    pub metadata: Table,
}

#[derive(Debug, Deserialize)]
pub struct User {
    pub name: String,
    /// Only in a file that a person has written.
    pub password: Option<Hidden>,
    pub password_hash: Option<Hidden>,
    pub hashing_algorithm: Option<String>,
    #[serde(default, deserialize_with = "tags")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "table")]
    pub limits: Table,
}

#[derive(Debug, Deserialize)]
pub struct Permission {
    pub user: String,
    pub configure: String,
    pub write: String,
    pub read: String,
}

#[derive(Debug, Deserialize)]
pub struct TopicPermission {
    pub user: String,
    pub exchange: String,
    pub write: String,
    pub read: String,
}

#[derive(Debug, Deserialize)]
pub struct Queue {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    #[serde(default, deserialize_with = "table")]
    pub arguments: Table,
}

#[derive(Debug, Deserialize)]
pub struct Exchange {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub internal: Option<bool>,
    #[serde(default, deserialize_with = "table")]
    pub arguments: Table,
}

#[derive(Debug, Deserialize)]
pub struct Binding {
    pub source: String,
    pub destination: String,
    pub destination_type: DestinationType,
    #[serde(default)]
    pub routing_key: String,
    #[serde(default, deserialize_with = "table")]
    pub arguments: Table,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DestinationType {
    Queue,
    Exchange,
}

#[derive(Debug, Deserialize)]
pub struct Policy {
    /// That of an operator policy is its parameter's.
    #[serde(default)]
    pub name: String,
    pub pattern: String,
    #[serde(rename = "apply-to")]
    pub apply_to: Option<String>,
    #[serde(default)]
    pub priority: i64,
    #[serde(deserialize_with = "table")]
    pub definition: Table,
}

#[derive(Debug, Deserialize)]
pub struct Parameter {
    pub component: String,
    pub name: String,
    /// That of a shovel or an upstream has passwords in it.
    pub value: Value,
}

/// An object, which some versions write as a list of pairs.
pub fn table<'de, D: Deserializer<'de>>(from: D) -> Result<Table, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an object")]
    enum Spelling {
        Object(Option<Table>),
        Pairs(Vec<(String, Value)>),
    }
    Ok(match Spelling::deserialize(from)? {
        Spelling::Object(table) => table.unwrap_or_default(),
        Spelling::Pairs(pairs) => pairs.into_iter().collect(),
    })
}

/// A list, which older versions write as one string with commas.
fn tags<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of tags")]
    enum Spelling {
        List(Vec<String>),
        Joined(String),
    }
    Ok(match Spelling::deserialize(from)? {
        Spelling::List(tags) => tags,
        Spelling::Joined(tags) => {
            tags.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect()
        }
    })
}
