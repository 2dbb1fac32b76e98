//! Reads what a server sends.

use trifurca_model::wire::Reader;

use crate::codec::ack::{Disconnect, PubAck};
use crate::codec::field::Fields;
use crate::codec::frame::{self, Frame};
use crate::codec::property::{self, Id, Place, Property, Value};
use crate::codec::publish::Publish;
use crate::codec::{Error, QoS, Reason, Version};

/// A packet from a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    /// The answer to CONNECT.
    ConnAck(ConnAck<'a>),
    /// A delivery.
    Publish(Publish<'a>),
    /// The answer to a PUBLISH at QoS 1.
    PubAck(PubAck<'a>),
    /// The answer to a PUBLISH at QoS 2.
    PubRec(PubAck<'a>),
    /// The answer to PUBREC.
    PubRel(PubAck<'a>),
    /// The answer to PUBREL.
    PubComp(PubAck<'a>),
    /// The answer to SUBSCRIBE.
    SubAck(SubAck<'a>),
    /// The answer to UNSUBSCRIBE, which has no codes in 3.1.1.
    UnsubAck(SubAck<'a>),
    /// The answer to PINGREQ.
    PingResp,
    /// The server is closing the connection.
    Disconnect(Disconnect<'a>),
}

/// A CONNACK packet. What the server left unsaid has the protocol's default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnAck<'a> {
    /// An earlier session was resumed.
    pub session_present: bool,
    /// A 3.1.1 return code is given as the reason code of the same meaning.
    pub reason: Reason,
    /// The server's explanation.
    pub reason_string: Option<&'a str>,
    /// The server's choice for an empty client id.
    pub assigned_client_id: Option<&'a str>,
    /// The most unacknowledged publishes that the server takes.
    pub receive_maximum: u16,
    /// The highest QoS that the server takes.
    pub maximum_qos: QoS,
    /// The largest packet that the server takes.
    pub max_packet_bytes: Option<u32>,
    /// Replaces the keep-alive that the client asked for.
    pub keep_alive_s: Option<u16>,
}

/// A SUBACK or UNSUBACK packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubAck<'a> {
    /// The packet that it answers.
    pub packet_id: u16,
    /// One for each filter.
    pub codes: &'a [u8],
    /// The server's explanation.
    pub reason_string: Option<&'a str>,
}

impl SubAck<'_> {
    /// The result for each filter.
    pub fn reasons(&self) -> impl Iterator<Item = Reason> {
        self.codes.iter().copied().map(Reason)
    }
}

/// The packet that `input` starts with and its size, or `None` until all of it is there.
///
/// # Errors
///
/// The packet is malformed, claims more than `max_bytes`, or is none that a server sends.
#[inline]
pub fn decode(
    version: Version,
    input: &[u8],
    max_bytes: usize,
) -> Result<Option<(Packet<'_>, usize)>, Error> {
    let Some(frame) = Frame::split(version, input, max_bytes)? else { return Ok(None) };
    let packet = match frame.kind {
        frame::PUBLISH => Packet::Publish(Publish::read(version, frame)?),
        frame::PUBACK => Packet::PubAck(PubAck::read(version, frame)?),
        frame::PUBREC => Packet::PubRec(PubAck::read(version, frame)?),
        frame::PUBREL => Packet::PubRel(PubAck::read(version, frame)?),
        frame::PUBCOMP => Packet::PubComp(PubAck::read(version, frame)?),
        frame::CONNACK => Packet::ConnAck(read_connack(version, frame.body)?),
        frame::SUBACK => Packet::SubAck(read_suback(version, frame.body)?),
        frame::UNSUBACK => Packet::UnsubAck(read_suback(version, frame.body)?),
        frame::PINGRESP => Reader::new(frame.body).finish().map(|()| Packet::PingResp)?,
        frame::DISCONNECT => Packet::Disconnect(Disconnect::read(version, frame.body)?),
        kind => return Err(Error::protocol(format!("the server sent {}", frame::name(kind)))),
    };
    Ok(Some((packet, frame.size)))
}

fn read_connack(version: Version, body: &[u8]) -> Result<ConnAck<'_>, Error> {
    let mut reader = Reader::new(body);
    let [flags, code] = reader.array()?;
    // A server without MQTT 5 refuses it in the older form.
    let version = if reader.is_empty() { Version::V311 } else { version };
    let is_return_code = version < Version::V5 && !Reason(code).is_error();
    let mut ack = ConnAck {
        session_present: flags & 1 != 0,
        reason: if is_return_code { Reason::from_return_code(code) } else { Reason(code) },
        reason_string: None,
        assigned_client_id: None,
        receive_maximum: u16::MAX,
        maximum_qos: QoS::ExactlyOnce,
        max_packet_bytes: None,
        keep_alive_s: None,
    };
    for property in property::read(reader.properties(version)?, Place::CONNACK) {
        let Property { id, value, .. } = property?;
        match (id, value) {
            (Id::ReasonString, Value::Text(text)) => ack.reason_string = Some(text),
            (Id::AssignedClientIdentifier, Value::Text(text)) => {
                ack.assigned_client_id = Some(text)
            }
            (Id::ReceiveMaximum, Value::Number(count)) => ack.receive_maximum = count as u16,
            (Id::MaximumQos, Value::Number(qos)) => ack.maximum_qos = QoS::from_bits(qos as u8)?,
            (Id::MaximumPacketSize, Value::Number(bytes)) => ack.max_packet_bytes = Some(bytes),
            (Id::ServerKeepAlive, Value::Number(s)) => ack.keep_alive_s = Some(s as u16),
            _ => {}
        }
    }
    reader.finish()?;
    Ok(ack)
}

fn read_suback(version: Version, body: &[u8]) -> Result<SubAck<'_>, Error> {
    let mut reader = Reader::new(body);
    let packet_id = reader.packet_id()?;
    let reason_string = property::reason_string(reader.properties(version)?, Place::ACK)?;
    Ok(SubAck { packet_id, codes: reader.rest(), reason_string })
}
