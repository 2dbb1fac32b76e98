//! The fixed header, which cuts a byte stream into packets.

use super::{Error, Reason, Version, field};

pub const CONNECT: u8 = 1;
pub const CONNACK: u8 = 2;
pub const PUBLISH: u8 = 3;
pub const PUBACK: u8 = 4;
pub const PUBREC: u8 = 5;
pub const PUBREL: u8 = 6;
pub const PUBCOMP: u8 = 7;
pub const SUBSCRIBE: u8 = 8;
pub const SUBACK: u8 = 9;
pub const UNSUBSCRIBE: u8 = 10;
pub const UNSUBACK: u8 = 11;
pub const PINGREQ: u8 = 12;
pub const PINGRESP: u8 = 13;
pub const DISCONNECT: u8 = 14;
pub const AUTH: u8 = 15;

/// The flag of a packet that may have been sent before.
pub const DUP: u8 = 0b1000;

/// The largest packet that the fixed header can describe.
pub const MAX_BYTES: usize = 5 + field::MAX_VARINT;

/// The name of a packet type.
pub fn name(kind: u8) -> &'static str {
    #[rustfmt::skip]
    const NAMES: [&str; 16] = [
        "packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
        "SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT",
        "AUTH",
    ];
    NAMES[usize::from(kind)]
}

/// The first byte of every packet of a type other than PUBLISH.
#[inline]
pub const fn first_byte(kind: u8) -> u8 {
    kind << 4 | if matches!(kind, PUBREL | SUBSCRIBE | UNSUBSCRIBE) { 2 } else { 0 }
}

/// One whole packet.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub kind: u8,
    pub flags: u8,
    pub body: &'a [u8],
    /// With the fixed header.
    pub size: usize,
}

impl<'a> Frame<'a> {
    /// The packet that `input` starts with, or `None` until all of it is there.
    #[inline(always)]
    pub fn split(
        version: Version,
        input: &'a [u8],
        max_bytes: usize,
    ) -> Result<Option<Self>, Error> {
        let Some((&first, rest)) = input.split_first() else { return Ok(None) };
        let (kind, flags) = (first >> 4, first & 0x0f);
        if kind != PUBLISH && first != first_byte(kind) && !is_resent(version, first) {
            return Err(bad_flags(kind, flags));
        }
        let Some((len, len_size)) = field::peek_varint(rest)? else { return Ok(None) };
        if len_size > 1 && version == Version::V5 {
            field::check_shortest(len, len_size)?;
        }
        let size = 1 + len_size + len;
        if size > max_bytes {
            return Err(too_large(kind, size, max_bytes));
        }
        Ok(input.get(1 + len_size..size).map(|body| Self { kind, flags, body, size }))
    }
}

/// The size of the packet that `input` starts with, once its fixed header tells.
#[inline]
pub fn announced_size(input: &[u8]) -> Option<usize> {
    let (len, len_size) = field::peek_varint(input.get(1..)?).ok()??;
    Some(1 + len_size + len)
}

/// MQTT 3.1 sets DUP on every packet that it sends again for want of an answer.
fn is_resent(version: Version, first: u8) -> bool {
    let kind = first >> 4;
    version == Version::V31
        && matches!(kind, PUBREL | SUBSCRIBE | UNSUBSCRIBE)
        && first == first_byte(kind) | DUP
}

#[cold]
fn bad_flags(kind: u8, flags: u8) -> Error {
    Error::malformed(format!("{} has the reserved flags {flags:#06b}", name(kind)))
}

#[cold]
pub fn too_large(kind: u8, size: usize, max_bytes: usize) -> Error {
    let text = format!("a {} of {size} bytes is over the limit of {max_bytes}", name(kind));
    Error::new(Reason::PACKET_TOO_LARGE, text)
}

/// Writes a packet of a type other than PUBLISH.
pub fn put(kind: u8, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    out.push(first_byte(kind));
    field::put_sized(out, body);
}
