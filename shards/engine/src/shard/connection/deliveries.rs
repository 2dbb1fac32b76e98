//! Writing messages to consumers: live ones as they pass, retained ones, and those that queues send.

use std::collections::VecDeque;

use trifurca_model::{
    ConsumerId, Delivery, DestinationId, Dialect, DropReason, Guarantee, Layout, Lease, Message,
    ShardId, SubscriptionOptions,
};

use super::output::Sending;
use super::set_aside::Intake;
use super::unread::WINDOW_RANGE;
use super::{Connection, Connections};
use crate::books::{Book, Spot};
use crate::crossing::Translated;
use crate::ids::{ClientKey, ConnectionId, Stamp};
use crate::mesh::{Crowding, Fate, Offer};
use crate::packed;
use crate::shard::Shard;
use crate::shard::tailoring::Tailoring;
use crate::store::{Rank, Standing};

#[derive(Clone, Copy, Debug)]
pub enum Attachment {
    /// With the shard that owns it.
    Queue(DestinationId, ShardId),
    Subscription(DestinationId),
    Stream(DestinationId),
}

/// Whose messages a consumer gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Supply {
    Named,
    /// They keep their own guarantee, if that is less than the subscription's.
    Share,
    /// They are stored as the client is to get them.
    Session,
}

#[derive(Debug)]
pub struct Consumer {
    pub attachment: Attachment,
    supply: Supply,
    pub options: SubscriptionOptions,
    pub intake: Intake,
    /// Written, and not yet returned to the queue as credit.
    pub(super) owed_bytes: u32,
    /// That, the credit that the queue has left, and what is on its way between the two.
    pub(super) window_bytes: u32,
}

impl Consumer {
    pub fn new(attachment: Attachment, options: SubscriptionOptions) -> Self {
        let intake = Intake::Open(VecDeque::new());
        Self { attachment, supply: Supply::Named, options, intake, owed_bytes: 0, window_bytes: 0 }
    }

    fn reads_ahead(&self) -> bool {
        !matches!(self.attachment, Attachment::Subscription(_))
    }

    pub fn of_share(attachment: Attachment, options: SubscriptionOptions) -> Self {
        Self { supply: Supply::Share, ..Self::new(attachment, options) }
    }

    pub fn of_session(attachment: Attachment) -> Self {
        let options =
            SubscriptionOptions { acknowledged: true, keeps_retain: true, ..Default::default() };
        Self { supply: Supply::Session, ..Self::new(attachment, options) }
    }
}

/// Why a subscriber goes without a message.
#[derive(Clone, Copy, Debug)]
pub enum Miss {
    Slow,
    Crowded,
    TooLarge,
    Denied,
}

impl Miss {
    /// Counts and logs it, for a subscriber that `name` names.
    #[cold]
    pub fn note(
        self,
        (book, spot): (&mut Book, Spot),
        message: &Message<'_>,
        now_ms: u64,
        name: impl FnOnce() -> String,
    ) {
        let status = &mut book.status;
        let (count, reason, detail) = match self {
            Self::Slow => {
                (&mut status.dropped_slow_subscriber, DropReason::SlowConsumer, "it is not reading")
            }
            Self::Crowded => (
                &mut status.dropped_slow_subscriber,
                DropReason::SlowConsumer,
                "too much waits for the broker's clients to read it",
            ),
            Self::TooLarge => (
                &mut status.dropped_too_large,
                DropReason::TooLarge,
                "it is over the client's packet size",
            ),
            Self::Denied => {
                (&mut status.denied, DropReason::Denied, "its user may not subscribe to the topic")
            }
        };
        *count += 1;
        book.drops.note((reason, spot), message, now_ms, || (name(), detail.into()));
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
    /// Writes `message`, and tells whether the client could take it.
    #[inline(always)]
    fn write(&mut self, message: &mut Translated<'_>, tailoring: &Tailoring, terms: Terms) -> bool {
        let Terms { consumer, lease, delivery_count, age_ms } = terms;
        let mut buffer = Vec::new();
        let message = tailoring.apply(message.to(self.dialect()), &mut buffer);
        let delivery = Delivery { consumer, message, lease, delivery_count, age_ms };
        self.session.deliver(&delivery, &mut self.output)
    }
}

/// A [`Delivery`] but for its message.
#[derive(Default)]
struct Terms {
    consumer: ConsumerId,
    lease: Option<Lease>,
    delivery_count: u32,
    age_ms: u64,
}

impl Connections {
    /// Gives a connection a consumer, and returns the credit that a queue starts it with.
    pub fn add_consumer(
        &mut self,
        (id, consumer): (ConnectionId, ConsumerId),
        it: Consumer,
    ) -> u32 {
        self.consumers += usize::from(it.reads_ahead());
        let window_bytes = self.consumer_window();
        self[id].consuming().consumers.insert(consumer, Consumer { window_bytes, ..it });
        window_bytes
    }

    pub fn remove_consumer(&mut self, id: ConnectionId, consumer: ConsumerId) -> Option<Consumer> {
        let connection = self.table.get_mut(id)?;
        let consuming = connection.consuming();
        let removed = consuming.consumers.remove(&consumer)?;
        consuming.set_aside_bytes -= removed.intake.held_bytes();
        Self::count_output(&mut self.output_bytes, connection);
        self.consumers -= usize::from(removed.reads_ahead());
        Some(removed)
    }

    /// Whether a reader may write a message, which is `leased_to` it or else unacknowledged.
    #[inline]
    pub fn has_room(&self, id: ConnectionId, leased_to: Option<ConsumerId>) -> bool {
        let connection = &self[id];
        let unread_bytes = connection.output.len();
        (unread_bytes < self.sizes.consumer_bytes as usize / WINDOW_RANGE as usize
            || unread_bytes < self.consumer_window() as usize)
            && leased_to.is_none_or(|consumer| connection.session.has_room(consumer))
    }

    /// Whether retained messages may be written.
    pub fn is_greeted_with_room(&self, id: ConnectionId) -> bool {
        self[id].is_greeted
            && self.has_room(id, None)
            && self.crowding == Crowding::None
            && (!self.is_output_tight() || self.can_afford(id, 0))
    }

    /// Writes an at-most-once message. It is dropped if the subscriber has fallen too far behind.
    #[inline]
    pub fn deliver_live(
        &mut self,
        (id, consumer): (ConnectionId, ConsumerId),
        message: &mut Translated<'_>,
        tailoring: &Tailoring,
        last: &mut LastDelivery,
    ) -> Result<(), Miss> {
        if self.is_output_tight() && !self.can_afford(id, message.size()) {
            let is_stuck = self[id].sending == Sending::Stuck;
            return Err(if is_stuck { Miss::Slow } else { Miss::Crowded });
        }
        let output_bytes = self.sizes.output_bytes;
        let connection = self.touch(id);
        let start = connection.output.len();
        if start >= output_bytes {
            return Err(Miss::Slow);
        }
        let is_shareable = !last.is_first && tailoring.is_plain();
        let layout = if is_shareable { connection.session.layout() } else { None };
        if layout.is_some() && layout == last.layout {
            connection.output.extend_from_slice(&last.bytes);
        } else if connection.write(message, tailoring, Terms { consumer, ..Terms::default() }) {
            last.keep(layout, &connection.output[start..]);
        } else {
            return Err(Miss::TooLarge);
        }
        let written_bytes = connection.output.len() - start;
        self.fanned_out_bytes += written_bytes as u64;
        self.uncounted_bytes += written_bytes;
        Ok(())
    }
}

impl Shard {
    /// Takes a packed message that a queue has sent.
    #[inline]
    pub(in crate::shard) fn on_deliver(&mut self, id: ConnectionId, offer: Offer, message: &[u8]) {
        let consumer_id = offer.lease.consumer;
        let found =
            self.connections.get(id).and_then(|it| Some((it.consumer(consumer_id)?, &it.session)));
        match found {
            None => self.outbox.settle(id, offer.lease, Fate::Unseen),
            Some((consumer, session))
                if consumer.intake.is_clear()
                    && (!consumer.options.acknowledged || session.has_room(consumer_id)) =>
            {
                self.write_offer(id, offer, message)
            }
            Some(_) => self.set_aside(id, offer, message),
        }
    }

    #[inline]
    pub(super) fn write_offer(&mut self, id: ConnectionId, offer: Offer, message: &[u8]) {
        let consumer_id = offer.lease.consumer;
        let connection = self.connections.touch(id);
        let consuming = connection.consuming();
        let consumer = consuming.consumers.get_mut(&consumer_id).expect("the caller has found it");
        let Consumer { supply, options, owed_bytes: owed_before, window_bytes, .. } = *consumer;
        let repay_at_bytes = window_bytes / 4;
        consumer.owed_bytes += message.len() as u32;
        if owed_before < repay_at_bytes && consumer.owed_bytes >= repay_at_bytes {
            consuming.indebted.push(consumer_id);
        }

        let message = packed::unpack(message).expect("the queue has unpacked it");
        let Offer { lease, delivery_count, age_ms } = offer;
        // It may have waited since before its user lost a right. An exchange that has begun ends.
        if supply == Supply::Session
            && delivery_count == 0
            && let Some(key) = connection.client
            && !self.clients[key].may_receive(&self.catalog.tenants, message.topic)
        {
            self.note_miss(id, Miss::Denied, &message);
            return self.outbox.settle(id, lease, Fate::Remove);
        }
        let is_leased =
            options.acknowledged && (supply != Supply::Share || message.guarantee.is_assured());
        let terms = Terms {
            consumer: consumer_id,
            lease: is_leased.then_some(lease),
            delivery_count,
            age_ms,
        };
        let tailoring = Tailoring::new(&message, options);
        if connection.write(&mut self.translator.of(message), &tailoring, terms) {
            if delivery_count != Delivery::RECEIVED {
                self.books[connection.namespace].status.count_delivery(message.topic);
            }
            if !is_leased {
                self.outbox.settle(id, lease, Fate::Remove);
            } else if supply == Supply::Session && message.guarantee == Guarantee::ExactlyOnce {
                // A crash before its sync could bring it back under another packet identifier.
                self.hold_output(id);
            }
        } else if supply != Supply::Named {
            // MQTT has it discarded, as if it had been sent.
            self.note_miss(id, Miss::TooLarge, &message);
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

    /// Gives a connected session a retained message, whatever it has waiting.
    pub(in crate::shard) fn deliver_retained(
        &mut self,
        key: ClientKey,
        options: SubscriptionOptions,
        message: Message<'_>,
        stored_at_ms: u64,
    ) {
        let tailoring =
            Tailoring::new(&message, SubscriptionOptions { keeps_retain: true, ..options });
        let (client, mut translated) = (&self.clients[key], self.translator.of(message));
        if tailoring.guarantee.is_assured() {
            let (store, mut buffer) = (&mut self.store, Vec::new());
            let place = (client.id, Rank::default());
            self.clients.need_queue(key, store, &mut self.connections, self.me);
            let message = tailoring.apply(translated.to(Dialect::Mqtt), &mut buffer);
            let message = Message { guarantee: tailoring.guarantee, ..message };
            let (stamp, ready_at_ms) =
                (Stamp::at(stored_at_ms), stored_at_ms.min(self.now.wall_ms));
            let standing = Standing { stamp, ready_at_ms, deliveries: 0, due_at_ms: None };
            return store.queues.insert(
                place,
                &message,
                standing,
                &mut store.lanes,
                self.now.wall_ms,
            );
        }
        let id = client.connection.expect("the caller has seen it");
        let connection = self.connections.touch(id);
        let terms =
            Terms { age_ms: self.now.wall_ms.saturating_sub(stored_at_ms), ..Terms::default() };
        match connection.write(&mut translated, &tailoring, terms) {
            true => self.books[connection.namespace].status.count_delivery(message.topic),
            false => self.note_miss(id, Miss::TooLarge, &message),
        }
    }

    /// For a connection with a client session.
    fn note_miss(&mut self, id: ConnectionId, miss: Miss, message: &Message<'_>) {
        let client = &self.clients[self.connections[id].client.expect("it has a session")];
        let place = (&mut self.books[client.namespace], Spot(client.id.0));
        miss.note(place, message, self.now.wall_ms, || client.to_string());
    }
}
