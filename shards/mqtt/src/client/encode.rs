//! Writes what a client sends.

use std::fmt;

use crate::codec::connect::{CLEAN_START, PASSWORD, USER, protocol_name};
use crate::codec::field::{self, put_binary};
use crate::codec::property::{self, Id};
use crate::codec::publish::Publish;
use crate::codec::{Error, QoS, Reason, Version, ack, frame};

/// The terms that a client asks for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Connect<'a> {
    /// Empty asks the server for one.
    pub client_id: &'a str,
    /// The user name.
    pub user: Option<&'a str>,
    /// In 3.1.1 it needs a user name.
    pub password: Option<&'a [u8]>,
    /// Discard an earlier session. In 3.1.1 this one then ends with the connection.
    pub clean_start: bool,
    /// Zero turns it off.
    pub keep_alive_s: u16,
    /// How long the session outlives the connection; MQTT 5 only.
    pub session_expiry_s: u32,
    /// The most unacknowledged deliveries; MQTT 5 only. Zero states no limit.
    pub receive_maximum: u16,
}

impl fmt::Debug for Connect<'_> {
    /// Leaves the password out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client_id, user, .. } = self;
        f.debug_struct("Connect")
            .field("client_id", client_id)
            .field("user", user)
            .finish_non_exhaustive()
    }
}

/// Writes CONNECT.
pub fn connect(version: Version, terms: &Connect<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
    let (client_id, user) = (terms.client_id.as_bytes(), terms.user.map(str::as_bytes));
    check_length("client id", client_id)?;
    check_length("user name", user.unwrap_or_default())?;
    check_length("password", terms.password.unwrap_or_default())?;
    if version == Version::V311 && terms.password.is_some() && user.is_none() {
        return Err(Error::protocol("in MQTT 3.1.1 a password needs a user name"));
    }
    let flags = (u8::from(terms.clean_start) * CLEAN_START)
        | user.map_or(0, |_| USER)
        | terms.password.map_or(0, |_| PASSWORD);
    frame::put(frame::CONNECT, out, |out| {
        put_binary(protocol_name(version).as_bytes(), out);
        out.extend_from_slice(&[version as u8, flags]);
        out.extend_from_slice(&terms.keep_alive_s.to_be_bytes());
        if version == Version::V5 {
            field::put_sized(out, |out| {
                if terms.session_expiry_s > 0 {
                    property::put_u32(Id::SessionExpiry, terms.session_expiry_s, out);
                }
                if terms.receive_maximum > 0 {
                    property::put_u16(Id::ReceiveMaximum, terms.receive_maximum, out);
                }
            });
        }
        for field in [Some(client_id), user, terms.password].into_iter().flatten() {
            put_binary(field, out);
        }
    });
    Ok(())
}

/// Writes SUBSCRIBE.
pub fn subscribe(
    version: Version,
    packet_id: u16,
    filters: &[(&str, QoS)],
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    subscribe_with(version, packet_id, &[], filters, out)
}

/// Writes SUBSCRIBE with encoded `properties`, which are not on the wire in 3.1.1.
pub fn subscribe_with(
    version: Version,
    packet_id: u16,
    properties: &[u8],
    filters: &[(&str, QoS)],
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let items = filters.iter().map(|&(filter, qos)| (filter, Some(qos as u8)));
    put_filters(frame::SUBSCRIBE, version, packet_id, properties, items, out)
}

/// Appends a user property to a packet's encoded properties.
pub fn user_property(name: &str, value: &str, properties: &mut Vec<u8>) -> Result<(), Error> {
    check_length("property name", name.as_bytes())?;
    check_length(name, value.as_bytes())?;
    property::put_user(name, value, properties);
    Ok(())
}

/// Writes UNSUBSCRIBE.
pub fn unsubscribe(
    version: Version,
    packet_id: u16,
    filters: &[&str],
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let items = filters.iter().map(|&filter| (filter, None));
    put_filters(frame::UNSUBSCRIBE, version, packet_id, &[], items, out)
}

/// Writes PUBLISH. The payload is the last of what it writes.
#[inline]
pub fn publish(version: Version, packet: &Publish<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
    check_length("topic", packet.topic)?;
    let size = packet.size(version);
    if size > frame::MAX_BYTES {
        return Err(frame::too_large(frame::PUBLISH, size, frame::MAX_BYTES));
    }
    packet.put(version, out);
    Ok(())
}

/// Writes a PUBACK of success, which is the same in both versions.
#[inline]
pub fn puback(packet_id: u16, out: &mut Vec<u8>) {
    ack::put(Version::V5, frame::PUBACK, packet_id, Reason::SUCCESS, out);
}

/// Writes PINGREQ.
pub fn pingreq(out: &mut Vec<u8>) {
    frame::put(frame::PINGREQ, out, |_| {});
}

/// Writes a normal DISCONNECT, which is the same in both versions.
pub fn disconnect(out: &mut Vec<u8>) {
    frame::put(frame::DISCONNECT, out, |_| {});
}

fn put_filters<'a>(
    kind: u8,
    version: Version,
    packet_id: u16,
    properties: &[u8],
    items: impl Iterator<Item = (&'a str, Option<u8>)>,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let mut body = packet_id.to_be_bytes().to_vec();
    if version == Version::V5 {
        field::put_sized(&mut body, |body| body.extend_from_slice(properties));
    }
    for (filter, options) in items {
        check_length("filter", filter.as_bytes())?;
        put_binary(filter.as_bytes(), &mut body);
        body.extend(options);
    }
    if body.len() > field::MAX_VARINT {
        return Err(frame::too_large(kind, body.len(), field::MAX_VARINT));
    }
    frame::put(kind, out, |out| out.extend_from_slice(&body));
    Ok(())
}

#[inline]
fn check_length(what: &str, bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > field::MAX_BYTES {
        return Err(Error::malformed(format!("the {what} is over {} bytes", field::MAX_BYTES)));
    }
    Ok(())
}
