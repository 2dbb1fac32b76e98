//! Deliveries, and the client's answers to them. The usual one allocates nothing, and is inlined
//! by force as a publish is.

use trifurca_model::{
    Command, ConsumerId, DELIVERY_COUNT_HEADER, Delivery, Guarantee, RecordPlace, Settlement,
};

use super::Session;
use super::in_flight::Awaited;
use crate::codec::ack::{self, PubAck};
use crate::codec::frame::{self, Frame};
use crate::codec::property::{self, Id, Place, Property, Value};
use crate::codec::publish::Publish;
use crate::codec::{Error, QoS, Reason, Version};
use crate::terms::{STREAM_OFFSET, STREAM_PARTITION};

impl Session {
    /// Takes a PUBACK, PUBREC or PUBCOMP.
    #[inline(always)]
    pub(super) fn on_answer(
        &mut self,
        frame: Frame<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Command<'static>>, Error> {
        let version = self.peer.version;
        let PubAck { packet_id, reason, .. } = PubAck::read(version, frame)?;
        let Some((lease, awaited)) = self.in_flight.get(packet_id) else {
            // In a resumed session it may be for a message that is about to be sent again. A PUBREL
            // would have the client take that for a new one.
            if frame.kind == frame::PUBREC && !reason.is_error() && !self.is_resumed {
                ack::put(version, frame::PUBREL, packet_id, Reason::PACKET_ID_NOT_FOUND, out);
            }
            return Ok(None);
        };
        let settlement = match (frame.kind, *awaited) {
            (frame::PUBACK, Awaited::PubAck) | (frame::PUBREC, Awaited::PubRec)
                if reason.is_error() =>
            {
                Settlement::Reject
            }
            (frame::PUBACK, Awaited::PubAck) | (frame::PUBCOMP, Awaited::PubComp) => {
                Settlement::Ack
            }
            (frame::PUBREC, Awaited::PubRec | Awaited::PubComp) => {
                *awaited = Awaited::PubComp;
                ack::put(version, frame::PUBREL, packet_id, Reason::SUCCESS, out);
                return Ok(Some(Command::Received(lease)));
            }
            _ => return Err(out_of_turn(frame.kind, packet_id)),
        };
        self.in_flight.remove(packet_id);
        Ok(Some(Command::Settle(lease, settlement)))
    }

    #[inline(always)]
    pub(super) fn put_delivery(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        if delivery.delivery_count > 0 {
            return self.put_again(delivery, out);
        }
        self.put_publish(delivery, out)
    }

    #[cold]
    fn put_again(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        if delivery.consumer != ConsumerId::SESSION {
            // With its count, unless only that makes it too large.
            let count = delivery.delivery_count.to_string();
            return self.put_annotated(delivery, &[(DELIVERY_COUNT_HEADER, &count)], out)
                || self.put_publish(delivery, out);
        }
        let Some(lease) = delivery.lease.filter(|_| delivery.delivery_count == Delivery::RECEIVED)
        else {
            return self.put_publish(delivery, out);
        };
        let packet_id = self.in_flight.insert(lease, Awaited::PubComp);
        if self.is_connected() {
            ack::put(self.peer.version, frame::PUBREL, packet_id, Reason::SUCCESS, out);
        }
        true
    }

    /// Writes a stream's record with its place, for which only MQTT 5 has room.
    pub(super) fn put_record(
        &mut self,
        delivery: &Delivery<'_>,
        place: RecordPlace,
        out: &mut Vec<u8>,
    ) -> bool {
        if self.peer.version < Version::V5 {
            return self.put_publish(delivery, out);
        }
        let (offset, partition) = (place.offset.to_string(), place.partition.to_string());
        self.put_annotated(
            delivery,
            &[(STREAM_OFFSET, &offset), (STREAM_PARTITION, &partition)],
            out,
        )
    }

    /// Writes a message with the user properties in `added`, in place of its own of those names.
    fn put_annotated(
        &mut self,
        delivery: &Delivery<'_>,
        added: &[(&str, &str)],
        out: &mut Vec<u8>,
    ) -> bool {
        let published = delivery.message.metadata.bytes;
        let mut properties = Vec::with_capacity(published.len() + 64);
        for Property { value, span, .. } in property::read(published, Place::PUBLISH).flatten() {
            if !matches!(value, Value::Pair(name, _) if added.iter().any(|it| it.0 == name)) {
                properties.extend_from_slice(&published[span]);
            }
        }
        added.iter().for_each(|(name, value)| property::put_user(name, value, &mut properties));
        let mut annotated = *delivery;
        annotated.message.metadata.bytes = &properties;
        self.put_publish(&annotated, out)
    }

    #[inline(always)]
    fn put_publish(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        let Delivery { consumer, message, lease, .. } = delivery;
        let is_exact =
            *consumer == ConsumerId::SESSION && message.guarantee == Guarantee::ExactlyOnce;
        let packet = Publish {
            topic: message.topic.as_bytes(),
            qos: match lease {
                None => QoS::AtMostOnce,
                Some(_) if is_exact => QoS::ExactlyOnce,
                Some(_) => QoS::AtLeastOnce,
            },
            packet_id: 0,
            dup: lease.is_some() && delivery.delivery_count > 0,
            retain: message.retain,
            properties: if self.peer.version == Version::V5 { message.metadata.bytes } else { &[] },
            payload: message.body(),
        };
        (self.peer.alias_maximum > 0 && self.put_aliased(&packet, delivery, out))
            || self.put_packet(packet, delivery, out)
    }

    /// Writes `packet` with an alias, if its topic can have one and it fits that way.
    #[inline(never)]
    fn put_aliased(&mut self, packet: &Publish<'_>, it: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        let aliases = self.aliases.get_or_insert_default();
        let Some(alias) = aliases.propose(packet.topic, self.peer.alias_maximum) else {
            return false;
        };
        let mut properties = Vec::with_capacity(packet.properties.len() + 3);
        properties.extend_from_slice(packet.properties);
        property::put_u16(Id::TopicAlias, alias.number, &mut properties);
        let topic = if alias.is_known { &[] } else { packet.topic };
        let is_written =
            self.put_packet(Publish { topic, properties: &properties, ..*packet }, it, out);
        if is_written && self.is_connected() {
            self.aliases.get_or_insert_default().confirm(packet.topic, alias);
        }
        is_written
    }

    #[inline(always)]
    fn put_packet(
        &mut self,
        mut packet: Publish<'_>,
        it: &Delivery<'_>,
        out: &mut Vec<u8>,
    ) -> bool {
        let version = self.peer.version;
        if packet.size(version) > self.peer.max_packet_bytes as usize {
            return false;
        }
        if let Some(lease) = it.lease {
            let is_exact = packet.qos == QoS::ExactlyOnce;
            let awaited = if is_exact { Awaited::PubRec } else { Awaited::PubAck };
            packet.packet_id = self.in_flight.insert(lease, awaited);
        }
        // A connection that is ending keeps the lease unsent, so that the message is not lost.
        if self.is_connected() {
            packet.put(version, out);
            if it.age_ms >= 1000 && !packet.properties.is_empty() {
                let end = out.len() - packet.payload.len();
                reduce_expiry(&mut out[end - packet.properties.len()..end], it.age_ms);
            }
        }
        true
    }
}

#[cold]
fn out_of_turn(kind: u8, packet_id: u16) -> Error {
    let name = frame::name(kind);
    Error::protocol(format!("{name} is not the answer that packet {packet_id} waits for"))
}

/// Takes the whole seconds that a message has waited off its expiry interval, if it has one.
fn reduce_expiry(properties: &mut [u8], age_ms: u64) {
    let expiry = property::read(properties, Place::PUBLISH)
        .flatten()
        .find(|property| property.id == Id::MessageExpiry);
    if let Some(Property { value: Value::Number(interval_s), span, .. }) = expiry {
        let left_s = u64::from(interval_s).saturating_sub(age_ms / 1000) as u32;
        properties[span][1..].copy_from_slice(&left_s.to_be_bytes());
    }
}
