//! Frames and the protocol's primitive types, in their classic and their flexible encoding.

use trifurca_model::wire::{Reader, Truncated};

use crate::{ErrorCode, limits, varint};

/// The size of the length that precedes every frame.
pub(crate) const PREFIX_BYTES: usize = 4;

/// Why a request or a response cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// A field runs past the end of the frame.
    #[error("the frame ends inside a field")]
    Truncated,
    /// The length prefix is negative or over the limit.
    #[error("a frame claims {claimed} bytes, and the limit is {limit}")]
    FrameSize {
        /// What the prefix says.
        claimed: u32,
        /// The most that is accepted.
        limit: usize,
    },
    /// A length is negative, or a field that must be there is null.
    #[error("a length is invalid, or a required field is null")]
    Length,
    /// A string is not UTF-8.
    #[error("a string is not UTF-8")]
    NotText,
    /// The arrays hold more than [`limits::REQUEST_ITEMS`].
    #[error("it names more than {} topics and partitions", limits::REQUEST_ITEMS)]
    TooManyItems,
}

impl From<Truncated> for DecodeError {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}

/// The first frame of `input` without its prefix, once all of it is there.
pub(crate) fn first_frame(input: &[u8], limit: usize) -> Result<Option<&[u8]>, DecodeError> {
    let mut reader = Reader::new(input);
    let Ok(claimed) = reader.u32() else { return Ok(None) };
    if claimed as usize > limit {
        return Err(DecodeError::FrameSize { claimed, limit });
    }
    Ok(reader.take(claimed as usize).ok())
}

/// Reads the fields of one frame.
#[derive(Debug)]
pub(crate) struct Decoder<'a> {
    reader: Reader<'a>,
    /// Whether lengths are varints and structures end in tagged fields.
    pub flexible: bool,
    items_left: usize,
}

macro_rules! read_integers {
    ($($type:ident)*) => {$(
        pub fn $type(&mut self) -> Result<$type, DecodeError> {
            Ok(self.reader.$type()?)
        }
    )*};
}

impl<'a> Decoder<'a> {
    /// Starts in the classic encoding. All arrays together may hold `items`.
    pub fn new(frame: &'a [u8], items: usize) -> Self {
        Self { reader: Reader::new(frame), flexible: false, items_left: items }
    }

    read_integers!(i8 i16 i32 i64);

    pub fn bool(&mut self) -> Result<bool, DecodeError> {
        Ok(self.i8()? != 0)
    }

    pub fn error_code(&mut self) -> Result<ErrorCode, DecodeError> {
        self.i16().map(ErrorCode)
    }

    pub fn string(&mut self) -> Result<&'a str, DecodeError> {
        self.nullable_string()?.ok_or(DecodeError::Length)
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>, DecodeError> {
        self.raw_string()?.map(str::from_utf8).transpose().map_err(|_| DecodeError::NotText)
    }

    /// A nullable string whose encoding does not matter.
    pub fn raw_string(&mut self) -> Result<Option<&'a [u8]>, DecodeError> {
        let len = self.length(|reader| reader.i16().map(i32::from))?;
        Ok(len.map(|len| self.reader.take(len)).transpose()?)
    }

    /// Bytes, with null as empty.
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.length(Reader::i32)?;
        Ok(self.reader.take(len.unwrap_or(0))?)
    }

    /// The number of items that an array claims.
    pub fn array(&mut self) -> Result<usize, DecodeError> {
        self.nullable_array()?.ok_or(DecodeError::Length)
    }

    pub fn nullable_array(&mut self) -> Result<Option<usize>, DecodeError> {
        let len = self.length(Reader::i32)?;
        self.items_left =
            self.items_left.checked_sub(len.unwrap_or(0)).ok_or(DecodeError::TooManyItems)?;
        Ok(len)
    }

    /// An array, each of whose items `item` reads.
    pub fn list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        self.nullable_list(item)?.ok_or(DecodeError::Length)
    }

    pub fn nullable_list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Option<Vec<T>>, DecodeError> {
        self.nullable_array()?.map(|len| (0..len).map(|_| item(self)).collect()).transpose()
    }

    /// An array of structures. `fields` reads each up to its tagged fields.
    pub fn structures<T>(
        &mut self,
        fields: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        self.nullable_structures(fields)?.ok_or(DecodeError::Length)
    }

    pub fn nullable_structures<T>(
        &mut self,
        mut fields: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Option<Vec<T>>, DecodeError> {
        self.nullable_list(|request| fields(request).and_then(|it| request.tags().map(|()| it)))
    }

    /// Passes over an array whose items have a fixed size.
    pub fn skip_array(&mut self, item_bytes: usize) -> Result<(), DecodeError> {
        let len = self.nullable_array()?.unwrap_or(0);
        self.reader.take(len.saturating_mul(item_bytes))?;
        Ok(())
    }

    /// Passes over the tagged fields that end a structure.
    pub fn tags(&mut self) -> Result<(), DecodeError> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let _tag = self.varint()?;
                let len = self.varint()?;
                self.reader.take(len)?;
            }
        }
        Ok(())
    }

    fn varint(&mut self) -> Result<usize, DecodeError> {
        let value = varint::read_unsigned(&mut self.reader);
        value.and_then(|value| value.try_into().ok()).ok_or(DecodeError::Length)
    }

    fn length(
        &mut self,
        classic: impl FnOnce(&mut Reader<'a>) -> Result<i32, Truncated>,
    ) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            return Ok(self.varint()?.checked_sub(1));
        }
        match classic(&mut self.reader)? {
            -1 => Ok(None),
            len => len.try_into().map(Some).map_err(|_| DecodeError::Length),
        }
    }
}

/// Appends one frame to a buffer.
#[derive(Debug)]
pub(crate) struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    /// As for [`Decoder`].
    pub flexible: bool,
}

macro_rules! write_integers {
    ($($type:ident)*) => {$(
        pub fn $type(&mut self, value: $type) {
            self.out.extend_from_slice(&value.to_be_bytes());
        }
    )*};
}

impl<'a> Encoder<'a> {
    /// Starts a frame in the classic encoding.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0; PREFIX_BYTES]);
        Self { out, start, flexible: false }
    }

    /// Fills in the frame's length.
    pub fn finish(self) {
        let len = i32::try_from(self.position() - PREFIX_BYTES).expect("a frame is under 2 GiB");
        self.out[self.start..][..PREFIX_BYTES].copy_from_slice(&len.to_be_bytes());
    }

    /// Takes the frame out of the buffer again.
    pub fn discard(self) {
        self.out.truncate(self.start);
    }

    /// How far the next field is from the start of the frame's prefix.
    pub fn position(&self) -> usize {
        self.out.len() - self.start
    }

    write_integers!(i8 i16 i32 i64);

    pub fn bool(&mut self, value: bool) {
        self.i8(value.into());
    }

    pub fn error_code(&mut self, code: ErrorCode) {
        self.i16(code.0);
    }

    pub fn string(&mut self, text: &str) {
        self.nullable_string(Some(text));
    }

    /// Text past the 32,767 bytes that a string can hold is left out.
    pub fn nullable_string(&mut self, text: Option<&str>) {
        let text = text.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        if self.flexible {
            self.compact_length(text.map(str::len));
        } else {
            self.i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.out.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.array(bytes.len());
        self.out.extend_from_slice(bytes);
    }

    /// Appends fields that are encoded already.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    /// Announces an array of `len` items.
    pub fn array(&mut self, len: usize) {
        self.nullable_array(Some(len));
    }

    pub fn nullable_array(&mut self, len: Option<usize>) {
        if self.flexible {
            self.compact_length(len);
        } else {
            self.i32(len.map_or(-1, |len| len as i32));
        }
    }

    /// An array of structures. `fields` writes each up to its tagged fields.
    pub fn structures<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut fields: impl FnMut(&mut Self, T),
    ) {
        let items = items.into_iter();
        self.array(items.len());
        for item in items {
            fields(self, item);
            self.tags();
        }
    }

    /// Ends a structure, without tagged fields.
    pub fn tags(&mut self) {
        if self.flexible {
            self.out.push(0);
        }
    }

    fn compact_length(&mut self, len: Option<usize>) {
        varint::write_unsigned(len.map_or(0, |len| len as u64 + 1), self.out);
    }
}
