//! The neutral form that metadata takes on its way from one protocol to another.

use std::borrow::Cow;

/// The header that carries a message's topic where the consumer's protocol cannot.
pub const TOPIC_HEADER: &str = "x-topic";

/// The header that names the topic for a produced record, in a stream that allows it.
pub const PUBLISH_TO_HEADER: &str = "x-publish-to";

/// The header in which a routed record keeps its AMQP properties, if its headers had types.
pub const AMQP_PROPERTIES_HEADER: &str = "x-amqp-properties";

/// The header by which a stream's consumer may pick records.
pub const FILTER_VALUE_HEADER: &str = "x-stream-filter-value";

/// The header that keeps a message back in named queues, for so many milliseconds.
pub const DELAY_HEADER: &str = "x-delay";

/// The header that tells a named queue's consumer how often a message has been delivered before.
pub const DELIVERY_COUNT_HEADER: &str = "x-delivery-count";

/// A property that some protocol has a field of its own for. Numbers are decimal text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The payload's media type.
    ContentType,
    /// The payload's encoding, such as `gzip`.
    ContentEncoding,
    /// Ties a reply to its request.
    CorrelationId,
    /// The topic for replies; `$queue/NAME` for a queue.
    ReplyTo,
    /// How long the message may wait, in milliseconds.
    ExpiryMs,
    /// The publisher's id for the message.
    MessageId,
    /// From 0 to 255.
    Priority,
    /// The publisher's time, in milliseconds since 1970.
    TimestampMs,
    /// Picks the partition.
    Key,
    /// The publisher's name for this kind of message.
    Type,
    /// The publishing user.
    UserId,
    /// The publishing application.
    AppId,
}

impl Field {
    /// Every field.
    pub const ALL: [Self; 12] = [
        Self::ContentType,
        Self::ContentEncoding,
        Self::CorrelationId,
        Self::ReplyTo,
        Self::ExpiryMs,
        Self::MessageId,
        Self::Priority,
        Self::TimestampMs,
        Self::Key,
        Self::Type,
        Self::UserId,
        Self::AppId,
    ];

    /// The reserved header that carries it in a protocol with no field for it.
    pub fn header_name(self) -> &'static str {
        match self {
            Self::ContentType => "x-content-type",
            Self::ContentEncoding => "x-content-encoding",
            Self::CorrelationId => "x-correlation-id",
            Self::ReplyTo => "x-reply-to",
            Self::ExpiryMs => "x-expiry-ms",
            Self::MessageId => "x-message-id",
            Self::Priority => "x-priority",
            Self::TimestampMs => "x-timestamp-ms",
            Self::Key => "x-key",
            Self::Type => "x-type",
            Self::UserId => "x-user-id",
            Self::AppId => "x-app-id",
        }
    }
}

/// An MQTT user property, an AMQP header or a Kafka header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Need not be unique, or text.
    pub name: Cow<'a, [u8]>,
    /// `None` is Kafka's null and AMQP's void.
    pub value: Option<Cow<'a, [u8]>>,
}

/// A message's metadata, in no protocol's encoding.
///
/// A decoder calls [`set`](Self::set) for its protocol's own fields, then
/// [`push_header`](Self::push_header). An encoder calls [`take_if`](Self::take_if) for the fields
/// that it has a place for, and writes the rest from [`into_headers`](Self::into_headers).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties<'a> {
    fields: [Option<Cow<'a, [u8]>>; Field::ALL.len()],
    headers: Vec<Header<'a>>,
}

impl<'a> Properties<'a> {
    /// Sets a field.
    pub fn set(&mut self, field: Field, value: impl Into<Cow<'a, [u8]>>) {
        self.fields[field as usize] = Some(value.into());
    }

    /// Sets a field to a number.
    pub fn set_number(&mut self, field: Field, value: u64) {
        self.set(field, value.to_string().into_bytes());
    }

    /// A field's value.
    pub fn get(&self, field: Field) -> Option<&[u8]> {
        self.fields[field as usize].as_deref()
    }

    /// A field's value, if it is a number.
    pub fn number(&self, field: Field) -> Option<u64> {
        std::str::from_utf8(self.get(field)?).ok()?.parse().ok()
    }

    /// Removes a field if its value `fits` the place that the encoder has for it.
    pub fn take_if(
        &mut self,
        field: Field,
        fits: impl FnOnce(&[u8]) -> bool,
    ) -> Option<Cow<'a, [u8]>> {
        self.fields[field as usize].take_if(|value| fits(value))
    }

    /// Removes a field if it is a number that fits `T`.
    pub fn take_number<T: TryFrom<u64>>(&mut self, field: Field) -> Option<T> {
        let number = T::try_from(self.number(field)?).ok()?;
        self.fields[field as usize] = None;
        Some(number)
    }

    /// Adds a header. A reserved one fills its field instead, unless that is set already.
    pub fn push_header(&mut self, header: Header<'a>) {
        let reserved =
            Field::ALL.iter().find(|field| field.header_name().as_bytes() == &*header.name);
        match reserved.map(|&field| &mut self.fields[field as usize]) {
            Some(slot @ None) if header.value.is_some() => *slot = header.value,
            _ => self.headers.push(header),
        }
    }

    /// Removes the headers called `name`, and returns the value of the last.
    pub fn take_header(&mut self, name: &str) -> Option<Cow<'a, [u8]>> {
        self.headers.extract_if(.., |header| *header.name == *name.as_bytes()).last()?.value
    }

    /// Makes [`TOPIC_HEADER`] name `topic`, whatever the publisher put there.
    pub fn set_topic_header(&mut self, topic: &'a [u8]) {
        self.take_header(TOPIC_HEADER);
        self.headers
            .push(Header { name: TOPIC_HEADER.as_bytes().into(), value: Some(topic.into()) });
    }

    /// The headers in their order, then the fields that are still set as reserved headers.
    pub fn into_headers(self) -> Vec<Header<'a>> {
        let mut headers = self.headers;
        for (field, value) in Field::ALL.into_iter().zip(self.fields) {
            if value.is_some() {
                headers.push(Header { name: field.header_name().as_bytes().into(), value });
            }
        }
        headers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(name: &'static str, value: &'static str) -> Header<'static> {
        Header { name: name.as_bytes().into(), value: Some(value.as_bytes().into()) }
    }

    #[test]
    fn a_reserved_header_fills_its_field_once() {
        let mut properties = Properties::default();
        properties.push_header(header("x-priority", "7"));
        properties.push_header(header("x-priority", "8"));
        assert_eq!(properties.take_number::<u8>(Field::Priority), Some(7));
        assert_eq!(properties.into_headers(), [header("x-priority", "8")]);
    }

    #[test]
    fn a_field_that_does_not_fit_leaves_as_a_reserved_header() {
        let mut properties = Properties::default();
        properties.set_number(Field::Priority, 300);
        assert_eq!(properties.take_number::<u8>(Field::Priority), None);
        assert_eq!(properties.into_headers(), [header("x-priority", "300")]);
    }
}
