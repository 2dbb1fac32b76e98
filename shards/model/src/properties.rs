//! The neutral form that metadata takes on its way from one protocol to another.

use std::borrow::Cow;
use std::str::FromStr;

/// The header that carries a message's topic where the consumer's protocol cannot.
pub const TOPIC_HEADER: &str = "x-topic";

/// The header that names the topic for a produced record, in a stream that allows it.
pub const PUBLISH_TO_HEADER: &str = "x-publish-to";

/// The header by which an AMQP or Kafka publisher has a message retained. See [`is_true`].
pub const RETAIN_HEADER: &str = "x-retain";

/// The header that marks an empty payload as Kafka's null value. See [`is_true`].
pub const NULL_PAYLOAD_HEADER: &str = "x-null-payload";

/// What stands ahead of the Base64 of bytes that are in a place for text.
pub const BASE64_PREFIX: &str = "x-base64:";

/// The header by which a stream's consumer may pick records.
pub const FILTER_VALUE_HEADER: &str = "x-stream-filter-value";

/// The header that keeps a message back in named queues, for so many milliseconds.
pub const DELAY_HEADER: &str = "x-delay";

/// The header that tells a named queue's consumer how often a message has been delivered before.
pub const DELIVERY_COUNT_HEADER: &str = "x-delivery-count";

/// Whether the value of a header that is a switch turns it on.
#[inline]
pub fn is_true(value: &[u8]) -> bool {
    matches!(value, b"true" | b"1")
}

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

    /// The field that a header called `name` carries, if that is reserved.
    pub fn of_header(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.header_name().as_bytes() == name)
    }
}

/// A protocol's place for a time, which cannot hold every number of milliseconds.
///
/// Where rounding loses something, the reserved header goes along. It counts only while it still
/// rounds to what is in the place, since an application may have changed that alone.
#[derive(Clone, Copy, Debug)]
pub struct Coarse {
    /// What the place is for.
    pub field: Field,
    /// What it counts in.
    pub unit_ms: u128,
    /// From milliseconds to those units.
    pub round: fn(u128) -> u128,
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
    /// For each field, whether `headers` has one of its reserved name.
    is_repeated: [bool; Field::ALL.len()],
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
        parse(self.get(field)?)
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

    /// Sets a field from a coarse place. Unlike [`set`](Self::set), it follows the headers.
    pub fn set_coarse(&mut self, Coarse { field, unit_ms, round }: Coarse, units: u64) {
        if self.get(field).and_then(parse).map(round) != Some(units.into()) {
            self.demote(field);
            self.set(field, (u128::from(units) * unit_ms).to_string().into_bytes());
        }
    }

    /// A field's value for a coarse place, if it is a number that then fits `T`. The field is
    /// removed unless [`set_coarse`](Self::set_coarse) will need its header.
    pub fn take_coarse<T: TryFrom<u128>>(&mut self, coarse: Coarse) -> Option<T> {
        let Coarse { field, unit_ms, round } = coarse;
        let exact_ms = parse(self.get(field)?)?;
        let units = round(exact_ms);
        let taken = T::try_from(units).ok()?;
        // Without the field's own header ahead of it, a second one could pass for the exact value.
        let second = self.values(field).nth(1).flatten().and_then(parse);
        self.take_if(field, |_| units * unit_ms == exact_ms && second.map(round) != Some(units));
        Some(taken)
    }

    /// Adds a header. A reserved one fills its field instead, if it is the first value for that
    /// and is not null.
    pub fn push_header(&mut self, header: Header<'a>) {
        if let Some(field) = Field::of_header(&header.name) {
            let at = field as usize;
            if self.fields[at].is_none() && !self.is_repeated[at] && header.value.is_some() {
                self.fields[at] = header.value;
                return;
            }
            self.is_repeated[at] = true;
        }
        self.headers.push(header);
    }

    /// A field's value, then those of the other headers with its reserved name.
    pub fn values(&self, field: Field) -> impl Iterator<Item = Option<&[u8]>> + Clone {
        let headers = if self.is_repeated[field as usize] { &self.headers[..] } else { &[] };
        let others = headers.iter().filter(move |it| *it.name == *field.header_name().as_bytes());
        self.get(field).map(Some).into_iter().chain(others.map(|it| it.value.as_deref()))
    }

    /// Turns a field into its reserved header, ahead of any other of that name.
    pub fn demote(&mut self, field: Field) {
        let Some(value) = self.fields[field as usize].take() else { return };
        let name = field.header_name().as_bytes();
        let is_repeated = std::mem::replace(&mut self.is_repeated[field as usize], true);
        let first = is_repeated.then(|| self.headers.iter().position(|it| *it.name == *name));
        let at = first.flatten().unwrap_or(self.headers.len());
        self.headers.insert(at, Header { name: name.into(), value: Some(value) });
    }

    /// The value of the last header called `name`.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| *header.name == *name.as_bytes())?.value.as_deref()
    }

    /// Removes the headers called `name`, and returns the value of the last.
    pub fn take_header(&mut self, name: &str) -> Option<Cow<'a, [u8]>> {
        self.headers.extract_if(.., |header| *header.name == *name.as_bytes()).last()?.value
    }

    /// Makes `value` the only one of the header `name`, whatever the publisher put there.
    pub fn set_header(&mut self, name: &'a str, value: impl Into<Cow<'a, [u8]>>) {
        self.take_header(name);
        self.headers.push(Header { name: name.as_bytes().into(), value: Some(value.into()) });
    }

    /// The headers in their order, with the fields that are still set as reserved headers.
    pub fn into_headers(mut self) -> Vec<Header<'a>> {
        Field::ALL.into_iter().for_each(|field| self.demote(field));
        self.headers
    }
}

fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    std::str::from_utf8(text).ok()?.parse().ok()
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
    fn a_field_leaves_ahead_of_a_header_with_its_name() {
        let mut properties = Properties::default();
        properties.set(Field::Type, &b"field"[..]);
        properties.push_header(header("x-type", "header"));
        let expected = [header("x-type", "field"), header("x-type", "header")];
        assert_eq!(properties.into_headers(), expected);
    }

    #[test]
    fn an_exact_time_counts_only_while_it_agrees_with_the_coarse_one() {
        let seconds = Coarse { field: Field::ExpiryMs, unit_ms: 1000, round: |ms| ms / 1000 };
        for (units, expected_ms) in [(1, 1500), (2, 2000)] {
            let mut properties = Properties::default();
            properties.push_header(header("x-expiry-ms", "1500"));
            properties.set_coarse(seconds, units);
            assert_eq!(properties.number(Field::ExpiryMs), Some(expected_ms));
            assert_eq!(properties.take_coarse(seconds), Some(units));
            assert_eq!(properties.into_headers(), [header("x-expiry-ms", "1500")]);
        }
    }

    #[test]
    fn a_field_that_does_not_fit_leaves_as_a_reserved_header() {
        let mut properties = Properties::default();
        properties.set_number(Field::Priority, 300);
        assert_eq!(properties.take_number::<u8>(Field::Priority), None);
        assert_eq!(properties.into_headers(), [header("x-priority", "300")]);
    }
}
