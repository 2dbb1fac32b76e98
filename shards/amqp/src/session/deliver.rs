//! Writes messages for the client, as `basic.deliver` or `basic.get-ok`.

use trifurca_model::{Delivery, Lease, Message, Settlement};

use super::Shared;
use super::agenda::{Action, Agenda};
use super::channel::Channel;
use super::consume::{Acks, Consumer};
use super::unacked::Origin;
use crate::address::Address;
use crate::codec::{self, Method};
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
            exchange: address.exchange.name(),
            routing_key: address.key,
        }
        .write(self.number, out);
        self.write_content(&delivery.message, address, frame_max, out);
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
        redelivered: bool,
        message_count: u32,
        shared: &mut Shared,
        out: &mut Vec<u8>,
    ) {
        let address = Address::of(message.topic, &mut shared.key);
        let (exchange, routing_key) = (address.exchange.name(), address.key);
        Method::BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count }
            .write(self.number, out);
        self.write_content(message, address, shared.terms.frame_max, out);
    }

    #[inline]
    fn write_content(
        &self,
        message: &Message<'_>,
        address: Address<'_>,
        frame_max: u32,
        out: &mut Vec<u8>,
    ) {
        let (bare, with_topic);
        let mut properties = message.metadata.bytes;
        if properties.is_empty() {
            bare = metadata::bare(message.guarantee);
            properties = &bare;
        }
        if !address.exact {
            let basic = codec::BasicProperties::decode(properties).unwrap_or_default();
            let topic = codec::Value::Text(message.topic.as_bytes());
            let mut edited = Vec::new();
            metadata::write_edited(
                basic,
                &[(trifurca_model::TOPIC_HEADER, Some(topic))],
                &mut edited,
            );
            with_topic = edited;
            properties = &with_topic;
        }
        codec::write_content(self.number, properties, message.body(), frame_max, out);
    }
}
