//! Attaching a connection's consumers to queues, subscriptions and streams, and detaching them.

use std::collections::BTreeMap;

use trifurca_model::{
    Consume, ConsumerId, DestinationId, Kind, Lease, ReadTerms, Refusal, RefusalKind, Reply,
    Settlement, Source, SubscriptionOptions, limits,
};

use super::Shard;
use super::connection::{Attachment, Consumer, Ending, Gate};
use super::filters::announce;
use super::tasks::{Requester, Work};
use crate::IdMap;
use crate::ids::{ConnectionId, ConnectionRef, ConsumerRef, TaskKey};
use crate::mesh::{Call, CallId, Control, Fate, Terms};
use crate::routing::Target;

type Member = (ConnectionId, ConsumerId);

/// This shard's consumers of each named subscription, with its options once it listens. While a
/// subscription has any, its filters are in this shard's trie.
#[derive(Debug, Default)]
pub struct Audiences(IdMap<DestinationId, BTreeMap<Member, Option<SubscriptionOptions>>>);

impl Audiences {
    pub fn has(&self, subscription: DestinationId) -> bool {
        self.0.contains_key(&subscription)
    }

    pub fn members_of(&self, subscription: DestinationId) -> Vec<Member> {
        self.0.get(&subscription).into_iter().flat_map(BTreeMap::keys).copied().collect()
    }

    #[inline]
    pub fn listening_to(
        &self,
        subscription: DestinationId,
    ) -> impl Iterator<Item = (Member, SubscriptionOptions)> {
        let members = self.0.get(&subscription).into_iter().flatten();
        members.filter_map(|(&member, &options)| Some((member, options?)))
    }
}

impl Shard {
    pub(super) fn consume(&mut self, id: ConnectionId, consume: &Consume) -> Result<(), Refusal> {
        let attachment = self.find_source(id, &consume.source, &consume.reading)?;
        self.check_room_for(id, attachment)?;
        let task = self.start(Work::Consume(id, consume.consumer, Ok(())));
        let options =
            SubscriptionOptions { acknowledged: consume.acknowledged, ..Default::default() };
        self.attach_consumer(
            CallId { task, part: 0 },
            id,
            Consumer::new(attachment, options),
            consume,
        );
        self.step(task);
        Ok(())
    }

    pub(super) fn finish_consume(
        &mut self,
        id: ConnectionId,
        consumer: ConsumerId,
        result: Result<(), Refusal>,
    ) {
        match result {
            Ok(()) => self.start_listening(id, consumer),
            Err(_) => self.drop_consumer(id, consumer),
        }
        self.reply_to_connection(id, result.map(|()| Reply::Done));
    }

    /// What one more consumer of the connection would be attached to.
    pub(super) fn find_source(
        &self,
        id: ConnectionId,
        source: &Source,
        reading: &ReadTerms,
    ) -> Result<Attachment, Refusal> {
        let connection = &self.connections[id];
        let find = |kind, name| {
            self.catalog.find(
                connection.namespace(),
                kind,
                name,
                Some(ConnectionRef { shard: self.me, id }),
            )
        };
        match source {
            Source::Stream(name) => {
                let stream = find(Kind::Stream, name)?;
                match reading.partition.filter(|&it| it as usize >= stream.lanes.len()) {
                    None => Ok(Attachment::Stream(stream.id)),
                    Some(partition) => Err(Refusal::new(
                        RefusalKind::NotFound,
                        format!("stream {name:?} has no partition {partition}"),
                    )),
                }
            }
            Source::Queue(name) if !reading.is_empty() => {
                find(Kind::Queue, name)?;
                let reason = format!(
                    "{name:?} is a queue, and x-stream-offset, x-stream-partition and \
                     x-stream-filter are for streams"
                );
                Err(Refusal::new(RefusalKind::Precondition, reason))
            }
            Source::Queue(name) => find(Kind::Queue, name)
                .map(|queue| Attachment::Queue(queue.id, self.catalog.shard_of(queue, 0))),
            Source::Subscription(name) => {
                find(Kind::Subscription, name).map(|entry| Attachment::Subscription(entry.id))
            }
            Source::Filter(_) | Source::Shared(_) => {
                Err(Refusal::new(RefusalKind::Invalid, "a filter is for a client session"))
            }
        }
    }

    /// Checks that the connection may have one more such consumer.
    pub(super) fn check_room_for(
        &self,
        id: ConnectionId,
        attachment: Attachment,
    ) -> Result<(), Refusal> {
        let is_reader = matches!(attachment, Attachment::Stream(_));
        let reason = if self.connections[id].consumer_count() >= limits::SUBSCRIPTIONS {
            format!("a connection has at most {} consumers", limits::SUBSCRIPTIONS)
        } else if is_reader && self.readers.count_of(id) >= limits::STREAM_READERS {
            format!("a connection has at most {} consumers of streams", limits::STREAM_READERS)
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalKind::Limit, reason))
    }

    /// Has the task of `call` wait until messages will flow. A queue may answer with a refusal.
    pub(super) fn attach_consumer(
        &mut self,
        call: CallId,
        id: ConnectionId,
        attached: Consumer,
        consume: &Consume,
    ) {
        let &Consume {
            consumer, acknowledged, window, exclusive, priority, ack_timeout_ms, ..
        } = consume;
        let attachment = attached.attachment;
        let credit_bytes = self.connections.add_consumer((id, consumer), attached);
        match attachment {
            Attachment::Queue(queue, shard) => {
                let window = if acknowledged { window } else { limits::UNACKED_DELIVERIES };
                let consumer = self.consumer_ref(id, consumer);
                let terms = Terms { window, credit_bytes, exclusive, priority, ack_timeout_ms };
                self.call_for(call, shard, Call::Attach { queue, consumer, terms });
            }
            Attachment::Subscription(subscription) => {
                if !self.audiences.has(subscription) {
                    self.announce_subscription(subscription, true);
                }
                self.audiences.0.entry(subscription).or_default().insert((id, consumer), None);
                self.await_peers(call.task);
            }
            Attachment::Stream(stream) => self.attach_reader(call.task, id, stream, consume),
        }
    }

    /// Lets a named subscription's or a stream's messages reach a consumer, which is about to be
    /// told so.
    pub(super) fn start_listening(&mut self, id: ConnectionId, consumer: ConsumerId) {
        let Some(it) = self.connections.get(id).and_then(|it| it.consumer(consumer)) else {
            return;
        };
        match it.attachment {
            Attachment::Subscription(subscription) => {
                let members = self.audiences.0.entry(subscription).or_default();
                members.insert((id, consumer), Some(it.options));
            }
            Attachment::Stream(_) => self.readers.start_listening((id, consumer)),
            Attachment::Queue(..) => {}
        }
    }

    /// A reader's lease ends at once, so that a goodbye right behind the ack finds it counted.
    #[inline]
    pub(super) fn settle(&mut self, id: ConnectionId, lease: Lease, settlement: Settlement) {
        let sequences = lease.sequence.0..lease.sequence.0 + 1;
        if !self.readers.settle((id, lease.consumer), sequences) {
            self.outbox.settle(id, lease, settlement.into());
        }
    }

    pub(super) fn set_window(&mut self, id: ConnectionId, consumer: ConsumerId, window: u32) {
        self.readers.set_window((id, consumer), window);
        if let Some(&Consumer {
            attachment: Attachment::Queue(queue, shard),
            options: SubscriptionOptions { acknowledged: true, .. },
            ..
        }) = self.connections[id].consumer(consumer)
        {
            let consumer = self.consumer_ref(id, consumer);
            self.outbox.control(shard, Control::SetWindow { queue, consumer, window });
        }
    }

    /// Has `task` wait until the queue has stopped sending, and what was on its way is back.
    pub(super) fn detach_consumer(
        &mut self,
        task: TaskKey,
        id: ConnectionId,
        consumer: ConsumerId,
    ) {
        let Some(removed) = self.connections.remove_consumer(id, consumer) else { return };
        for offer in removed.intake.into_offers() {
            self.outbox.settle(id, offer.lease, Fate::Unseen);
        }
        match removed.attachment {
            // A session's queue is on this shard, so nothing of it is ever on its way. It is
            // detached at once, as the session's next connection may be attached next.
            Attachment::Queue(queue, _) if consumer == ConsumerId::SESSION => {
                self.store.queues.detach(
                    queue,
                    self.consumer_ref(id, consumer),
                    self.now.monotonic_ms,
                );
            }
            Attachment::Queue(queue, shard) => {
                let consumer = self.consumer_ref(id, consumer);
                self.call(task, shard, Call::Detach { queue, consumer });
            }
            Attachment::Subscription(subscription) => {
                let members = self.audiences.0.get_mut(&subscription).expect("it had joined");
                members.remove(&(id, consumer));
                if members.is_empty() {
                    self.audiences.0.remove(&subscription);
                    self.announce_subscription(subscription, false);
                }
            }
            Attachment::Stream(_) => self.detach_reader((id, consumer)),
        }
    }

    /// Detaches a consumer with nobody waiting for it.
    pub(super) fn drop_consumer(&mut self, id: ConnectionId, consumer: ConsumerId) {
        let task = self.start(Work::Reply(Requester::Nobody, Ok(Reply::Done)));
        self.detach_consumer(task, id, consumer);
        self.step(task);
    }

    /// Ends a consumer that did not ask for it, and with it any subscription that it served.
    pub(super) fn cancel_consumer(&mut self, id: ConnectionId, consumer: ConsumerId, reason: &str) {
        if self.attachment(id, consumer).is_some() {
            self.drop_consumer(id, consumer);
            self.forget_subscription_of(id, consumer);
            self.report_cancellation(id, consumer, reason);
        }
    }

    /// Tells a client that it will get no more from `consumer`. That may end its connection.
    pub(super) fn report_cancellation(
        &mut self,
        id: ConnectionId,
        consumer: ConsumerId,
        reason: &str,
    ) {
        if let Err(violation) =
            self.connections.speak(id, |session, out| session.cancelled(consumer, reason, out))
        {
            self.close(id, Ending::Violation(violation.0));
        }
    }

    /// Tells a client that it has kept a message too long. That may end its connection.
    pub(super) fn on_overdue(&mut self, id: ConnectionId, lease: Lease, timeout_ms: u64) {
        let Some((queue, connection)) = self.catalog.get(lease.queue).zip(self.connections.get(id))
        else {
            return;
        };
        // Its ack may lie in the input that the broker is not reading. The queue will ask again.
        if matches!(connection.gate, Gate::Throttled(_) | Gate::InLine) {
            return;
        }
        let reason = format!(
            "delivery acknowledgement timed out: a message of queue {:?} was not settled within {timeout_ms} ms",
            queue.definition.name
        );
        match self.connections.speak(id, |session, out| session.overdue(lease, &reason, out)) {
            Err(violation) => self.close(id, Ending::Violation(violation.0)),
            Ok(()) => match self.connections[id].gate {
                Gate::Open => self.connections.reopen(id),
                // It has stopped reading too, so its session would never get to give anything back.
                Gate::OutputFull => self.close(id, Ending::Violation(reason)),
                _ => {}
            },
        }
    }

    pub(super) fn consumer_ref(&self, id: ConnectionId, consumer: ConsumerId) -> ConsumerRef {
        ConsumerRef { connection: ConnectionRef { shard: self.me, id }, id: consumer }
    }

    fn attachment(&self, id: ConnectionId, consumer: ConsumerId) -> Option<Attachment> {
        Some(self.connections.get(id)?.consumer(consumer)?.attachment)
    }

    fn announce_subscription(&mut self, id: DestinationId, wanted: bool) {
        let entry = self.catalog.get(id).expect("a subscription outlives its consumers");
        for filter in &entry.definition.filters {
            announce(
                &mut self.router,
                &mut self.outbox,
                (entry.namespace, filter),
                Target::Subscription(id),
                wanted,
            );
        }
    }
}
