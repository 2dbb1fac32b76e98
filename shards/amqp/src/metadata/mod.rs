//! A message's basic properties: their translation to and from the form that all protocols share,
//! and what routing and dead-lettering read and write in them.
//!
//! Every function here takes property flags and a property list. Empty or invalid bytes are none.

pub mod death;
mod headers;
pub(crate) mod matching;

use trifurca_model::{Field, Guarantee, Properties, Topic, limits};

use crate::codec::{
    self, BasicProperties, PERSISTENT, SHORT_STRING_BYTES, TRANSIENT, Table, Value,
};
pub use headers::LONG_NAMES_HEADER;
pub use matching::headers_match;

/// The header with further routing keys, which consumers see.
pub(crate) const CC_HEADER: &str = "CC";

/// The header with further routing keys that consumers do not see.
pub(crate) const BCC_HEADER: &str = "BCC";

/// A message's priority.
#[inline]
pub fn priority(bytes: &[u8]) -> Option<u8> {
    codec::read_priority(bytes).ok()?
}

/// Whether a header is anything but a string, and so would lose its type in another protocol.
pub fn has_typed_headers(bytes: &[u8]) -> bool {
    let table = BasicProperties::decode(bytes).unwrap_or_default().headers.unwrap_or_default();
    table.entries().any(|(_, value)| !matches!(value, Value::Text(_)))
}

/// The routing keys in a header such as [`CC_HEADER`]. As in RabbitMQ, only strings count.
pub(crate) fn copy_keys(header: Option<Value<'_>>) -> impl Iterator<Item = &[u8]> {
    let keys = if let Some(Value::Array(keys)) = header { keys } else { Default::default() };
    keys.values().filter_map(|key| if let Value::Text(key) = key { Some(key) } else { None })
}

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
    // A consumer may publish these properties again, and a longer expiration would be refused.
    let expiry_ms = properties.take_number::<u64>(Field::ExpiryMs);
    let expiration = expiry_ms.map(|ms| ms.min(limits::WAIT_MS).to_string());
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
    if guarantee.is_assured() { PERSISTENT } else { TRANSIENT }
}

/// The encoded properties of a message that has none of its own: only its delivery mode.
#[inline]
pub(crate) fn bare(guarantee: Guarantee) -> [u8; 3] {
    [0x10, 0, delivery_mode(guarantee)]
}

/// Appends `basic` with each header in `changes` replaced, or removed if it has no value. The
/// other headers stay as they were encoded.
pub(crate) fn write_edited(
    basic: BasicProperties<'_>,
    changes: &[(&str, Option<Value<'_>>)],
    out: &mut Vec<u8>,
) {
    let mut entries = Vec::new();
    let is_unchanged = |name: &[u8]| changes.iter().all(|(changed, _)| changed.as_bytes() != name);
    basic.headers.unwrap_or_default().copy_entries(is_unchanged, &mut entries);
    for (name, value) in changes {
        if let Some(value) = value {
            value.write_named(name.as_bytes(), &mut entries);
        }
    }
    BasicProperties { headers: Some(Table::from_written(&entries)), ..basic }.write(out);
}
