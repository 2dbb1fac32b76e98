//! How a stream behaves and what it holds, the same for every protocol and for the admin API.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Definition, Kind, Offset, Refusal, RefusalKind, Term, dotted, limits};

/// Compaction leaves a record alone for this long, unless its stream asks for less. Kafka's
/// applications count on seeing every update at the end of a log.
const COMPACTION_GRACE_MS: u64 = 60_000;

/// How a stream behaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StreamSettings {
    /// How many partitions it has. It can gain more, and never loses one.
    pub partitions: u32,
    /// Records that Kafka clients produce to it are also published to the topic of its name.
    pub publish_onward: bool,
    /// A produced record with the header `x-publish-to` is published to that topic instead.
    pub allow_publish_to: bool,
    /// A routed message with no key of its own takes this level of its topic, counted from one.
    /// Otherwise, or if the topic is too short, it takes the whole topic.
    pub key_level: Option<u16>,
    /// Whose clock a record's timestamp is from.
    pub timestamps: Timestamps,
    /// The largest batch that may be produced to it, as it is on the wire.
    pub max_batch_bytes: Option<u32>,
    /// How it gets rid of records.
    pub cleanup: Cleanup,
    /// Records whose timestamps are older than this are deleted.
    pub retention_ms: Option<u64>,
    /// Beyond this size a partition's oldest records are deleted.
    pub retention_bytes: Option<u64>,
    /// How long a tombstone stays after compaction has removed its key's older records.
    pub tombstone_retention_ms: u64,
    /// Compaction leaves a record alone for at least this long.
    pub min_compaction_lag_ms: u64,
    /// A record that has waited this long for compaction starts it.
    pub max_compaction_lag_ms: Option<u64>,
    /// Compaction starts once this share of a partition waits for it, from 0 to 1.
    pub min_dirty_ratio: f64,
    /// Kafka's age of a segment, which here only shortens the grace before compaction.
    pub segment_ms: Option<u64>,
    /// Kafka topic configs that have no effect here, kept so that they read back as they were set.
    pub kafka_configs: BTreeMap<String, String>,
}

/// [`StreamSettings::check`] lets no NaN in.
impl Eq for StreamSettings {}

/// How a stream gets rid of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cleanup {
    /// By their age and the partition's size.
    Delete,
    /// By later records with the same key.
    Compact,
    /// In both ways.
    CompactDelete,
}

impl Cleanup {
    /// Whether the retention limits apply.
    pub fn deletes(self) -> bool {
        self != Self::Compact
    }

    /// Whether it compacts.
    pub fn compacts(self) -> bool {
        self != Self::Delete
    }
}

/// Whose clock a record's timestamp is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Timestamps {
    /// Its publisher's, if that gave a time.
    Create,
    /// The broker's, as it appended the record.
    LogAppend,
}

impl Default for StreamSettings {
    fn default() -> Self {
        Self {
            partitions: 1,
            publish_onward: true,
            allow_publish_to: false,
            key_level: None,
            timestamps: Timestamps::Create,
            max_batch_bytes: None,
            cleanup: Cleanup::Delete,
            retention_ms: None,
            retention_bytes: None,
            tombstone_retention_ms: 24 * 3_600_000,
            min_compaction_lag_ms: 0,
            max_compaction_lag_ms: None,
            min_dirty_ratio: 0.5,
            segment_ms: None,
            kafka_configs: BTreeMap::new(),
        }
    }
}

impl StreamSettings {
    /// The defaults for a stream called `name`. A compacted stream is a table, and a leading `_`
    /// marks a tool's private topic, so neither is published onward.
    pub fn default_for(name: &str, cleanup: Cleanup) -> Self {
        let publish_onward = !name.starts_with('_') && !cleanup.compacts();
        Self { publish_onward, cleanup, ..Self::default() }
    }

    /// Checks that the values are in range and make sense together.
    pub fn check(&self) -> Result<(), Refusal> {
        let reason = if !(1..=limits::PARTITIONS).contains(&self.partitions) {
            format!("a stream has 1 to {} partitions, not {}", limits::PARTITIONS, self.partitions)
        } else if let Some(level) =
            self.key_level.filter(|&level| !(1..=limits::TOPIC_LEVELS).contains(&level.into()))
        {
            format!("a stream's key level is 1 to {}, not {level}", limits::TOPIC_LEVELS)
        } else if !(0.0..=1.0).contains(&self.min_dirty_ratio) {
            format!("a stream's dirty ratio is 0 to 1, not {}", self.min_dirty_ratio)
        } else if self.max_compaction_lag_ms.is_some_and(|ms| ms < self.min_compaction_lag_ms) {
            "a stream's longest compaction lag is no shorter than its shortest".into()
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalKind::Invalid, reason))
    }

    /// How long compaction leaves a record alone.
    pub fn compaction_lag_ms(&self) -> u64 {
        let limits_ms = [self.segment_ms, self.max_compaction_lag_ms].into_iter().flatten();
        limits_ms.fold(COMPACTION_GRACE_MS, u64::min).max(self.min_compaction_lag_ms)
    }

    /// These settings with whatever differs between `from` and `to` as in `to`. So of two changes
    /// that start from the same settings, the later does not undo the earlier.
    pub fn with_changes(&self, from: &Self, to: &Self) -> Self {
        let mut kafka_configs = self.kafka_configs.clone();
        kafka_configs.retain(|key, _| {
            to.kafka_configs.contains_key(key) || !from.kafka_configs.contains_key(key)
        });
        let set =
            to.kafka_configs.iter().filter(|(key, it)| from.kafka_configs.get(*key) != Some(it));
        kafka_configs.extend(set.map(|(key, value)| (key.clone(), value.clone())));
        macro_rules! merged {
            ($($field:ident)*) => {
                Self {
                    $($field: if from.$field == to.$field { self.$field } else { to.$field },)*
                    kafka_configs,
                }
            };
        }
        merged!(
            partitions publish_onward allow_publish_to key_level timestamps max_batch_bytes cleanup
            retention_ms retention_bytes tombstone_retention_ms min_compaction_lag_ms
            max_compaction_lag_ms min_dirty_ratio segment_ms
        )
    }

    /// The settings that a redeclaration must agree in, each under its AMQP name.
    pub fn terms(&self) -> Vec<Term> {
        vec![
            Term::new("x-max-age", self.retention_ms.map(|ms| format!("{}s", ms / 1000))),
            Term::new("x-max-length-bytes", self.retention_bytes),
        ]
    }
}

/// What the streams that Kafka clients create get unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicDefaults {
    /// As [`StreamSettings::partitions`].
    pub partitions: u32,
    /// As [`StreamSettings::retention_ms`].
    pub retention_ms: Option<u64>,
}

impl Default for TopicDefaults {
    fn default() -> Self {
        Self { partitions: 1, retention_ms: None }
    }
}

impl TopicDefaults {
    /// As [`StreamSettings::default_for`], with these.
    pub fn settings_for(self, name: &str, cleanup: Cleanup) -> StreamSettings {
        let Self { partitions, retention_ms } = self;
        StreamSettings { partitions, retention_ms, ..StreamSettings::default_for(name, cleanup) }
    }
}

impl Definition {
    /// A stream as a Kafka client creates it: bound to its own topic if it publishes onward.
    pub fn kafka_topic(name: &str, settings: StreamSettings) -> Result<Self, Refusal> {
        Kind::Stream.check_name(name)?;
        let own_topic = settings.publish_onward.then(|| {
            dotted::binding_to_filter(name.as_bytes()).expect("a stream's name spells a topic")
        });
        Ok(Self { filters: own_topic.into_iter().collect(), ..Self::new(name, settings) })
    }
}

/// The present state of a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionStats {
    /// The first offset that can be read.
    pub start_offset: Offset,
    /// The offset after the newest record that is synced.
    pub end_offset: Offset,
    /// The size of its record batches.
    pub bytes: u64,
    /// If it has been trimmed: the time from which it still has everything.
    pub complete_since_ms: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_configs(configs: &[(&str, &str)]) -> StreamSettings {
        let kafka_configs =
            configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        StreamSettings { kafka_configs, ..StreamSettings::default() }
    }

    #[test]
    fn a_change_leaves_what_another_has_changed_meanwhile() {
        let from = with_configs(&[("a", "1"), ("b", "1"), ("c", "1")]);
        let now =
            StreamSettings { partitions: 4, ..with_configs(&[("a", "2"), ("b", "1"), ("d", "1")]) };
        let to = StreamSettings {
            retention_ms: Some(5),
            ..with_configs(&[("a", "1"), ("c", "1"), ("e", "1")])
        };
        let both = StreamSettings {
            partitions: 4,
            retention_ms: Some(5),
            ..with_configs(&[("a", "2"), ("d", "1"), ("e", "1")])
        };
        assert_eq!(now.with_changes(&from, &to), both);
    }

    #[test]
    fn the_grace_before_compaction_is_shortened_by_either_limit_but_not_below_the_least_lag() {
        let lag = |min_compaction_lag_ms, max_compaction_lag_ms, segment_ms| {
            let usual = StreamSettings::default();
            StreamSettings { min_compaction_lag_ms, max_compaction_lag_ms, segment_ms, ..usual }
                .compaction_lag_ms()
        };
        assert_eq!(lag(0, None, None), 60_000);
        assert_eq!(lag(0, None, Some(600_000)), 60_000);
        assert_eq!(lag(0, Some(500), Some(100)), 100);
        assert_eq!(lag(300, Some(500), Some(100)), 300);
        assert_eq!(lag(90_000, None, None), 90_000);
    }

    #[test]
    fn the_longest_name_of_dots_spells_a_topic() {
        let name = ".".repeat(limits::STREAM_NAME_BYTES);
        let definition = Definition::kafka_topic(&name, StreamSettings::default()).unwrap();
        assert_eq!(definition.filters.len(), 1);
    }
}
