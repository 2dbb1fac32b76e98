//! The bodies of requests.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trifurca_model::ExchangeType;

use crate::api::openapi::fields;
use crate::place::Place;

/// Fields of a queue's or a stream's settings, by name. Null stands for a field's default.
pub type Changes = Map<String, Value>;

/// Some of a stream's partitions, or else all.
pub type Partitions = Option<BTreeSet<u32>>;

/// Creates a queue.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewQueue {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
    #[serde(flatten)]
    #[schemars(schema_with = "fields::queue_settings")]
    pub settings: Changes,
}

/// Creates a named subscription.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSubscription {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
}

/// Creates a stream.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewStream {
    pub name: String,
    #[serde(default)]
    pub filters: Vec<String>,
    #[serde(flatten)]
    #[schemars(schema_with = "fields::stream_settings")]
    pub settings: Changes,
}

/// Creates an exchange.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewExchange {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<ExchangeType>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub internal: Option<bool>,
    pub alternate: Option<String>,
}

/// Changes a destination's filters, first `unbind` and then `bind`, and its settings.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Update {
    #[serde(default)]
    pub bind: Vec<String>,
    #[serde(default)]
    pub unbind: Vec<String>,
    #[serde(flatten)]
    #[schemars(schema_with = "fields::any_settings")]
    pub settings: Changes,
}

/// Names a binding to add or remove.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBinding {
    pub exchange: String,
    #[serde(default)]
    pub key: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

/// Asks for messages that wait in a queue.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Peek {
    pub skip: u64,
    pub count: u32,
}

impl Default for Peek {
    fn default() -> Self {
        Self { skip: 0, count: 10 }
    }
}

/// Moves messages out of a queue.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redrive {
    pub to: Option<String>,
    pub count: Option<u64>,
}

/// Asks for the offset of a place in each partition.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Locate {
    #[schemars(schema_with = "fields::place")]
    pub at: Place,
    pub partitions: Partitions,
}

/// Deletes a stream's oldest records.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trim {
    #[schemars(schema_with = "fields::place")]
    pub before: Place,
    pub partitions: Partitions,
    #[serde(default)]
    pub dry_run: bool,
}

/// Moves a group's offsets.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    #[schemars(schema_with = "fields::place")]
    pub to: Place,
    pub stream: Option<String>,
    pub partitions: Partitions,
    #[serde(default)]
    pub dry_run: bool,
}

/// Starts a replay.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReplay {
    pub from: String,
    pub stream: Option<String>,
}

/// Creates or resizes the replay log.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReplayLog {
    pub max_bytes: u64,
}

/// Replaces the disk reserve until the broker stops.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    pub reserve_bytes: u64,
}
