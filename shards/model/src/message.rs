//! A message as it passes through the broker: a view of bytes that lie in some buffer.

use crate::Topic;

/// What the publisher asked the broker to do for a message, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    /// Queues need not put it on disk: transient AMQP without confirms.
    Transient,
    /// Stored like any other, but live subscribers never acknowledge it: QoS 0, `acks=0`.
    AtMostOnce,
    /// Acknowledged to its publisher, or marked persistent.
    AtLeastOnce,
    /// As that, and a client session that asks for it gets no duplicate: QoS 2.
    ExactlyOnce,
}

impl Guarantee {
    /// Whether the message must not be lost.
    #[inline]
    pub fn is_assured(self) -> bool {
        self >= Self::AtLeastOnce
    }
}

/// The protocol whose encoding some [`Metadata`] is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// MQTT 5 properties.
    Mqtt,
    /// AMQP basic properties.
    Amqp,
    /// A Kafka record's timestamp, key and headers.
    Kafka,
}

impl Dialect {
    /// The protocol's name in the log and in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mqtt => "mqtt",
            Self::Amqp => "amqp",
            Self::Kafka => "kafka",
        }
    }
}

/// Headers and properties, as the publisher's protocol encoded them.
///
/// They are stored as they came and translated only for a consumer on another protocol. So within
/// one protocol they are delivered byte for byte, at the price of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata<'a> {
    /// The encoding of `bytes`.
    pub dialect: Dialect,
    /// Checked by the publisher's protocol. Empty means none, in every dialect.
    pub bytes: &'a [u8],
}

/// A published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// Where it was published; `$queue/NAME` for a send to one queue.
    pub topic: Topic<'a>,
    /// Its headers and properties.
    pub metadata: Metadata<'a>,
    /// `None` is Kafka's null value, which other protocols deliver as empty.
    pub payload: Option<&'a [u8]>,
    /// What the publisher asked for.
    pub guarantee: Guarantee,
    /// How long it may wait in a queue.
    pub expiry_ms: Option<u64>,
    /// It replaces its topic's retained message, or with no payload removes that.
    pub retain: bool,
}

impl<'a> Message<'a> {
    /// One with nothing but a topic.
    pub fn empty(topic: Topic<'a>) -> Self {
        let metadata = Metadata { dialect: Dialect::Mqtt, bytes: &[] };
        let guarantee = Guarantee::AtMostOnce;
        Self { topic, metadata, payload: Some(&[]), guarantee, expiry_ms: None, retain: false }
    }

    /// The payload, with null as empty.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.payload.unwrap_or_default()
    }

    /// The bytes of its topic, metadata and payload.
    #[inline]
    pub fn size(&self) -> usize {
        self.topic.as_bytes().len() + self.metadata.bytes.len() + self.body().len()
    }
}

/// A [`Message`] that owns its bytes, for the rare one that must outlive its buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedMessage {
    topic: Box<[u8]>,
    dialect: Dialect,
    metadata: Box<[u8]>,
    payload: Option<Box<[u8]>>,
    guarantee: Guarantee,
    expiry_ms: Option<u64>,
    retain: bool,
}

impl OwnedMessage {
    /// Borrows it as a message.
    pub fn view(&self) -> Message<'_> {
        Message {
            topic: Topic::from_checked(&self.topic),
            metadata: Metadata { dialect: self.dialect, bytes: &self.metadata },
            payload: self.payload.as_deref(),
            guarantee: self.guarantee,
            expiry_ms: self.expiry_ms,
            retain: self.retain,
        }
    }
}

impl From<&Message<'_>> for OwnedMessage {
    fn from(message: &Message<'_>) -> Self {
        Self {
            topic: message.topic.as_bytes().into(),
            dialect: message.metadata.dialect,
            metadata: message.metadata.bytes.into(),
            payload: message.payload.map(Into::into),
            guarantee: message.guarantee,
            expiry_ms: message.expiry_ms,
            retain: message.retain,
        }
    }
}
