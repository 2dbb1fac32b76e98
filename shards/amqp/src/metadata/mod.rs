//! Translates AMQP's basic properties to and from the form that all protocols share.

mod headers;

use trifurca_model::{Field, Guarantee, Properties, TOPIC_HEADER, Topic};

use crate::codec::{BasicProperties, PERSISTENT, SHORT_STRING_BYTES, TRANSIENT, Table, Value};
pub use headers::LONG_NAMES_HEADER;

/// Reads property flags and a property list. Bytes that are not valid give no properties.
///
/// The delivery mode is left out, since a message's [`Guarantee`] carries it, and so is the
/// obsolete cluster id.
pub fn decode(bytes: &[u8]) -> Properties<'_> {
    let basic = BasicProperties::decode(bytes).unwrap_or_default();
    let table = basic.headers.unwrap_or_default();
    let mut properties = Properties::default();
    for (field, text) in [
        (Field::ContentType, basic.content_type),
        (Field::ContentEncoding, basic.content_encoding),
        (Field::CorrelationId, basic.correlation_id),
        (Field::ExpiryMs, basic.expiration),
        (Field::MessageId, basic.message_id),
        (Field::Type, basic.message_type),
        (Field::UserId, basic.user_id),
        (Field::AppId, basic.app_id),
    ] {
        if let Some(text) = text {
            properties.set(field, text);
        }
    }
    if let Some(priority) = basic.priority {
        properties.set_number(Field::Priority, priority.into());
    }
    if let Some(queue) = basic.reply_to {
        let mut topic = Vec::new();
        Topic::of_queue(queue, &mut topic);
        properties.set(Field::ReplyTo, topic);
    }
    // A reserved header that only adds the milliseconds is left to fill the field.
    if let Some(seconds) = basic.timestamp
        && exact_timestamp_ms(table).is_none_or(|ms| ms / 1000 != seconds)
    {
        properties.set(Field::TimestampMs, (u128::from(seconds) * 1000).to_string().into_bytes());
    }
    headers::decode(table, &mut properties);
    properties
}

fn exact_timestamp_ms(table: Table<'_>) -> Option<u64> {
    match table.get(Field::TimestampMs.header_name())? {
        Value::Text(text) => std::str::from_utf8(text).ok()?.parse().ok(),
        Value::Integer(ms) => ms.try_into().ok(),
        _ => None,
    }
}

/// Appends property flags and a property list.
///
/// A text property takes its AMQP field if it is UTF-8 of at most 255 bytes, since many clients
/// fail on anything else there; otherwise it becomes a reserved header.
pub fn encode(mut properties: Properties<'_>, guarantee: Guarantee, out: &mut Vec<u8>) {
    let [content_type, content_encoding, correlation_id, message_id, message_type, user_id, app_id] =
        [
            Field::ContentType,
            Field::ContentEncoding,
            Field::CorrelationId,
            Field::MessageId,
            Field::Type,
            Field::UserId,
            Field::AppId,
        ]
        .map(|field| properties.take_if(field, is_short_text));
    let reply_to = properties
        .take_if(Field::ReplyTo, |topic| is_short_text(&reply_address(topic)))
        .map(|topic| reply_address(&topic));
    let expiration = properties.take_number::<u64>(Field::ExpiryMs).map(|ms| ms.to_string());
    let priority = properties.take_number(Field::Priority);
    let timestamp_ms = properties.number(Field::TimestampMs);
    properties.take_if(Field::TimestampMs, |_| timestamp_ms.is_some_and(|ms| ms % 1000 == 0));

    let mut entries = Vec::new();
    headers::encode(&properties.into_headers(), &mut entries);
    BasicProperties {
        content_type: content_type.as_deref(),
        content_encoding: content_encoding.as_deref(),
        headers: (!entries.is_empty()).then(|| Table::from_written(&entries)),
        delivery_mode: Some(delivery_mode(guarantee)),
        priority,
        correlation_id: correlation_id.as_deref(),
        reply_to: reply_to.as_deref(),
        expiration: expiration.as_deref().map(str::as_bytes),
        message_id: message_id.as_deref(),
        timestamp: timestamp_ms.map(|ms| ms / 1000),
        message_type: message_type.as_deref(),
        user_id: user_id.as_deref(),
        app_id: app_id.as_deref(),
        cluster_id: None,
    }
    .write(out);
}

fn is_short_text(bytes: &[u8]) -> bool {
    bytes.len() <= SHORT_STRING_BYTES && std::str::from_utf8(bytes).is_ok()
}

/// The queue that a reply topic sends to, or else the topic as it is.
fn reply_address(topic: &[u8]) -> Vec<u8> {
    let queue = Topic::parse(topic).ok().and_then(Topic::queue_name);
    queue.map_or_else(|| topic.to_vec(), Into::into)
}

fn delivery_mode(guarantee: Guarantee) -> u8 {
    if guarantee == Guarantee::AtLeastOnce { PERSISTENT } else { TRANSIENT }
}

/// The encoded properties of a message that has none of its own: only its delivery mode.
#[inline]
pub(crate) fn bare(guarantee: Guarantee) -> [u8; 3] {
    [0x10, 0, delivery_mode(guarantee)]
}

/// Encoded properties with [`TOPIC_HEADER`] set to `topic`, and all else kept.
pub(crate) fn with_topic_header(bytes: &[u8], topic: Topic<'_>) -> Vec<u8> {
    let basic = BasicProperties::decode(bytes).unwrap_or_default();
    let name = TOPIC_HEADER.as_bytes();
    let others = basic.headers.unwrap_or_default().entries().filter(|(key, _)| *key != name);
    let (mut entries, mut out) = (Vec::new(), Vec::new());
    let table = Table::build(others.chain([(name, Value::Text(topic.as_bytes()))]), &mut entries);
    BasicProperties { headers: Some(table), ..basic }.write(&mut out);
    out
}
