//! A chunk's bytes in its file, and the entry that says where it is.

use bytes::{Buf, BufMut, Bytes};

use crate::disk::round_up;
use crate::{BLOCK_BYTES, FORMAT_VERSION, FileName, crc32c};

const MAGIC: [u8; 4] = *b"TRFC";

/// Magic, version, checksum, and the first offset, which is the first thing checksummed.
pub(super) const HEADER_BYTES: usize = 20;
pub(super) const CHECKED_FROM: usize = 12;

/// One of a partition's files. A run never uses a number twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileNumber(pub(super) u32);

impl FileNumber {
    pub(super) fn name(self, directory: &str) -> FileName {
        format!("{directory}/{:010}.log", self.0).into()
    }
}

/// Where a chunk starts, which tells it from every other of its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Its file.
    pub file: FileNumber,
    pub(super) at: u32,
}

/// What a run of records covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The offset that it starts at.
    pub first_offset: u64,
    /// The offset that the next starts at.
    pub end_offset: u64,
    /// The latest timestamp in it.
    pub max_timestamp_ms: i64,
    /// When its newest record was appended.
    pub stored_at_ms: u64,
}

impl Span {
    /// This and the span that follows it, together.
    pub fn join(self, next: Self) -> Self {
        Self {
            first_offset: self.first_offset,
            end_offset: next.end_offset,
            max_timestamp_ms: self.max_timestamp_ms.max(next.max_timestamp_ms),
            stored_at_ms: self.stored_at_ms.max(next.stored_at_ms),
        }
    }
}

/// A chunk's entry in an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// What it holds.
    pub span: Span,
    /// Where it is.
    pub place: Place,
    /// Without its header.
    pub(super) len: u32,
}

impl Chunk {
    /// The size of what [`encode`](Self::encode) writes.
    pub const ENCODED_BYTES: usize = 44;

    /// The size of its contents.
    pub fn size(&self) -> usize {
        self.len as usize
    }

    /// Appends the entry to a journal record.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64(self.span.first_offset);
        out.put_u64(self.span.end_offset);
        out.put_i64(self.span.max_timestamp_ms);
        out.put_u64(self.span.stored_at_ms);
        [self.place.file.0, self.place.at, self.len].into_iter().for_each(|it| out.put_u32(it));
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(bytes: &[u8; Self::ENCODED_BYTES]) -> Self {
        let mut fields = &bytes[..];
        let span = Span {
            first_offset: fields.get_u64(),
            end_offset: fields.get_u64(),
            max_timestamp_ms: fields.get_i64(),
            stored_at_ms: fields.get_u64(),
        };
        let place = Place { file: FileNumber(fields.get_u32()), at: fields.get_u32() };
        Self { span, place, len: fields.get_u32() }
    }

    /// Whether an entry that has been read could be that of a chunk.
    pub fn is_possible(&self) -> bool {
        self.span.first_offset < self.span.end_offset
            && self.place.at.is_multiple_of(BLOCK_BYTES as u32)
            && u32::try_from(self.place.at as usize + self.padded_len()).is_ok()
    }

    pub(super) fn padded_len(&self) -> usize {
        round_up(HEADER_BYTES + self.size())
    }

    /// Where a chunk after it would start.
    pub(super) fn end(&self) -> Place {
        Place { at: self.place.at + self.padded_len() as u32, ..self.place }
    }
}

/// `parts` under a header, padded and aligned to blocks so that direct I/O needs no copy.
pub(super) fn seal<'a>(span: Span, parts: impl Iterator<Item = &'a [u8]> + Clone) -> Bytes {
    let padded_len = round_up(HEADER_BYTES + parts.clone().map(<[u8]>::len).sum::<usize>());
    let mut bytes = Vec::<u8>::with_capacity(padded_len + BLOCK_BYTES);
    let start = bytes.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
    bytes.resize(start, 0);
    bytes.put_slice(&MAGIC);
    bytes.put_u32(FORMAT_VERSION);
    bytes.put_u32(0);
    bytes.put_u64(span.first_offset);
    parts.for_each(|part| bytes.put_slice(part));
    let (head, checked) = bytes[start..].split_at_mut(CHECKED_FROM);
    head[CHECKED_FROM - 4..].copy_from_slice(&crc32c(checked).to_be_bytes());
    bytes.resize(start + padded_len, 0);
    Bytes::from(bytes).slice(start..)
}

/// The checksum and the first offset, if `bytes` start with what looks like a header.
pub(super) fn claims(bytes: &[u8]) -> Option<(u32, u64)> {
    let mut fields = bytes.get(..HEADER_BYTES)?.strip_prefix(&MAGIC)?;
    (fields.get_u32() == FORMAT_VERSION).then(|| (fields.get_u32(), fields.get_u64()))
}

/// The contents of `chunk`, if `bytes` start with it intact.
pub(super) fn unseal(chunk: &Chunk, bytes: &Bytes) -> Option<Bytes> {
    let end = HEADER_BYTES + chunk.size();
    let mut fields = bytes.get(..end)?.strip_prefix(&MAGIC)?;
    let is_intact = fields.get_u32() == FORMAT_VERSION
        && fields.get_u32() == crc32c(fields)
        && fields.get_u64() == chunk.span.first_offset;
    is_intact.then(|| bytes.slice(HEADER_BYTES..end))
}
