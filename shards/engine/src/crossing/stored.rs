//! A message as a stream's record, and the message that a record stands for.

use trifurca_amqp::codec::BasicProperties;
use trifurca_kafka::batch::{self, Builder, Record};
use trifurca_model::{
    AMQP_PROPERTIES_HEADER, Dialect, FILTER_VALUE_HEADER, Field, Guarantee, Header, Message,
    Metadata, RecordFilter, TOPIC_HEADER, Topic, dotted,
};

use super::{message_of, properties};

/// Buffers for one record's metadata.
#[derive(Debug, Default)]
pub struct Buffers {
    stored: Vec<u8>,
    translated: Vec<u8>,
}

/// What a record's stream and batch say of how it got there.
#[derive(Clone, Copy, Debug)]
pub struct Provenance<'a> {
    pub is_routed: bool,
    pub own_topic: &'a [u8],
    pub key_level: Option<u16>,
}

/// The partition for a routed message: by its publisher's key, or else by its [`usual_key`].
pub fn partition_of(message: &Message<'_>, key_level: Option<u16>, partitions: u32) -> u32 {
    if partitions == 1 {
        return 0;
    }
    let usual = usual_key(message.topic, key_level);
    if message.metadata.bytes.is_empty() {
        return batch::partition_for_key(usual, partitions);
    }
    batch::partition_for_key(properties(message).get(Field::Key).unwrap_or(usual), partitions)
}

/// The key of a routed message that has none of its own: the level that its stream names, if the
/// topic has that many, or else the whole topic.
#[inline]
fn usual_key(topic: Topic<'_>, key_level: Option<u16>) -> &[u8] {
    let level = key_level.and_then(|level| topic.levels().nth(usize::from(level) - 1));
    level.unwrap_or(topic.as_bytes())
}

/// Adds a routed message to a stream's record batch.
pub fn push_record(
    builder: &mut Builder,
    message: &Message<'_>,
    key_level: Option<u16>,
    published_at_ms: i64,
) {
    let (topic, usual) = (message.topic.as_bytes(), usual_key(message.topic, key_level));
    if message.metadata.bytes.is_empty() {
        let header = Header { name: TOPIC_HEADER.as_bytes().into(), value: Some(topic.into()) };
        return builder.push_stamped(published_at_ms, Some(usual), message.payload, &[header]);
    }
    let mut properties = properties(message);
    let (key, timestamp_ms) =
        (properties.take_if(Field::Key, |_| true), properties.take_number(Field::TimestampMs));
    // Kafka's headers have no types, so an AMQP reader is given these bytes instead.
    properties.take_header(AMQP_PROPERTIES_HEADER);
    let Metadata { dialect, bytes } = message.metadata;
    if dialect == Dialect::Amqp && trifurca_amqp::metadata::has_typed_headers(bytes) {
        let name = AMQP_PROPERTIES_HEADER.as_bytes().into();
        properties.push_header(Header { name, value: Some(bytes.into()) });
    }
    properties.set_topic_header(topic);
    let (key, headers) = (Some(key.as_deref().unwrap_or(usual)), properties.into_headers());
    match timestamp_ms {
        Some(timestamp_ms) => builder.push(timestamp_ms, key, message.payload, &headers),
        None => builder.push_stamped(published_at_ms, key, message.payload, &headers),
    }
}

/// The topic of the records that are produced to the stream `name`.
pub fn own_topic(name: &str) -> Box<[u8]> {
    let mut buffer = Vec::new();
    let topic = dotted::key_to_topic(name.as_bytes(), &mut buffer);
    topic.expect("a stream's name spells a topic").as_bytes().into()
}

/// A record's topic. One that was produced has the stream's `own`, whatever its headers say.
fn topic_of<'a>(record: &Record<'a>, is_routed: bool, own: &'a [u8]) -> Topic<'a> {
    let named = is_routed.then(|| record.header(TOPIC_HEADER)?).flatten();
    named.and_then(|topic| Topic::parse(topic).ok()).unwrap_or(Topic::from_checked(own))
}

/// A record as a message for a consumer of `dialect`. One that was routed is given back as it was
/// published, without what the stream has added. It has no expiry, as only retention removes it.
pub fn message_for<'a>(
    dialect: Dialect,
    record: &Record<'a>,
    Provenance { is_routed, own_topic, key_level }: Provenance<'a>,
    Buffers { stored, translated }: &'a mut Buffers,
) -> Message<'a> {
    let (topic, guarantee) = (topic_of(record, is_routed, own_topic), Guarantee::AtLeastOnce);
    let message = |bytes| Message {
        topic,
        metadata: Metadata { dialect, bytes },
        payload: record.value,
        guarantee,
        expiry_ms: None,
        retain: false,
    };
    if dialect == Dialect::Amqp
        && let Some(exact) = amqp_properties(record, is_routed)
    {
        return message(exact);
    }
    let mut properties = properties(&message_of(record, topic, guarantee, stored));
    if is_routed {
        properties.take_header(TOPIC_HEADER);
        properties.take_header(AMQP_PROPERTIES_HEADER);
        properties.take_if(Field::Key, |key| key == usual_key(topic, key_level));
        properties.take_if(Field::TimestampMs, |_| record.is_stamped());
    }
    translated.clear();
    match dialect {
        Dialect::Mqtt => trifurca_mqtt::metadata::encode(properties, translated),
        Dialect::Amqp => trifurca_amqp::metadata::encode(properties, guarantee, translated),
        Dialect::Kafka => unreachable!("Kafka clients fetch; nothing is delivered to them"),
    }
    message(translated)
}

/// A record as a message for a queue, whose consumers may speak any protocol.
pub fn replayed<'a>(
    record: &Record<'a>,
    (is_routed, own_topic): (bool, &'a [u8]),
    buffer: &'a mut Vec<u8>,
) -> Message<'a> {
    let topic = topic_of(record, is_routed, own_topic);
    let message = message_of(record, topic, Guarantee::AtLeastOnce, buffer);
    let exact = amqp_properties(record, is_routed);
    let exact = exact.map(|bytes| Metadata { dialect: Dialect::Amqp, bytes });
    Message { metadata: exact.unwrap_or(message.metadata), ..message }
}

/// What [`push_record`] has kept of an AMQP message. A producer's header of that name is its own.
fn amqp_properties<'a>(record: &Record<'a>, is_routed: bool) -> Option<&'a [u8]> {
    let exact = is_routed.then(|| record.header(AMQP_PROPERTIES_HEADER)?)??;
    BasicProperties::decode(exact).is_ok().then_some(exact)
}

/// Whether `filter` lets a record through.
pub fn passes(record: &Record<'_>, filter: &RecordFilter) -> bool {
    let value = record.header(FILTER_VALUE_HEADER).flatten();
    value.map_or(filter.matches_unfiltered, |value| filter.values.contains(value))
}
