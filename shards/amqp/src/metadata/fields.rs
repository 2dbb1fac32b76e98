//! Translates the basic properties other than the headers to and from the neutral fields.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use trifurca_model::{BASE64_PREFIX, Coarse, Field, Properties, Topic, exchange, limits};

use crate::codec::{BasicProperties, SHORT_STRING_BYTES};

const TIMESTAMP: Coarse =
    Coarse { field: Field::TimestampMs, unit_ms: 1000, round: |ms| ms / 1000 };

/// A consumer may publish its properties again, and a longer expiration would be refused.
const EXPIRATION: Coarse =
    Coarse { field: Field::ExpiryMs, unit_ms: 1, round: |ms| ms.min(limits::WAIT_MS.into()) };

/// The short string in which `basic` has a field, if it is one.
fn short_string<'a>(basic: &BasicProperties<'a>, field: Field) -> Option<&'a [u8]> {
    match field {
        Field::ContentType => basic.content_type,
        Field::ContentEncoding => basic.content_encoding,
        Field::CorrelationId => basic.correlation_id,
        Field::ReplyTo => basic.reply_to,
        Field::ExpiryMs => basic.expiration,
        Field::MessageId => basic.message_id,
        Field::Type => basic.message_type,
        Field::UserId => basic.user_id,
        Field::AppId => basic.app_id,
        Field::Priority | Field::TimestampMs | Field::Key => None,
    }
}

/// Whether `basic` has a property for `field`.
pub(super) fn is_set(basic: &BasicProperties<'_>, field: Field) -> bool {
    match field {
        Field::Priority => basic.priority.is_some(),
        Field::TimestampMs => basic.timestamp.is_some(),
        _ => short_string(basic, field).is_some(),
    }
}

/// Sets the fields that win over any header.
pub(super) fn decode<'a>(basic: &BasicProperties<'a>, properties: &mut Properties<'a>) {
    for field in Field::ALL {
        match (field, short_string(basic, field)) {
            (Field::ExpiryMs, _) | (_, None) => {}
            (Field::CorrelationId, Some(id)) => {
                properties.set(field, swap_binary(id).map_or(Cow::Borrowed(id), Cow::Owned));
            }
            (Field::ReplyTo, Some(key)) => {
                let mut topic = Vec::new();
                exchange::default_topic(key, &mut topic);
                properties.set(field, topic);
            }
            (_, Some(text)) => properties.set(field, text),
        }
    }
    if let Some(priority) = basic.priority {
        properties.set_number(Field::Priority, priority.into());
    }
}

/// Sets the fields that a header may tell more exactly, so it follows the headers.
pub(super) fn decode_times(basic: &BasicProperties<'_>, properties: &mut Properties<'_>) {
    if let Some(ms) = basic.expiration.and_then(|text| str::from_utf8(text).ok()?.parse().ok()) {
        properties.set_coarse(EXPIRATION, ms);
    }
    if let Some(seconds) = basic.timestamp {
        properties.set_coarse(TIMESTAMP, seconds);
    }
}

/// The fields that have a place among the basic properties.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Fields<'a> {
    content_type: Option<Cow<'a, [u8]>>,
    content_encoding: Option<Cow<'a, [u8]>>,
    priority: Option<u8>,
    correlation_id: Option<Cow<'a, [u8]>>,
    reply_to: Option<Vec<u8>>,
    expiration: Option<String>,
    message_id: Option<Cow<'a, [u8]>>,
    timestamp: Option<u64>,
    message_type: Option<Cow<'a, [u8]>>,
    user_id: Option<Cow<'a, [u8]>>,
    app_id: Option<Cow<'a, [u8]>>,
}

impl<'a> Fields<'a> {
    /// Takes those that fit. Text must be UTF-8, since many clients fail on anything else.
    ///
    /// Consumers trust `user_id`, so it is taken only if it `has_checked_user`.
    pub fn take(properties: &mut Properties<'a>, has_checked_user: bool) -> Self {
        let is_short_text = |text: &[u8]| is_short(text) && str::from_utf8(text).is_ok();
        Self {
            content_type: properties.take_if(Field::ContentType, is_short_text),
            content_encoding: properties.take_if(Field::ContentEncoding, is_short_text),
            priority: properties.take_number(Field::Priority),
            correlation_id: take_correlation_id(properties),
            reply_to: take_reply_to(properties),
            expiration: properties.take_coarse(EXPIRATION).map(|ms: u64| ms.to_string()),
            message_id: properties.take_if(Field::MessageId, is_short_text),
            timestamp: properties.take_coarse(TIMESTAMP),
            message_type: properties.take_if(Field::Type, is_short_text),
            user_id: properties.take_if(Field::UserId, |it| has_checked_user && is_short_text(it)),
            app_id: properties.take_if(Field::AppId, is_short_text),
        }
    }

    /// Whether [`take`](Self::take) would find a place for this value of a header.
    pub fn have_place(field: Field, value: &'a [u8]) -> bool {
        let mut properties = Properties::default();
        properties.set(field, value);
        Self::take(&mut properties, false) != Self::default()
    }

    pub fn view(&self) -> BasicProperties<'_> {
        BasicProperties {
            content_type: self.content_type.as_deref(),
            content_encoding: self.content_encoding.as_deref(),
            priority: self.priority,
            correlation_id: self.correlation_id.as_deref(),
            reply_to: self.reply_to.as_deref(),
            expiration: self.expiration.as_deref().map(str::as_bytes),
            message_id: self.message_id.as_deref(),
            timestamp: self.timestamp,
            message_type: self.message_type.as_deref(),
            user_id: self.user_id.as_deref(),
            app_id: self.app_id.as_deref(),
            ..BasicProperties::default()
        }
    }
}

fn is_short(bytes: &[u8]) -> bool {
    bytes.len() <= SHORT_STRING_BYTES
}

fn take_reply_to(properties: &mut Properties<'_>) -> Option<Vec<u8>> {
    let key = exchange::default_key(Topic::parse(properties.get(Field::ReplyTo)?).ok()?);
    properties.take_if(Field::ReplyTo, |_| is_short(&key)).map(|_| key)
}

fn take_correlation_id<'a>(properties: &mut Properties<'a>) -> Option<Cow<'a, [u8]>> {
    let swapped = swap_binary(properties.get(Field::CorrelationId)?);
    let fits = |id: &[u8]| is_short(swapped.as_deref().unwrap_or(id));
    let id = properties.take_if(Field::CorrelationId, fits)?;
    Some(swapped.map_or(id, Cow::Owned))
}

/// The Base64 form of an id that is not UTF-8, and the reverse. Any other id stays as it is.
///
/// A responder echoes only text reliably. Doing this twice gives every id back, so it serves in
/// both directions, and an AMQP requester's binary id returns to it as binary too.
fn swap_binary(id: &[u8]) -> Option<Vec<u8>> {
    let Ok(text) = str::from_utf8(id) else {
        return Some([BASE64_PREFIX, &STANDARD.encode(id)].concat().into_bytes());
    };
    let bytes = STANDARD.decode(text.strip_prefix(BASE64_PREFIX)?).ok()?;
    str::from_utf8(&bytes).is_err().then_some(bytes)
}
