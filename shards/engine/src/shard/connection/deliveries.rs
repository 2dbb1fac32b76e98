//! Writing messages to consumers: live ones as they pass, and those that queues send.

use std::collections::VecDeque;

use trifurca_model::{ConsumerId, Delivery, DestinationId, Layout, ShardId, ShardStatus};

use super::set_aside::Intake;
use super::{Connection, Connections};
use crate::crossing::Translated;
use crate::ids::ConnectionId;
use crate::mesh::{Fate, Offer};
use crate::packed;
use crate::shard::Shard;

#[derive(Clone, Copy, Debug)]
pub enum Attachment {
    /// With the shard that owns it.
    Queue(DestinationId, ShardId),
    Subscription(DestinationId),
    Stream(DestinationId),
}

#[derive(Debug)]
pub struct Consumer {
    pub attachment: Attachment,
    pub acknowledged: bool,
    pub intake: Intake,
    /// Written, and not yet returned to the queue as credit.
    pub(super) owed_bytes: u32,
}

impl Consumer {
    pub fn new(attachment: Attachment, acknowledged: bool) -> Self {
        Self { attachment, acknowledged, intake: Intake::Open(VecDeque::new()), owed_bytes: 0 }
    }
}

/// The bytes that the message being published was last encoded as.
#[derive(Debug, Default)]
pub struct LastDelivery {
    /// Most messages have one subscriber, so the first encoding is not worth keeping.
    is_first: bool,
    layout: Option<Layout>,
    bytes: Vec<u8>,
}

impl LastDelivery {
    /// Encoding a larger message costs nothing next to copying it.
    const KEPT_BYTES: usize = 4096;

    /// Starts on another message.
    #[inline]
    pub fn forget(&mut self) {
        (self.is_first, self.layout) = (true, None);
    }

    #[inline]
    fn keep(&mut self, layout: Option<Layout>, bytes: &[u8]) {
        self.is_first = false;
        if layout.is_some() && bytes.len() <= Self::KEPT_BYTES {
            self.layout = layout;
            self.bytes.clear();
            self.bytes.extend_from_slice(bytes);
        }
    }
}

impl Connection {
    #[inline]
    fn write(
        &mut self,
        consumer: ConsumerId,
        message: &mut Translated<'_>,
        offer: Option<Offer>,
        is_leased: bool,
    ) -> bool {
        let delivery = Delivery {
            consumer,
            message: message.to(self.dialect()),
            lease: offer.filter(|_| is_leased).map(|offer| offer.lease),
            delivery_count: offer.map_or(0, |offer| offer.delivery_count),
            age_ms: offer.map_or(0, |offer| offer.age_ms),
        };
        self.session.deliver(&delivery, &mut self.output)
    }
}

impl Connections {
    /// Whether a reader may write a message, which is `leased_to` it or else unacknowledged.
    #[inline]
    pub fn has_room(&self, id: ConnectionId, leased_to: Option<ConsumerId>) -> bool {
        let connection = &self[id];
        connection.output.len() < self.sizes.consumer_bytes as usize
            && leased_to.is_none_or(|consumer| connection.session.has_room(consumer))
    }

    /// Writes an at-most-once message, or drops it if the subscriber has fallen too far behind.
    #[inline]
    pub fn deliver_live(
        &mut self,
        id: ConnectionId,
        consumer: ConsumerId,
        message: &mut Translated<'_>,
        last: &mut LastDelivery,
        status: &mut ShardStatus,
    ) {
        let output_bytes = self.sizes.output_bytes;
        let connection = self.touch(id);
        let start = connection.output.len();
        if start >= output_bytes {
            status.dropped_slow_subscriber += 1;
            return;
        }
        let layout = if last.is_first { None } else { connection.session.layout() };
        if layout.is_some() && layout == last.layout {
            connection.output.extend_from_slice(&last.bytes);
        } else if connection.write(consumer, message, None, false) {
            last.keep(layout, &connection.output[start..]);
        } else {
            status.dropped_too_large += 1;
            return;
        }
        self.fanned_out_bytes += (connection.output.len() - start) as u64;
        status.delivered += 1;
    }
}

impl Shard {
    /// Takes a packed message that a queue has sent.
    #[inline]
    pub(in crate::shard) fn on_deliver(&mut self, id: ConnectionId, offer: Offer, message: &[u8]) {
        let consumer_id = offer.lease.consumer;
        let found = self
            .connections
            .get(id)
            .and_then(|it| Some((it.consumers.get(&consumer_id)?, &it.session)));
        match found {
            None => self.outbox.settle(id, offer.lease, Fate::Unseen),
            Some((consumer, session))
                if consumer.intake.is_clear()
                    && (!consumer.acknowledged || session.has_room(consumer_id)) =>
            {
                self.write_offer(id, offer, message)
            }
            Some(_) => self.set_aside(id, offer, message),
        }
    }

    #[inline]
    pub(super) fn write_offer(&mut self, id: ConnectionId, offer: Offer, message: &[u8]) {
        let (consumer_id, repay_at_bytes) =
            (offer.lease.consumer, self.config.sizes.consumer_bytes / 4);
        let connection = self.connections.touch(id);
        let consumer = connection.consumers.get_mut(&consumer_id).expect("the caller has found it");
        let (is_leased, owed_before) = (consumer.acknowledged, consumer.owed_bytes);
        consumer.owed_bytes += message.len() as u32;
        if owed_before < repay_at_bytes && consumer.owed_bytes >= repay_at_bytes {
            connection.indebted.push(consumer_id);
        }

        let message = packed::unpack(message).expect("the queue has unpacked it");
        if connection.write(consumer_id, &mut self.translator.of(message), Some(offer), is_leased) {
            self.status.delivered += 1;
            if !is_leased {
                self.outbox.settle(id, offer.lease, Fate::Remove);
            }
        } else if consumer_id == ConsumerId::SESSION {
            // Nobody else could ever take it.
            self.status.dropped_too_large += 1;
            self.outbox.settle(id, offer.lease, Fate::Remove);
        } else {
            let reason = format!(
                "its queue's next message, of {} bytes, is over its Maximum Packet Size",
                message.size()
            );
            self.outbox.settle(id, offer.lease, Fate::Unseen);
            self.cancel_consumer(id, consumer_id, &reason);
        }
    }
}
