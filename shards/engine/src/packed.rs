//! A message as one run of bytes: the same in the journal and on the mesh, so that a queue sends
//! what it has stored with one copy.

use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{Dialect, Guarantee, Message, Metadata, Topic};

const DIALECT_MASK: u8 = 0b11;
const GUARANTEE_SHIFT: u8 = 2;
const NULL_PAYLOAD: u8 = 1 << 4;
const EXPIRES: u8 = 1 << 5;
const RETAIN: u8 = 1 << 6;

/// The flags, and the lengths of the topic and the metadata.
const HEAD_BYTES: usize = 7;

/// How much [`pack`] appends.
#[inline]
pub fn size(message: &Message<'_>) -> usize {
    let expiry_bytes = if message.expiry_ms.is_some() { size_of::<u64>() } else { 0 };
    HEAD_BYTES + expiry_bytes + message.size()
}

/// Appends `message` to `out`. Its payload runs to the end, so it carries no length of its own.
#[inline]
pub fn pack(message: &Message<'_>, out: &mut Vec<u8>) {
    let dialect = match message.metadata.dialect {
        Dialect::Mqtt => 0,
        Dialect::Amqp => 1,
        Dialect::Kafka => 2,
    };
    let guarantee = match message.guarantee {
        Guarantee::Transient => 0,
        Guarantee::AtMostOnce => 1,
        Guarantee::AtLeastOnce => 2,
        Guarantee::ExactlyOnce => 3,
    };
    let null = if message.payload.is_none() { NULL_PAYLOAD } else { 0 };
    let expires = if message.expiry_ms.is_some() { EXPIRES } else { 0 };
    let retain = if message.retain { RETAIN } else { 0 };
    let (topic, metadata) = (message.topic.as_bytes(), message.metadata.bytes);

    let mut head = [dialect | guarantee << GUARANTEE_SHIFT | null | expires | retain; HEAD_BYTES];
    head[1..3].copy_from_slice(&(topic.len() as u16).to_be_bytes());
    head[3..].copy_from_slice(&(metadata.len() as u32).to_be_bytes());
    out.extend_from_slice(&head);
    if let Some(expiry_ms) = message.expiry_ms {
        out.extend_from_slice(&expiry_ms.to_be_bytes());
    }
    out.extend_from_slice(topic);
    out.extend_from_slice(metadata);
    out.extend_from_slice(message.body());
}

/// Reads what [`pack`] wrote.
#[inline]
pub fn unpack(bytes: &[u8]) -> Result<Message<'_>, Truncated> {
    let mut reader = Reader::new(bytes);
    let (flags, topic_len, metadata_len) = (reader.u8()?, reader.u16()?, reader.u32()?);
    let dialect = match flags & DIALECT_MASK {
        0 => Dialect::Mqtt,
        1 => Dialect::Amqp,
        _ => Dialect::Kafka,
    };
    let guarantee = match flags >> GUARANTEE_SHIFT & 0b11 {
        0 => Guarantee::Transient,
        1 => Guarantee::AtMostOnce,
        2 => Guarantee::AtLeastOnce,
        _ => Guarantee::ExactlyOnce,
    };
    let expiry_ms = if flags & EXPIRES == 0 { None } else { Some(reader.u64()?) };
    let topic = Topic::from_checked(reader.take(topic_len.into())?);
    let metadata = Metadata { dialect, bytes: reader.take(metadata_len as usize)? };
    let payload = (flags & NULL_PAYLOAD == 0).then_some(reader.rest());
    Ok(Message { topic, metadata, payload, guarantee, expiry_ms, retain: flags & RETAIN != 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_survives_packing() {
        for (dialect, guarantee, payload, expiry_ms, retain) in [
            (Dialect::Mqtt, Guarantee::AtMostOnce, Some(&b"payload"[..]), None, false),
            (Dialect::Mqtt, Guarantee::ExactlyOnce, Some(b"x"), None, true),
            (Dialect::Amqp, Guarantee::Transient, Some(b""), Some(0), false),
            (Dialect::Kafka, Guarantee::AtLeastOnce, None, Some(u64::MAX), true),
        ] {
            let (topic, metadata) =
                (Topic::from_checked(b"a/b"), Metadata { dialect, bytes: b"meta" });
            let message = Message { topic, metadata, payload, guarantee, expiry_ms, retain };
            let mut bytes = Vec::new();
            pack(&message, &mut bytes);
            assert_eq!((unpack(&bytes), bytes.len()), (Ok(message), size(&message)));
        }
    }
}
