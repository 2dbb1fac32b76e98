//! A channel's state and lifetime, and which handler each of its methods and replies goes to.

use foldhash::HashMap;
use trifurca_model::{ConsumerId, QueueSettings, Refusal, RefusalKind, Reply, Request, Settlement};

use super::agenda::{Action, Awaited, Question};
use super::confirms::Confirms;
use super::consume::Prefetch;
use super::publish::Assembly;
use super::unacked::Unacked;
use super::{Shared, arguments, topology};
use crate::codec::Method;
use crate::fault::{Code, Fault};

/// What a channel number stands for.
#[derive(Debug, Default)]
pub(super) enum Slot {
    #[default]
    Free,
    Open(Box<Channel>),
    /// The broker has closed it, and discards its frames until the client agrees.
    Closing,
}

/// A connection's channels by number, which `channel_max` bounds.
#[derive(Debug, Default)]
pub(super) struct Channels {
    slots: Vec<Slot>,
    openings: u32,
}

impl Channels {
    pub fn open(&mut self, number: u16) {
        self.openings = self.openings.wrapping_add(1);
        let channel = Channel { number, opening: self.openings, ..Channel::default() };
        self.replace(number, Slot::Open(Box::new(channel)));
    }

    pub fn replace(&mut self, number: u16, slot: Slot) -> Slot {
        let index = usize::from(number);
        if index >= self.slots.len() {
            self.slots.resize_with(index + 1, Slot::default);
        }
        std::mem::replace(&mut self.slots[index], slot)
    }

    pub fn is_closing(&self, number: u16) -> bool {
        matches!(self.slots.get(usize::from(number)), Some(Slot::Closing))
    }

    #[inline]
    pub fn open_ref(&self, number: u16) -> Option<&Channel> {
        match self.slots.get(usize::from(number))? {
            Slot::Open(channel) => Some(channel),
            _ => None,
        }
    }

    #[inline]
    pub fn open_mut(&mut self, number: u16) -> Option<&mut Channel> {
        self.slots.get_mut(usize::from(number))?.open_mut()
    }

    pub fn all_open_mut(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.slots.iter_mut().filter_map(Slot::open_mut)
    }
}

impl Slot {
    #[inline]
    fn open_mut(&mut self) -> Option<&mut Channel> {
        match self {
            Self::Open(channel) => Some(channel),
            _ => None,
        }
    }
}

/// An open channel.
#[derive(Debug, Default)]
pub(super) struct Channel {
    pub number: u16,
    /// Tells it from earlier channels of the same number.
    pub opening: u32,
    /// The queue that an empty name stands for.
    pub last_queue: Option<String>,
    /// The publish whose content has not all come.
    pub assembly: Option<Box<Assembly>>,
    pub confirms: Confirms,
    pub prefetch: Prefetch,
    pub consumer_tags: HashMap<Box<[u8]>, ConsumerId>,
    pub unacked: Unacked,
}

impl Channel {
    /// Handles any method but `basic.publish` and `channel.close`.
    #[inline(always)]
    pub fn method(
        &mut self,
        method: Method<'_>,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let refusal = |requeue| if requeue { Settlement::Requeue } else { Settlement::Reject };
        let (tag, multiple, how) = match method {
            Method::BasicAck { delivery_tag, multiple } => {
                (delivery_tag, multiple, Settlement::Ack)
            }
            Method::BasicNack { delivery_tag, multiple, requeue } => {
                (delivery_tag, multiple, refusal(requeue))
            }
            Method::BasicReject { delivery_tag, requeue } => {
                (delivery_tag, false, refusal(requeue))
            }
            _ => return self.control(method, shared, out),
        };
        self.unacked.take(tag, multiple, |lease| shared.agenda.push(Action::Settle(lease, how)))
    }

    /// Handles the methods that the session answers by itself.
    fn control(
        &mut self,
        method: Method<'_>,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let unsupported =
            |what: &str| Err(Code::NotImplemented.because(format!("{what} is not supported")));
        let number = self.number;
        match method {
            Method::ChannelOpen => {
                return Err(Code::ChannelError.because(format!("channel {number} is open already")));
            }
            Method::ChannelFlow { active: true } => {
                Method::ChannelFlowOk { active: true }.write(number, out)
            }
            Method::ChannelFlow { active: false } => {
                return unsupported("channel.flow with active=false");
            }
            Method::AccessRequest => Method::AccessRequestOk { ticket: 1 }.write(number, out),
            Method::ConfirmSelect { no_wait } => {
                self.confirms.selected = true;
                if !no_wait {
                    Method::ConfirmSelectOk.write(number, out);
                }
            }
            Method::ExchangeDeclare {
                exchange,
                exchange_type,
                passive,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments,
            } => {
                let as_built_in = exchange_type == b"topic"
                    && durable
                    && !auto_delete
                    && !internal
                    && arguments.get("alternate-exchange").is_none();
                topology::declare_exchange(exchange, passive, as_built_in)?;
                if !no_wait {
                    Method::ExchangeDeclareOk.write(number, out);
                }
            }
            Method::ExchangeDelete { exchange, .. } => {
                return Err(topology::refuse_deletion(exchange));
            }
            Method::BasicQos { prefetch_size: 0, prefetch_count, global } => {
                self.set_prefetch(prefetch_count, global, shared);
                Method::BasicQosOk.write(number, out);
            }
            Method::BasicQos { .. } => return unsupported("basic.qos with a prefetch_size"),
            Method::BasicRecover { requeue: true } => {
                self.requeue_all(shared);
                shared.agenda.push(Action::ConfirmRecover(number));
            }
            Method::BasicRecoverAsync { requeue: true } => self.requeue_all(shared),
            Method::BasicRecover { .. } | Method::BasicRecoverAsync { .. } => {
                return unsupported("basic.recover with requeue=false");
            }
            // Some clients answer the broker's `basic.cancel`, though it asks for no answer.
            Method::BasicCancelOk { .. } => {}
            Method::ExchangeBind { .. }
            | Method::ExchangeUnbind { .. }
            | Method::TxSelect
            | Method::TxCommit
            | Method::TxRollback => return unsupported(method.name()),
            _ => return self.request(method, shared),
        }
        Ok(())
    }

    /// Handles the methods that need the engine's answer.
    fn request(&mut self, method: Method<'_>, shared: &mut Shared) -> Result<(), Fault> {
        let ((request, awaited), no_wait) = match method {
            Method::QueueDeclare { queue, passive: true, no_wait, .. } => {
                (self.show_queue(queue)?, no_wait)
            }
            Method::QueueDeclare {
                queue,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments,
                ..
            } => {
                let settings =
                    QueueSettings { durable, exclusive, auto_delete, ..Default::default() };
                (topology::create_queue(queue, settings, arguments, &mut shared.agenda)?, no_wait)
            }
            Method::QueueBind { queue, exchange, routing_key, no_wait, .. } => {
                (self.rebind(queue, exchange, routing_key, Awaited::Bind)?, no_wait)
            }
            Method::QueueUnbind { queue, exchange, routing_key, .. } => {
                (self.rebind(queue, exchange, routing_key, Awaited::Unbind)?, false)
            }
            Method::QueuePurge { queue, no_wait } => {
                ((Request::Purge { queue: self.queue_name(queue)? }, Awaited::Purge), no_wait)
            }
            Method::QueueDelete { queue, if_unused, if_empty, no_wait } => {
                (self.delete_queue(queue, if_unused, if_empty)?, no_wait)
            }
            Method::BasicConsume {
                queue,
                consumer_tag,
                no_ack,
                exclusive,
                no_wait,
                arguments,
                ..
            } => {
                arguments::check_consumer(arguments)?;
                (self.consume(queue, consumer_tag, no_ack, exclusive, shared)?, no_wait)
            }
            Method::BasicCancel { consumer_tag, no_wait } => {
                (self.cancel(consumer_tag, shared), no_wait)
            }
            Method::BasicGet { queue, no_ack } => (self.get(queue, no_ack)?, false),
            _ => {
                let reason =
                    format!("{} is not expected on channel {}", method.name(), self.number);
                return Err(Code::CommandInvalid.because(reason));
            }
        };
        let question =
            Question { channel: self.number, method_ids: method.ids(), no_wait, awaited };
        shared.agenda.ask(request, question);
        Ok(())
    }

    /// Passes the engine's answer on to the client.
    pub fn reply(
        &mut self,
        awaited: Awaited,
        no_wait: bool,
        reply: Result<Reply, Refusal>,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let number = self.number;
        let mut answer = |method: Method<'_>| {
            if !no_wait {
                method.write(number, out);
            }
        };
        let reply = match (&awaited, reply) {
            // As in RabbitMQ, removing what is not there succeeds.
            (
                Awaited::Delete | Awaited::Unbind,
                Err(Refusal { kind: RefusalKind::NotFound, .. }),
            ) => Reply::Removed(0),
            (_, reply) => reply?,
        };
        match (awaited, reply) {
            (Awaited::Declare { name }, Reply::Destination(found)) => {
                answer(self.declared(name, found));
            }
            (Awaited::Bind, _) => answer(Method::QueueBindOk),
            (Awaited::Unbind, _) => answer(Method::QueueUnbindOk),
            (Awaited::Purge, Reply::Removed(removed)) => {
                answer(Method::QueuePurgeOk { message_count: count(removed) });
            }
            (Awaited::Delete, Reply::Removed(removed)) => {
                answer(Method::QueueDeleteOk { message_count: count(removed) });
            }
            (Awaited::Consume { id, tag }, _) => {
                answer(Method::BasicConsumeOk { consumer_tag: &tag });
                self.announce(id, &tag, shared, out);
            }
            (Awaited::Cancel { tag }, _) => answer(Method::BasicCancelOk { consumer_tag: &tag }),
            (Awaited::Get { .. }, Reply::Empty) => answer(Method::BasicGetEmpty),
            (Awaited::Get { no_ack }, Reply::Got { message, lease, delivery_count, remaining }) => {
                let redelivered = delivery_count > 0;
                let tag = self.tag_got(lease, no_ack, &mut shared.agenda);
                self.write_got(&message.view(), tag, redelivered, count(remaining), shared, out);
            }
            (awaited, reply) => unreachable!("the engine answered {awaited:?} with {reply:?}"),
        }
        Ok(())
    }

    fn requeue_all(&mut self, shared: &mut Shared) {
        self.unacked
            .take_all(|lease| shared.agenda.push(Action::Settle(lease, Settlement::Requeue)));
    }

    /// Cancels its consumers and only then requeues its leases, so that none comes back to it.
    pub fn end(mut self, shared: &mut Shared, out: &mut Vec<u8>) {
        self.confirms.write(self.number, out);
        shared.assembling_bytes -= self.assembly.as_ref().map_or(0, |assembly| assembly.size());
        let mut ids: Vec<_> = self.consumer_tags.values().copied().collect();
        if !ids.is_empty() {
            ids.sort_unstable();
            for id in &ids {
                shared.consumers.remove(id);
            }
            let question = Question {
                channel: self.number,
                method_ids: (0, 0),
                no_wait: true,
                awaited: Awaited::Detach,
            };
            shared.agenda.ask(Request::Cancel(ids), question);
        }
        self.requeue_all(shared);
    }
}

/// A count as AMQP's 32 bits can tell it.
pub(super) fn count(exact: u64) -> u32 {
    exact.try_into().unwrap_or(u32::MAX)
}
