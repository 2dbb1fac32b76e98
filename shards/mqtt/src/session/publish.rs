//! Messages in both directions. Nothing here allocates, but for an error, a redelivery or a
//! stream's record.
//!
//! The path is inlined by force: passing a command or a packet through memory stalls on store
//! forwarding, which costs more than reading the packet does.

use trifurca_model::{
    Command, ConsumerId, DELIVERY_COUNT_HEADER, Delivery, Dialect, Field, Guarantee, Message,
    Metadata, Receipt, RecordPlace, Settlement, Topic, TopicError, limits,
};

use super::Session;
use crate::codec::ack::PubAck;
use crate::codec::frame::{self, Frame};
use crate::codec::property::{self, Id, Place, Property, Value};
use crate::codec::publish::Publish;
use crate::codec::{Error, QoS, Reason, Version, quote};
use crate::terms::{STREAM_OFFSET, STREAM_PARTITION};

/// Reads a client's PUBLISH. Its receipt is its packet identifier.
#[inline(always)]
pub fn read(version: Version, frame: Frame<'_>) -> Result<Command<'_>, Error> {
    let packet = Publish::read(version, frame)?;
    check_supported("a PUBLISH", packet.qos, packet.retain)?;
    Ok(Command::Publish {
        message: message(packet.topic, packet.qos, packet.properties, packet.payload)?,
        receipt: (packet.qos != QoS::AtMostOnce).then_some(Receipt(packet.packet_id.into())),
    })
}

/// Refuses the options of a message that CONNACK announces as unavailable.
#[inline]
pub fn check_supported(what: &str, qos: QoS, retain: bool) -> Result<(), Error> {
    if qos == QoS::ExactlyOnce {
        let text = format!("{what} at QoS 2 is not supported; use QoS 0 or 1");
        Err(Error::new(Reason::QOS_NOT_SUPPORTED, text))
    } else if retain {
        let text = format!("{what} with the retain flag is not supported");
        Err(Error::new(Reason::RETAIN_NOT_SUPPORTED, text))
    } else {
        Ok(())
    }
}

/// Checks the parts of a PUBLISH or a will. Nothing checks them again.
#[inline(always)]
pub fn message<'a>(
    topic: &'a [u8],
    qos: QoS,
    properties: &'a [u8],
    payload: &'a [u8],
) -> Result<Message<'a>, Error> {
    // Ahead of the topic, which an alias leaves empty.
    let expiry_ms = if properties.is_empty() { None } else { check_properties(properties)? };
    let size = properties.len() + payload.len();
    if size > limits::MESSAGE_BYTES {
        return Err(too_large(size));
    }
    Ok(Message {
        topic: Topic::parse(topic).map_err(|error| bad_topic(topic, error))?,
        metadata: Metadata { dialect: Dialect::Mqtt, bytes: properties },
        payload: Some(payload),
        guarantee: match qos {
            QoS::AtMostOnce => Guarantee::AtMostOnce,
            QoS::AtLeastOnce | QoS::ExactlyOnce => Guarantee::AtLeastOnce,
        },
        expiry_ms,
        retain: false,
    })
}

/// Returns the message's expiry in milliseconds, from MQTT's own property or the reserved header.
fn check_properties(bytes: &[u8]) -> Result<Option<u64>, Error> {
    let (mut expiry_ms, mut header_ms) = (None, None);
    for property in property::read(bytes, Place::PUBLISH) {
        let Property { id, value, .. } = property?;
        match (id, value) {
            (Id::MessageExpiry, Value::Number(s)) => expiry_ms = Some(u64::from(s) * 1000),
            (_, Value::Pair(name, ms)) if name == Field::ExpiryMs.header_name() => {
                header_ms = header_ms.or(ms.parse().ok());
            }
            (Id::TopicAlias, _) => {
                let text = "topic aliases are not supported";
                return Err(Error::new(Reason::TOPIC_ALIAS_INVALID, text));
            }
            (Id::SubscriptionIdentifier, _) => {
                return Err(Error::protocol("a client may not publish a subscription identifier"));
            }
            _ => {}
        }
    }
    Ok(expiry_ms.or(header_ms))
}

#[cold]
fn too_large(size: usize) -> Error {
    let text = format!("a message of {size} bytes is over the limit of {}", limits::MESSAGE_BYTES);
    Error::new(Reason::PACKET_TOO_LARGE, text)
}

#[cold]
fn bad_topic(topic: &[u8], error: TopicError) -> Error {
    let reason = match error {
        TopicError::NotText => Reason::MALFORMED_PACKET,
        TopicError::Empty => Reason::PROTOCOL_ERROR,
        _ => Reason::TOPIC_NAME_INVALID,
    };
    Error::new(reason, format!("cannot publish to {}: {error}", quote(topic)))
}

impl Session {
    #[inline(always)]
    pub(super) fn on_puback(
        &mut self,
        frame: Frame<'_>,
    ) -> Result<Option<Command<'static>>, Error> {
        let ack = PubAck::read(self.peer.version, frame.body)?;
        Ok(self.in_flight.remove(ack.packet_id).map(|lease| {
            let is_refused = ack.reason.is_error();
            Command::Settle(lease, if is_refused { Settlement::Reject } else { Settlement::Ack })
        }))
    }

    /// Tells a publisher that a full queue has refused its message. A 3.1.1 PUBACK would say the
    /// opposite, so there it is an error.
    #[cold]
    pub(super) fn put_rejection(&self, packet_id: u16, out: &mut Vec<u8>) -> Result<(), Error> {
        const TEXT: &str = "a queue that is full has refused the message";
        if self.peer.version == Version::V311 {
            return Err(Error::new(Reason::QUOTA_EXCEEDED, TEXT));
        }
        let [high, low] = packet_id.to_be_bytes();
        let text = self.peer.problem_information.then_some(TEXT);
        let head = [high, low, Reason::QUOTA_EXCEEDED.0];
        self.peer.put_explained(frame::PUBACK, &head, text, &[], out)
    }

    #[inline(always)]
    pub(super) fn put_delivery(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        if delivery.delivery_count > 0 && delivery.consumer != ConsumerId::SESSION {
            return self.put_counted(delivery, out);
        }
        self.put_publish(delivery, out)
    }

    /// Writes a named queue's redelivery with its count, unless only that makes it too large.
    #[cold]
    fn put_counted(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        let count = delivery.delivery_count.to_string();
        self.put_annotated(delivery, &[(DELIVERY_COUNT_HEADER, &count)], out)
            || self.put_publish(delivery, out)
    }

    /// Writes a stream's record with its place, for which 3.1.1 has no room.
    pub(super) fn put_record(
        &mut self,
        delivery: &Delivery<'_>,
        place: RecordPlace,
        out: &mut Vec<u8>,
    ) -> bool {
        if self.peer.version == Version::V311 {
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
        let Delivery { message, lease, .. } = delivery;
        let version = self.peer.version;
        let mut packet = Publish {
            topic: message.topic.as_bytes(),
            qos: if lease.is_some() { QoS::AtLeastOnce } else { QoS::AtMostOnce },
            dup: lease.is_some() && delivery.delivery_count > 0,
            properties: if version == Version::V5 { message.metadata.bytes } else { &[] },
            payload: message.body(),
            ..Publish::default()
        };
        if packet.size(version) > self.peer.max_packet_bytes as usize {
            return false;
        }
        if let Some(lease) = lease {
            packet.packet_id = self.in_flight.insert(*lease);
        }
        // A connection that is ending keeps the lease unsent, so that the message is not lost.
        if self.is_connected() {
            packet.put(version, out);
            if delivery.age_ms >= 1000 && !packet.properties.is_empty() {
                let end = out.len() - packet.payload.len();
                reduce_expiry(&mut out[end - packet.properties.len()..end], delivery.age_ms);
            }
        }
        true
    }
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
