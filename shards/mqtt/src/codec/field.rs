//! MQTT's data types: variable byte integers, strings, binary data and packet identifiers.

use trifurca_model::Topic;
use trifurca_model::wire::Reader;

use super::{Error, Version, quote};

/// The longest string or binary field.
pub const MAX_BYTES: usize = u16::MAX as usize;

/// The largest variable byte integer.
pub const MAX_VARINT: usize = (1 << 28) - 1;

/// The variable byte integer that `input` starts with and its size, or `None` if it is cut off.
#[inline]
pub fn peek_varint(input: &[u8]) -> Result<Option<(usize, usize)>, Error> {
    let mut value = 0;
    for at in 0..4 {
        let Some(&byte) = input.get(at) else { return Ok(None) };
        value |= usize::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            return Ok(Some((value, at + 1)));
        }
    }
    Err(Error::malformed("a variable byte integer is longer than four bytes"))
}

/// Checks that a variable byte integer has no bytes to spare, as MQTT 5 demands.
#[inline]
pub fn check_shortest(value: usize, size: usize) -> Result<(), Error> {
    let is_shortest = size == varint_size(value);
    is_shortest.then_some(()).ok_or_else(|| Error::malformed("a variable byte integer is padded"))
}

/// Reads MQTT's data types.
pub trait Fields<'a> {
    fn varint(&mut self) -> Result<usize, Error>;
    fn binary(&mut self) -> Result<&'a [u8], Error>;
    fn string(&mut self) -> Result<&'a str, Error>;
    /// A string that other clients will get, and so must be [`portable_text`].
    fn portable_string(&mut self) -> Result<&'a str, Error>;
    fn packet_id(&mut self) -> Result<u16, Error>;
    /// The unchecked bytes of a property section, which 3.1.1 does not have.
    fn properties(&mut self, version: Version) -> Result<&'a [u8], Error>;
    /// Checks that nothing is left.
    fn finish(&self) -> Result<(), Error>;
}

impl<'a> Fields<'a> for Reader<'a> {
    #[inline]
    fn varint(&mut self) -> Result<usize, Error> {
        let (value, size) = peek_varint(self.rest())?.ok_or(trifurca_model::wire::Truncated)?;
        check_shortest(value, size)?;
        self.take(size)?;
        Ok(value)
    }

    #[inline]
    fn binary(&mut self) -> Result<&'a [u8], Error> {
        let len = self.u16()?;
        Ok(self.take(len.into())?)
    }

    fn string(&mut self) -> Result<&'a str, Error> {
        let bytes = self.binary()?;
        str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&0)).ok_or_else(|| {
            Error::malformed(format!("the string {} is not UTF-8 without NUL", quote(bytes)))
        })
    }

    fn portable_string(&mut self) -> Result<&'a str, Error> {
        let bytes = self.binary()?;
        portable_text(bytes).ok_or_else(|| {
            Error::malformed(format!(
                "the string {} is not UTF-8, or has a control character or a noncharacter",
                quote(bytes)
            ))
        })
    }

    #[inline]
    fn packet_id(&mut self) -> Result<u16, Error> {
        match self.u16()? {
            0 => Err(Error::protocol("a packet identifier must not be 0")),
            id => Ok(id),
        }
    }

    #[inline(always)]
    fn properties(&mut self, version: Version) -> Result<&'a [u8], Error> {
        let len = if version == Version::V5 { self.varint()? } else { 0 };
        Ok(self.take(len)?)
    }

    #[inline]
    fn finish(&self) -> Result<(), Error> {
        match self.rest().len() {
            0 => Ok(()),
            extra => Err(Error::malformed(format!("{extra} bytes follow the last field"))),
        }
    }
}

/// How many bytes [`put_varint`] writes.
#[inline]
pub fn varint_size(value: usize) -> usize {
    1 + usize::from(value >= 1 << 7) + usize::from(value >= 1 << 14) + usize::from(value >= 1 << 21)
}

#[inline]
pub fn put_varint(mut value: usize, out: &mut Vec<u8>) {
    debug_assert!(value <= MAX_VARINT);
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes a string or binary field that the caller knows to fit.
#[inline]
pub fn put_binary(bytes: &[u8], out: &mut Vec<u8>) {
    let len = u16::try_from(bytes.len()).expect("a field's length is checked before it is written");
    out.extend_from_slice(&len.to_be_bytes());
    out.extend_from_slice(bytes);
}

/// Writes what `write` writes behind its length. This moves the bytes, so it is for rare packets.
pub fn put_sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let len = out.len() - start;
    put_varint(len, out);
    out[start..].rotate_right(varint_size(len));
}

/// The text of `bytes`, if no client may refuse it; see [`Topic::allows`].
pub fn portable_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.chars().all(Topic::allows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variable_byte_integers_change_size_at_the_specified_bounds() {
        for (value, bytes) in [
            (127, &[0x7f][..]),
            (128, &[0x80, 1]),
            (16_383, &[0xff, 0x7f]),
            (16_384, &[0x80, 0x80, 1]),
            (2_097_151, &[0xff, 0xff, 0x7f]),
            (2_097_152, &[0x80, 0x80, 0x80, 1]),
            (MAX_VARINT, &[0xff, 0xff, 0xff, 0x7f]),
        ] {
            let mut out = Vec::new();
            put_varint(value, &mut out);
            assert_eq!(out, bytes);
            assert_eq!(peek_varint(bytes), Ok(Some((value, varint_size(value)))));
        }
    }
}
