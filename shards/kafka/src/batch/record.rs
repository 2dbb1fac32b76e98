//! The records of a batch, and their headers.

use trifurca_model::wire::Reader;
use trifurca_model::{Header, Offset, RETAIN_HEADER, is_true};

use super::{Batch, BatchError, attribute};
use crate::varint;

// The bits that the broker uses of a record's attributes. Kafka uses none, and clients skip them.
const STAMPED: u8 = 1;
const CHECKED_USER: u8 = 2;

/// What the broker notes of a record that it has routed. In any other batch they mean nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// Its publisher gave no time, so it has the broker's.
    pub is_stamped: bool,
    /// Its first user id header is known to name its publisher.
    pub has_checked_user: bool,
}

impl Marks {
    #[inline]
    pub(super) fn attributes(self) -> u8 {
        (u8::from(self.is_stamped) * STAMPED) | (u8::from(self.has_checked_user) * CHECKED_USER)
    }
}

/// All of a record that comes before its headers, as it is written.
pub(super) struct Head<'a> {
    pub attributes: u8,
    pub timestamp_delta: i64,
    pub offset_delta: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

impl Head<'_> {
    /// Starts a record whose headers, with their count, will take `headers_bytes`.
    #[inline]
    pub fn write(self, headers_bytes: usize, out: &mut Vec<u8>) {
        let len = size_of_val(&self.attributes)
            + varint::size(self.timestamp_delta)
            + varint::size(self.offset_delta)
            + varint::size_of_bytes(self.key)
            + varint::size_of_bytes(self.value)
            + headers_bytes;
        varint::write(len as i64, out);
        out.push(self.attributes);
        varint::write(self.timestamp_delta, out);
        varint::write(self.offset_delta, out);
        varint::write_bytes(self.key, out);
        varint::write_bytes(self.value, out);
    }
}

/// One record of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its place in the partition.
    pub offset: Offset,
    /// In milliseconds since 1970; negative for none.
    pub timestamp_ms: i64,
    /// `None` is null.
    pub key: Option<&'a [u8]>,
    /// `None` is null.
    pub value: Option<&'a [u8]>,
    /// Its last [`RETAIN_HEADER`] asks that the copy which is published onward be retained.
    pub retains: bool,
    /// The count and the headers, as on the wire.
    headers: &'a [u8],
    attributes: u8,
}

impl<'a> Record<'a> {
    /// Its headers, in order.
    pub fn headers(&self) -> Headers<'a> {
        Headers::new(self.headers)
    }

    /// The value of the last header called `name`, if there is one. The inner `None` is null.
    #[inline]
    pub fn header(&self, name: &str) -> Option<Option<&'a [u8]>> {
        self.raw_headers().filter(|(it, _)| *it == name.as_bytes()).last().map(|(_, value)| value)
    }

    /// Whether it deletes its key from a compacted stream.
    pub fn is_tombstone(&self) -> bool {
        self.key.is_some() && self.value.is_none()
    }

    /// Its marks, which count only in a [routed](Batch::is_routed) batch.
    pub fn marks(&self) -> Marks {
        let has = |bit| self.attributes & bit != 0;
        Marks { is_stamped: has(STAMPED), has_checked_user: has(CHECKED_USER) }
    }

    /// Appends its timestamp, key and headers in the layout that [`crate::metadata`] describes.
    pub fn write_metadata(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.timestamp_ms.to_be_bytes());
        varint::write_bytes(self.key, out);
        out.extend_from_slice(self.headers);
    }

    /// As [`write_metadata`](Self::write_metadata), without the headers called `name`.
    #[inline]
    pub fn write_metadata_without(&self, name: &str, out: &mut Vec<u8>) {
        if self.header(name).is_none() {
            return self.write_metadata(out);
        }
        Self { headers: &[], ..*self }.write_metadata(out);
        let others = || self.raw_headers().filter(|(it, _)| *it != name.as_bytes());
        varint::write(others().count() as i64, out);
        for (name, value) in others() {
            varint::write_bytes(Some(name), out);
            varint::write_bytes(value, out);
        }
    }

    /// Appends it to the records of a batch with these bases.
    pub(super) fn write(&self, base_offset: Offset, base_timestamp_ms: i64, out: &mut Vec<u8>) {
        let Self { attributes, key, value, headers, .. } = *self;
        let timestamp_delta = self.timestamp_ms.wrapping_sub(base_timestamp_ms);
        let offset_delta = (self.offset.0 - base_offset.0) as i64;
        Head { attributes, timestamp_delta, offset_delta, key, value }.write(headers.len(), out);
        out.extend_from_slice(headers);
    }

    #[inline]
    fn raw_headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let Headers(mut reader) = self.headers();
        std::iter::from_fn(move || read_header(&mut reader))
    }

    /// How many headers it has.
    #[inline]
    pub(super) fn header_count(&self) -> usize {
        varint::read_i32(&mut Reader::new(self.headers)).map_or(0, |count| count as usize)
    }

    /// The bytes of its metadata and value.
    #[inline]
    pub(super) fn size(&self) -> usize {
        let metadata = size_of::<i64>() + varint::size_of_bytes(self.key) + self.headers.len();
        metadata + self.value.map_or(0, <[u8]>::len)
    }
}

/// The records of a batch. An error is the last item.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    reader: Reader<'a>,
    remaining: u32,
    base_offset: Offset,
    base_timestamp_ms: i64,
    /// The time that a broker stamped on the batch, which overrides the records' own.
    append_time_ms: Option<i64>,
}

impl<'a> Records<'a> {
    pub(super) fn new(batch: Batch<'_>, inflated: &'a [u8]) -> Self {
        let stamped = batch.attributes() & attribute::LOG_APPEND_TIME != 0;
        Self {
            reader: Reader::new(inflated),
            remaining: batch.record_count(),
            base_offset: batch.base_offset(),
            base_timestamp_ms: batch.base_timestamp_ms(),
            append_time_ms: stamped.then(|| batch.max_timestamp_ms()),
        }
    }

    /// The size of those that are still to come, without compression.
    pub fn len_bytes(&self) -> usize {
        self.reader.rest().len()
    }

    #[inline]
    fn read(&mut self) -> Option<Record<'a>> {
        let mut fields = Reader::new(varint::read_bytes(&mut self.reader)??);
        let attributes = fields.u8().ok()?;
        let timestamp_ms = self.base_timestamp_ms.wrapping_add(varint::read_i64(&mut fields)?);
        let offset_delta = u64::try_from(varint::read_i32(&mut fields)?).ok()?;
        let key = varint::read_bytes(&mut fields)?;
        let value = varint::read_bytes(&mut fields)?;
        let (headers, mut retains) = (fields.rest(), false);
        for _ in 0..u32::try_from(varint::read_i32(&mut fields)?).ok()? {
            let (name, value) = read_header(&mut fields)?;
            if name == RETAIN_HEADER.as_bytes() {
                retains = value.is_some_and(is_true);
            }
        }
        fields.is_empty().then_some(Record {
            offset: Offset(self.base_offset.0.wrapping_add(offset_delta)),
            timestamp_ms: self.append_time_ms.unwrap_or(timestamp_ms),
            key,
            value,
            retains,
            headers,
            attributes,
        })
    }

    #[cold]
    fn fail(&mut self, error: BatchError) -> BatchError {
        self.reader = Reader::new(&[]);
        self.remaining = 0;
        error
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match (self.remaining, self.reader.is_empty()) {
            (0, true) => None,
            (0, false) | (_, true) => Some(Err(self.fail(BatchError::RecordCount))),
            (_, false) => {
                self.remaining -= 1;
                Some(self.read().ok_or_else(|| self.fail(BatchError::Record)))
            }
        }
    }
}

/// The headers of a record.
#[derive(Clone, Debug)]
pub struct Headers<'a>(Reader<'a>);

impl<'a> Headers<'a> {
    /// Takes a count and the headers. They end where the bytes do, so the count is passed over.
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let mut reader = Reader::new(bytes);
        varint::read_i32(&mut reader);
        Self(reader)
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        let (name, value) = read_header(&mut self.0)?;
        Some(Header { name: name.into(), value: value.map(Into::into) })
    }
}

#[inline]
fn read_header<'a>(reader: &mut Reader<'a>) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((varint::read_bytes(reader)??, varint::read_bytes(reader)?))
}
