//! A queue's settings as flags. The API checks how they go together.

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};
use trifurca_model::{Kind, Overflow, Topic, dotted, exchange};

use crate::api::json::{Changes, NewQueue};
use crate::cli::admin::{Options, given};
use crate::cli::one_of;
use crate::units::{parse_bytes, parse_ms};

const FOR_LIFE: &str = "Settings for life";
const LIMITS: &str = "Limits";
const FAILURES: &str = "Redelivery and dead letters";

#[derive(Debug, Args)]
#[group(skip)]
pub struct Create {
    /// Let it and its messages go when the broker stops
    #[arg(long, help_heading = FOR_LIFE)]
    temporary: bool,
    /// Delete it when its last consumer leaves
    #[arg(long, help_heading = FOR_LIFE)]
    auto_delete: bool,
    /// Give it one filter, which its consumer supplies
    #[arg(long, help_heading = FOR_LIFE)]
    topic_endpoint: bool,
    /// Give one consumer everything, while the others stand by
    #[arg(long, help_heading = FOR_LIFE)]
    single_active_consumer: bool,
    /// Deliver by priority, up to this one
    #[arg(long, help_heading = FOR_LIFE, value_name = "0-255")]
    max_priority: Option<u8>,
    /// Agree with AMQP clients that declare it as a quorum queue; it is not replicated
    #[arg(long, help_heading = FOR_LIFE)]
    quorum: bool,

    /// Delete it after this long unused, such as 30m
    #[arg(long, help_heading = LIMITS, value_name = "DURATION", value_parser = parse_ms)]
    expires: Option<u64>,
    /// Keep an auto-delete queue this long for its consumer to come back
    #[arg(long, help_heading = LIMITS, value_name = "DURATION", value_parser = parse_ms)]
    grace: Option<u64>,
    /// How long a message may wait
    #[arg(long, help_heading = LIMITS, value_name = "DURATION", value_parser = parse_ms)]
    message_ttl: Option<u64>,
    /// The most messages that may be ready
    #[arg(long, help_heading = LIMITS, value_name = "N")]
    max_length: Option<u64>,
    /// The most payload that may be ready, such as 64MiB
    #[arg(long, help_heading = LIMITS, value_name = "SIZE", value_parser = parse_bytes)]
    max_bytes: Option<u64>,
    /// What gives way at either limit [default: drop-head]
    #[arg(long, help_heading = LIMITS, value_name = "POLICY")]
    #[arg(value_parser = one_of(&Overflow::ALL, Overflow::name))]
    overflow: Option<Overflow>,

    /// How long a consumer may keep a message without acknowledging it
    #[arg(long, help_heading = FAILURES, value_name = "DURATION", value_parser = parse_ms)]
    ack_timeout: Option<u64>,
    /// How often a message may be redelivered
    #[arg(long, help_heading = FAILURES, value_name = "N")]
    delivery_limit: Option<u32>,
    /// How long a message that comes back waits; each further wait is doubled
    #[arg(long, help_heading = FAILURES, value_name = "DURATION", value_parser = parse_ms)]
    retry_delay: Option<u64>,
    /// The longest such wait [default: 1h]
    #[arg(long, help_heading = FAILURES, value_name = "DURATION", value_parser = parse_ms)]
    retry_max_delay: Option<u64>,
    /// Send dead letters to this queue
    #[arg(long, help_heading = FAILURES, value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with_all = ["dead_letter_topic", "dead_letter_exchange", "dead_letter_key"])]
    dead_letter_queue: Option<String>,
    /// Publish dead letters to this topic, as a/b or a.b
    #[arg(long, help_heading = FAILURES, value_name = "TOPIC", value_parser = exchange_and_key)]
    #[arg(conflicts_with_all = ["dead_letter_exchange", "dead_letter_key"])]
    dead_letter_topic: Option<(String, String)>,
    /// Publish dead letters to this exchange
    #[arg(long, help_heading = FAILURES, value_name = "EXCHANGE")]
    dead_letter_exchange: Option<String>,
    /// The routing key that they go there with [default: their own]
    #[arg(long, help_heading = FAILURES, value_name = "KEY")]
    dead_letter_key: Option<String>,
}

impl Create {
    /// The settings that were given.
    fn into_changes(self) -> Changes {
        let queue = self.dead_letter_queue.map(|name| (String::new(), name));
        let (exchange, key) = queue.or(self.dead_letter_topic).unzip();
        given([
            ("durable", json!(self.temporary.then_some(false))),
            ("auto_delete", json!(self.auto_delete.then_some(true))),
            ("topic_endpoint", json!(self.topic_endpoint.then_some(true))),
            ("single_active_consumer", json!(self.single_active_consumer.then_some(true))),
            ("max_priority", json!(self.max_priority)),
            ("quorum", json!(self.quorum.then_some(true))),
            ("expires_ms", json!(self.expires)),
            ("grace_ms", json!(self.grace)),
            ("message_ttl_ms", json!(self.message_ttl)),
            ("max_length", json!(self.max_length)),
            ("max_bytes", json!(self.max_bytes)),
            ("overflow", json!(self.overflow)),
            ("ack_timeout_ms", json!(self.ack_timeout)),
            ("delivery_limit", json!(self.delivery_limit)),
            ("retry_delay_ms", json!(self.retry_delay)),
            ("retry_max_delay_ms", json!(self.retry_max_delay)),
            ("dead_letter_exchange", json!(exchange.or(self.dead_letter_exchange))),
            ("dead_letter_key", json!(key.or(self.dead_letter_key))),
        ])
    }
}

impl Options for Create {
    const KIND: Kind = Kind::Queue;
    type Update = Update;

    fn into_body(self, name: String, filters: Vec<String>) -> impl Serialize {
        NewQueue { name, filters, settings: self.into_changes() }
    }
}

#[derive(Debug, Args)]
#[group(skip)]
// The settings for life are hidden rather than left out, so that the broker can say why it refuses them.
#[command(mut_args(|arg| if arg.get_help_heading() == Some(FOR_LIFE) { arg.hide(true) } else { arg }))]
pub struct Update {
    /// Return a setting to its default, ahead of the other changes; repeatable
    #[arg(long, value_name = "SETTING")]
    clear: Vec<Setting>,
    #[command(flatten)]
    set: Create,
}

impl From<Update> for Changes {
    fn from(Update { clear, set }: Update) -> Self {
        // A key that was chosen for one exchange means nothing to the next.
        let stale_key = set.dead_letter_exchange.is_some().then_some(Setting::DeadLetterKey);
        let cleared = clear.into_iter().chain(stale_key).flat_map(Setting::fields);
        cleared.map(|&field| (field.to_owned(), Value::Null)).chain(set.into_changes()).collect()
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Setting {
    Expires,
    Grace,
    MessageTtl,
    MaxLength,
    MaxBytes,
    Overflow,
    AckTimeout,
    DeliveryLimit,
    RetryDelay,
    RetryMaxDelay,
    #[value(aliases = ["dead-letter-queue", "dead-letter-topic"])]
    DeadLetterExchange,
    DeadLetterKey,
}

impl Setting {
    /// Its field, and any that means nothing without it.
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Expires => &["expires_ms"],
            Self::Grace => &["grace_ms"],
            Self::MessageTtl => &["message_ttl_ms"],
            Self::MaxLength => &["max_length"],
            Self::MaxBytes => &["max_bytes"],
            Self::Overflow => &["overflow"],
            Self::AckTimeout => &["ack_timeout_ms"],
            Self::DeliveryLimit => &["delivery_limit"],
            Self::RetryDelay => &["retry_delay_ms", "retry_max_delay_ms"],
            Self::RetryMaxDelay => &["retry_max_delay_ms"],
            Self::DeadLetterExchange => &["dead_letter_exchange", "dead_letter_key"],
            Self::DeadLetterKey => &["dead_letter_key"],
        }
    }
}

/// The exchange and the routing key that lead to a topic.
fn exchange_and_key(typed: &str) -> Result<(String, String), String> {
    let topic = dotted::typed_topic(typed).map_err(|error| error.to_string())?;
    let mut key = Vec::new();
    let (name, is_exact) = exchange::from_topic(Topic::from_checked(topic.as_bytes()), &mut key);
    match (String::from_utf8(name.into_owned()), String::from_utf8(key)) {
        (Ok(name), Ok(key)) if is_exact => Ok((name, key)),
        _ => Err("no exchange and routing key lead to it".to_owned()),
    }
}
