//! Starting and ending consumers.

use std::collections::VecDeque;

use trifurca_model::{
    Consume, ConsumerId, Replay, ReplayStart, Reply, Request, Source, dotted, limits,
};

use super::Shared;
use super::agenda::Awaited;
use super::arguments::{self, Arguments};
use super::channel::Channel;
use super::handshake::Terms;
use super::reply_to::{self, ReplyConsumer};
use super::streams;
use super::transaction::Transaction;
use crate::address;
use crate::codec::{Method, Table, Value};
use crate::fault::{Code, Fault, Quoted};

/// How a consumer's deliveries end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Acks {
    /// As they are sent.
    None,
    /// When the client settles their leases.
    Leased,
    /// As they are sent, but the client does not know: it asked to ack a subscription's messages.
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The client has not had its `basic.consume-ok`.
    Attaching,
    Announced,
}

/// A `basic.consume` in force.
#[derive(Debug)]
pub(super) struct Consumer {
    pub channel: u16,
    pub tag: Box<[u8]>,
    pub acks: Acks,
    /// Its own limit, besides the channel's. Zero is none.
    pub prefetch: u16,
    stage: Stage,
}

impl Consumer {
    #[inline]
    pub fn is_announced(&self) -> bool {
        self.stage == Stage::Announced
    }
}

/// A `basic.consume` on its way through the engine.
#[derive(Debug)]
pub(super) struct Attachment {
    id: ConsumerId,
    pub tag: Box<[u8]>,
    /// The requests that are still to be made, of which the last attaches the consumer.
    steps: VecDeque<Request>,
    /// It is for direct reply-to, so the step before the last creates its queue.
    is_for_replies: bool,
}

impl Channel {
    pub fn consume(
        &mut self,
        queue: &[u8],
        tag: &[u8],
        no_ack: bool,
        exclusive: bool,
        arguments: Table<'_>,
        shared: &mut Shared,
    ) -> Result<(Request, Awaited), Fault> {
        let (source, arguments) = (address::source(self.queue_name(queue)?), Arguments(arguments));
        let reading = streams::read_terms(&source, arguments)?;
        let priority = arguments.integer("x-priority")?.unwrap_or(0);
        let priority = priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let ack_timeout_ms = arguments.duration_ms("x-consumer-timeout", 1)?;
        let is_for_replies = reply_to::is_pseudo_queue(queue);
        let mut steps = if is_for_replies {
            [self.create_reply_queue(no_ack)?].into()
        } else {
            preparations(&source, arguments)?
        };
        if self.consumer_tags.contains_key(tag) {
            let reason = format!("attempt to reuse consumer tag {}", Quoted(tag));
            return Err(Code::NotAllowed.because(reason));
        }
        if shared.consumers.len() >= limits::SUBSCRIPTIONS {
            let reason = format!("a connection may have {} consumers", limits::SUBSCRIPTIONS);
            return Err(Code::PreconditionFailed.because(reason));
        }
        let exhausted =
            || Code::ResourceError.because("the connection has used all its consumer ids");
        let id = ConsumerId(shared.last_consumer.0.checked_add(1).ok_or_else(exhausted)?);
        shared.last_consumer = id;

        let tag = if tag.is_empty() { self.unused_tag(id) } else { tag.into() };
        let acks = match source {
            _ if no_ack => Acks::None,
            Source::Queue(_) | Source::Stream(_) => Acks::Leased,
            _ => Acks::Ignored,
        };
        let (channel, prefetch) = (self.number, self.prefetch.each);
        let consumer =
            Consumer { channel, tag: tag.clone(), acks, prefetch, stage: Stage::Attaching };
        shared.consumers.insert(id, consumer);
        self.consumer_tags.insert(tag.clone(), id);
        let (acknowledged, window) = (acks == Acks::Leased, self.prefetch.window(prefetch));
        steps.push_back(Request::Consume(Consume {
            consumer: id,
            source,
            acknowledged,
            window,
            exclusive,
            priority,
            ack_timeout_ms,
            reading,
        }));
        let first = steps.pop_front().expect("one has just been added");
        Ok((first, Awaited::Attach(Attachment { id, tag, steps, is_for_replies })))
    }

    /// What to ask after the step that got `reply`, unless that has attached the consumer.
    pub fn next_step(&mut self, attachment: &mut Attachment, reply: Reply) -> Option<Request> {
        let mut next = attachment.steps.pop_front()?;
        if attachment.is_for_replies {
            let (Reply::Destination(created), Request::Consume(consume)) = (reply, &mut next)
            else {
                unreachable!("a reply queue is created, and then consumed")
            };
            let queue = created.definition.name;
            consume.source = Source::Queue(queue.clone());
            self.reply_consumer = Some(ReplyConsumer { id: attachment.id, queue });
        }
        Some(next)
    }

    fn unused_tag(&self, id: ConsumerId) -> Box<[u8]> {
        // A client that reconnects may bring the tags that an earlier connection gave it.
        (u64::from(id.0)..)
            .map(|number| format!("amq.ctag-{number}").into_bytes().into_boxed_slice())
            .find(|tag| !self.consumer_tags.contains_key(tag))
            .expect("there are more numbers than consumers")
    }

    /// Lets deliveries through, now that the client has its `basic.consume-ok`.
    pub fn announce(&self, attachment: &Attachment, shared: &mut Shared, out: &mut Vec<u8>) {
        match shared.consumers.get_mut(&attachment.id) {
            Some(consumer) => consumer.stage = Stage::Announced,
            // Its source was deleted while the reply was on its way.
            None => self.notify_cancel(&attachment.tag, &shared.terms, out),
        }
    }

    /// A tag that is not in use is cancelled all the same, as in RabbitMQ.
    pub fn cancel(&mut self, tag: &[u8], shared: &mut Shared) -> (Request, Awaited) {
        let id = self.forget(tag);
        if let Some(id) = id {
            shared.consumers.remove(&id);
        }
        let request = Request::Cancel { consumers: id.into_iter().collect(), requeue: Vec::new() };
        (request, Awaited::Cancel { tag: tag.into() })
    }

    /// Forgets a consumer that the broker has ended.
    pub fn cancelled(&mut self, consumer: &Consumer, terms: &Terms, out: &mut Vec<u8>) {
        self.forget(&consumer.tag);
        if consumer.is_announced() {
            self.notify_cancel(&consumer.tag, terms, out);
        }
    }

    fn forget(&mut self, tag: &[u8]) -> Option<ConsumerId> {
        let id = self.consumer_tags.remove(tag)?;
        self.reply_consumer.take_if(|consumer| consumer.id == id);
        Some(id)
    }

    fn notify_cancel(&self, consumer_tag: &[u8], terms: &Terms, out: &mut Vec<u8>) {
        if terms.peer.hears_cancels {
            Method::BasicCancel { consumer_tag, no_wait: true }.write(self.number, out);
        }
    }

    pub fn get(&self, queue: &[u8], no_ack: bool) -> Result<(Request, Awaited), Fault> {
        let most = limits::UNACKED_DELIVERIES;
        let held = self.unacked.pulled() + self.transaction().map_or(0, Transaction::pulled);
        if !no_ack && held >= most as usize {
            let reason = format!("{most} messages from basic.get are unacknowledged");
            return Err(Code::PreconditionFailed.because(reason));
        }
        Ok((Request::Get { queue: self.queue_to_take_from(queue)? }, Awaited::Get { no_ack }))
    }
}

/// What a consumer's arguments ask of its queue before it attaches. A replay starts first, so that
/// no live message overtakes it.
fn preparations(source: &Source, arguments: Arguments<'_>) -> Result<VecDeque<Request>, Fault> {
    const FILTER: &str = "x-topic-filter";
    const FROM: &str = "x-replay-from";
    const STREAM: &str = "x-replay-stream";
    let queue = |argument| match source {
        Source::Queue(queue) => Ok(queue.clone()),
        _ => Err(arguments::invalid(argument, "only a queue's consumer may give it")),
    };
    let mut steps = VecDeque::new();
    if let Some(key) = arguments.text(FILTER)? {
        let filter = dotted::binding_to_filter(key.as_bytes())
            .map_err(|error| arguments::invalid(FILTER, error))?;
        steps.push_back(Request::Aim { queue: queue(FILTER)?, filter, or_bind: false });
    }
    let start = |value| match value {
        Value::Timestamp(seconds) => Some(Ok(ReplayStart::Time(seconds.saturating_mul(1000)))),
        Value::Text(text) => std::str::from_utf8(text).ok().map(str::parse),
        _ => None,
    };
    let stream = arguments.text(STREAM)?.map(Into::into);
    match arguments.read(FROM, "a UTF-8 string or a timestamp", start)? {
        Some(from) => {
            let from = from.map_err(|refusal| arguments::invalid(FROM, refusal))?;
            steps.push_back(Request::Replay(Replay { queue: queue(FROM)?, stream, from }));
        }
        None if stream.is_some() => {
            return Err(arguments::invalid(STREAM, format_args!("it needs {FROM}")));
        }
        None => {}
    }
    Ok(steps)
}
