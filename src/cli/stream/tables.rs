//! Streams as tables.

use trifurca_model::{PartitionStats, StreamSettings};

use crate::cli::output::{Rows, flag, headed, listed, row, set_only, spelled, yes_no};
use crate::units::{duration, exact_bytes, rounded_bytes};

/// A stream's cells in a list, between its name and its filters.
pub fn summary(it: &StreamSettings, all: &[PartitionStats]) -> Vec<String> {
    let limits = [it.retention_ms.map(duration), it.retention_bytes.map(exact_bytes)];
    let limits: Vec<_> = limits.into_iter().flatten().filter(|_| it.cleanup.deletes()).collect();
    let retention = if limits.is_empty() { "unlimited".to_owned() } else { limits.join(", ") };
    row![it.partitions, records(it, all), size(all), spelled(it.cleanup), retention]
}

/// The settings that are in effect or have been set, and what the stream holds.
pub fn details(it: &StreamSettings, all: &[PartitionStats]) -> Rows {
    let mut rows = set_only([
        ("partitions", Some(it.partitions.to_string())),
        ("key level", it.key_level.map(|level| level.to_string())),
        ("timestamps", Some(spelled(it.timestamps))),
        ("max batch bytes", it.max_batch_bytes.map(|bytes| exact_bytes(bytes.into()))),
        ("publish onward", Some(yes_no(it.publish_onward))),
        ("allow publish-to", flag(it.allow_publish_to)),
        ("cleanup", Some(spelled(it.cleanup))),
    ]);
    for (describe, is_in_effect) in
        [(retention as fn(&_) -> _, it.cleanup.deletes()), (compaction, it.cleanup.compacts())]
    {
        let usual = describe(&StreamSettings::default());
        rows.extend(describe(it).into_iter().filter_map(|row| match is_in_effect {
            true => Some(row),
            false if usual.contains(&row) => None,
            false => Some(row![row[0], format!("{} (no effect with this cleanup)", row[1])]),
        }));
    }
    let configs = it.kafka_configs.iter().map(|(name, value)| format!("{name}={value}"));
    rows.extend(listed("Kafka configs", configs));
    rows.extend([row!["records", records(it, all)], row!["size", size(all)]]);
    rows
}

/// One line for each partition.
pub fn partitions(settings: &StreamSettings, all: &[PartitionStats]) -> String {
    let rows = all.iter().enumerate().map(|(index, &it)| {
        row![index, it.start_offset, it.end_offset, records(settings, &[it]), size(&[it])]
    });
    headed("PARTITION START END RECORDS SIZE", rows)
}

fn retention(it: &StreamSettings) -> Rows {
    let unlimited = it.retention_bytes.is_none().then(|| "unlimited".to_owned());
    let size = it.retention_bytes.map(|bytes| format!("{} per partition", exact_bytes(bytes)));
    set_only([("retention", it.retention_ms.map(duration).or(unlimited)), ("retention size", size)])
}

fn compaction(it: &StreamSettings) -> Rows {
    let least_lag_ms = Some(it.min_compaction_lag_ms).filter(|&ms| ms > 0);
    set_only([
        ("tombstone retention", Some(duration(it.tombstone_retention_ms))),
        ("min compaction lag", least_lag_ms.map(duration)),
        ("max compaction lag", it.max_compaction_lag_ms.map(duration)),
        ("min dirty ratio", Some(it.min_dirty_ratio.to_string())),
        ("segment age", it.segment_ms.map(duration)),
    ])
}

/// Counts offsets, among which compaction leaves gaps.
fn records(settings: &StreamSettings, all: &[PartitionStats]) -> String {
    let offsets: u64 = all.iter().map(|it| it.end_offset.0.saturating_sub(it.start_offset.0)).sum();
    format!("{}{offsets}", if settings.cleanup.compacts() && offsets > 0 { "<=" } else { "" })
}

fn size(all: &[PartitionStats]) -> String {
    rounded_bytes(all.iter().map(|it| it.bytes).sum())
}
