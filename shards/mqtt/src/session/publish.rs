//! A client's publishes, and the answers to them. Below QoS 2 nothing here allocates.
//!
//! The path is inlined by force: passing a command or a packet through memory stalls on store
//! forwarding, which costs more than reading the packet does.

use std::ops::Range;

use trifurca_model::{
    Command, Dialect, Field, Guarantee, Message, Metadata, Outcome, PublishId, Receipt, Scratch,
    Topic, TopicError, limits,
};

use super::Session;
use crate::codec::frame::{self, Frame};
use crate::codec::property::{self, Id, Place, Property, Value};
use crate::codec::publish::Publish;
use crate::codec::{Error, QoS, Reason, Version, ack, quote};
use crate::metadata;

/// What a receipt has besides the packet identifier.
const EXACTLY_ONCE: u64 = 1 << 16;
const BROKERS_OWN: u64 = 1 << 17;

/// A Topic Alias property, which is no part of its message.
const ALIAS_BYTES: usize = 3;

/// What the broker needs from a message's properties.
#[derive(Default)]
pub struct Checked {
    expiry_ms: Option<u64>,
    /// With its place among them.
    alias: Option<(u16, Range<usize>)>,
}

impl Checked {
    /// Checks the properties of a PUBLISH or a will. Nothing checks them again.
    pub fn read(bytes: &[u8]) -> Result<Self, Error> {
        let (mut expiry_s, mut header_ms, mut alias) = (None, None::<u64>, None);
        let mut pairs = 0;
        for property in property::read(bytes, Place::PUBLISH) {
            let Property { id, value, span } = property?;
            pairs += usize::from(id == Id::User);
            match (id, value) {
                (Id::MessageExpiry, Value::Number(s)) => expiry_s = Some(u64::from(s)),
                (Id::TopicAlias, Value::Number(number)) => alias = Some((number as u16, span)),
                (_, Value::Pair(name, ms)) if name == Field::ExpiryMs.header_name() => {
                    header_ms = header_ms.or(ms.parse().ok());
                }
                (Id::SubscriptionIdentifier, _) => {
                    let text = "a client may not publish a subscription identifier";
                    return Err(Error::protocol(text));
                }
                _ => {}
            }
        }
        if pairs > limits::HEADERS {
            let text = format!("{pairs} user properties are over the limit of {}", limits::HEADERS);
            return Err(Error::new(Reason::PACKET_TOO_LARGE, text));
        }
        Ok(Self { expiry_ms: metadata::expiry_ms(expiry_s, header_ms), alias })
    }

    /// Checks the rest of `packet`, which has these properties but for an alias.
    #[inline(always)]
    pub fn message<'a>(&self, packet: &Publish<'a>) -> Result<Message<'a>, Error> {
        let &Publish { topic, qos, retain, properties, payload, .. } = packet;
        let size = properties.len() + payload.len();
        if size > limits::MESSAGE_BYTES {
            return Err(too_large(size));
        }
        Ok(Message {
            topic: Topic::parse(topic).map_err(|error| bad_topic(topic, error))?,
            metadata: Metadata { dialect: Dialect::Mqtt, bytes: properties },
            payload: Some(payload),
            guarantee: match qos {
                QoS::AtMostOnce => Guarantee::AtMostOnce,
                QoS::AtLeastOnce => Guarantee::AtLeastOnce,
                QoS::ExactlyOnce => Guarantee::ExactlyOnce,
            },
            expiry_ms: self.expiry_ms,
            retain,
        })
    }
}

/// Refuses a message that is too large from the head of its packet, with the rest still to come.
pub fn check_arriving(version: Version, input: &[u8]) -> Result<(), Error> {
    match Publish::announced_sizes(version, input) {
        Some((properties, payload))
            if properties.saturating_sub(ALIAS_BYTES) + payload > limits::MESSAGE_BYTES =>
        {
            Err(too_large(properties + payload))
        }
        _ => Ok(()),
    }
}

#[cold]
fn too_large(size: usize) -> Error {
    let text = format!("a message of {size} bytes is over the limit of {}", limits::MESSAGE_BYTES);
    Error::new(Reason::PACKET_TOO_LARGE, text)
}

#[cold]
fn bad_topic(topic: &[u8], error: TopicError) -> Error {
    let reason = match error {
        TopicError::NotText => Reason::MALFORMED_PACKET,
        TopicError::Empty => Reason::PROTOCOL_ERROR,
        _ => Reason::TOPIC_NAME_INVALID,
    };
    Error::new(reason, format!("cannot publish to {}: {error}", quote(topic)))
}

impl Session {
    #[inline(always)]
    pub(super) fn on_publish<'a>(
        &mut self,
        frame: Frame<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Command<'a>, Error> {
        let (mut packet, mut checked) =
            (Publish::read(self.peer.version, frame)?, Checked::default());
        if !packet.properties.is_empty() {
            checked = Checked::read(packet.properties)?;
            if let Some(alias) = checked.alias.take() {
                packet = self.without_alias(packet, alias, scratch)?;
            }
        }
        let message = checked.message(&packet)?;
        if packet.qos == QoS::AtMostOnce {
            return Ok(Command::Publish { message, receipt: None });
        }
        if self.peer.version == Version::V5 && self.unfinished >= self.settings.receive_maximum {
            return Err(self.over_receive_maximum());
        }
        self.unfinished = self.unfinished.saturating_add(1);

        let (id, is_brokers) = (packet.packet_id, message.topic.is_brokers_own());
        let is_exact = packet.qos == QoS::ExactlyOnce;
        let flags = (u64::from(is_exact) * EXACTLY_ONCE) | (u64::from(is_brokers) * BROKERS_OWN);
        let receipt = Receipt(u64::from(id) | flags);
        Ok(if is_exact && !is_brokers {
            Command::PublishOnce(Box::new((&message).into()), PublishId(id), receipt)
        } else {
            Command::Publish { message, receipt: Some(receipt) }
        })
    }

    /// Writes PUBACK or PUBREC.
    #[inline]
    pub(super) fn put_outcome(
        &mut self,
        Receipt(receipt): Receipt,
        outcome: Outcome,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let kind = if receipt & EXACTLY_ONCE == 0 { frame::PUBACK } else { frame::PUBREC };
        let reason = match outcome {
            _ if receipt & BROKERS_OWN != 0 => Reason::NOT_AUTHORIZED,
            Outcome::Routed => Reason::SUCCESS,
            Outcome::Unroutable => Reason::NO_MATCHING_SUBSCRIBERS,
            Outcome::Rejected => Reason::QUOTA_EXCEEDED,
            Outcome::Denied => Reason::NOT_AUTHORIZED,
        };
        if kind == frame::PUBACK || reason.is_error() {
            self.unfinished = self.unfinished.saturating_sub(1);
        }
        if reason.is_error() {
            return self.put_failure(kind, receipt, reason, out);
        }
        ack::put(self.peer.version, kind, receipt as u16, reason, out);
        Ok(())
    }

    /// Writes PUBCOMP.
    pub(super) fn put_completion(&mut self, id: PublishId, was_held: bool, out: &mut Vec<u8>) {
        self.unfinished = self.unfinished.saturating_sub(was_held.into());
        // In a resumed session it is the last PUBCOMP that was lost, and some clients would take
        // the code for a failure of their publish.
        let reason =
            if was_held || self.is_resumed { Reason::SUCCESS } else { Reason::PACKET_ID_NOT_FOUND };
        ack::put(self.peer.version, frame::PUBCOMP, id.0, reason, out);
    }

    /// Before MQTT 5 every answer says that the message has arrived, so a failure ends the
    /// connection. A message to the broker's own topics, which nobody may send, is only dropped.
    #[cold]
    fn put_failure(
        &self,
        kind: u8,
        receipt: u64,
        reason: Reason,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let is_brokers = receipt & BROKERS_OWN != 0;
        let text = match reason {
            Reason::QUOTA_EXCEEDED => "a queue is full, or the namespace is at its storage quota",
            _ if is_brokers => "only the broker publishes to this topic",
            _ => "the user may not publish to this topic",
        };
        let [high, low] = (receipt as u16).to_be_bytes();
        match self.peer.version {
            Version::V5 => {
                let text = self.peer.problem_information.then_some(text);
                self.peer.put_explained(kind, &[high, low, reason.0], text, &[], out)
            }
            _ if is_brokers => self.peer.put_explained(kind, &[high, low], None, &[], out),
            _ => Err(Error::new(reason, text)),
        }
    }

    /// The packet that `packet` stands for.
    fn without_alias<'a>(
        &mut self,
        packet: Publish<'a>,
        (alias, span): (u16, Range<usize>),
        Scratch { topic, metadata, .. }: &'a mut Scratch,
    ) -> Result<Publish<'a>, Error> {
        topic.clear();
        topic.extend_from_slice(self.aliases.get_or_insert_default().resolve(alias, packet.topic)?);
        metadata.clear();
        metadata.extend_from_slice(&packet.properties[..span.start]);
        metadata.extend_from_slice(&packet.properties[span.end..]);
        Ok(Publish { topic, properties: metadata, ..packet })
    }

    #[cold]
    fn over_receive_maximum(&self) -> Error {
        let most = self.settings.receive_maximum;
        let text = format!("more than {most} publishes at QoS 1 and 2 are unfinished");
        Error::new(Reason::RECEIVE_MAXIMUM_EXCEEDED, text)
    }
}
