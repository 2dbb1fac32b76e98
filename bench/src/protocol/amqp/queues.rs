//! Declaring, consuming and deleting a consumer's queues, be they one or thousands.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use trifurca_amqp::client::{self, Method};
use trifurca_amqp::codec::Table;

use super::consumer::Consumer;
use super::{CHANNEL, Channel, EXCHANGE, is_exclusive};
use crate::protocol::numbering::suffixes;
use crate::protocol::site::Role;
use crate::protocol::{Client, Consuming};
use crate::settings::QueueTerms;

/// This many queues share a round trip. They are few enough for a slow broker to answer in time.
const QUEUES_PER_ANSWER: usize = 50;

impl Channel {
    /// Declares and binds the queues. A backlog's consumer asks for their messages only once it is
    /// driven; any other is attached when this returns.
    pub fn consume(
        mut self,
        role: &Role<'_>,
        terms: QueueTerms,
        is_backlog: bool,
        interrupted: &AtomicBool,
    ) -> Result<Client<dyn Consuming>> {
        if terms.prefetch > 0 {
            self.call("basic.qos-ok", |out| client::qos(CHANNEL, terms.prefetch, out))?;
        }
        let mut opening = Vec::new();
        for batch in suffixes(role.queues, '.').collect::<Vec<_>>().chunks(QUEUES_PER_ANSWER) {
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            self.call_for_each(batch, "queue.bind-ok", |suffix, no_wait, out| {
                declare(role, suffix, terms, no_wait, out);
            })?;
            if is_backlog {
                batch.iter().for_each(|suffix| attach(role, suffix, terms, true, &mut opening));
            } else {
                self.call_for_each(batch, "basic.consume-ok", |suffix, no_wait, out| {
                    attach(role, suffix, terms, no_wait, out);
                })?;
            }
        }
        Ok(self.dial.into_client(role.index, Box::new(Consumer::new(terms.acks, opening))))
    }

    pub fn delete_queues<'a>(mut self, roles: impl Iterator<Item = Role<'a>>) -> Result<()> {
        for role in roles {
            for batch in suffixes(role.queues, '.').collect::<Vec<_>>().chunks(QUEUES_PER_ANSWER) {
                self.call_for_each(batch, "queue.delete-ok", |suffix, no_wait, out| {
                    let name = format!("{}{suffix}", role.name);
                    let queue = name.as_bytes();
                    Method::QueueDelete { queue, if_unused: false, if_empty: false, no_wait }
                        .write(CHANNEL, out);
                })?;
            }
        }
        self.call("connection.close-ok", client::close)
    }

    /// Sends a `request` for each queue, and waits for the last. The others have `no_wait` set.
    fn call_for_each(
        &mut self,
        suffixes: &[String],
        reply: &str,
        request: impl Fn(&str, bool, &mut Vec<u8>),
    ) -> Result<()> {
        self.call(reply, |out| {
            for (index, suffix) in suffixes.iter().enumerate() {
                request(suffix, index + 1 < suffixes.len(), out);
            }
        })
    }
}

/// Declares a queue and binds it. At most the binding is answered.
fn declare(role: &Role<'_>, suffix: &str, terms: QueueTerms, no_wait: bool, out: &mut Vec<u8>) {
    let (name, key) = (format!("{}{suffix}", role.name), format!("{}{suffix}", role.topic));
    let (queue, arguments) = (name.as_bytes(), Table::default());
    Method::QueueDeclare {
        queue,
        passive: false,
        durable: terms.durable,
        exclusive: is_exclusive(terms),
        auto_delete: false,
        no_wait: true,
        arguments,
    }
    .write(CHANNEL, out);
    let (exchange, routing_key) = (EXCHANGE.as_bytes(), key.as_bytes());
    Method::QueueBind { queue, exchange, routing_key, no_wait, arguments }.write(CHANNEL, out);
}

fn attach(role: &Role<'_>, suffix: &str, terms: QueueTerms, no_wait: bool, out: &mut Vec<u8>) {
    Method::BasicConsume {
        queue: format!("{}{suffix}", role.name).as_bytes(),
        consumer_tag: format!("c{suffix}").as_bytes(),
        no_local: false,
        no_ack: !terms.acks,
        exclusive: false,
        no_wait,
        arguments: Table::default(),
    }
    .write(CHANNEL, out);
}
