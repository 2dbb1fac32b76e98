//! Which handler each of a channel's methods goes to, and each of the engine's replies.

use trifurca_model::{
    ExchangeSettings, Kind, QueueSettings, Refusal, RefusalKind, Reply, Request, Settlement,
};

use super::agenda::{Action, Awaited, Question};
use super::channel::{Channel, count};
use super::{Shared, exchanges, queues, reply_to, streams, transaction};
use crate::codec::Method;
use crate::fault::{Code, Fault};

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
        self.settle(tag, multiple, how, shared)
    }

    /// Handles the methods that the session answers by itself.
    fn control(
        &mut self,
        method: Method<'_>,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        // RabbitMQ has none of these either.
        let unsupported =
            |what: &str| Err(Code::NotImplemented.because(format!("{what} is not supported")));
        let number = self.number;
        let answer = match method {
            Method::ChannelOpen => {
                return Err(Code::ChannelError.because(format!("channel {number} is open already")));
            }
            Method::ChannelFlow { active: true } => Some(Method::ChannelFlowOk { active: true }),
            Method::ChannelFlow { .. } => return unsupported("channel.flow with active=false"),
            Method::AccessRequest => Some(Method::AccessRequestOk { ticket: 1 }),
            Method::ConfirmSelect { no_wait } => {
                self.select_confirms()?;
                (!no_wait).then_some(Method::ConfirmSelectOk)
            }
            Method::TxSelect => self.select_transactions().map(|()| Some(Method::TxSelectOk))?,
            Method::TxRollback => {
                if !self.roll_back(&mut shared.uncommitted_bytes) {
                    return Err(transaction::not_transactional());
                }
                Some(Method::TxRollbackOk)
            }
            Method::QueueDeclare { queue, no_wait, .. } if reply_to::needs_no_queue(queue) => {
                (!no_wait).then_some(reply_to::declare_ok(queue))
            }
            Method::BasicQos { prefetch_size: 0, prefetch_count, global } => {
                self.set_prefetch(prefetch_count, global, shared);
                Some(Method::BasicQosOk)
            }
            Method::BasicQos { .. } => return unsupported("basic.qos with a prefetch_size"),
            Method::BasicRecover { requeue: true } => {
                self.recover(shared);
                shared.agenda.push(Action::ConfirmRecover(number));
                None
            }
            Method::BasicRecoverAsync { requeue: true } => {
                self.recover(shared);
                None
            }
            Method::BasicRecover { .. } | Method::BasicRecoverAsync { .. } => {
                return unsupported("basic.recover with requeue=false");
            }
            // Some clients answer the broker's `basic.cancel`, though it asks for no answer.
            Method::BasicCancelOk { .. } => None,
            _ => {
                let ((request, awaited), no_wait) = self.request(method, shared)?;
                let method_ids = method.ids();
                shared
                    .agenda
                    .ask(request, Question { channel: number, method_ids, no_wait, awaited });
                None
            }
        };
        if let Some(answer) = answer {
            answer.write(number, out);
        }
        Ok(())
    }

    /// What a method asks the engine, and its `no_wait`.
    fn request(
        &mut self,
        method: Method<'_>,
        shared: &mut Shared,
    ) -> Result<((Request, Awaited), bool), Fault> {
        Ok(match method {
            Method::ExchangeDeclare { exchange, passive: true, no_wait, .. } => {
                (exchanges::show(exchange)?, no_wait)
            }
            Method::ExchangeDeclare {
                exchange,
                exchange_type,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments,
                ..
            } => {
                let plain = exchanges::settings(exchange_type, arguments)?;
                let settings = ExchangeSettings { durable, auto_delete, internal, ..plain };
                (exchanges::create(exchange, settings)?, no_wait)
            }
            Method::ExchangeDelete { exchange, if_unused, no_wait } => {
                (exchanges::delete(exchange, if_unused)?, no_wait)
            }
            Method::ExchangeBind { destination, source, routing_key, no_wait, arguments }
            | Method::ExchangeUnbind { destination, source, routing_key, no_wait, arguments } => {
                let binding = exchanges::binding(source, routing_key, arguments)?;
                let (name, is_wanted) =
                    (exchanges::name(destination)?, matches!(method, Method::ExchangeBind { .. }));
                (exchanges::bind(Kind::Exchange, name, binding, is_wanted)?, no_wait)
            }

            Method::QueueDeclare { queue, no_wait, .. } if reply_to::is_address(queue) => {
                (reply_to::find_requester(queue)?, no_wait)
            }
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
                let flags = QueueSettings { durable, exclusive, auto_delete, ..Default::default() };
                (queues::create(queue, flags, arguments, &mut shared.agenda)?, no_wait)
            }
            Method::QueueBind { queue, exchange, routing_key, no_wait, arguments } => {
                (self.bind_queue(queue, exchange, routing_key, arguments, true)?, no_wait)
            }
            Method::QueueUnbind { queue, exchange, routing_key, arguments } => {
                (self.bind_queue(queue, exchange, routing_key, arguments, false)?, false)
            }
            Method::QueuePurge { queue, no_wait } => (
                (Request::Purge { queue: self.queue_to_take_from(queue)? }, Awaited::Purge),
                no_wait,
            ),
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
                (self.consume(queue, consumer_tag, no_ack, exclusive, arguments, shared)?, no_wait)
            }
            Method::BasicCancel { consumer_tag, no_wait } => {
                (self.cancel(consumer_tag, shared), no_wait)
            }
            Method::BasicGet { queue, no_ack } => (self.get(queue, no_ack)?, false),
            Method::TxCommit => (self.commit(&mut shared.uncommitted_bytes)?, false),
            _ => {
                let reason =
                    format!("{} is not expected on channel {}", method.name(), self.number);
                return Err(Code::CommandInvalid.because(reason));
            }
        })
    }

    /// Passes the engine's answer on to the client.
    pub fn reply(
        &mut self,
        Question { channel, method_ids, no_wait, awaited }: Question,
        reply: Result<Reply, Refusal>,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let mut answer = |method: Method<'_>| {
            if !no_wait {
                method.write(channel, out);
            }
        };
        let reply = match (&awaited, reply.as_ref().map_err(|refusal| refusal.kind)) {
            (Awaited::Delete | Awaited::Removal(_), Err(RefusalKind::NotFound)) => {
                Reply::Removed(0)
            }
            // The queue behind a reply address is exclusive to the requester.
            (Awaited::Requester { .. }, Err(RefusalKind::Locked)) => Reply::Done,
            (Awaited::Get { .. } | Awaited::Purge, Err(RefusalKind::Invalid)) => {
                reply.map_err(|refusal| streams::not_a_queue(&refusal.reason))?
            }
            _ => reply?,
        };
        match (awaited, reply) {
            (Awaited::Done(method) | Awaited::Removal(method), _) => answer(method),
            (Awaited::Declare { name }, Reply::Destination(found)) => {
                answer(self.declared(name, found));
            }
            (Awaited::Requester { name }, _) => answer(reply_to::declare_ok(name.as_bytes())),
            (Awaited::Purge, Reply::Removed(removed)) => {
                answer(Method::QueuePurgeOk { message_count: count(removed) });
            }
            (Awaited::Delete, Reply::Removed(removed)) => {
                answer(Method::QueueDeleteOk { message_count: count(removed) });
            }
            (Awaited::Attach(mut attachment), reply) => {
                if let Some(request) = self.next_step(&mut attachment, reply) {
                    let awaited = Awaited::Attach(attachment);
                    shared
                        .agenda
                        .ask_next(request, Question { channel, method_ids, no_wait, awaited });
                } else {
                    answer(Method::BasicConsumeOk { consumer_tag: &attachment.tag });
                    self.announce(&attachment, shared, out);
                }
            }
            (Awaited::Cancel { tag }, _) => answer(Method::BasicCancelOk { consumer_tag: &tag }),
            (Awaited::Get { .. }, Reply::Empty) => answer(Method::BasicGetEmpty),
            (Awaited::Get { no_ack }, Reply::Got { message, lease, delivery_count, remaining }) => {
                let tag = self.tag_got(lease, no_ack, &mut shared.agenda);
                self.write_got(&message.view(), tag, delivery_count, count(remaining), shared, out);
            }
            (Awaited::Commit { returns }, Reply::Committed(outcomes)) => {
                transaction::committed(returns, &outcomes, out)?;
                Method::TxCommitOk.write(channel, out);
            }
            (awaited, reply) => unreachable!("the engine answered {awaited:?} with {reply:?}"),
        }
        Ok(())
    }
}
