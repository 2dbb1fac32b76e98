//! Writes messages for the client, as `basic.deliver` or `basic.get-ok`.

use trifurca_model::{
    DELIVERY_COUNT_HEADER, Delivery, Lease, Message, Settlement, TOPIC_HEADER, Topic,
};

use super::Shared;
use super::agenda::{Action, Agenda};
use super::channel::Channel;
use super::consume::{Acks, Consumer};
use super::unacked::Origin;
use crate::address::Address;
use crate::codec::{self, BasicProperties, Method, Value};
use crate::metadata;

impl Channel {
    #[inline]
    pub fn deliver(
        &mut self,
        consumer: &Consumer,
        delivery: &Delivery<'_>,
        frame_max: u32,
        key: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        let delivery_tag = match (delivery.lease, consumer.acks) {
            (Some(lease), _) => self.unacked.tag_leased(lease, Origin::Pushed),
            (None, Acks::None) => self.unacked.tag_settled(),
            (None, _) => self.unacked.tag_ignored(),
        };
        let address = Address::of(delivery.message.topic, key);
        Method::BasicDeliver {
            consumer_tag: &consumer.tag,
            delivery_tag,
            redelivered: delivery.delivery_count > 0,
            exchange: &address.exchange,
            routing_key: address.key,
        }
        .write(self.number, out);
        self.write_content(
            &delivery.message,
            address.exact,
            delivery.delivery_count,
            frame_max,
            out,
        );
    }

    /// Gives the delivery tag of a message that `basic.get` found.
    pub fn tag_got(&mut self, lease: Lease, no_ack: bool, agenda: &mut Agenda) -> u64 {
        if no_ack {
            agenda.push(Action::Settle(lease, Settlement::Ack));
            self.unacked.tag_settled()
        } else {
            self.unacked.tag_leased(lease, Origin::Pulled)
        }
    }

    pub fn write_got(
        &self,
        message: &Message<'_>,
        delivery_tag: u64,
        delivery_count: u32,
        message_count: u32,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) {
        let address = Address::of(message.topic, &mut shared.key);
        let (exchange, routing_key) = (&*address.exchange, address.key);
        let redelivered = delivery_count > 0;
        Method::BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count }
            .write(self.number, out);
        self.write_content(message, address.exact, delivery_count, shared.terms.frame_max, out);
    }

    #[inline]
    fn write_content(
        &self,
        message: &Message<'_>,
        is_address_exact: bool,
        delivery_count: u32,
        frame_max: u32,
        out: &mut Vec<u8>,
    ) {
        let (bare, annotated);
        let mut properties = message.metadata.bytes;
        if properties.is_empty() {
            bare = metadata::bare(message.guarantee);
            properties = &bare;
        }
        if !is_address_exact || delivery_count > 0 {
            let topic = (!is_address_exact).then_some(message.topic);
            annotated = annotate(properties, topic, delivery_count, frame_max);
            properties = &annotated;
        }
        codec::write_content(self.number, properties, message.body(), frame_max, out);
    }
}

/// `properties` with headers for what the method cannot tell: the topic and the delivery count.
#[cold]
fn annotate(
    properties: &[u8],
    topic: Option<Topic<'_>>,
    delivery_count: u32,
    frame_max: u32,
) -> Vec<u8> {
    let basic = BasicProperties::decode(properties).unwrap_or_default();
    let topic = topic.map(|topic| (TOPIC_HEADER, Some(Value::Text(topic.as_bytes()))));
    let count = (DELIVERY_COUNT_HEADER, Some(Value::Integer(delivery_count.into())));
    let mut out = Vec::new();
    if delivery_count > 0 {
        metadata::write_edited(basic, &Vec::from_iter(topic.into_iter().chain([count])), &mut out);
        // A client would close its connection over a frame that the count has made too large.
        if codec::fits_a_frame(&out, frame_max) {
            return out;
        }
        out.clear();
    }
    metadata::write_edited(basic, topic.as_slice(), &mut out);
    out
}
