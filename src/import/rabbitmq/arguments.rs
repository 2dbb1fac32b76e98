//! From the arguments and policies of a queue, a stream or an exchange to its settings.

use serde_json::Value;
use trifurca_model::parse_interval_ms;

use super::document::Table;
use super::policies::{Policies, Subject};
use crate::api::json::Changes;
use crate::import::Problems;

/// Arguments without their `x-`, which is how policies name them, and the settings that they are.
type Names = &'static [(&'static str, &'static str)];

const OF_QUEUES: Names = &[
    ("consumer-timeout", "ack_timeout_ms"),
    ("dead-letter-exchange", "dead_letter_exchange"),
    ("dead-letter-routing-key", "dead_letter_key"),
    ("delivery-limit", "delivery_limit"),
    ("expires", "expires_ms"),
    ("max-length", "max_length"),
    ("max-length-bytes", "max_bytes"),
    ("max-priority", "max_priority"),
    ("message-ttl", "message_ttl_ms"),
    ("overflow", "overflow"),
    ("single-active-consumer", "single_active_consumer"),
];
const OF_STREAMS: Names = &[("max-age", "retention_ms"), ("max-length-bytes", "retention_bytes")];
const OF_EXCHANGES: Names = &[("alternate-exchange", "alternate")];

/// These are read elsewhere, or tune RabbitMQ's files and place its replicas.
const WITHOUT_SETTING: [&str; 13] = [
    "dead-letter-strategy",
    "delayed-type",
    "initial-cluster-size",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-mode",
    "queue-type",
    "queue-version",
    "quorum-initial-group-size",
    "stream-filter-size-bytes",
    "stream-max-segment-size-bytes",
];

/// What has arguments.
pub struct Declared<'a> {
    pub subject: Subject,
    pub name: &'a str,
    pub arguments: &'a Table,
    /// How a problem names it.
    pub what: &'a str,
}

impl Declared<'_> {
    /// As in RabbitMQ, the lower of two numbers counts, and otherwise an argument beats a policy.
    pub fn settings(&self, policies: &Policies, problems: &mut Problems) -> Changes {
        let mut settings = Changes::new();
        for (key, value) in self.arguments {
            let bare = key.strip_prefix("x-").unwrap_or(key);
            // Of all the arguments that RabbitMQ reads, only an exchange's have no `x-`.
            let is_read = (bare == key) == (bare == OF_EXCHANGES[0].0);
            match self.setting(bare, value).filter(|_| is_read) {
                Some(setting) => settings.extend(setting),
                None => problems.add(self.what, format_args!("the argument {key:?} has no effect")),
            }
        }
        for (policy, definition) in policies.of(self.subject, self.name) {
            let mut changed = Vec::new();
            for (key, value) in definition {
                match self.setting(key, value) {
                    Some(Some((field, new))) if is_stricter(&new, settings.get(&field)) => {
                        settings.insert(field, new);
                        changed.push(key.as_str());
                    }
                    // One policy may serve several kinds, each of which takes what it knows.
                    Some(_) => {}
                    None if [OF_QUEUES, OF_STREAMS, OF_EXCHANGES]
                        .concat()
                        .iter()
                        .any(|it| it.0 == key) => {}
                    None => problems
                        .add(self.what, format_args!("{key:?} of policy {policy:?} has no effect")),
                }
            }
            if !changed.is_empty() {
                let changed = changed.join(", ");
                let advice = "which a client that declares it must now give as arguments";
                problems
                    .add(self.what, format_args!("policy {policy:?} has set {changed}, {advice}"));
            }
        }
        settings
    }

    /// `None` if it is unknown, and `Some(None)` if it needs no setting.
    fn setting(&self, key: &str, value: &Value) -> Option<Option<(String, Value)>> {
        let names = match self.subject {
            Subject::Classic | Subject::Quorum => OF_QUEUES,
            Subject::Stream => OF_STREAMS,
            Subject::Exchange => OF_EXCHANGES,
        };
        let Some(&(_, field)) = names.iter().find(|it| it.0 == key) else {
            return WITHOUT_SETTING.contains(&key).then_some(None);
        };
        let value = match key {
            "delivery-limit" if value.as_i64().is_some_and(i64::is_negative) => return Some(None),
            "max-age" => parse_interval_ms(value.as_str()?)?.into(),
            _ => value.clone(),
        };
        Some(Some((field.into(), value)))
    }
}

fn is_stricter(new: &Value, old: Option<&Value>) -> bool {
    old.is_none_or(|old| new.as_u64().zip(old.as_u64()).is_some_and(|(new, old)| new < old))
}
