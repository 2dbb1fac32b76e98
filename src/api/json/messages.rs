//! The bodies that concern single messages: publishing them, reading them, and tracing them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trifurca_model::{DropReason, Offset, Reached};

use crate::api::object::Object;
use crate::api::openapi::fields;

/// Publishes to a topic, or sends to a queue.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Publish {
    pub topic: Option<String>,
    pub queue: Option<String>,
    pub payload: Option<String>,
    pub payload_base64: Option<String>,
    pub headers: Headers,
    pub content_type: Option<String>,
    pub retain: bool,
}

/// A message's headers: by name, or as a list in which names may repeat.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "headers are an object of strings, or a list of {name, value}")]
pub enum Headers {
    Named(BTreeMap<String, Option<String>>),
    Listed(Vec<Header>),
}

impl Default for Headers {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

/// One header.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub name: String,
    pub value: Option<String>,
}

/// How a publish has ended.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub outcome: Outcome,
}

/// What has become of a message that was allowed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Something matched, and every durable destination has it on disk.
    Routed,
    /// Nothing matched.
    Unroutable,
    /// A full queue or the storage quota has refused it.
    Rejected,
}

/// A retained message.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retained {
    pub topic: String,
    /// The size of its payload.
    pub size: u64,
    pub published_at_ms: u64,
    /// The start of its payload as `preview`, which is null for a monitor.
    #[serde(flatten)]
    #[schemars(schema_with = "fields::preview")]
    pub preview: Object,
}

/// Where a message would go if it were published now.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// Spelled with slashes.
    pub topic: String,
    pub names: TopicNames,
    /// Why the publish would be refused. `reached` tells where it would go otherwise.
    pub denial: Option<String>,
    pub reached: Vec<Reached>,
    /// It would reach more than is listed.
    pub is_cut_short: bool,
}

/// A topic as each protocol spells it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TopicNames {
    pub mqtt: String,
    pub amqp: AmqpAddress,
    /// Null if no Kafka topic can have its name.
    pub kafka: Option<String>,
}

/// Where an AMQP client publishes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AmqpAddress {
    pub exchange: String,
    pub routing_key: String,
}

/// A drop, or a run of drops for the same reason in the same place.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dropped {
    pub first_at_ms: u64,
    pub last_at_ms: u64,
    pub count: u64,
    pub reason: DropReason,
    /// Where, for people to read.
    pub place: String,
    pub detail: String,
    /// The first one's topic; null if it was dropped without being read from disk.
    pub topic: Option<String>,
    /// The size of the first one's payload.
    pub size: u64,
    /// The start of that as `preview`, which is null for a monitor.
    #[serde(flatten)]
    #[schemars(schema_with = "fields::preview")]
    pub preview: Object,
}

/// Some records of one partition.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Records {
    pub items: Vec<Record>,
    /// The partition's first offset.
    pub start_offset: Offset,
    /// The offset after its newest record.
    pub end_offset: Offset,
}

/// A record of a stream.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub partition: u32,
    pub offset: Offset,
    pub timestamp_ms: Option<i64>,
    /// Its topic, key, headers and payload.
    #[serde(flatten)]
    #[schemars(schema_with = "fields::record")]
    pub message: Object,
}
