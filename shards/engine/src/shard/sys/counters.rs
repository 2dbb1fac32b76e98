//! The counters under `$SYS/broker/`, which have Mosquitto's names.

use std::collections::BTreeMap;

use trifurca_model::{AdminRequest, NamespaceId, ShardMetrics, ShardStatus, Topic};

use crate::shard::Shard;
use crate::shard::tasks::Requester;
use crate::shard::timers::Timer;

type Reading = fn(&ShardStatus) -> u64;

const COUNTS: [(&str, Reading); 13] = [
    ("clients/connected", |it| it.sessions_connected),
    ("clients/disconnected", |it| it.sessions - it.sessions_connected),
    ("clients/total", |it| it.sessions),
    ("subscriptions/count", |it| it.subscriptions),
    ("shared_subscriptions/count", |it| it.shared_subscriptions),
    ("retained messages/count", |it| it.retained),
    ("messages/received", |it| it.published),
    ("messages/sent", |it| it.delivered),
    ("publish/messages/received", |it| it.published),
    ("publish/messages/sent", |it| it.delivered),
    ("publish/messages/dropped", ShardStatus::dropped),
    ("bytes/received", |it| it.received_bytes),
    ("bytes/sent", |it| it.sent_bytes),
];

const LOADS: [(&str, Reading); 7] = [
    ("messages/received", |it| it.published),
    ("messages/sent", |it| it.delivered),
    ("publish/received", |it| it.published),
    ("publish/sent", |it| it.delivered),
    ("publish/dropped", ShardStatus::dropped),
    ("bytes/received", |it| it.received_bytes),
    ("bytes/sent", |it| it.sent_bytes),
];

const LOAD_MINUTES: [u8; 3] = [1, 5, 15];

#[derive(Debug, Default)]
pub struct Counters {
    /// When they were first and last read, in monotonic time.
    read_at_ms: Option<(u64, u64)>,
    most_sessions: u64,
    loads: [Load; LOADS.len()],
    /// What each was last published as.
    published: BTreeMap<String, String>,
}

/// A total, and the moving averages of what it gains in a minute.
#[derive(Debug, Default)]
struct Load {
    total: u64,
    averages: [f64; LOAD_MINUTES.len()],
}

impl Counters {
    /// Every counter's name and value.
    fn read(&mut self, shards: &[ShardStatus], now_ms: u64) -> Vec<(String, String)> {
        let sum = |reading: Reading| shards.iter().map(reading).sum::<u64>();
        let (first_ms, last_ms) = self.read_at_ms.unwrap_or((now_ms, now_ms));
        self.read_at_ms = Some((first_ms, now_ms));
        self.most_sessions = self.most_sessions.max(sum(|it| it.sessions));

        let mut values = vec![
            ("version".into(), format!("trifurca version {}", env!("CARGO_PKG_VERSION"))),
            ("uptime".into(), format!("{} seconds", (now_ms - first_ms) / 1000)),
            ("clients/maximum".into(), self.most_sessions.to_string()),
        ];
        values.extend(COUNTS.map(|(name, reading)| (name.into(), sum(reading).to_string())));
        let elapsed_min = (now_ms - last_ms).max(1) as f64 / 60_000.0;
        for ((name, reading), load) in LOADS.into_iter().zip(&mut self.loads) {
            let before = std::mem::replace(&mut load.total, sum(reading));
            let rate = (load.total - before) as f64 / elapsed_min;
            for (minutes, average) in LOAD_MINUTES.into_iter().zip(&mut load.averages) {
                *average = rate + (*average - rate) * (-elapsed_min / f64::from(minutes)).exp();
                values.push((format!("load/{name}/{minutes}min"), format!("{average:.2}")));
            }
        }
        values
    }
}

impl Shard {
    /// Asks every shard for its counters, unless they are turned off.
    pub(in crate::shard) fn gather_counters(&mut self) {
        if let Some(interval_ms) = self.config.mqtt.sys_interval_ms {
            self.timers.set(Timer::Counters, self.now.monotonic_ms + interval_ms);
            self.inspect_all(Requester::Counters, NamespaceId::DEFAULT, AdminRequest::Metrics);
        }
    }

    /// Tells each namespace of itself.
    pub(in crate::shard) fn publish_counters(&mut self, shards: Vec<ShardMetrics>) {
        let mut statuses = BTreeMap::<_, Vec<_>>::new();
        for (name, status) in shards.into_iter().flat_map(|shard| shard.namespaces) {
            statuses.entry(name).or_default().push(status);
        }
        let mut earlier = std::mem::take(&mut self.counters);
        for (name, statuses) in statuses {
            let Ok(namespace) = self.catalog.tenants.named(&name).map(|it| it.id) else { continue };
            let mut counters = earlier.remove(&namespace).unwrap_or_default();
            for (name, value) in counters.read(&statuses, self.now.monotonic_ms) {
                if counters.published.get(&name) != Some(&value) {
                    let topic = format!("$SYS/broker/{name}");
                    self.publish_own(
                        namespace,
                        Topic::from_checked(topic.as_bytes()),
                        &value,
                        true,
                    );
                    counters.published.insert(name, value);
                }
            }
            self.counters.insert(namespace, counters);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_nears_a_steady_rate_at_the_pace_of_its_minutes() {
        let mut counters = Counters::default();
        let mut read = |second: u64| {
            let status = ShardStatus { published: 5 * second, ..ShardStatus::default() };
            BTreeMap::from_iter(counters.read(&[status; 2], 1000 * second))
        };
        let values = (0..=60).step_by(10).map(&mut read).collect::<Vec<_>>().remove(6);
        assert_eq!((&*values["messages/received"], &*values["uptime"]), ("600", "60 seconds"));
        // 600 × (1 − 1/e), and 600 × (1 − 1/e^0.2).
        assert_eq!(values["load/messages/received/1min"], "379.27");
        assert_eq!(values["load/messages/received/5min"], "108.76");
    }
}
