//! A message as a stream's record, and the message that a record stands for.

use trifurca_kafka::batch::{self, Builder, Marks, Record};
use trifurca_model::{
    Dialect, FILTER_VALUE_HEADER, Field, Guarantee, Header, Message, Metadata, NULL_PAYLOAD_HEADER,
    Properties, RecordFilter, TOPIC_HEADER, Topic, dotted, is_true,
};

use super::{encode, mark_if_null, message_of, portable, properties};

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
        let marks = Marks { is_stamped: true, has_checked_user: false };
        return builder.push_marked(
            marks,
            published_at_ms,
            (Some(usual), message.payload),
            &[header],
        );
    }
    let (mut properties, payload) = parts_of(message);
    let (key, timestamp_ms) =
        (properties.take_if(Field::Key, |_| true), properties.take_number(Field::TimestampMs));
    properties.set_header(TOPIC_HEADER, topic);
    let (key, headers) = (Some(key.as_deref().unwrap_or(usual)), properties.into_headers());
    let Metadata { dialect, bytes } = message.metadata;
    let marks = Marks {
        is_stamped: timestamp_ms.is_none(),
        has_checked_user: dialect == Dialect::Amqp && trifurca_amqp::metadata::has_user(bytes),
    };
    builder.push_marked(marks, timestamp_ms.unwrap_or(published_at_ms), (key, payload), &headers);
}

/// The metadata and the value of a message's record, which can say by itself that it is null.
fn parts_of<'a>(message: &Message<'a>) -> (Properties<'a>, Option<&'a [u8]>) {
    if message.metadata.dialect == Dialect::Kafka {
        return (properties(message), message.payload);
    }
    let mut properties = portable(message);
    if message.body().is_empty() && properties.header(NULL_PAYLOAD_HEADER).is_some_and(is_true) {
        properties.take_header(NULL_PAYLOAD_HEADER);
        return (properties, None);
    }
    (properties, message.payload)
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
/// Its metadata is written over `buffer`.
pub fn message_for<'a>(
    dialect: Dialect,
    record: &Record<'a>,
    Provenance { is_routed, own_topic, key_level }: Provenance<'a>,
    buffer: &'a mut Vec<u8>,
) -> Message<'a> {
    let (topic, guarantee) = (topic_of(record, is_routed, own_topic), Guarantee::AtLeastOnce);
    let marks = if is_routed { record.marks() } else { Marks::default() };
    let mut properties = Properties::default();
    if let Ok(timestamp_ms) = record.timestamp_ms.try_into()
        && !marks.is_stamped
    {
        properties.set_number(Field::TimestampMs, timestamp_ms);
    }
    if let Some(key) = record.key
        && !(is_routed && key == usual_key(topic, key_level))
    {
        properties.set(Field::Key, key);
    }
    record.headers().for_each(|header| properties.push_header(header));
    if is_routed {
        properties.take_header(TOPIC_HEADER);
    }
    mark_if_null(record.value, &mut properties);
    if dialect == Dialect::Amqp && marks.has_checked_user {
        buffer.clear();
        trifurca_amqp::metadata::encode_with_user(properties, guarantee, buffer);
    } else {
        encode(dialect, properties, guarantee, buffer);
    }
    let metadata = Metadata { dialect, bytes: buffer };
    Message { topic, metadata, payload: record.value, guarantee, expiry_ms: None, retain: false }
}

/// A record as a message for a queue, whose consumers may speak any protocol.
pub fn replayed<'a>(
    record: &Record<'a>,
    (is_routed, own_topic): (bool, &'a [u8]),
    buffer: &'a mut Vec<u8>,
) -> Message<'a> {
    message_of(record, topic_of(record, is_routed, own_topic), Guarantee::AtLeastOnce, buffer)
}

/// Whether `filter` lets a record through.
pub fn passes(record: &Record<'_>, filter: &RecordFilter) -> bool {
    let value = record.header(FILTER_VALUE_HEADER).flatten();
    value.map_or(filter.matches_unfiltered, |value| filter.values.contains(value))
}
