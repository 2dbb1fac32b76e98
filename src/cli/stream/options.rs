//! A stream's settings as flags. The API checks how they go together.

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};
use trifurca_model::Kind;

use crate::api::json::{Changes, NewStream};
use crate::cli::admin::{Options, given};
use crate::units::{parse_bytes, parse_ms};

const RECORDS: &str = "Records";
const RETENTION: &str = "Retention";
const COMPACTION: &str = "Compaction";

#[derive(Debug, Args)]
#[group(skip)]
pub struct Create {
    /// How many partitions it has; it can gain more, and never loses one [default: 1]
    #[arg(long, help_heading = RECORDS, value_name = "N")]
    partitions: Option<u32>,
    /// Key a routed message that has no key by this level of its topic, counted from 1
    /// [default: by the whole topic]
    #[arg(long, help_heading = RECORDS, value_name = "N")]
    key_level: Option<u16>,
    /// Give records their publisher's time, or the broker's [default: create]
    #[arg(long, help_heading = RECORDS, value_name = "CLOCK")]
    #[arg(value_parser = ["create", "log-append"])]
    timestamps: Option<String>,
    /// The largest batch that a Kafka client may produce to it, such as 1MiB
    #[arg(long, help_heading = RECORDS, value_name = "SIZE", value_parser = parse_bytes)]
    max_batch_bytes: Option<u64>,
    /// Publish what Kafka clients produce to it to the topic of its name [default, unless it is
    /// compacted or its name starts with _]
    #[arg(long, help_heading = RECORDS, conflicts_with = "no_publish_onward")]
    publish_onward: bool,
    /// Keep what Kafka clients produce to it in the stream
    #[arg(long, help_heading = RECORDS)]
    no_publish_onward: bool,
    /// Publish a produced record to the topic in its header x-publish-to instead
    #[arg(long, help_heading = RECORDS)]
    allow_publish_to: bool,

    /// Get rid of records by their age and size, by later records with their key, or in both ways
    /// [default: delete]
    #[arg(long, help_heading = RETENTION, value_name = "POLICY")]
    #[arg(value_parser = ["delete", "compact", "compact-delete"])]
    cleanup: Option<String>,
    /// Delete records that are older than this, such as 7d [default: keep them]
    #[arg(long, help_heading = RETENTION, value_name = "DURATION", value_parser = parse_ms)]
    retention: Option<u64>,
    /// Delete each partition's oldest records beyond this size, such as 10GiB [default: keep them]
    #[arg(long, help_heading = RETENTION, value_name = "SIZE", value_parser = parse_bytes)]
    retention_size: Option<u64>,

    /// How long a tombstone outlasts its key's older records [default: 1d]
    #[arg(long, help_heading = COMPACTION, value_name = "DURATION", value_parser = parse_ms)]
    tombstone_retention: Option<u64>,
    /// Leave a record alone for at least this long
    #[arg(long, help_heading = COMPACTION, value_name = "DURATION", value_parser = parse_ms)]
    min_compaction_lag: Option<u64>,
    /// Start once a record has waited this long
    #[arg(long, help_heading = COMPACTION, value_name = "DURATION", value_parser = parse_ms)]
    max_compaction_lag: Option<u64>,
    /// Start once this share of a partition waits [default: 0.5]
    #[arg(long, help_heading = COMPACTION, value_name = "0-1", value_parser = parse_ratio)]
    min_dirty_ratio: Option<f64>,
    /// Kafka's segment.ms, which here shortens the minute for which new records are left alone
    #[arg(long, help_heading = COMPACTION, value_name = "DURATION", value_parser = parse_ms)]
    segment_age: Option<u64>,
}

impl Create {
    /// The settings that were given.
    fn into_changes(self) -> Changes {
        let is_onward_given = self.publish_onward || self.no_publish_onward;
        given([
            ("partitions", json!(self.partitions)),
            ("key_level", json!(self.key_level)),
            ("timestamps", json!(self.timestamps)),
            ("max_batch_bytes", json!(self.max_batch_bytes)),
            ("publish_onward", json!(is_onward_given.then_some(self.publish_onward))),
            ("allow_publish_to", json!(self.allow_publish_to.then_some(true))),
            ("cleanup", json!(self.cleanup)),
            ("retention_ms", json!(self.retention)),
            ("retention_bytes", json!(self.retention_size)),
            ("tombstone_retention_ms", json!(self.tombstone_retention)),
            ("min_compaction_lag_ms", json!(self.min_compaction_lag)),
            ("max_compaction_lag_ms", json!(self.max_compaction_lag)),
            ("min_dirty_ratio", json!(self.min_dirty_ratio)),
            ("segment_ms", json!(self.segment_age)),
        ])
    }
}

impl Options for Create {
    const KIND: Kind = Kind::Stream;
    type Update = Update;

    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize {
        NewStream { name, filters, settings: self.into_changes() }
    }
}

#[derive(Debug, Args)]
#[group(skip)]
pub struct Update {
    /// Return a setting to its default, ahead of the other changes; repeatable
    #[arg(long, value_name = "SETTING")]
    clear: Vec<Setting>,
    #[command(flatten)]
    set: Create,
}

impl From<Update> for Changes {
    fn from(Update { clear, set }: Update) -> Self {
        let cleared = clear.into_iter().map(|setting| (setting.field().to_owned(), Value::Null));
        cleared.chain(set.into_changes()).collect()
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Setting {
    KeyLevel,
    Timestamps,
    MaxBatchBytes,
    #[value(alias = "no-publish-onward")]
    PublishOnward,
    AllowPublishTo,
    Cleanup,
    Retention,
    RetentionSize,
    TombstoneRetention,
    MinCompactionLag,
    MaxCompactionLag,
    MinDirtyRatio,
    SegmentAge,
}

impl Setting {
    fn field(self) -> &'static str {
        match self {
            Self::KeyLevel => "key_level",
            Self::Timestamps => "timestamps",
            Self::MaxBatchBytes => "max_batch_bytes",
            Self::PublishOnward => "publish_onward",
            Self::AllowPublishTo => "allow_publish_to",
            Self::Cleanup => "cleanup",
            Self::Retention => "retention_ms",
            Self::RetentionSize => "retention_bytes",
            Self::TombstoneRetention => "tombstone_retention_ms",
            Self::MinCompactionLag => "min_compaction_lag_ms",
            Self::MaxCompactionLag => "max_compaction_lag_ms",
            Self::MinDirtyRatio => "min_dirty_ratio",
            Self::SegmentAge => "segment_ms",
        }
    }
}

/// JSON would turn `nan` and `inf` into null, which stands for the default.
fn parse_ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio: &f64| ratio.is_finite()).ok_or("write a number from 0 to 1")
}
