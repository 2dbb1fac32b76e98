//! Declaring, binding and deleting queues, and streams as if they were.

use std::convert::identity;

use trifurca_model::{
    Definition, Description, IfExists, Kind, Overflow, QueueSettings, Request, Stats,
};

use super::agenda::{Action, Agenda, Awaited};
use super::arguments::Arguments;
use super::channel::{Channel, count};
use super::{exchanges, streams};
use crate::address;
use crate::codec::{Method, Table};
use crate::fault::{Code, Fault};

impl Channel {
    /// The queue that a method names, where empty means the last one declared.
    pub fn queue_name(&self, queue: &[u8]) -> Result<String, Fault> {
        if !queue.is_empty() {
            return address::text("queue name", queue);
        }
        let missing = || Code::NotFound.because("no previously declared queue on this channel");
        self.last_queue.clone().ok_or_else(missing)
    }

    pub fn show_queue(&self, queue: &[u8]) -> Result<(Request, Awaited), Fault> {
        let name = self.queue_name(queue)?;
        let request = match address::subscription(&name) {
            Some(subscription) => Request::Show(Kind::Subscription, subscription),
            None => {
                let (kind, name) = address::destination(name.clone());
                Request::Show(kind, name)
            }
        };
        Ok((request, Awaited::Declare { name }))
    }

    /// Remembers the queue that was declared, and gives the client's answer.
    pub fn declared(&mut self, name: String, found: Description) -> Method<'_> {
        let (messages, consumers) = match found.stats {
            Stats::Queue(stats) => (stats.ready, stats.consumers),
            Stats::Subscription(stats) => (0, stats.consumers),
            // As in RabbitMQ, a stream's consumers are not counted.
            Stats::Stream(partitions) => {
                (partitions.iter().map(|it| it.end_offset.0 - it.start_offset.0).sum(), 0)
            }
            other => unreachable!("no declaration of a queue finds {other:?}"),
        };
        let name =
            self.last_queue.insert(if name.is_empty() { found.definition.name } else { name });
        Method::QueueDeclareOk {
            queue: name.as_bytes(),
            message_count: count(messages),
            consumer_count: count(consumers),
        }
    }

    /// Adds a binding if it `is_wanted`, and otherwise removes it.
    pub fn bind_queue(
        &self,
        queue: &[u8],
        exchange: &[u8],
        key: &[u8],
        arguments: Table<'_>,
        is_wanted: bool,
    ) -> Result<(Request, Awaited), Fault> {
        let name = self.queue_name(queue)?;
        // The specification's shorthand: with both empty, the key is the queue's name.
        let key = if queue.is_empty() && key.is_empty() { name.as_bytes() } else { key };
        let binding = exchanges::binding(exchange, key, arguments)?;
        let (kind, name) = address::destination(name);
        exchanges::bind(kind, name, binding, is_wanted)
    }

    pub fn delete_queue(
        &self,
        queue: &[u8],
        if_unused: bool,
        if_empty: bool,
    ) -> Result<(Request, Awaited), Fault> {
        let (kind, name) = address::destination(self.queue_name(queue)?);
        Ok((Request::Delete { kind, name, if_unused, if_empty }, Awaited::Delete))
    }

    /// The queue that a method takes messages from.
    pub fn queue_to_take_from(&self, queue: &[u8]) -> Result<String, Fault> {
        match address::destination(self.queue_name(queue)?) {
            (Kind::Stream, name) => Err(streams::not_a_queue(&format!("{name:?} is a stream"))),
            (_, name) => Ok(name),
        }
    }
}

/// Declares a queue. `flags` has the settings that the method has fields for.
pub(super) fn create(
    queue: &[u8],
    flags: QueueSettings,
    arguments: Table<'_>,
    agenda: &mut Agenda,
) -> Result<(Request, Awaited), Fault> {
    let name = address::text("queue name", queue)?;
    address::check_creatable(&name)?;
    if Arguments(arguments).text("x-queue-type")? == Some("stream") {
        let request = streams::create(&name, &flags, Arguments(arguments), agenda)?;
        return Ok((request, Awaited::Declare { name }));
    }
    let settings = settings(flags, Arguments(arguments))?;
    settings.check()?;
    if settings.quorum {
        agenda.push(Action::Warn(format!(
            "queue {name:?} is declared as quorum, but is not replicated"
        )));
    }
    let definition = Definition::new(name.clone(), settings);
    Ok((Request::Create(definition, IfExists::Match), Awaited::Declare { name }))
}

fn settings(flags: QueueSettings, arguments: Arguments<'_>) -> Result<QueueSettings, Fault> {
    let queue_type = match arguments.text("x-queue-type")? {
        // What some tools send for RabbitMQ's default, and RabbitMQ takes.
        Some("undefined") => None,
        _ => arguments.choice("x-queue-type", &["classic", "quorum", "stream"], identity)?,
    };
    arguments.refuse(streams::is_only_for_streams, "it needs x-queue-type stream")?;
    // These pick among ways of working of which there is one here.
    arguments.choice("x-queue-mode", &["default", "lazy"], identity)?;
    arguments.choice("x-dead-letter-strategy", &["at-most-once", "at-least-once"], identity)?;
    arguments.within("x-queue-version", 1..=2_u8)?;

    let overflow = arguments.choice("x-overflow", &Overflow::ALL, Overflow::name)?;
    Ok(QueueSettings {
        // An exclusive queue never survives a restart, so redeclarations need not agree in this.
        durable: flags.durable && !flags.exclusive,
        exclusive: flags.exclusive,
        auto_delete: flags.auto_delete,
        quorum: queue_type == Some("quorum"),
        topic_endpoint: arguments.flag("x-topic-endpoint")?,
        single_active_consumer: arguments.flag("x-single-active-consumer")?,
        max_priority: arguments.within("x-max-priority", 0..=u8::MAX)?.unwrap_or(0),
        expires_ms: arguments.duration_ms("x-expires", 1)?,
        grace_ms: arguments.duration_ms("x-grace-period", 0)?,
        message_ttl_ms: arguments.duration_ms("x-message-ttl", 0)?,
        max_length: arguments.size("x-max-length")?,
        max_bytes: arguments.size("x-max-length-bytes")?,
        overflow: overflow.unwrap_or(flags.overflow),
        ack_timeout_ms: arguments.duration_ms("x-consumer-timeout", 1)?,
        // A negative limit is RabbitMQ's way to ask for none.
        delivery_limit: arguments.integer("x-delivery-limit")?.and_then(|it| it.try_into().ok()),
        retry_delay_ms: arguments.duration_ms("x-retry-delay", 1)?,
        retry_max_delay_ms: arguments.duration_ms("x-retry-max-delay", 1)?,
        dead_letter_exchange: arguments.text("x-dead-letter-exchange")?.map(Into::into),
        dead_letter_key: arguments.text("x-dead-letter-routing-key")?.map(Into::into),
    })
}
