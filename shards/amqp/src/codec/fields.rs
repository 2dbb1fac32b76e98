//! The field types of methods and properties, under their names in the specification.

use trifurca_model::wire::Reader;

use super::{DecodeError, Table};

/// The most that a short string holds.
pub(crate) const SHORT_STRING_BYTES: usize = 255;

/// As much of `text` as a short string holds, without cutting a UTF-8 character in two.
#[inline]
pub(crate) fn shorten(text: &[u8]) -> &[u8] {
    if text.len() <= SHORT_STRING_BYTES {
        return text;
    }
    let starts_a_character = |&at: &usize| text[at] & 0xc0 != 0x80;
    let end = (SHORT_STRING_BYTES - 3..=SHORT_STRING_BYTES).rfind(starts_a_character);
    &text[..end.unwrap_or(SHORT_STRING_BYTES)]
}

/// Appends what `content` appends, behind its 32-bit size.
#[inline(always)]
pub(super) fn write_sized(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    content(out);
    let size = u32::try_from(out.len() - start).expect("messages are far smaller than 4 GiB");
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
}

/// The Rust type of a field type.
macro_rules! field_type {
    (bit, $a:lifetime) => { bool };
    (octet, $a:lifetime) => { u8 };
    (short, $a:lifetime) => { u16 };
    (long, $a:lifetime) => { u32 };
    (longlong, $a:lifetime) => { u64 };
    (shortstr, $a:lifetime) => { &$a [u8] };
    (longstr, $a:lifetime) => { &$a [u8] };
    (table, $a:lifetime) => { $crate::codec::Table<$a> };
}
pub(super) use field_type;

/// Reads fields in order. Adjacent bits share an octet, lowest first.
pub(super) struct Decoder<'a> {
    reader: Reader<'a>,
    bits: u8,
    /// The mask of the next bit in `bits`; zero when a bit would start an octet.
    next_bit: u8,
}

/// Appends fields in order, as [`Decoder`] reads them.
pub(super) struct Encoder<'o> {
    out: &'o mut Vec<u8>,
    next_bit: u8,
}

macro_rules! integers {
    ($($name:ident $type:ident),*) => {
        impl Decoder<'_> {$(
            #[inline]
            pub fn $name(&mut self) -> Result<$type, DecodeError> {
                self.next_bit = 0;
                Ok(self.reader.$type()?)
            }
        )*}

        impl Encoder<'_> {$(
            #[inline]
            pub fn $name(&mut self, value: $type) {
                self.next_bit = 0;
                self.out.extend_from_slice(&value.to_be_bytes());
            }
        )*}
    };
}

integers!(octet u8, short u16, long u32, longlong u64);

impl<'a> Decoder<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { reader: Reader::new(bytes), bits: 0, next_bit: 0 }
    }

    #[inline]
    pub fn bit(&mut self) -> Result<bool, DecodeError> {
        if self.next_bit == 0 {
            self.bits = self.reader.u8()?;
            self.next_bit = 1;
        }
        let set = self.bits & self.next_bit != 0;
        self.next_bit <<= 1;
        Ok(set)
    }

    #[inline]
    pub fn shortstr(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.octet()?;
        Ok(self.reader.take(len.into())?)
    }

    #[inline]
    pub fn longstr(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.long()?;
        Ok(self.reader.take(len as usize)?)
    }

    #[inline]
    pub fn table(&mut self) -> Result<Table<'a>, DecodeError> {
        Table::parse(self.longstr()?)
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn finish(&self) -> Result<(), DecodeError> {
        if self.reader.is_empty() { Ok(()) } else { Err(DecodeError::Trailing) }
    }
}

impl<'o> Encoder<'o> {
    #[inline]
    pub fn new(out: &'o mut Vec<u8>) -> Self {
        Self { out, next_bit: 0 }
    }

    #[inline]
    pub fn bit(&mut self, set: bool) {
        if self.next_bit == 0 {
            self.out.push(0);
            self.next_bit = 1;
        }
        if set && let Some(bits) = self.out.last_mut() {
            *bits |= self.next_bit;
        }
        self.next_bit <<= 1;
    }

    /// Writes as much of `text` as fits.
    #[inline]
    pub fn shortstr(&mut self, text: &[u8]) {
        let text = shorten(text);
        self.octet(text.len() as u8);
        self.out.extend_from_slice(text);
    }

    #[inline]
    pub fn longstr(&mut self, text: &[u8]) {
        self.next_bit = 0;
        write_sized(self.out, |out| out.extend_from_slice(text));
    }

    #[inline]
    pub fn table(&mut self, table: Table<'_>) {
        self.longstr(table.as_bytes());
    }
}
