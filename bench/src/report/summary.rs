//! One run as text.

use std::time::Duration;

use comfy_table::CellAlignment::{Left, Right};

use super::Report;
use super::format::{grouped, table, time};
use super::latency::PERCENTILES;
use crate::broker::cpu_list;
use crate::load::Counts;
use crate::settings::Settings;

/// The settings, throughput, percentiles and counts.
pub fn summary(report: &Report) -> String {
    let pair = |(name, value): (&str, String)| vec![name.to_owned(), value];
    let setup = &report.setup;
    let mut broker = setup.publish_url.clone();
    if setup.consume_url != broker {
        broker = format!("{broker} to {}", setup.consume_url);
    }
    let heading = [("run", report.label.clone()), ("broker", broker)]
        .into_iter()
        .chain(describe(&report.settings))
        .chain([("durability", report.durability.clone())]);

    let rate = |per_s: u64| {
        let megabytes = per_s as f64 * report.settings.payload_bytes as f64 / 1e6;
        format!("{} msg/s ({megabytes:.1} MB/s)", grouped(per_s))
    };
    let (busy, cpus) = (report.generator_busy_fraction * 100.0, cpu_list(&setup.generator_cpus));
    let throughput = [
        ("published", rate(report.published_per_s)),
        ("received", rate(report.received_per_s)),
        ("generator", format!("{busy:.0}% busy, on CPU {cpus}")),
    ];

    let (names, values) = counts(&report.counts)
        .map(|(name, count)| (name.into(), grouped(count)))
        .into_iter()
        .unzip();
    [
        table(heading.map(pair), Left),
        table(throughput.map(pair), Left),
        table(percentiles(report), Right),
        table([names, values], Left),
    ]
    .join("\n\n")
}

fn percentiles(report: &Report) -> Vec<Vec<String>> {
    let mut rows = vec![vec!["latency".to_owned()]];
    rows.extend(PERCENTILES.map(|(name, _)| vec![name.to_owned()]));
    for (title, latency) in [
        ("end to end", &report.end_to_end_latency),
        ("acknowledgement", &report.acknowledgement_latency),
    ] {
        let Some(latency) = latency else { continue };
        rows[0].push(title.to_owned());
        for (row, (_, quantile)) in rows[1..].iter_mut().zip(PERCENTILES) {
            row.push(time(latency.at_ns(quantile) as f64));
        }
    }
    if rows[0].len() == 1 { vec![vec!["no latency was measured".to_owned()]] } else { rows }
}

/// Every setting, under a name.
pub fn describe(settings: &Settings) -> [(&'static str, String); 7] {
    let Settings { publishers, consumers, topics, .. } = settings;
    let span = |time_ms| humantime::format_duration(Duration::from_millis(time_ms));
    let rate = settings.rate_per_s.map(|rate| format!("{} msg/s", grouped(rate)));
    let (warmup, duration) = (span(settings.warmup_ms), span(settings.duration_ms));
    let time = match settings.messages.map(grouped) {
        Some(count) if settings.backlog => format!("to queue {count} messages, then to drain them"),
        Some(count) => format!("for {count} messages"),
        None => format!("{duration} after {warmup} of warm-up"),
    };
    let ways: Vec<_> = [
        (settings.queues.map(u32::from), "queues"),
        (settings.subtopics.map(u32::from), "subtopics"),
        (settings.distinct_topics, "distinct topics"),
        (settings.partitions.map(u32::from), "partitions"),
    ]
    .into_iter()
    .filter_map(|(count, name)| {
        Some(format!("{} {name}", grouped(count.filter(|&it| it > 1)?.into())))
    })
    .collect();
    let consumers: Vec<_> =
        settings.consume.iter().map(|it| format!("{consumers} × {it}")).collect();
    let over = if ways.is_empty() { "" } else { ", each over " };
    [
        ("publishers", format!("{publishers} × {}", settings.publish)),
        ("consumers", consumers.join("; ")),
        ("topics", format!("{topics}{over}{}", ways.join(" and "))),
        ("payload", format!("{} bytes", grouped(settings.payload_bytes as u64))),
        ("window", grouped(settings.window.into())),
        ("rate", rate.unwrap_or_else(|| "unlimited".into())),
        ("time", time),
    ]
}

/// Every count, under a name.
pub fn counts(counts: &Counts) -> [(&'static str, u64); 7] {
    [
        ("sent", counts.published),
        ("acknowledged", counts.acknowledged),
        ("delivered", counts.received),
        ("lost", counts.lost),
        ("duplicated", counts.duplicated),
        ("reordered", counts.reordered),
        ("never sent", counts.unsent),
    ]
}
