//! The metrics of each namespace.

use std::fmt;

use prometheus_client::metrics::MetricType::{Counter, Gauge};
use trifurca_model::{Quotas, ShardStatus};

use super::Tenant;
use super::families::{Families, Family};

#[rustfmt::skip]
const FAMILIES: [Family<ShardStatus>; 17] = [
    (Gauge, "connections", "Connections that are logged in", |it| it.connections),
    (Gauge, "sessions", "MQTT sessions", |it| it.sessions),
    (Gauge, "sessions_connected", "MQTT sessions with a connection", |it| it.sessions_connected),
    (Gauge, "session_subscriptions", "Subscriptions of MQTT sessions", |it| it.subscriptions),
    (Gauge, "shared_subscriptions", "Shared subscriptions", |it| it.shared_subscriptions),
    (Gauge, "retained_messages", "Retained messages", |it| it.retained),
    (Gauge, "stored_bytes", "What counts towards the storage quota", |it| it.stored_bytes),
    (Counter, "received_bytes", "What clients have sent", |it| it.received_bytes),
    (Counter, "sent_bytes", "What clients have been sent", |it| it.sent_bytes),
    (Counter, "published_messages", "Messages that have come in", |it| it.published),
    (Counter, "delivered_messages", "Deliveries and fetched records", |it| it.delivered),
    (Counter, "dead_letters", "Messages sent on as dead letters", |it| it.dead_lettered),
    (Counter, "dead_letters_dropped", "Dead letters that nothing took", |it| it.dead_letters_dropped),
    (Counter, "retention_removed_offsets", "Offsets lost to retention", |it| it.retention_removed),
    (Counter, "compacted_records", "Records removed by compaction", |it| it.compaction_removed),
    (Counter, "denials", "Publishes, deliveries and requests that a rule forbade", |it| it.denied),
    (Counter, "refused_logins", "Logins that were refused", |it| it.logins_refused),
];

/// The drops, by the names that the log of drops has for their reasons.
fn drops(it: &ShardStatus) -> [(&'static str, u64); 8] {
    [
        ("no_route", it.unroutable),
        ("expired", it.expired),
        ("full", it.overflowed + it.rejected_full + it.dropped_session_full),
        ("slow_consumer", it.dropped_slow_subscriber),
        ("over_quota", it.over_quota),
        ("too_large", it.dropped_too_large),
        ("rejected", it.rejected_by_consumer),
        ("delivery_limit", it.over_delivery_limit),
    ]
}

fn quotas(
    Quotas { connections, storage_bytes, publish_rate }: Quotas,
) -> [(&'static str, Option<u64>); 3] {
    [("connections", connections), ("storage_bytes", storage_bytes), ("publish_rate", publish_rate)]
}

pub fn encode(out: &mut Families<'_>, tenants: &[Tenant]) -> fmt::Result {
    let (mut counters, mut dropped, mut limits) = (Vec::new(), Vec::new(), Vec::new());
    for tenant in tenants {
        let namespace = ("namespace", tenant.name.as_str());
        counters.push(([namespace], &tenant.counters));
        dropped.extend(drops(&tenant.counters).map(|(why, it)| ([namespace, ("reason", why)], it)));
        let limit = |(name, most): (_, Option<_>)| Some(([namespace, ("quota", name)], most?));
        limits.extend(quotas(tenant.quotas).into_iter().filter_map(limit));
    }
    out.table(&FAMILIES, &counters)?;
    let dropped = dropped.iter().map(|(labels, count)| (labels, *count));
    out.family(Counter, "dropped_messages", "Messages or copies that went no further", dropped)?;
    out.family(
        Gauge,
        "quota",
        "Each quota that is set",
        limits.iter().map(|(it, most)| (it, *most)),
    )
}

/// The counters of several shards or namespaces together.
pub fn sum<'a>(all: impl IntoIterator<Item = &'a ShardStatus>) -> ShardStatus {
    macro_rules! add {
        ($($field:ident)*) => {
            |total, it| ShardStatus { $($field: total.$field + it.$field),* }
        };
    }
    all.into_iter().fold(
        ShardStatus::default(),
        add!(
            connections sessions sessions_connected subscriptions shared_subscriptions retained
            received_bytes sent_bytes published delivered unroutable dropped_slow_subscriber
            dropped_session_full dropped_too_large expired overflowed rejected_full
            rejected_by_consumer over_delivery_limit dead_lettered dead_letters_dropped
            retention_removed compaction_removed denied logins_refused over_quota stored_bytes
        ),
    )
}
