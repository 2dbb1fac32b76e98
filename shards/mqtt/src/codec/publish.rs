//! PUBLISH, which is the same in both directions.

use trifurca_model::wire::Reader;

use super::field::{self, Fields};
use super::frame::{self, DUP, Frame};
use super::{Error, QoS, Version};

const RETAIN: u8 = 0b0001;

/// A PUBLISH packet. The codec checks neither its topic nor its properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Publish<'a> {
    /// The topic name.
    pub topic: &'a [u8],
    /// The quality of service.
    pub qos: QoS,
    /// From 1 up; not on the wire at QoS 0.
    pub packet_id: u16,
    /// It may have been sent before.
    pub dup: bool,
    /// It is, or is to become, its topic's retained message.
    pub retain: bool,
    /// Encoded properties without their length; not on the wire in 3.1.1.
    pub properties: &'a [u8],
    /// The application's bytes.
    pub payload: &'a [u8],
}

impl<'a> Publish<'a> {
    #[inline(always)]
    pub(crate) fn read(version: Version, frame: Frame<'a>) -> Result<Self, Error> {
        let qos = QoS::from_bits(frame.flags >> 1)?;
        let dup = frame.flags & DUP != 0;
        if dup && qos == QoS::AtMostOnce && version > Version::V31 {
            return Err(Error::malformed("a PUBLISH at QoS 0 has the DUP flag"));
        }
        let mut reader = Reader::new(frame.body);
        let topic = reader.binary()?;
        let packet_id = if qos == QoS::AtMostOnce { 0 } else { reader.packet_id()? };
        let properties = reader.properties(version)?;
        let retain = frame.flags & RETAIN != 0;
        Ok(Self { topic, qos, packet_id, dup, retain, properties, payload: reader.rest() })
    }

    /// The sizes of the properties and the payload, if `input` starts with the head of a PUBLISH.
    pub(crate) fn announced_sizes(version: Version, input: &[u8]) -> Option<(usize, usize)> {
        let mut reader = Reader::new(input);
        let first = reader.u8().ok().filter(|first| first >> 4 == frame::PUBLISH)?;
        let (body_bytes, arrived_bytes) = (reader.varint().ok()?, reader.rest().len());
        reader.binary().ok()?;
        if QoS::from_bits(first >> 1).ok()? != QoS::AtMostOnce {
            reader.u16().ok()?;
        }
        let properties_bytes = if version == Version::V5 { reader.varint().ok()? } else { 0 };
        let head_bytes = arrived_bytes - reader.rest().len();
        Some((properties_bytes, body_bytes.checked_sub(head_bytes + properties_bytes)?))
    }

    #[inline]
    fn body_size(&self, version: Version) -> usize {
        let id = if self.qos == QoS::AtMostOnce { 0 } else { 2 };
        let properties = match version {
            Version::V31 | Version::V311 => 0,
            Version::V5 => field::varint_size(self.properties.len()) + self.properties.len(),
        };
        2 + self.topic.len() + id + properties + self.payload.len()
    }

    /// The size of the whole packet.
    #[inline]
    pub fn size(&self, version: Version) -> usize {
        let body = self.body_size(version);
        1 + field::varint_size(body) + body
    }

    /// Writes a packet whose topic and size the caller knows to fit.
    #[inline(always)]
    pub(crate) fn put(&self, version: Version, out: &mut Vec<u8>) {
        let flags =
            (u8::from(self.dup) * DUP) | (self.qos as u8) << 1 | (u8::from(self.retain) * RETAIN);
        out.reserve(self.size(version));
        out.push(frame::PUBLISH << 4 | flags);
        field::put_varint(self.body_size(version), out);
        field::put_binary(self.topic, out);
        if self.qos != QoS::AtMostOnce {
            out.extend_from_slice(&self.packet_id.to_be_bytes());
        }
        if version == Version::V5 {
            field::put_varint(self.properties.len(), out);
            if !self.properties.is_empty() {
                out.extend_from_slice(self.properties);
            }
        }
        out.extend_from_slice(self.payload);
    }
}
