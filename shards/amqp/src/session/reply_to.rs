//! Direct reply-to: replies to a requester that has declared no queue.
//!
//! Consuming the pseudo-queue creates a temporary queue, and that queue's name replaces the
//! pseudo-queue's in the `reply_to` of what the channel publishes.

use trifurca_model::{
    ConsumerId, Definition, IfExists, Kind, QueueSettings, REPLY_QUEUE_PREFIX, Request, exchange,
};

use super::agenda::Awaited;
use super::channel::Channel;
use crate::address;
use crate::codec::Method;
use crate::fault::{Code, Fault};

const PSEUDO_QUEUE: &str = "amq.rabbitmq.reply-to";

/// A channel's consumer of the pseudo-queue.
#[derive(Debug)]
pub(super) struct ReplyConsumer {
    pub id: ConsumerId,
    pub queue: String,
}

#[inline]
pub(super) fn is_pseudo_queue(name: &[u8]) -> bool {
    name == PSEUDO_QUEUE.as_bytes()
}

/// Whether `name` may be declared though no queue is behind it: the pseudo-queue, or the address of
/// a reply topic.
pub(super) fn needs_no_queue(name: &[u8]) -> bool {
    is_pseudo_queue(name) || exchange::reply_topic(name).is_some()
}

/// Whether `name` is of the kind that a responder finds in `reply_to`.
pub(super) fn is_address(name: &[u8]) -> bool {
    name.starts_with(REPLY_QUEUE_PREFIX.as_bytes())
}

/// A responder may declare a reply address, to learn whether its answer is still wanted.
pub(super) fn find_requester(queue: &[u8]) -> Result<(Request, Awaited), Fault> {
    let name = address::text("queue name", queue)?;
    Ok((Request::Show(Kind::Queue, name.clone()), Awaited::Requester { name }))
}

/// The answer to declaring the pseudo-queue or a live address, which is RabbitMQ's.
pub(super) fn declare_ok(queue: &[u8]) -> Method<'_> {
    Method::QueueDeclareOk { queue, message_count: 0, consumer_count: 1 }
}

impl Channel {
    /// The request for the queue of a consumer of the pseudo-queue.
    pub fn create_reply_queue(&self, no_ack: bool) -> Result<Request, Fault> {
        if !no_ack {
            return Err(Code::PreconditionFailed.because("reply consumer cannot acknowledge"));
        }
        if self.reply_consumer.is_some() {
            return Err(Code::PreconditionFailed.because("reply consumer already set"));
        }
        let settings = QueueSettings {
            durable: false,
            exclusive: true,
            auto_delete: true,
            ..Default::default()
        };
        Ok(Request::Create(Definition::new(REPLY_QUEUE_PREFIX, settings), IfExists::Refuse))
    }

    /// What stands for the pseudo-queue in this channel's publishes.
    pub fn reply_address(&self) -> Result<&str, Fault> {
        self.reply_consumer.as_ref().map(|consumer| &*consumer.queue).ok_or_else(|| {
            Code::PreconditionFailed.because(format!(
                "fast reply consumer does not exist: consume {PSEUDO_QUEUE} on this channel first"
            ))
        })
    }
}
