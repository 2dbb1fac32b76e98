//! Base-128 integers, and the byte strings that records prefix with them.

use trifurca_model::wire::Reader;

/// Reads an unsigned integer. `None` if it is cut short or does not fit 64 bits.
#[inline]
pub(crate) fn read_unsigned(reader: &mut Reader<'_>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = reader.u8().ok()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (shift < 63 || byte <= 1).then_some(value);
        }
    }
    None
}

/// Reads a zigzag-encoded integer of 64 bits.
#[inline]
pub(crate) fn read_i64(reader: &mut Reader<'_>) -> Option<i64> {
    read_unsigned(reader).map(|value| (value >> 1).cast_signed() ^ -(value & 1).cast_signed())
}

/// Reads a zigzag-encoded integer of 32 bits, which Java clients refuse to read past five bytes.
#[inline]
pub(crate) fn read_i32(reader: &mut Reader<'_>) -> Option<i32> {
    let before = reader.rest().len();
    let value = read_i64(reader)?.try_into().ok()?;
    (before - reader.rest().len() <= 5).then_some(value)
}

/// Reads a length and that many bytes. The inner `None` is null, which has length -1.
#[inline]
pub(crate) fn read_bytes<'a>(reader: &mut Reader<'a>) -> Option<Option<&'a [u8]>> {
    match read_i32(reader)? {
        -1 => Some(None),
        len => reader.take(len.try_into().ok()?).ok().map(Some),
    }
}

#[inline]
pub(crate) fn write_unsigned(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn write(value: i64, out: &mut Vec<u8>) {
    write_unsigned(zigzag(value), out);
}

#[inline]
pub(crate) fn write_bytes(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    write(bytes.map_or(-1, |bytes| bytes.len() as i64), out);
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// How many bytes [`write()`] appends.
#[inline]
pub(crate) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

/// How many bytes [`write_bytes`] appends.
#[inline]
pub(crate) fn size_of_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_at_every_width_come_back_and_have_the_size_foretold() {
        for value in (0..64).flat_map(|shift| [i64::MAX >> shift, i64::MIN >> shift]) {
            let mut bytes = Vec::new();
            write(value, &mut bytes);
            assert_eq!(bytes.len(), size(value));
            assert_eq!(read_i64(&mut Reader::new(&bytes)), Some(value));
        }
    }

    #[test]
    fn overlong_encodings_are_refused() {
        assert_eq!(read_i64(&mut Reader::new(&[0xff; 11])), None);
        assert_eq!(read_i32(&mut Reader::new(&[0x80, 0x80, 0x80, 0x80, 0x80, 0])), None);
    }
}
