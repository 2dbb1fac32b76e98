//! Field tables and arrays, with the type tags that RabbitMQ and its clients use.

use trifurca_model::wire::Reader;

use super::DecodeError;
use super::fields::Encoder;

/// How deep tables and arrays may lie in one another, which bounds the stack that reads them.
pub const MAX_NESTING: usize = 32;

/// Named values, still encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Table<'a>(&'a [u8]);

/// Values without names, still encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Array<'a>(&'a [u8]);

/// A value in a table or an array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// `t`.
    Bool(bool),
    /// Any of `b B s u I i l L`. It is written as `l`, on which all clients agree.
    Integer(i64),
    /// `f`.
    Float(f32),
    /// `d`.
    Double(f64),
    /// `D`: `digits` divided by ten `scale` times.
    Decimal {
        /// How many digits follow the point.
        scale: u8,
        /// The number without its point.
        digits: i32,
    },
    /// `T`: seconds since 1970.
    Timestamp(u64),
    /// `S`, which need not be UTF-8.
    Text(&'a [u8]),
    /// `x`.
    Bytes(&'a [u8]),
    /// `A`.
    Array(Array<'a>),
    /// `F`.
    Table(Table<'a>),
    /// `V`.
    Void,
}

impl<'a> Table<'a> {
    /// Checks encoded entries, nested ones too.
    pub fn parse(entries: &'a [u8]) -> Result<Self, DecodeError> {
        Value::Table(Self(entries)).check(MAX_NESTING)?;
        Ok(Self(entries))
    }

    /// Encodes `entries` over `buffer`.
    pub fn build<'v>(
        entries: impl IntoIterator<Item = (&'v [u8], Value<'v>)>,
        buffer: &'a mut Vec<u8>,
    ) -> Self {
        buffer.clear();
        for (name, value) in entries {
            value.write_named(name, buffer);
        }
        Self(buffer)
    }

    /// Takes entries that [`Value::write_named`] appended.
    pub(crate) fn from_written(entries: &'a [u8]) -> Self {
        Self(entries)
    }

    /// The encoded entries, without their size.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The entries in their order.
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || read_entry(&mut reader).ok())
    }

    /// The entries in their order, each also as it is encoded. Writing its value anew would change
    /// the width of integers.
    pub(crate) fn encoded_entries(self) -> impl Iterator<Item = (&'a [u8], Value<'a>, &'a [u8])> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || {
            let rest = reader.rest();
            let (name, value) = read_entry(&mut reader).ok()?;
            Some((name, value, &rest[..rest.len() - reader.rest().len()]))
        })
    }

    /// Appends the entries whose names are to be kept, byte for byte.
    pub(crate) fn copy_entries(self, keeps: impl Fn(&[u8]) -> bool, out: &mut Vec<u8>) {
        let kept = self.encoded_entries().filter(|(name, ..)| keeps(name));
        kept.for_each(|(.., entry)| out.extend_from_slice(entry));
    }

    /// The first value called `name`.
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.entries().find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value)
    }
}

impl<'a> Array<'a> {
    /// Encodes `values` over `buffer`.
    pub fn build<'v>(values: impl IntoIterator<Item = Value<'v>>, buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        for value in values {
            value.write(buffer);
        }
        Self(buffer)
    }

    /// Takes values that [`Value::write`] appended.
    pub(crate) fn from_written(values: &'a [u8]) -> Self {
        Self(values)
    }

    /// The values in their order.
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || Value::read(&mut reader).ok())
    }
}

fn read_entry<'a>(reader: &mut Reader<'a>) -> Result<(&'a [u8], Value<'a>), DecodeError> {
    let len = reader.u8()?;
    Ok((reader.take(len.into())?, Value::read(reader)?))
}

impl<'a> Value<'a> {
    /// Reads what [`write`](Self::write) appended.
    pub(crate) fn from_written(bytes: &'a [u8]) -> Option<Self> {
        Self::read(&mut Reader::new(bytes)).ok()
    }

    /// Its bytes, if it is a string of either kind.
    pub fn as_string(self) -> Option<&'a [u8]> {
        match self {
            Self::Text(bytes) | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Reads one value, without looking inside a table or an array.
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let sized =
            |reader: &mut Reader<'a>| reader.u32().and_then(|len| reader.take(len as usize));
        Ok(match reader.u8()? {
            b't' => Self::Bool(reader.u8()? != 0),
            b'b' => Self::Integer(reader.i8()?.into()),
            b'B' => Self::Integer(reader.u8()?.into()),
            b's' => Self::Integer(reader.i16()?.into()),
            b'u' => Self::Integer(reader.u16()?.into()),
            b'I' => Self::Integer(reader.i32()?.into()),
            b'i' => Self::Integer(reader.u32()?.into()),
            b'l' | b'L' => Self::Integer(reader.i64()?),
            b'f' => Self::Float(f32::from_bits(reader.u32()?)),
            b'd' => Self::Double(f64::from_bits(reader.u64()?)),
            b'D' => Self::Decimal { scale: reader.u8()?, digits: reader.i32()? },
            b'T' => Self::Timestamp(reader.u64()?),
            b'S' => Self::Text(sized(reader)?),
            b'x' => Self::Bytes(sized(reader)?),
            b'A' => Self::Array(Array(sized(reader)?)),
            b'F' => Self::Table(Table(sized(reader)?)),
            b'V' => Self::Void,
            other => return Err(DecodeError::FieldTag(other)),
        })
    }

    fn check(self, levels_left: usize) -> Result<(), DecodeError> {
        let (mut reader, named) = match self {
            Self::Table(Table(bytes)) => (Reader::new(bytes), true),
            Self::Array(Array(bytes)) => (Reader::new(bytes), false),
            _ => return Ok(()),
        };
        let levels_left = levels_left.checked_sub(1).ok_or(DecodeError::TooDeep)?;
        while !reader.is_empty() {
            let inner = if named { read_entry(&mut reader)?.1 } else { Self::read(&mut reader)? };
            inner.check(levels_left)?;
        }
        Ok(())
    }

    /// Appends it as a table's entry.
    pub(crate) fn write_named(self, name: &[u8], out: &mut Vec<u8>) {
        Encoder::new(out).shortstr(name);
        self.write(out);
    }

    /// Appends it as an array's element.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let mut fixed = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        let (tag, content) = match self {
            Self::Bool(value) => return fixed(b't', &[value.into()]),
            Self::Integer(value) => return fixed(b'l', &value.to_be_bytes()),
            Self::Float(value) => return fixed(b'f', &value.to_be_bytes()),
            Self::Double(value) => return fixed(b'd', &value.to_be_bytes()),
            Self::Decimal { scale, digits } => {
                let [a, b, c, d] = digits.to_be_bytes();
                return fixed(b'D', &[scale, a, b, c, d]);
            }
            Self::Timestamp(value) => return fixed(b'T', &value.to_be_bytes()),
            Self::Void => return fixed(b'V', &[]),
            Self::Text(bytes) => (b'S', bytes),
            Self::Bytes(bytes) => (b'x', bytes),
            Self::Array(Array(bytes)) => (b'A', bytes),
            Self::Table(Table(bytes)) => (b'F', bytes),
        };
        out.push(tag);
        Encoder::new(out).longstr(content);
    }
}
