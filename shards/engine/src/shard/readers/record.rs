//! The message that a stream's record stands for.

use trifurca_amqp::codec::BasicProperties;
use trifurca_kafka::batch::Record;
use trifurca_model::{
    AMQP_PROPERTIES_HEADER, Dialect, FILTER_VALUE_HEADER, Field, Guarantee, Message, Metadata,
    RecordFilter, TOPIC_HEADER, Topic, dotted,
};

use crate::crossing;

/// Buffers for one record's metadata.
#[derive(Debug, Default)]
pub struct Buffers {
    stored: Vec<u8>,
    translated: Vec<u8>,
}

/// What a record's stream and batch say of how it got there.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub is_routed: bool,
    pub own_topic: &'a [u8],
    pub key_level: Option<u16>,
}

/// The topic of the records that are produced to the stream `name`.
pub fn own_topic(name: &str) -> Box<[u8]> {
    let mut buffer = Vec::new();
    let topic = dotted::key_to_topic(name.as_bytes(), &mut buffer);
    topic.expect("a stream's name spells a topic").as_bytes().into()
}

/// A record's topic. One that was produced has the stream's `own`, whatever its headers say.
pub fn topic_of<'a>(record: &Record<'a>, is_routed: bool, own: &'a [u8]) -> Topic<'a> {
    let named = is_routed.then(|| record.header(TOPIC_HEADER)?).flatten();
    named.and_then(|topic| Topic::parse(topic).ok()).unwrap_or(Topic::from_checked(own))
}

/// A record as a message for a consumer of `dialect`. One that was routed is given back as it was
/// published, without what the stream has added. It has no expiry, as only retention removes it.
pub fn message_for<'a>(
    dialect: Dialect,
    record: &Record<'a>,
    Origin { is_routed, own_topic, key_level }: Origin<'a>,
    Buffers { stored, translated }: &'a mut Buffers,
) -> Message<'a> {
    let (topic, guarantee) = (topic_of(record, is_routed, own_topic), Guarantee::AtLeastOnce);
    let message = |bytes| Message {
        topic,
        metadata: Metadata { dialect, bytes },
        payload: record.value,
        guarantee,
        expiry_ms: None,
    };
    if is_routed
        && dialect == Dialect::Amqp
        && let Some(Some(exact)) = record.header(AMQP_PROPERTIES_HEADER)
        && BasicProperties::decode(exact).is_ok()
    {
        return message(exact);
    }
    let mut properties =
        crossing::properties(&crossing::message_of(record, topic, guarantee, stored));
    if is_routed {
        properties.take_header(TOPIC_HEADER);
        properties.take_header(AMQP_PROPERTIES_HEADER);
        properties.take_if(Field::Key, |key| key == crossing::usual_key(topic, key_level));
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

/// Whether `filter` lets a record through.
pub fn passes(record: &Record<'_>, filter: &RecordFilter) -> bool {
    let value = record.header(FILTER_VALUE_HEADER).flatten();
    value.map_or(filter.matches_unfiltered, |value| filter.values.contains(value))
}
