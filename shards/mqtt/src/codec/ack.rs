//! The answers to a PUBLISH, and DISCONNECT, whose reason code and properties may be left off the end.

use trifurca_model::wire::Reader;

use super::field::Fields;
use super::frame::{self, Frame};
use super::property::{self, Id, Place, Value};
use super::{Error, Reason, Version};

/// A PUBACK, PUBREC, PUBREL or PUBCOMP packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PubAck<'a> {
    /// The PUBLISH that it answers.
    pub packet_id: u16,
    /// Always success in 3.1.1.
    pub reason: Reason,
    /// The sender's explanation.
    pub reason_string: Option<&'a str>,
}

impl<'a> PubAck<'a> {
    #[inline]
    pub(crate) fn read(version: Version, frame: Frame<'a>) -> Result<Self, Error> {
        let mut reader = Reader::new(frame.body);
        let packet_id = reader.u16()?;
        if reader.is_empty() {
            return Ok(Self { packet_id, reason: Reason::SUCCESS, reason_string: None });
        }
        let (reason, properties) = read_tail(version, reader)?;
        reason.check_for(frame.kind)?;
        let reason_string = property::reason_string(properties, Place::ACK)?;
        Ok(Self { packet_id, reason, reason_string })
    }
}

/// Writes such a packet in its shortest form. Only MQTT 5 has a place for `reason`.
#[inline]
pub(crate) fn put(version: Version, kind: u8, packet_id: u16, reason: Reason, out: &mut Vec<u8>) {
    let (first, [high, low]) = (frame::first_byte(kind), packet_id.to_be_bytes());
    if version < Version::V5 || reason == Reason::SUCCESS {
        out.extend_from_slice(&[first, 2, high, low]);
    } else {
        out.extend_from_slice(&[first, 3, high, low, reason.0]);
    }
}

/// A DISCONNECT packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disconnect<'a> {
    /// Always success in 3.1.1.
    pub reason: Reason,
    /// The sender's explanation.
    pub reason_string: Option<&'a str>,
    /// A client's new session expiry interval.
    pub session_expiry_s: Option<u32>,
}

impl<'a> Disconnect<'a> {
    pub(crate) fn read(version: Version, body: &'a [u8]) -> Result<Self, Error> {
        let (reason, properties) = read_tail(version, Reader::new(body))?;
        let mut packet = Self { reason, reason_string: None, session_expiry_s: None };
        for property in property::read(properties, Place::DISCONNECT) {
            let property = property?;
            match (property.id, property.value) {
                (Id::ReasonString, Value::Text(text)) => packet.reason_string = Some(text),
                (Id::SessionExpiry, Value::Number(s)) => packet.session_expiry_s = Some(s),
                _ => {}
            }
        }
        Ok(packet)
    }
}

fn read_tail(version: Version, mut reader: Reader<'_>) -> Result<(Reason, &[u8]), Error> {
    let has_reason = version == Version::V5 && !reader.is_empty();
    let reason = if has_reason { Reason(reader.u8()?) } else { Reason::SUCCESS };
    let properties = if reader.is_empty() { &[] } else { reader.properties(version)? };
    reader.finish()?;
    Ok((reason, properties))
}
