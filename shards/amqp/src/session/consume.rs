//! Starting and ending consumers, and the prefetch limits on them.

use trifurca_model::{Consume, ConsumerId, Request, Source, limits};

use super::Shared;
use super::agenda::{Action, Awaited};
use super::channel::Channel;
use super::handshake::Terms;
use crate::address;
use crate::codec::Method;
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
    /// The channel's per-consumer prefetch when it started.
    prefetch: u16,
    stage: Stage,
}

impl Consumer {
    #[inline]
    pub fn is_announced(&self) -> bool {
        self.stage == Stage::Announced
    }
}

/// A channel's `basic.qos` settings, where zero is no limit.
#[derive(Debug, Default)]
pub(super) struct Prefetch {
    /// For each consumer that starts from now on.
    each: u16,
    /// For all consumers together.
    total: u16,
}

impl Prefetch {
    /// The window of a consumer whose own prefetch is `own`.
    fn window(&self, own: u16) -> u32 {
        let set = [own, self.total].into_iter().filter(|&limit| limit > 0);
        set.min().map_or(limits::UNACKED_DELIVERIES, u32::from)
    }
}

impl Channel {
    pub fn set_prefetch(&mut self, count: u16, global: bool, shared: &mut Shared) {
        if !global {
            self.prefetch.each = count;
            return;
        }
        let before = Prefetch { ..self.prefetch };
        self.prefetch.total = count;
        let mut ids: Vec<_> = self.consumer_tags.values().copied().collect();
        ids.sort_unstable();
        for id in ids {
            let consumer = &shared.consumers[&id];
            let window = self.prefetch.window(consumer.prefetch);
            if consumer.acks == Acks::Leased && window != before.window(consumer.prefetch) {
                shared.agenda.push(Action::SetWindow(id, window));
            }
        }
    }

    /// Whether the channel-wide prefetch lets `consumer` have another message.
    #[inline]
    pub fn has_room(&self, consumer: &Consumer) -> bool {
        let total = usize::from(self.prefetch.total);
        total == 0 || consumer.acks != Acks::Leased || self.unacked.pushed() < total
    }

    pub fn consume(
        &mut self,
        queue: &[u8],
        tag: &[u8],
        no_ack: bool,
        exclusive: bool,
        shared: &mut Shared,
    ) -> Result<(Request, Awaited), Fault> {
        let source = address::source(self.queue_name(queue)?)?;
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
            Source::Queue(_) => Acks::Leased,
            _ => Acks::Ignored,
        };
        let (channel, prefetch) = (self.number, self.prefetch.each);
        let consumer =
            Consumer { channel, tag: tag.clone(), acks, prefetch, stage: Stage::Attaching };
        shared.consumers.insert(id, consumer);
        self.consumer_tags.insert(tag.clone(), id);
        let (acknowledged, window) = (acks == Acks::Leased, self.prefetch.window(prefetch));
        let consume = Consume {
            consumer: id,
            source,
            acknowledged,
            window,
            exclusive,
            priority: 0,
            ack_timeout_ms: None,
        };
        Ok((Request::Consume(consume), Awaited::Consume { id, tag }))
    }

    fn unused_tag(&self, id: ConsumerId) -> Box<[u8]> {
        // A client that reconnects may bring the tags that an earlier connection gave it.
        (u64::from(id.0)..)
            .map(|number| format!("amq.ctag-{number}").into_bytes().into_boxed_slice())
            .find(|tag| !self.consumer_tags.contains_key(tag))
            .expect("there are more numbers than consumers")
    }

    /// Lets deliveries through, now that the client has its `basic.consume-ok`.
    pub fn announce(&self, id: ConsumerId, tag: &[u8], shared: &mut Shared, out: &mut Vec<u8>) {
        match shared.consumers.get_mut(&id) {
            Some(consumer) => consumer.stage = Stage::Announced,
            // Its source was deleted while the reply was on its way.
            None => self.notify_cancel(tag, &shared.terms, out),
        }
    }

    /// A tag that is not in use is cancelled all the same, as in RabbitMQ.
    pub fn cancel(&mut self, tag: &[u8], shared: &mut Shared) -> (Request, Awaited) {
        let id = self.consumer_tags.remove(tag);
        if let Some(id) = id {
            shared.consumers.remove(&id);
        }
        (Request::Cancel(id.into_iter().collect()), Awaited::Cancel { tag: tag.into() })
    }

    /// Forgets a consumer whose source was deleted.
    pub fn cancelled(&mut self, consumer: &Consumer, terms: &Terms, out: &mut Vec<u8>) {
        self.consumer_tags.remove(&consumer.tag);
        if consumer.is_announced() {
            self.notify_cancel(&consumer.tag, terms, out);
        }
    }

    fn notify_cancel(&self, consumer_tag: &[u8], terms: &Terms, out: &mut Vec<u8>) {
        if terms.cancel_notify {
            Method::BasicCancel { consumer_tag, no_wait: true }.write(self.number, out);
        }
    }

    pub fn get(&self, queue: &[u8], no_ack: bool) -> Result<(Request, Awaited), Fault> {
        let most = limits::UNACKED_DELIVERIES;
        if !no_ack && self.unacked.pulled() >= most as usize {
            let reason = format!("{most} messages from basic.get are unacknowledged");
            return Err(Code::PreconditionFailed.because(reason));
        }
        Ok((Request::Get { queue: self.queue_name(queue)? }, Awaited::Get { no_ack }))
    }
}
