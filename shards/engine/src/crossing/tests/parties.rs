//! What a client on each protocol gets of a message, and so can publish again.

use std::collections::BTreeMap;

use trifurca_amqp::codec::BasicProperties;
use trifurca_kafka::batch::{Batch, Builder, Record};
use trifurca_model::wire::Reader;
use trifurca_model::{Dialect, Guarantee, Header, Message, Metadata, TOPIC_HEADER, Topic};

use crate::crossing::{self, Provenance, Translator};

pub const TOPIC: &[u8] = b"own/topic";

/// Values by name. Those of one name keep their order.
pub type Listing = BTreeMap<String, Vec<String>>;

/// A message in a client's hands.
#[derive(Clone, Debug)]
pub struct Held {
    pub dialect: Dialect,
    pub metadata: Vec<u8>,
    pub payload: Option<Vec<u8>>,
}

pub fn with_record<T>(push: impl FnOnce(&mut Builder), read: impl FnOnce(&Record<'_>) -> T) -> T {
    let (mut builder, mut bytes, mut inflated) = (Builder::default(), Vec::new(), Vec::new());
    push(&mut builder);
    builder.finish(&mut bytes);
    let (batch, _) = Batch::split_first(&bytes).unwrap();
    read(&batch.records(&mut inflated).unwrap().next().unwrap().unwrap())
}

impl Held {
    /// What a Kafka producer publishes.
    pub fn produced(
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Self {
        with_record(
            |builder| builder.push(timestamp_ms, key, value, headers),
            |record| {
                let (topic, mut buffer) = (Topic::from_checked(TOPIC), Vec::new());
                let copy = crossing::copy_of(record, topic, Guarantee::AtLeastOnce, &mut buffer);
                let (metadata, payload) = (copy.metadata.bytes.into(), copy.payload.map(Vec::from));
                Self { dialect: Dialect::Kafka, metadata, payload }
            },
        )
    }

    fn delivered(dialect: Dialect, message: Message<'_>) -> Self {
        let (metadata, payload) = (message.metadata.bytes.into(), Some(message.body().into()));
        Self { dialect, metadata, payload }
    }

    pub fn message(&self) -> Message<'_> {
        Message {
            topic: Topic::from_checked(TOPIC),
            metadata: Metadata { dialect: self.dialect, bytes: &self.metadata },
            payload: self.payload.as_deref(),
            guarantee: Guarantee::AtLeastOnce,
            expiry_ms: None,
            retain: false,
        }
    }

    fn with_routed<T>(&self, read: impl FnOnce(&Record<'_>) -> T) -> T {
        with_record(|builder| crossing::push_record(builder, &self.message(), None, 1), read)
    }

    /// What a consumer of `dialect` gets. A Kafka consumer leaves out what the stream has added.
    pub fn sent_to(&self, dialect: Dialect) -> Self {
        if dialect != Dialect::Kafka {
            return Self::delivered(dialect, Translator::default().of(self.message()).to(dialect));
        }
        self.with_routed(|record| {
            let timestamp_ms = if record.marks().is_stamped { -1 } else { record.timestamp_ms };
            let is_own = |header: &Header<'_>| *header.name != *TOPIC_HEADER.as_bytes();
            let headers: Vec<_> = record.headers().filter(is_own).collect();
            Self::produced(
                timestamp_ms,
                record.key.filter(|&it| it != TOPIC),
                record.value,
                &headers,
            )
        })
    }

    /// What a consumer of `dialect` reads from a stream that it was routed into.
    pub fn streamed_to(&self, dialect: Dialect) -> Self {
        if dialect == Dialect::Kafka {
            return self.sent_to(dialect);
        }
        let provenance = Provenance { is_routed: true, own_topic: b"other", key_level: None };
        self.with_routed(|record| {
            let mut metadata = Vec::new();
            let message = crossing::message_for(dialect, record, provenance, &mut metadata);
            assert_eq!(message.topic.as_bytes(), TOPIC);
            Self::delivered(dialect, message)
        })
    }

    /// Its headers and properties as every protocol understands them.
    pub fn meaning(&self) -> Listing {
        let mut listing = Listing::new();
        for Header { name, value } in crossing::properties(&self.message()).into_headers() {
            let value = value.map_or("null".into(), |it| format!("'{}'", it.escape_ascii()));
            listing.entry(name.escape_ascii().to_string()).or_default().push(value);
        }
        listing
    }

    /// All that its own protocol shows of it, read without the translation under test.
    pub fn appearance(&self) -> Listing {
        let mut listing = Listing::new();
        let mut add = |name: &[u8], value: String| {
            listing.entry(name.escape_ascii().to_string()).or_default().push(value);
        };
        add(b"<payload>", format!("{:?}", self.payload));
        match self.dialect {
            Dialect::Mqtt => list_mqtt(&self.metadata, add),
            Dialect::Amqp => list_amqp(&self.metadata, add),
            Dialect::Kafka => list_kafka(&self.metadata, add),
        }
        listing
    }
}

fn list_mqtt(metadata: &[u8], mut add: impl FnMut(&[u8], String)) {
    fn sized<'a>(reader: &mut Reader<'a>) -> &'a [u8] {
        reader.u16().and_then(|len| reader.take(len.into())).unwrap()
    }
    let mut reader = Reader::new(metadata);
    while let Ok(id) = reader.u8() {
        let own = format!("<property {id}>");
        let (name, value) = match id {
            0x01 => (own.as_bytes(), reader.take(1).unwrap()),
            0x02 => (own.as_bytes(), reader.take(4).unwrap()),
            0x26 => (sized(&mut reader), sized(&mut reader)),
            _ => (own.as_bytes(), sized(&mut reader)),
        };
        add(name, value.escape_ascii().to_string());
    }
}

fn list_amqp(metadata: &[u8], mut add: impl FnMut(&[u8], String)) {
    // The session gives a message without metadata its delivery mode.
    let bare = BasicProperties { delivery_mode: Some(2), ..Default::default() };
    let basic = if metadata.is_empty() { bare } else { BasicProperties::decode(metadata).unwrap() };
    let table = basic.headers.unwrap_or_default();
    add(b"<properties>", format!("{:?}", BasicProperties { headers: None, ..basic }));
    // It shows the width of integers, which their values do not.
    add(b"<table bytes>", table.as_bytes().len().to_string());
    table.entries().for_each(|(name, value)| add(name, format!("{value:?}")));
}

fn list_kafka(metadata: &[u8], mut add: impl FnMut(&[u8], String)) {
    fn varint(reader: &mut Reader<'_>) -> i64 {
        let (value, len) = integer_encoding::VarInt::decode_var(reader.rest()).unwrap();
        reader.take(len).unwrap();
        value
    }
    fn nullable<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        usize::try_from(varint(reader)).ok().map(|len| reader.take(len).unwrap())
    }
    let mut reader = Reader::new(metadata);
    add(b"<timestamp>", reader.i64().unwrap().to_string());
    add(b"<key>", format!("{:?}", nullable(&mut reader)));
    for _ in 0..varint(&mut reader) {
        add(nullable(&mut reader).unwrap(), format!("{:?}", nullable(&mut reader)));
    }
}
