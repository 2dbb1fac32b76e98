//! The document that holds a broker's definitions, and the report of applying one.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trifurca_model::{Binding, Kind, Quotas};

use crate::api::definition;
use crate::api::error::Error;
use crate::api::json::{
    NewBinding, NewExchange, NewQueue, NewReplayLog, NewStream, NewSubscription, NewUser,
};

/// The [`Definitions::version`] that this broker reads and writes.
pub const VERSION: u32 = 1;

/// Namespaces with their users, destinations and bindings, but no messages.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Definitions {
    pub version: u32,
    pub namespaces: Vec<NamespaceDefinitions>,
}

impl Definitions {
    pub fn new(namespaces: Vec<NamespaceDefinitions>) -> Self {
        Self { version: VERSION, namespaces }
    }
}

/// One namespace. What it leaves out stays as it is.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamespaceDefinitions {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_names: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quotas: Option<Quotas>,
    #[serde(default)]
    pub users: Vec<NewUser>,
    #[serde(default)]
    pub queues: Vec<NewQueue>,
    #[serde(default)]
    pub subscriptions: Vec<NewSubscription>,
    #[serde(default)]
    pub streams: Vec<NewStream>,
    #[serde(default)]
    pub exchanges: Vec<NewExchange>,
    #[serde(default)]
    pub bindings: Vec<BindingDefinition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_log: Option<NewReplayLog>,
}

/// A binding from an exchange to the destination `name`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BindingDefinition {
    pub kind: BoundKind,
    pub name: String,
    pub exchange: String,
    #[serde(default)]
    pub key: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

impl BindingDefinition {
    /// What people are told that it is.
    pub(super) fn what(&self) -> String {
        let Self { kind, name, exchange, key, .. } = self;
        format!("the binding {key:?} from exchange {exchange:?} to {} {name:?}", Kind::from(*kind))
    }

    pub(super) fn binding(&self) -> Result<Binding, Error> {
        let Self { exchange, key, arguments, .. } = self.clone();
        definition::binding(NewBinding { exchange, key, arguments })
    }
}

/// What a binding can lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BoundKind {
    Queue,
    Stream,
    Exchange,
}

impl From<BoundKind> for Kind {
    fn from(kind: BoundKind) -> Self {
        match kind {
            BoundKind::Queue => Self::Queue,
            BoundKind::Stream => Self::Stream,
            BoundKind::Exchange => Self::Exchange,
        }
    }
}

/// What applying definitions has done, counted in namespaces, users, destinations and bindings.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    pub problems: Vec<Unapplied>,
}

/// A definition that could not be applied.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unapplied {
    /// Such as `queue "orders" in namespace "shop"`.
    pub what: String,
    pub message: String,
}

impl Unapplied {
    pub(super) fn new(namespace: &str, what: Option<String>, error: Error) -> Self {
        let what = what.map(|what| what + " in ").unwrap_or_default();
        Self { what: format!("{what}namespace {namespace:?}"), message: error.into_message() }
    }
}
