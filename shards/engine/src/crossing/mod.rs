//! Carrying a message's metadata from its publisher's protocol to its consumer's.

mod stored;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use memchr::memmem::Finder;
use trifurca_kafka::batch::Record;
use trifurca_model::{
    DELAY_HEADER, Dialect, Field, Guarantee, Message, Metadata, NULL_PAYLOAD_HEADER,
    PUBLISH_TO_HEADER, Properties, Topic, limits,
};

pub use self::stored::{
    Provenance, message_for, own_topic, partition_of, passes, push_record, replayed,
};

/// A message's metadata in the neutral form, whichever protocol published it.
pub fn properties<'a>(message: &Message<'a>) -> Properties<'a> {
    let Metadata { dialect, bytes } = message.metadata;
    match dialect {
        _ if bytes.is_empty() => Properties::default(),
        Dialect::Mqtt => trifurca_mqtt::metadata::decode(bytes),
        Dialect::Amqp => trifurca_amqp::metadata::decode(bytes),
        Dialect::Kafka => trifurca_kafka::metadata::decode(bytes),
    }
}

/// As [`properties`], with the headers that let a message come back from another protocol as it
/// left its own.
fn portable<'a>(message: &Message<'a>) -> Properties<'a> {
    let Metadata { dialect, bytes } = message.metadata;
    let mut properties = match dialect {
        Dialect::Amqp => trifurca_amqp::metadata::decode_with_types(bytes),
        Dialect::Mqtt | Dialect::Kafka => properties(message),
    };
    mark_if_null(message.payload, &mut properties);
    properties
}

fn mark_if_null(payload: Option<&[u8]>, properties: &mut Properties<'_>) {
    if payload.is_none() {
        properties.set_header(NULL_PAYLOAD_HEADER, &b"true"[..]);
    }
}

/// Writes metadata for a consumer of `dialect` over `out`.
fn encode(dialect: Dialect, properties: Properties<'_>, guarantee: Guarantee, out: &mut Vec<u8>) {
    out.clear();
    match dialect {
        Dialect::Mqtt => trifurca_mqtt::metadata::encode(properties, out),
        Dialect::Amqp => trifurca_amqp::metadata::encode(properties, guarantee, out),
        Dialect::Kafka => unreachable!("Kafka clients fetch; nothing is delivered to them"),
    }
}

/// The priority that a message's publisher gave it, or the lowest.
pub fn priority(message: &Message<'_>) -> u8 {
    match message.metadata.dialect {
        Dialect::Amqp => trifurca_amqp::metadata::priority(message.metadata.bytes).unwrap_or(0),
        _ => properties(message).number(Field::Priority).map_or(0, |it| it.min(255) as u8),
    }
}

/// How long a message asks to be held back. A value that is not a positive number asks for nothing.
#[inline]
pub fn delay_ms(message: &Message<'_>) -> u64 {
    static NAME: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(DELAY_HEADER));
    // Every protocol spells a header's name out, so few messages have to be decoded.
    let bytes = message.metadata.bytes;
    if bytes.len() < DELAY_HEADER.len() || NAME.find(bytes).is_none() {
        return 0;
    }
    let value = properties(message).take_header(DELAY_HEADER);
    let number = value.and_then(|text| std::str::from_utf8(&text).ok()?.parse::<f64>().ok());
    (number.unwrap_or(0.0) as u64).min(limits::WAIT_MS)
}

/// A Kafka record as a message on `topic`. Its metadata is written over `buffer`.
#[inline]
fn message_of<'a>(
    record: &Record<'a>,
    topic: Topic<'a>,
    guarantee: Guarantee,
    buffer: &'a mut Vec<u8>,
) -> Message<'a> {
    buffer.clear();
    record.write_metadata(buffer);
    with_metadata(record, topic, guarantee, buffer)
}

/// As [`message_of`], for a record that is published onward. No later stream is to be steered by
/// it, and only this once may it be retained.
#[inline]
pub fn copy_of<'a>(
    record: &Record<'a>,
    topic: Topic<'a>,
    guarantee: Guarantee,
    buffer: &'a mut Vec<u8>,
) -> Message<'a> {
    buffer.clear();
    record.write_metadata_without(PUBLISH_TO_HEADER, buffer);
    Message { retain: record.retains, ..with_metadata(record, topic, guarantee, buffer) }
}

#[inline]
fn with_metadata<'a>(
    record: &Record<'a>,
    topic: Topic<'a>,
    guarantee: Guarantee,
    buffer: &'a [u8],
) -> Message<'a> {
    let metadata = Metadata { dialect: Dialect::Kafka, bytes: buffer };
    Message {
        topic,
        metadata,
        payload: record.value,
        guarantee,
        expiry_ms: record_expiry_ms(buffer),
        retain: false,
    }
}

/// The expiry that a Kafka record asks for. Its protocol has no field for one, only a header.
#[inline]
fn record_expiry_ms(metadata: &[u8]) -> Option<u64> {
    static NAME: LazyLock<Finder<'_>> =
        LazyLock::new(|| Finder::new(Field::ExpiryMs.header_name()));
    NAME.find(metadata)?;
    trifurca_kafka::metadata::decode(metadata).number(Field::ExpiryMs)
}

/// Translates one message's metadata at most once per dialect, however many consumers get it.
#[derive(Debug, Default)]
pub struct Translator {
    mqtt: Translation,
    amqp: Translation,
}

#[derive(Debug, Default)]
struct Translation {
    bytes: Vec<u8>,
    is_current: bool,
}

impl Translator {
    /// Starts on `message`.
    #[inline]
    pub fn of<'a>(&'a mut self, message: Message<'a>) -> Translated<'a> {
        (self.mqtt.is_current, self.amqp.is_current) = (false, false);
        Translated { translator: self, message }
    }
}

/// A message that can be had in any consumer's dialect.
pub struct Translated<'a> {
    translator: &'a mut Translator,
    message: Message<'a>,
}

impl Translated<'_> {
    /// As it was published.
    pub fn size(&self) -> usize {
        self.message.size()
    }

    #[inline]
    pub fn to(&mut self, dialect: Dialect) -> Message<'_> {
        let message = self.message;
        if message.metadata.dialect == dialect || message.metadata.bytes.is_empty() {
            return message;
        }
        Message { metadata: Metadata { dialect, bytes: self.translate(dialect) }, ..message }
    }

    fn translate(&mut self, dialect: Dialect) -> &[u8] {
        let Translator { mqtt, amqp } = self.translator;
        let Translation { bytes, is_current } = if dialect == Dialect::Mqtt { mqtt } else { amqp };
        if !std::mem::replace(is_current, true) {
            encode(dialect, portable(&self.message), self.message.guarantee, bytes);
        }
        bytes
    }
}
