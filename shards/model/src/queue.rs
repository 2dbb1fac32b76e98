//! How a queue behaves and what it holds, the same for every protocol and for the admin API.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{OwnedMessage, Refusal, RefusalKind, ReplayProgress, exchange, limits};

/// How a queue behaves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueSettings {
    /// It and its messages survive a restart, unless it is exclusive.
    pub durable: bool,
    /// Only the connection that created it may use it, and it goes with that connection.
    pub exclusive: bool,
    /// It goes when its last consumer does.
    pub auto_delete: bool,
    /// It was declared as a quorum queue, which only a redeclaration can tell.
    pub quorum: bool,
    /// It has one filter, which its consumer supplies.
    pub topic_endpoint: bool,
    /// One consumer gets everything, and the others stand by.
    pub single_active_consumer: bool,
    /// Messages go out by their priority, up to this one. Zero ignores priorities.
    pub max_priority: u8,
    /// It goes after this long with no consumer, get or redeclaration.
    pub expires_ms: Option<u64>,
    /// How long an exclusive or auto-delete queue waits for its client to come back.
    pub grace_ms: Option<u64>,
    /// How long a message may wait.
    pub message_ttl_ms: Option<u64>,
    /// The most messages that may wait.
    pub max_length: Option<u64>,
    /// The most payload bytes that may wait.
    pub max_bytes: Option<u64>,
    /// What gives way at either limit.
    pub overflow: Overflow,
    /// How long a consumer may keep a message without settling it.
    pub ack_timeout_ms: Option<u64>,
    /// How often a message may be redelivered.
    pub delivery_limit: Option<u32>,
    /// How long a message that comes back waits the first time. Each further wait is doubled.
    pub retry_delay_ms: Option<u64>,
    /// The longest such wait.
    pub retry_max_delay_ms: Option<u64>,
    /// Where the messages go that are rejected, expire, overflow or reach the delivery limit.
    pub dead_letter_exchange: Option<String>,
    /// The key that they go with, in place of their own.
    pub dead_letter_key: Option<String>,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            durable: true,
            exclusive: false,
            auto_delete: false,
            quorum: false,
            topic_endpoint: false,
            single_active_consumer: false,
            max_priority: 0,
            expires_ms: None,
            grace_ms: None,
            message_ttl_ms: None,
            max_length: None,
            max_bytes: None,
            overflow: Overflow::DropHead,
            ack_timeout_ms: None,
            delivery_limit: None,
            retry_delay_ms: None,
            retry_max_delay_ms: None,
            dead_letter_exchange: None,
            dead_letter_key: None,
        }
    }
}

impl QueueSettings {
    /// Checks that the values are in range and make sense together.
    pub fn check(&self) -> Result<(), Refusal> {
        let invalid = |reason: String| Err(Refusal::new(RefusalKind::Invalid, reason));
        for (what, duration_ms, least_ms) in [
            ("expiry", self.expires_ms, 1),
            ("grace period", self.grace_ms, 0),
            ("message TTL", self.message_ttl_ms, 0),
            ("ack timeout", self.ack_timeout_ms, 1),
            ("retry delay", self.retry_delay_ms, 1),
            ("longest retry delay", self.retry_max_delay_ms, self.retry_delay_ms.unwrap_or(1)),
        ] {
            if let Some(ms) = duration_ms.filter(|ms| !(least_ms..=limits::WAIT_MS).contains(ms)) {
                return invalid(format!(
                    "a queue's {what} is {least_ms} ms to ten years, not {ms} ms"
                ));
            }
        }
        let is_temporary = self.exclusive || self.auto_delete;
        let conflict = if self.quorum && (is_temporary || !self.durable) {
            "a quorum queue is durable, and neither exclusive nor auto-delete"
        } else if self.grace_ms.is_some() && !is_temporary {
            "only an exclusive or auto-delete queue has a grace period"
        } else if self.retry_max_delay_ms.is_some() && self.retry_delay_ms.is_none() {
            "a longest retry delay needs a retry delay"
        } else if self.dead_letter_key.is_some() && self.dead_letter_exchange.is_none() {
            "a dead-letter routing key needs a dead-letter exchange"
        } else {
            return self.check_dead_letters();
        };
        invalid(conflict.into())
    }

    fn check_dead_letters(&self) -> Result<(), Refusal> {
        let Some(name) = &self.dead_letter_exchange else { return Ok(()) };
        let key = self.dead_letter_key.as_deref().unwrap_or_default();
        let problem = if name.len().max(key.len()) > limits::NAME_BYTES {
            format!("each has at most {} bytes", limits::NAME_BYTES)
        } else if let Err(error) = exchange::to_topic(name.as_bytes(), key.as_bytes(), &mut vec![])
        {
            error.to_string()
        } else {
            return Ok(());
        };
        let reason = format!("the dead-letter exchange and routing key make no topic: {problem}");
        Err(Refusal::new(RefusalKind::Invalid, reason))
    }

    /// Whether so many ready messages, with so many payload bytes, are over a limit.
    #[inline]
    pub fn is_over_limit(&self, messages: u64, bytes: u64) -> bool {
        self.max_length.is_some_and(|most| messages > most)
            || self.max_bytes.is_some_and(|most| bytes > most)
    }

    /// How long a message waits after it has come back from the last of its `deliveries`.
    pub fn retry_wait_ms(&self, deliveries: u32) -> Option<u64> {
        let first_ms = self.retry_delay_ms?;
        let longest_ms = self.retry_max_delay_ms.unwrap_or(limits::RETRY_DELAY_MS.max(first_ms));
        let factor = 2_u64.saturating_pow(deliveries.saturating_sub(1));
        Some(first_ms.saturating_mul(factor).min(longest_ms))
    }

    /// The settings that a queue keeps for life, each under its AMQP name.
    pub fn fixed_terms(&self) -> Vec<Term> {
        vec![
            Term::new("exclusive", Some(self.exclusive)),
            Term::new("durable", Some(self.durable)),
            Term::new("auto_delete", Some(self.auto_delete)),
            Term::new("x-queue-type", Some(if self.quorum { "quorum" } else { "classic" })),
            Term::new("x-topic-endpoint", Some(self.topic_endpoint)),
            Term::new("x-single-active-consumer", Some(self.single_active_consumer)),
            Term::new("x-max-priority", Some(self.max_priority).filter(|&most| most > 0)),
        ]
    }

    /// The settings that a redeclaration must agree in: all but the ack timeout, as in RabbitMQ.
    pub fn terms(&self) -> Vec<Term> {
        let mut terms = self.fixed_terms();
        terms.extend([
            Term::new("x-expires", self.expires_ms),
            Term::new("x-grace-period", self.grace_ms),
            Term::new("x-message-ttl", self.message_ttl_ms),
            Term::new("x-max-length", self.max_length),
            Term::new("x-max-length-bytes", self.max_bytes),
            Term::new("x-overflow", Some(self.overflow.name())),
            Term::new("x-delivery-limit", self.delivery_limit),
            Term::new("x-retry-delay", self.retry_delay_ms),
            Term::new("x-retry-max-delay", self.retry_max_delay_ms),
            Term::new("x-dead-letter-exchange", self.dead_letter_exchange.as_ref()),
            Term::new("x-dead-letter-routing-key", self.dead_letter_key.as_ref()),
        ]);
        terms
    }
}

/// One setting, in the form in which two declarations are compared and a difference is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// Its AMQP name.
    pub name: &'static str,
    /// Its value, with text quoted and escaped.
    pub value: String,
}

impl Term {
    pub(crate) fn new(name: &'static str, value: Option<impl std::fmt::Debug>) -> Self {
        Self { name, value: value.map_or_else(|| "none".into(), |value| format!("{value:?}")) }
    }
}

/// What a queue does at its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overflow {
    /// The message that would be delivered next is discarded or dead-lettered.
    DropHead,
    /// The publish fails.
    RejectPublish,
    /// The publish fails, and the message is dead-lettered.
    RejectPublishDlx,
}

impl Overflow {
    /// Every choice.
    pub const ALL: [Self; 3] = [Self::DropHead, Self::RejectPublish, Self::RejectPublishDlx];

    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::DropHead => "drop-head",
            Self::RejectPublish => "reject-publish",
            Self::RejectPublishDlx => "reject-publish-dlx",
        }
    }
}

/// Why a message left its queue without an ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeathReason {
    /// A consumer refused it for good.
    Rejected,
    /// It waited too long.
    Expired,
    /// The queue was at its limit.
    Overflow,
    /// It came back more often than the queue allows.
    DeliveryLimit,
}

impl DeathReason {
    /// What `x-death` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Overflow => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// The present state of a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QueueStats {
    /// Messages that wait for a consumer.
    pub ready: u64,
    /// Their payload bytes.
    pub ready_bytes: u64,
    /// Messages that wait for their delay or their retry.
    pub delayed: u64,
    /// Messages that were delivered and are not acknowledged yet.
    pub unacked: u64,
    /// Consumers attached now.
    pub consumers: u64,
    /// Its latest replay since the broker started.
    pub replay: Option<ReplayProgress>,
    /// What has passed through it since the broker started.
    #[serde(default)]
    pub flow: Flow,
}

/// Counts of the messages that have passed through a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Flow {
    /// Those that it took in.
    pub received: u64,
    /// Those that it sent to consumers, again too.
    pub delivered: u64,
    /// Those that left as their consumers were done.
    pub acknowledged: u64,
    /// Those that it refused, discarded or dead-lettered.
    pub dropped: u64,
}

/// A message that waits in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peeked {
    /// With its metadata as it was published.
    pub message: OwnedMessage,
    /// When it entered the broker, in milliseconds since 1970.
    pub published_at_ms: u64,
    /// How often it has been delivered.
    pub delivery_count: u32,
    /// When it will be ready, if it is not yet.
    pub due_at_ms: Option<u64>,
}

/// What a redrive has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Redriven {
    /// Messages that are now in the queue that they were sent to.
    pub moved: u64,
    /// Messages that stay, as they name no queue that exists, or that queue is full.
    pub kept: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_by_doubling_up_to_the_longest_delay() {
        let (retry_delay_ms, retry_max_delay_ms) = (Some(100), Some(500));
        let settings = QueueSettings { retry_delay_ms, retry_max_delay_ms, ..Default::default() };
        let waits = [1, 2, 3, 4, u32::MAX].map(|deliveries| settings.retry_wait_ms(deliveries));
        assert_eq!(waits, [100, 200, 400, 500, 500].map(Some));
    }

    #[test]
    fn a_setting_that_could_have_no_effect_is_refused() {
        let plain = QueueSettings::default;
        assert_eq!(plain().check(), Ok(()));
        for settings in [
            QueueSettings { expires_ms: Some(0), ..plain() },
            QueueSettings { grace_ms: Some(5), ..plain() },
            QueueSettings { quorum: true, durable: false, ..plain() },
            QueueSettings { retry_delay_ms: Some(9), retry_max_delay_ms: Some(8), ..plain() },
            QueueSettings { dead_letter_key: Some("key".into()), ..plain() },
        ] {
            assert_eq!(settings.check().unwrap_err().kind, RefusalKind::Invalid, "{settings:?}");
        }
    }
}
