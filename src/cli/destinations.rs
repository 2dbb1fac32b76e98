//! Destinations as tables.

use serde_json::json;
use trifurca_model::{
    Argument, Binding, ExchangeSettings, Kind, Overflow, QueueSettings, QueueStats, exchange,
};

use super::output::{Rows, flag, headed, joined, listed, row, set_only, table, yes_no};
use super::{replay, stream};
use crate::api::json::{Destination, Details};
use crate::units::{duration, exact_bytes, rounded_bytes};

/// One line for each destination.
pub fn overview(kind: Kind, all: &[Destination]) -> String {
    let head = match kind {
        Kind::Queue => "NAME DURABLE READY DELAYED UNACKED CONSUMERS BINDINGS FILTERS",
        Kind::Subscription => "NAME CONSUMERS FILTERS",
        Kind::Stream => "NAME PARTITIONS RECORDS SIZE CLEANUP RETENTION FILTERS",
        Kind::Exchange => "NAME TYPE DURABLE ROUTES",
        Kind::ReplayLog => unreachable!("a namespace has no list of replay logs"),
    };
    let rows = all.iter().map(|Destination { name, filters, details }| {
        let filters = joined(filters);
        match details {
            Details::Queue { settings, stats, bindings } => {
                let QueueStats { ready, delayed, unacked, consumers, .. } = stats;
                let durable = yes_no(settings.durable);
                row![name, durable, ready, delayed, unacked, consumers, bindings.len(), filters]
            }
            Details::Subscription(stats) => row![name, stats.consumers, filters],
            Details::Stream { settings, partition_stats, .. } => {
                [row![name], stream::tables::summary(settings, partition_stats), row![filters]]
                    .concat()
            }
            Details::Exchange { settings, stats, .. } => {
                row![name, settings.kind.name(), yes_no(settings.durable), stats.bindings_from]
            }
        }
    });
    headed(head, rows)
}

/// One destination's state, and those of its settings that are set.
pub fn details(Destination { name, filters, details }: &Destination) -> String {
    let mut rows = vec![row!["name", name]];
    rows.extend(listed("filters", filters.iter().cloned()));
    match details {
        Details::Queue { settings, stats, bindings } => {
            rows.extend(listed("bindings", bindings.iter().map(binding)));
            rows.extend(queue_settings(settings));
            rows.extend(queue_state(stats));
        }
        Details::Subscription(stats) => rows.push(row!["consumers", stats.consumers]),
        Details::Stream { settings, partition_stats, bindings } => {
            rows.extend(listed("bindings", bindings.iter().map(binding)));
            rows.extend(stream::tables::details(settings, partition_stats));
            return table(rows) + "\n\n" + &stream::tables::partitions(settings, partition_stats);
        }
        Details::Exchange { settings, stats, bindings } => {
            rows.extend(listed("bindings", bindings.iter().map(binding)));
            rows.extend(exchange_settings(settings));
            rows.push(row!["routes", stats.bindings_from]);
        }
    }
    table(rows)
}

fn queue_settings(it: &QueueSettings) -> Rows {
    let is_bounded = it.max_length.or(it.max_bytes).is_some() || it.overflow != Overflow::DropHead;
    set_only([
        ("durable", Some(yes_no(it.durable))),
        ("exclusive", flag(it.exclusive)),
        ("auto-delete", flag(it.auto_delete)),
        ("quorum", flag(it.quorum)),
        ("topic endpoint", flag(it.topic_endpoint)),
        ("single active consumer", flag(it.single_active_consumer)),
        ("max priority", (it.max_priority > 0).then(|| it.max_priority.to_string())),
        ("expires", it.expires_ms.map(duration)),
        ("grace", it.grace_ms.map(duration)),
        ("message TTL", it.message_ttl_ms.map(duration)),
        ("max length", it.max_length.map(|most| most.to_string())),
        ("max bytes", it.max_bytes.map(exact_bytes)),
        ("overflow", is_bounded.then(|| it.overflow.name().to_owned())),
        ("ack timeout", it.ack_timeout_ms.map(duration)),
        ("delivery limit", it.delivery_limit.map(|most| most.to_string())),
        ("retry delay", it.retry_delay_ms.map(duration)),
        ("retry max delay", it.retry_max_delay_ms.map(duration)),
        ("dead letters", dead_letters(it)),
    ])
}

fn dead_letters(settings: &QueueSettings) -> Option<String> {
    let name = settings.dead_letter_exchange.as_deref()?;
    let Some(key) = &settings.dead_letter_key else {
        return Some(format!("exchange {name:?}, with their own key"));
    };
    Some(match exchange::to_topic(name.as_bytes(), key.as_bytes(), &mut Vec::new()) {
        _ if name.is_empty() => format!("queue {key:?}"),
        Ok(topic) if name == exchange::TOPICS => format!("topic {topic}"),
        _ => format!("exchange {name:?}, with key {key:?}"),
    })
}

fn queue_state(stats: &QueueStats) -> Rows {
    set_only([
        ("ready", Some(stats.ready.to_string())),
        ("ready bytes", Some(rounded_bytes(stats.ready_bytes))),
        ("delayed", Some(stats.delayed.to_string())),
        ("unacked", Some(stats.unacked.to_string())),
        ("consumers", Some(stats.consumers.to_string())),
        ("replay", stats.replay.as_ref().map(replay::describe)),
    ])
}

fn exchange_settings(it: &ExchangeSettings) -> Rows {
    set_only([
        ("type", Some(it.kind.name().to_owned())),
        ("durable", Some(yes_no(it.durable))),
        ("auto-delete", flag(it.auto_delete)),
        ("internal", flag(it.internal)),
        ("alternate", it.alternate.as_ref().map(|name| format!("{name:?}"))),
    ])
}

/// A binding, with its arguments as `--argument` takes them.
fn binding(Binding { exchange, key, arguments }: &Binding) -> String {
    let key = (!key.is_empty()).then(|| format!("key {key:?}"));
    let arguments = arguments.iter().map(|(name, value)| match value {
        Argument::Text(text) => format!("{name}={text}"),
        other => format!("{name}:={}", json!(other)),
    });
    let terms = std::iter::once(format!("from {exchange:?}")).chain(key).chain(arguments);
    terms.collect::<Vec<_>>().join(", ")
}
