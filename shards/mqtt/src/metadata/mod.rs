//! Translates between MQTT 5 properties and the neutral [`Properties`].
//!
//! | Neutral | MQTT property | If it does not fit |
//! |---|---|---|
//! | content type | Content Type | user property `x-content-type` |
//! | correlation id | Correlation Data | `x-correlation-id` |
//! | reply-to | Response Topic | `x-reply-to` |
//! | expiry | Message Expiry Interval, rounded up to seconds | `x-expiry-ms`, also if it was rounded |
//! | header `x-payload-format: utf-8` | Payload Format Indicator 1 | |
//!
//! Every other field and header is a user property. Ordinary text stays as it is, and the rest
//! takes a form that [`decode`] reverses:
//!
//! - A null value is `x-null:`.
//! - A name or value that is not UTF-8, holds a control character or a noncharacter, or would be
//!   taken for one of these forms, is `x-base64:` and its bytes in padded standard base64.
//! - A name or value that then has over 65,535 bytes is cut at the last character that fits. The
//!   rest follows at once in user properties called `x-name-continued`, then `x-value-continued`.

mod text;

use std::borrow::Cow;

use trifurca_model::{Coarse, Field, Header, Properties};

use crate::codec::field::{self, portable_text};
use crate::codec::property::{self, Id, Place, Value};

const FORMAT_NAME: &[u8] = b"x-payload-format";
const FORMAT_UTF8: &[u8] = b"utf-8";

const EXPIRY: Coarse =
    Coarse { field: Field::ExpiryMs, unit_ms: 1000, round: |ms| ms.div_ceil(1000) };

/// A message's expiry, for a caller that cannot afford to [`decode`] it. The reserved header counts
/// unless MQTT's own property says something else.
#[inline]
pub(crate) fn expiry_ms(expiry_s: Option<u64>, header_ms: Option<u64>) -> Option<u64> {
    let agrees = |&ms: &u64| expiry_s.is_none_or(|s| (EXPIRY.round)(ms.into()) == s.into());
    header_ms.filter(agrees).or(expiry_s.map(|s| s * EXPIRY.unit_ms as u64))
}

/// Reads properties without their length prefix, as far as they are valid.
pub fn decode(bytes: &[u8]) -> Properties<'_> {
    let mut properties = Properties::default();
    let (mut pairs, mut expiry_s) = (text::Pairs::default(), None);
    for property in property::read(bytes, Place::PUBLISH).flatten() {
        match (property.id, property.value) {
            (Id::ContentType, Value::Text(text)) => {
                properties.set(Field::ContentType, text.as_bytes());
            }
            (Id::ResponseTopic, Value::Text(text)) => {
                properties.set(Field::ReplyTo, text.as_bytes())
            }
            (Id::CorrelationData, Value::Binary(data)) => {
                properties.set(Field::CorrelationId, data)
            }
            (Id::MessageExpiry, Value::Number(s)) => expiry_s = Some(s),
            (Id::PayloadFormat, Value::Number(1)) => properties.push_header(utf8_format()),
            (_, Value::Pair(name, value)) => pairs.push(name, value),
            _ => {}
        }
    }
    // Last, so that MQTT's own fields win over reserved headers.
    pairs.into_headers().for_each(|header| properties.push_header(header));
    if let Some(expiry_s) = expiry_s {
        properties.set_coarse(EXPIRY, expiry_s.into());
    }
    properties
}

/// Appends legal PUBLISH properties, without their length prefix.
pub fn encode(mut properties: Properties<'_>, out: &mut Vec<u8>) {
    if let Some(expiry_s) = properties.take_coarse(EXPIRY) {
        property::put_u32(Id::MessageExpiry, expiry_s, out);
    }
    let mut put_field = |field, id, is_legal: fn(&[u8]) -> bool| {
        let fits = |value: &[u8]| value.len() <= field::MAX_BYTES && is_legal(value);
        if let Some(value) = properties.take_if(field, fits) {
            property::put_bytes(id, &value, out);
        }
    };
    put_field(Field::ContentType, Id::ContentType, |value| portable_text(value).is_some());
    put_field(Field::ReplyTo, Id::ResponseTopic, |value| {
        portable_text(value).is_some_and(property::is_response_topic)
    });
    put_field(Field::CorrelationId, Id::CorrelationData, |_| true);

    let mut headers = properties.into_headers();
    if let Some(at) = headers.iter().position(|header| *header.name == *FORMAT_NAME)
        && headers[at] == utf8_format()
    {
        headers.remove(at);
        property::put_u8(Id::PayloadFormat, 1, out);
    }
    headers.iter().for_each(|header| text::put_header(header, out));
}

fn utf8_format() -> Header<'static> {
    Header { name: Cow::Borrowed(FORMAT_NAME), value: Some(Cow::Borrowed(FORMAT_UTF8)) }
}
