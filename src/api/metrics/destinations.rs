//! The metrics of each queue, subscription, stream and consumer group.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::metrics::MetricType::{Counter, Gauge};
use trifurca_model::{
    Description, GroupReport, PartitionStats, QueueStats, RESERVED_PREFIX, Stats, SubscriptionStats,
};

use super::Tenant;
use super::families::{Families, Family};

const QUEUE: [Family<QueueStats>; 9] = [
    (Gauge, "queue_ready_messages", "Messages that wait for a consumer", |it| it.ready),
    (Gauge, "queue_ready_bytes", "Their payloads", |it| it.ready_bytes),
    (Gauge, "queue_delayed_messages", "Messages that wait for a delay or a retry", |it| it.delayed),
    (Gauge, "queue_unacked_messages", "Messages that consumers hold", |it| it.unacked),
    (Gauge, "queue_consumers", "Consumers that are attached", |it| it.consumers),
    (Counter, "queue_received_messages", "Messages taken in", |it| it.flow.received),
    (Counter, "queue_delivered_messages", "Deliveries, repeated ones too", |it| it.flow.delivered),
    (Counter, "queue_acked_messages", "Messages that were done with", |it| it.flow.acknowledged),
    (Counter, "queue_dropped_messages", "Messages refused or let go", |it| it.flow.dropped),
];

const SUBSCRIPTION: [Family<SubscriptionStats>; 2] = [
    (Gauge, "subscription_consumers", "Consumers that are attached", |it| it.consumers),
    (Counter, "subscription_delivered_messages", "Deliveries", |it| it.delivered),
];

const STREAM: [Family<Vec<PartitionStats>>; 4] = [
    (Gauge, "stream_partitions", "Partitions", |all| all.len() as u64),
    (Gauge, "stream_bytes", "The size of the records", |all| all.iter().map(|it| it.bytes).sum()),
    (Gauge, "stream_offsets", "Offsets between the partitions' starts and ends", |all| {
        all.iter().map(|it| it.end_offset.0 - it.start_offset.0).sum()
    }),
    (Counter, "stream_appended_records", "The sum of the partitions' end offsets", |all| {
        all.iter().map(|it| it.end_offset.0).sum()
    }),
];

const REPLAY_LOG: [Family<PartitionStats>; 1] =
    [(Gauge, "replay_log_bytes", "The size of the replay log", |it| it.bytes)];

const GROUP: [Family<GroupReport>; 1] =
    [(Gauge, "group_members", "Members of a consumer group", |it| it.members.len() as u64)];

pub fn encode(out: &mut Families<'_>, tenants: &[Tenant]) -> fmt::Result {
    let (mut queues, mut subscriptions, mut streams) = (Vec::new(), Vec::new(), Vec::new());
    let (mut logs, mut groups, mut lags) = (Vec::new(), Vec::new(), BTreeMap::<_, u64>::new());
    for tenant in tenants {
        let namespace = ("namespace", tenant.name.as_str());
        for Description { definition, stats } in &tenant.destinations {
            let labels = |kind| [namespace, (kind, definition.name.as_str())];
            match stats {
                // Names that the broker makes up would be new series without end.
                Stats::Queue(_) if definition.name.starts_with(RESERVED_PREFIX) => {}
                Stats::Queue(it) => queues.push((labels("queue"), it)),
                Stats::Subscription(it) => subscriptions.push((labels("subscription"), it)),
                Stats::Stream(it) => streams.push((labels("stream"), it)),
                Stats::ReplayLog(it) => logs.push(([namespace], it)),
                Stats::Exchange(_) => {}
            }
        }
        for report in &tenant.groups {
            let group = ("group", report.name.as_str());
            groups.push(([namespace, group], report));
            for (stream, lag) in
                report.partitions.iter().filter_map(|it| Some((&it.stream, it.lag?)))
            {
                *lags.entry([namespace, group, ("stream", stream)]).or_default() += lag;
            }
        }
    }
    out.table(&QUEUE, &queues)?;
    out.table(&SUBSCRIPTION, &subscriptions)?;
    out.table(&STREAM, &streams)?;
    out.table(&REPLAY_LOG, &logs)?;
    out.table(&GROUP, &groups)?;
    let lags = lags.iter().map(|(labels, &lag)| (labels, lag));
    out.family(Gauge, "group_lag", "Offsets that a group has yet to commit in a stream", lags)
}
