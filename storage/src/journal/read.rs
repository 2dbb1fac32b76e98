//! Reading records back, from memory where they still are and from disk where not.

use std::collections::VecDeque;

use super::cache::{Origin, Window};
use super::format::{self, FRAME_BYTES, HEADER_BYTES, Header, Location, Position, SegmentId};
use super::{Journal, JournalTicket, Ticket};
use crate::disk::round_up;
use crate::{BLOCK_BYTES, Error, Operation};

/// How much is read at once.
const WINDOW_BYTES: usize = 256 * 1024;

/// A window that is read ahead starts this far inside the one before it, so that a small record
/// on the border lies wholly in one of them.
const OVERLAP_BYTES: usize = 4 * BLOCK_BYTES;

/// The most reads that one journal has in flight.
const READS_IN_FLIGHT: usize = 8;

#[derive(Debug, Default)]
pub struct Reads {
    /// The start and length of each read that is asked for or in flight.
    open: Vec<(Position, usize)>,
    operations: VecDeque<(JournalTicket, Operation)>,
}

impl Reads {
    pub fn poll_disk(&mut self) -> Option<(JournalTicket, Operation)> {
        self.operations.pop_front()
    }
}

/// A walk through the records of one full segment.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    next: Position,
    /// Where the records of the current commit end.
    records_end: Position,
}

impl Scan {
    /// Starts before the first record of `segment`.
    pub fn new(segment: SegmentId) -> Self {
        Self { next: segment.start(), records_end: segment.start() }
    }
}

/// One step of a [`Scan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scanned {
    /// The next record, which [`Journal::read`] has at hand.
    Record(Location),
    /// The disk is being asked; try again after [`Journal::on_disk`].
    Pending,
    /// There are no more.
    End,
}

impl Journal {
    /// The body of a record that is held, or `None` while it is being read from disk: ask again
    /// after [`on_disk`](Self::on_disk).
    pub fn read(&mut self, location: Location) -> Result<Option<&[u8]>, Error> {
        let (salt, start) = (self.salt, location.start);
        let Some(origin) = self.load(start, location.size()) else { return Ok(None) };
        if origin != Origin::Written
            && format::check_record(self.loaded(start, location.size()), salt, start).is_none()
        {
            return Err(self.damage(location, "a record fails its checksum"));
        }
        Ok(Some(&self.loaded(start, location.size())[FRAME_BYTES..]))
    }

    /// Takes one step of `scan`.
    pub fn scan(&mut self, scan: &mut Scan) -> Result<Scanned, Error> {
        let salt = self.salt;
        while scan.next == scan.records_end {
            let start =
                Position { offset: round_up(scan.next.offset as usize) as u32, ..scan.next };
            if start.offset >= self.segments.get(start.segment).sealed_len {
                return Ok(Scanned::End);
            }
            if self.load(start, HEADER_BYTES).is_none() {
                return Ok(Scanned::Pending);
            }
            let Some(header) = Header::decode_at(self.loaded(start, HEADER_BYTES), salt, start)
            else {
                return Err(self.damage_at(start, "a commit's header fails its checksum"));
            };
            scan.next = start.plus(HEADER_BYTES);
            scan.records_end = scan.next.plus(header.records_len as usize);
        }
        let start = scan.next;
        if self.load(start, FRAME_BYTES).is_none() {
            return Ok(Scanned::Pending);
        }
        let room = (scan.records_end.offset - start.offset) as usize;
        let Some(len) =
            format::record_len(self.loaded(start, FRAME_BYTES)).filter(|&len| len <= room)
        else {
            return Err(self.damage_at(start, "a record is longer than its commit"));
        };
        if self.load(start, len).is_none() {
            return Ok(Scanned::Pending);
        }
        scan.next = start.plus(len);
        Ok(Scanned::Record(Location { start, len: len as u32 }))
    }

    /// The error for a record that makes no sense to its owner.
    pub fn damage(&self, location: Location, problem: impl ToString) -> Error {
        self.damage_at(location.start, problem)
    }

    fn damage_at(&self, at: Position, problem: impl ToString) -> Error {
        Error::damaged(at.segment.file(&self.config.directory), at.offset, problem)
    }

    /// Tells where the `len` bytes from `at` came from if they are in memory, and else asks for them.
    #[inline]
    fn load(&mut self, at: Position, len: usize) -> Option<Origin> {
        if at >= self.written_end {
            return Some(Origin::Written);
        }
        let Some((start, window)) = self.cache.find(at, len) else {
            let start = Position { offset: at.offset - at.offset % BLOCK_BYTES as u32, ..at };
            self.request(start, (at.offset - start.offset) as usize + len);
            return None;
        };
        let (origin, size) = (window.origin, window.bytes.len());
        if origin == Origin::Read && size >= WINDOW_BYTES && at >= start.plus(size / 4) {
            window.origin = Origin::ReadAndFollowed;
            let next = start.plus(size - OVERLAP_BYTES);
            if self.cache.find(next, 2 * OVERLAP_BYTES).is_none() {
                self.request(next, 2 * OVERLAP_BYTES);
            }
        }
        Some(origin)
    }

    /// The bytes that [`load`](Self::load) has just found in memory.
    #[inline]
    fn loaded(&mut self, at: Position, len: usize) -> &[u8] {
        let (start, bytes): (_, &[u8]) = if at >= self.open_start {
            (self.open_start, &self.open)
        } else if at >= self.written_end {
            let after = self.unwritten.partition_point(|commit| commit.header.start <= at);
            let commit = &self.unwritten[after - 1];
            (commit.header.start, &commit.bytes)
        } else {
            let (start, window) = self.cache.find(at, len).expect("the bytes were loaded");
            (start, &window.bytes)
        };
        &bytes[(at.offset - start.offset) as usize..][..len]
    }

    /// Reads a window from `start` that has at least `len` bytes, unless that is under way or
    /// too many reads are. Either way an `on_disk` is coming, after which the caller asks again.
    fn request(&mut self, start: Position, len: usize) {
        let covers =
            |&(from, size): &(Position, usize)| from <= start && from.plus(size) >= start.plus(len);
        if self.reads.open.len() >= READS_IN_FLIGHT || self.reads.open.iter().any(covers) {
            return;
        }
        let segment = self.segments.get(start.segment);
        let len =
            round_up(len.max(WINDOW_BYTES)).min((segment.written_len - start.offset) as usize);
        segment.in_flight += 1;
        let read = Operation::Read { file: segment.name.clone(), offset: start.offset.into(), len };
        self.reads.open.push((start, len));
        self.reads.operations.push_back((JournalTicket(Ticket::Read(start, len)), read));
    }

    pub(super) fn on_read(&mut self, start: Position, len: usize, mut bytes: Vec<u8>) {
        let index = self.reads.open.iter().position(|&read| read == (start, len));
        self.reads.open.swap_remove(index.expect("the read was asked for"));
        self.segments.get(start.segment).in_flight -= 1;
        // A file that has lost its end reads short. Zeros in its place fail their checksums.
        bytes.resize(len, 0);
        self.cache.insert(start, Window { bytes: bytes.into(), origin: Origin::Read });
    }
}
