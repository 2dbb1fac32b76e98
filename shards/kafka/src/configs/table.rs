//! Every topic config, and the stream setting that it stands for.

use std::str::FromStr;

use trifurca_model::limits::{MESSAGE_BYTES, TOPIC_LEVELS};
use trifurca_model::{Cleanup, StreamSettings, Timestamps};

use super::value::Type::{self, Bool, Int, List, Long, OneOf, Ratio, SomeOf, Text};
use super::value::ratio;

pub(super) const CLEANUP_POLICY: &str = "cleanup.policy";
pub(super) const PUBLISH_ONWARD: &str = "trifurca.publish.onward";

/// What the names of the configs that Kafka lacks start with.
pub(super) const OWN_PREFIX: &str = "trifurca.";

/// The largest long, which some configs take for no limit.
const NEVER: &str = "9223372036854775807";

/// Kafka's default `segment.ms`.
const WEEK_MS: u64 = 7 * 24 * 3_600_000;

const COUNT: Type = Int(0, i32::MAX);
const CODECS: Type = OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]);
const ANY_TIME: &str = "records of any time are accepted";

/// One topic config.
#[derive(Clone, Copy, Debug)]
pub(super) struct Config {
    pub name: &'static str,
    pub kind: Type,
    pub home: Home,
    /// The broker config that holds its default in Kafka.
    pub synonym: Option<&'static str>,
    /// The numbers that the broker lives up to, and what it does in place of the others.
    pub honoured: Option<(i64, i64, &'static str)>,
}

/// Where a config's value is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    Setting(Get, Set),
    /// It has no effect, and this default. A value is kept among the stream's Kafka configs.
    Kept(&'static str),
}

type Get = fn(&StreamSettings) -> String;

/// Takes only what the config's type has let through.
type Set = fn(&mut StreamSettings, &str);

pub(super) const CONFIGS: &[Config] = &[
    setting(CLEANUP_POLICY, SomeOf(&["compact", "delete"]), policy, set_policy)
        .like("log.cleanup.policy"),
    setting(
        "retention.ms",
        Long(-1),
        |it| limit(it.retention_ms),
        |it, value| it.retention_ms = value.parse().ok(),
    )
    .like("log.retention.ms"),
    setting(
        "retention.bytes",
        Long(-1),
        |it| limit(it.retention_bytes),
        |it, value| it.retention_bytes = value.parse().ok(),
    )
    .like("log.retention.bytes"),
    setting(
        "delete.retention.ms",
        Long(0),
        |it| long(it.tombstone_retention_ms),
        |it, value| it.tombstone_retention_ms = checked(value),
    )
    .like("log.cleaner.delete.retention.ms"),
    setting(
        "min.compaction.lag.ms",
        Long(0),
        |it| long(it.min_compaction_lag_ms),
        |it, value| it.min_compaction_lag_ms = checked(value),
    )
    .like("log.cleaner.min.compaction.lag.ms"),
    setting(
        "max.compaction.lag.ms",
        Long(1),
        |it| long(it.max_compaction_lag_ms.unwrap_or(u64::MAX)),
        |it, value| it.max_compaction_lag_ms = (value != NEVER).then(|| checked(value)),
    )
    .like("log.cleaner.max.compaction.lag.ms"),
    setting(
        "min.cleanable.dirty.ratio",
        Ratio,
        |it| ratio(it.min_dirty_ratio),
        |it, value| it.min_dirty_ratio = checked(value),
    )
    .like("log.cleaner.min.cleanable.ratio"),
    setting(
        "segment.ms",
        Long(1),
        |it| long(it.segment_ms.unwrap_or(WEEK_MS)),
        |it, value| it.segment_ms = Some(checked(value)).filter(|&ms| ms != WEEK_MS),
    )
    .like("log.roll.ms"),
    setting("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), clock, set_clock)
        .like("log.message.timestamp.type"),
    setting(
        "max.message.bytes",
        COUNT,
        |it| it.max_batch_bytes.unwrap_or(MESSAGE_BYTES as u32).min(i32::MAX as u32).to_string(),
        |it, value| {
            it.max_batch_bytes = Some(checked(value)).filter(|&it| it != MESSAGE_BYTES as u32)
        },
    )
    .like("message.max.bytes")
    .honouring(0, MESSAGE_BYTES as i64, "the broker's own limit on a batch is lower"),
    setting(
        PUBLISH_ONWARD,
        Bool,
        |it| it.publish_onward.to_string(),
        |it, value| it.publish_onward = checked(value),
    ),
    setting(
        "trifurca.allow.publish.to",
        Bool,
        |it| it.allow_publish_to.to_string(),
        |it, value| it.allow_publish_to = checked(value),
    ),
    setting(
        "trifurca.key.level",
        Int(0, TOPIC_LEVELS as i32),
        |it| it.key_level.unwrap_or(0).to_string(),
        |it, value| it.key_level = Some(checked(value)).filter(|&level| level > 0),
    ),
    kept("compression.type", CODECS, "producer").like("compression.type"),
    kept("compression.gzip.level", Int(-1, 9), "-1"),
    kept("compression.lz4.level", Int(1, 17), "9"),
    kept("compression.zstd.level", Int(-131_072, 22), "3"),
    kept("file.delete.delay.ms", Long(0), "60000"),
    kept("flush.messages", Long(1), NEVER),
    kept("flush.ms", Long(0), NEVER),
    kept("follower.replication.throttled.replicas", List, ""),
    kept("index.interval.bytes", COUNT, "4096"),
    kept("leader.replication.throttled.replicas", List, ""),
    kept("local.retention.bytes", Long(-2), "-2"),
    kept("local.retention.ms", Long(-2), "-2"),
    kept("message.downconversion.enable", Bool, "false"),
    kept("message.format.version", Text, "3.0-IV1"),
    kept("message.timestamp.after.max.ms", Long(0), NEVER).honouring(i64::MAX, i64::MAX, ANY_TIME),
    kept("message.timestamp.before.max.ms", Long(0), NEVER).honouring(i64::MAX, i64::MAX, ANY_TIME),
    kept("message.timestamp.difference.max.ms", Long(0), NEVER).honouring(
        i64::MAX,
        i64::MAX,
        ANY_TIME,
    ),
    kept("min.insync.replicas", Int(1, i32::MAX), "1").like("min.insync.replicas").honouring(
        1,
        1,
        "there is one copy of the data",
    ),
    kept("preallocate", Bool, "false"),
    kept("remote.log.copy.disable", Bool, "false"),
    kept("remote.log.delete.on.disable", Bool, "false"),
    kept("remote.storage.enable", OneOf(&["false"]), "false"),
    kept("segment.bytes", Int(14, i32::MAX), "1073741824").like("log.segment.bytes"),
    kept("segment.index.bytes", Int(4, i32::MAX), "10485760"),
    kept("segment.jitter.ms", Long(0), "0"),
    kept("unclean.leader.election.enable", Bool, "false").like("unclean.leader.election.enable"),
];

const fn setting(name: &'static str, kind: Type, get: Get, set: Set) -> Config {
    Config { name, kind, home: Home::Setting(get, set), synonym: None, honoured: None }
}

const fn kept(name: &'static str, kind: Type, default: &'static str) -> Config {
    Config { name, kind, home: Home::Kept(default), synonym: None, honoured: None }
}

impl Config {
    const fn like(self, synonym: &'static str) -> Self {
        Self { synonym: Some(synonym), ..self }
    }

    const fn honouring(self, least: i64, most: i64, otherwise: &'static str) -> Self {
        Self { honoured: Some((least, most, otherwise)), ..self }
    }
}

fn checked<T: FromStr>(value: &str) -> T {
    value.parse().ok().expect("the config's type has checked it")
}

fn long(value: u64) -> String {
    i64::try_from(value).unwrap_or(i64::MAX).to_string()
}

fn limit(value: Option<u64>) -> String {
    value.map_or_else(|| "-1".into(), long)
}

fn policy(settings: &StreamSettings) -> String {
    String::from(match settings.cleanup {
        Cleanup::Delete => "delete",
        Cleanup::Compact => "compact",
        Cleanup::CompactDelete => "compact,delete",
    })
}

fn set_policy(settings: &mut StreamSettings, value: &str) {
    settings.cleanup = match value {
        "delete" => Cleanup::Delete,
        "compact" => Cleanup::Compact,
        _ => Cleanup::CompactDelete,
    };
}

fn clock(settings: &StreamSettings) -> String {
    String::from(match settings.timestamps {
        Timestamps::Create => "CreateTime",
        Timestamps::LogAppend => "LogAppendTime",
    })
}

fn set_clock(settings: &mut StreamSettings, value: &str) {
    settings.timestamps =
        if value == "CreateTime" { Timestamps::Create } else { Timestamps::LogAppend };
}
