//! The configs of a topic or the broker, each with where its value comes from.

use trifurca_model::limits::FETCH_BYTES;
use trifurca_model::{Cleanup, StreamSettings, TopicDefaults};

use super::Topic;
use super::table::{CONFIGS, Config};
use super::value::Type;
use crate::api::NODE_ID;
use crate::cluster::{Cluster, Node};
use crate::limits;

/// Where a value comes from, with its number in responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    /// A flag of the broker.
    Flag = 4,
    Default = 5,
}

/// A value that a config has unless an earlier one overrides it.
#[derive(Debug)]
pub(crate) struct Layer {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

/// One config.
#[derive(Debug)]
pub(crate) struct Entry {
    pub name: &'static str,
    pub kind: Type,
    /// What Kafka calls synonyms. The first is in force.
    pub layers: Vec<Layer>,
}

impl Entry {
    pub fn value(&self) -> &str {
        &self.layers[0].value
    }

    pub fn source(&self) -> Source {
        self.layers[0].source
    }

    /// A config of the broker.
    fn flag(name: &'static str, kind: Type, value: String, default: String) -> Self {
        let flag = (value != default).then_some(Layer { name, value, source: Source::Flag });
        let default = Layer { name, value: default, source: Source::Default };
        Self { name, kind, layers: flag.into_iter().chain([default]).collect() }
    }
}

impl Topic<'_> {
    /// Every config of a topic that has `settings`.
    pub fn describe(self, settings: &StreamSettings) -> impl Iterator<Item = Entry> {
        CONFIGS.iter().map(move |config| {
            let (name, value) = (config.name, config.value(settings));
            let mut entry = self.describe_default(config, settings.cleanup);
            if value != entry.value() || settings.kafka_configs.contains_key(name) {
                entry.layers.insert(0, Layer { name, value, source: Source::Topic });
            }
            Entry { name, ..entry }
        })
    }

    fn describe_default(self, config: &Config, cleanup: Cleanup) -> Entry {
        let value = |topic: Self| config.value(&topic.unset(cleanup));
        let unflagged = Self { defaults: TopicDefaults::default(), ..self };
        Entry::flag(
            config.synonym.unwrap_or(config.name),
            config.kind,
            value(self),
            value(unflagged),
        )
    }
}

/// The broker's configs that tools look for, and that mean something here.
pub(crate) fn describe_broker(cluster: &Cluster, node: &Node) -> Vec<Entry> {
    const INT: Type = Type::Int(0, i32::MAX);
    let usual = Cluster::default();
    let flag = |name, kind, get: fn(&Cluster) -> String| {
        Entry::flag(name, kind, get(cluster), get(&usual))
    };
    let fixed = |name, kind, value: &dyn ToString| {
        Entry::flag(name, kind, value.to_string(), value.to_string())
    };
    let topic = Topic { name: "", defaults: cluster.topics };
    let with_synonyms = CONFIGS.iter().filter(|config| config.synonym.is_some());
    let own = [
        Entry::flag("advertised.listeners", Type::List, format!("PLAINTEXT://{node}"), "".into()),
        flag("auto.create.topics.enable", Type::Bool, |it| it.creates_topics.to_string()),
        flag("num.partitions", INT, |it| it.topics.partitions.to_string()),
        flag("group.initial.rebalance.delay.ms", Type::Long(0), |it| {
            it.groups.join_delay_ms.to_string()
        }),
        flag("offsets.retention.minutes", INT, |it| {
            it.groups.offsets_retention_ms.div_ceil(60_000).to_string()
        }),
        fixed("broker.id", INT, &NODE_ID),
        fixed("node.id", INT, &NODE_ID),
        fixed("connections.max.idle.ms", Type::Long(0), &limits::IDLE_MS),
        fixed("default.replication.factor", INT, &1),
        fixed("delete.topic.enable", Type::Bool, &true),
        fixed("fetch.max.bytes", INT, &FETCH_BYTES),
        fixed("socket.request.max.bytes", INT, &limits::REQUEST_BYTES),
    ];
    let defaults = with_synonyms.map(|config| topic.describe_default(config, Cleanup::Delete));
    own.into_iter().chain(defaults).collect()
}
