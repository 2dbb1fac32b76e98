//! The layout of commits and records in a segment.
//!
//! A segment is a run of commits, each starting on a block. A commit is a header and records.
//! Every checksum is tied to its place in the journal, so the leftovers in a recycled file cannot
//! pass for new, and to a random salt, so a payload cannot pass for a header.

use std::fmt;

use bytes::{Buf, BufMut};

use crate::disk::round_up;
use crate::{BLOCK_BYTES, FORMAT_VERSION, FileName, crc32c};

const MAGIC: [u8; 4] = *b"TRFJ";

/// The size of a commit's header.
pub const HEADER_BYTES: usize = 44;

/// The size of the length and checksum ahead of a record.
pub const FRAME_BYTES: usize = 8;

/// A segment of a journal. Numbers rise and are never used twice, but may have gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentId(pub(crate) u32);

impl SegmentId {
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(crate) fn start(self) -> Position {
        Position { segment: self, offset: 0 }
    }

    pub(crate) fn file(self, directory: &str) -> FileName {
        format!("{directory}/{self}.seg").into()
    }

    pub(crate) fn of_file(name: &str) -> Option<Self> {
        name.strip_suffix(".seg")?.parse().ok().map(Self)
    }
}

impl fmt::Display for SegmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}", self.0)
    }
}

/// A place in a journal. Later places compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub(crate) segment: SegmentId,
    pub(crate) offset: u32,
}

impl Position {
    pub(crate) fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as u32, ..self }
    }

    fn to_bits(self) -> u64 {
        u64::from(self.segment.0) << 32 | u64::from(self.offset)
    }

    fn from_bits(bits: u64) -> Self {
        Self { segment: SegmentId((bits >> 32) as u32), offset: bits as u32 }
    }
}

/// Where a record is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub(crate) start: Position,
    /// With its frame.
    pub(crate) len: u32,
}

impl Location {
    /// The segment that holds it.
    pub fn segment(self) -> SegmentId {
        self.start.segment
    }

    /// The place just after it. It is durable once the journal is synced up to here.
    pub fn end(self) -> Position {
        self.start.plus(self.size())
    }

    /// The bytes that it takes up.
    pub fn size(self) -> usize {
        self.len as usize
    }

    /// Where it starts, as a number that is near that of its neighbours.
    pub fn address(self) -> u64 {
        self.start.to_bits()
    }

    /// Puts together again what [`address`](Self::address) and [`size`](Self::size) told.
    pub fn from_parts(address: u64, size: usize) -> Self {
        Self { start: Position::from_bits(address), len: size as u32 }
    }
}

/// What a commit says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: u32,
    /// The same throughout a journal.
    pub salt: u64,
    pub start: Position,
    /// Where the commit before it ends. That one was synced before this one was written.
    pub previous_end: Position,
    /// Segments below this are no longer needed, whether or not this commit is whole.
    pub floor: SegmentId,
    /// The size of its records.
    pub records_len: u32,
}

impl Header {
    pub fn new(salt: u64, start: Position, previous_end: Position, floor: SegmentId) -> Self {
        Self { version: FORMAT_VERSION, salt, start, previous_end, floor, records_len: 0 }
    }

    /// The first block after the commit.
    pub fn end(&self) -> Position {
        self.start.plus(round_up(HEADER_BYTES + self.records_len as usize))
    }

    pub fn encode(&self, out: &mut [u8]) {
        let mut fields = &mut out[..HEADER_BYTES];
        fields.put_slice(&MAGIC);
        fields.put_u32(self.version);
        fields.put_u64(self.salt);
        fields.put_u64(self.start.to_bits());
        fields.put_u64(self.previous_end.to_bits());
        fields.put_u32(self.floor.0);
        fields.put_u32(self.records_len);
        let crc = crc32c(&out[..HEADER_BYTES - 4]);
        out[HEADER_BYTES - 4..HEADER_BYTES].copy_from_slice(&crc.to_be_bytes());
    }

    /// The header at the start of `bytes`, if there is an intact one, whoever wrote it.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk()?;
        let (checked, crc) = (&bytes[..HEADER_BYTES - 4], &bytes[HEADER_BYTES - 4..]);
        let is_intact = checked.starts_with(&MAGIC) && crc32c(checked).to_be_bytes() == crc;
        let header = is_intact.then(|| Self::unchecked(bytes))?;
        (header.version != FORMAT_VERSION || header.is_possible()).then_some(header)
    }

    /// Whether a journal could have written it. A checksum shows only that somebody has.
    fn is_possible(&self) -> bool {
        let len = HEADER_BYTES + self.records_len as usize;
        self.previous_end <= self.start
            && self.previous_end.offset.is_multiple_of(BLOCK_BYTES as u32)
            && (SegmentId::FIRST..=self.start.segment).contains(&self.floor)
            && u32::try_from(self.start.offset as usize + round_up(len)).is_ok()
    }

    /// What `bytes` say if they are taken for a header, intact or not.
    pub fn unchecked(bytes: &[u8; HEADER_BYTES]) -> Self {
        let mut fields = &bytes[MAGIC.len()..];
        Self {
            version: fields.get_u32(),
            salt: fields.get_u64(),
            start: Position::from_bits(fields.get_u64()),
            previous_end: Position::from_bits(fields.get_u64()),
            floor: SegmentId(fields.get_u32()),
            records_len: fields.get_u32(),
        }
    }

    /// Replaces that one field, and leaves the checksum as it is.
    pub fn set_records_len(bytes: &mut [u8; HEADER_BYTES], len: u32) {
        bytes[HEADER_BYTES - 8..HEADER_BYTES - 4].copy_from_slice(&len.to_be_bytes());
    }

    /// The header at the start of `bytes`, if this journal wrote it for the place `start`.
    pub fn decode_at(bytes: &[u8], salt: u64, start: Position) -> Option<Self> {
        Self::decode(bytes)
            .filter(|it| (it.version, it.salt, it.start) == (FORMAT_VERSION, salt, start))
    }
}

fn record_checksum(body_sum: u32, salt: u64, start: Position) -> u32 {
    // Fibonacci hashing: a change in any bit of the place changes the upper half.
    let place = (start.to_bits() ^ salt).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    body_sum ^ (place >> 32) as u32
}

/// Fills in the frame of `record`, whose body follows the room left for it.
pub fn frame_record(record: &mut [u8], salt: u64, start: Position) {
    let (mut frame, body) = record.split_at_mut(FRAME_BYTES);
    frame.put_u32(body.len() as u32);
    frame.put_u32(record_checksum(crc32c(body), salt, start));
}

/// The size that the record at the start of `bytes` claims, with its frame.
pub fn record_len(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|len| FRAME_BYTES + u32::from_be_bytes(*len) as usize)
}

/// The body of the record at the start of `bytes`, if it is intact and belongs at `start`.
pub fn check_record(bytes: &[u8], salt: u64, start: Position) -> Option<&[u8]> {
    let (frame, body) = bytes.get(..record_len(bytes)?)?.split_at(FRAME_BYTES);
    is_frame_of(frame, crc32c(body), salt, start).then_some(body)
}

/// Whether `frame` has the checksum for a record at `start` whose body's CRC is `body_sum`.
pub fn is_frame_of(frame: &[u8], body_sum: u32, salt: u64, start: Position) -> bool {
    frame[4..FRAME_BYTES] == record_checksum(body_sum, salt, start).to_be_bytes()
}
