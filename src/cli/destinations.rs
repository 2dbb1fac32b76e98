//! Destinations as tables.

use trifurca_model::Kind;

use super::output::{headed, row, table};
use crate::api::json::{Destination, Details};

/// One line for each destination.
pub fn overview(kind: Kind, all: &[Destination]) -> String {
    let head = match kind {
        Kind::Queue => "NAME DURABLE READY UNACKED CONSUMERS FILTERS",
        Kind::Subscription => "NAME CONSUMERS FILTERS",
        Kind::Stream => "NAME PARTITIONS RECORDS BYTES FILTERS",
    };
    let rows = all.iter().map(|Destination { name, filters, details }| {
        let filters = if filters.is_empty() { "-".to_owned() } else { filters.join(", ") };
        match details {
            Details::Queue { settings, stats } => {
                let durable = yes_no(settings.durable);
                row![name, durable, stats.ready, stats.unacked, stats.consumers, filters]
            }
            Details::Subscription(stats) => row![name, stats.consumers, filters],
            Details::Stream { settings, partition_stats: all } => {
                let records: u64 =
                    all.iter().map(|it| it.end_offset.0.saturating_sub(it.start_offset.0)).sum();
                let bytes: u64 = all.iter().map(|it| it.bytes).sum();
                row![name, settings.partitions, records, bytes, filters]
            }
        }
    });
    headed(head, rows)
}

/// All that is known of one destination.
pub fn details(Destination { name, filters, details }: &Destination) -> String {
    let mut rows = vec![row!["name", name], row!["filters", filters.first().map_or("-", |it| it)]];
    rows.extend(filters.iter().skip(1).map(|filter| row!["", filter]));
    match details {
        Details::Queue { settings, stats } => table(rows.into_iter().chain([
            row!["durable", yes_no(settings.durable)],
            row!["exclusive", yes_no(settings.exclusive)],
            row!["auto-delete", yes_no(settings.auto_delete)],
            row!["ready", stats.ready],
            row!["unacked", stats.unacked],
            row!["consumers", stats.consumers],
        ])),
        Details::Subscription(stats) => {
            table(rows.into_iter().chain([row!["consumers", stats.consumers]]))
        }
        Details::Stream { settings, partition_stats } => {
            rows.push(row!["partitions", settings.partitions]);
            rows.push(row!["publish onward", yes_no(settings.publish_onward)]);
            let partitions = (partition_stats.iter().enumerate())
                .map(|(index, it)| row![index, it.start_offset, it.end_offset, it.bytes]);
            format!("{}\n\n{}", table(rows), headed("PARTITION START END BYTES", partitions))
        }
    }
}

fn yes_no(value: bool) -> &'static str {
    if value { "yes" } else { "no" }
}
