//! Telling the intact records of a segment from the holes between them.
//!
//! A record's checksum is tied to its place, so one is known wherever it is found: behind a
//! damaged record, or under a damaged header.

use std::cell::OnceCell;
use std::ops::Range;

use super::Reach;
use super::sums::Sums;
use crate::BLOCK_BYTES;
use crate::disk::round_up;
use crate::journal::format::{self, FRAME_BYTES, HEADER_BYTES, Header, Location, Position};

#[derive(Debug)]
pub enum Piece<'a> {
    Record(Location, &'a [u8]),
    /// With what is left of its bytes.
    Hole(Range<usize>, Reach, &'a [u8]),
    /// The header at this offset is damaged, and all its records are known to be there.
    Header(usize),
}

struct Sieve<'a, 'v> {
    bytes: &'a [u8],
    salt: u64,
    origin: Position,
    sums: OnceCell<Sums<'a>>,
    visit: &'v mut dyn FnMut(Piece<'a>),
}

/// Visits what a segment with these `bytes` has in a run of `commits`, in order.
pub fn sift<'a>(
    bytes: &'a [u8],
    salt: u64,
    commits: Range<Position>,
    visit: &mut dyn FnMut(Piece<'a>),
) {
    let (mut at, end) = (commits.start.offset as usize, commits.end.offset as usize);
    let (origin, bytes) = (commits.start.segment.start(), &bytes[..bytes.len().min(end)]);
    let mut sieve = Sieve { bytes, salt, origin, sums: OnceCell::new(), visit };
    while at < end {
        at = sieve.commit(at, end);
    }
}

impl<'a> Sieve<'a, '_> {
    /// Visits the commit at `at`, or all up to the next intact header, and returns where that ends.
    fn commit(&mut self, at: usize, end: usize) -> usize {
        let first = at + HEADER_BYTES;
        let records_end = match self.header(at) {
            Some(header) => Some(first + header.records_len as usize),
            None => self.whole_but_for_header(at).inspect(|_| (self.visit)(Piece::Header(at))),
        };
        let (range, reach) = match records_end {
            Some(records_end) if records_end <= self.bytes.len() => {
                (first..records_end, Reach::Commit)
            }
            Some(_) => (first..end, Reach::Unknown),
            None => {
                let mut blocks = (at..self.bytes.len()).step_by(BLOCK_BYTES);
                let next = blocks.find(|&block| self.header(block).is_some());
                (at..next.unwrap_or(end), Reach::Unknown)
            }
        };
        self.records(range.clone(), reach);
        round_up(range.end)
    }

    fn records(&mut self, Range { start: mut at, end }: Range<usize>, reach: Reach) {
        let limit = end.min(self.bytes.len());
        while at < end {
            if let Some((location, body)) = self.record(at, limit) {
                (self.visit)(Piece::Record(location, body));
                at += location.size();
                continue;
            }
            // Its own length is not followed: a damaged one may lead past intact records.
            let next = self.search(at + 1..limit).unwrap_or(end);
            let remains = self.bytes.get(at..next.min(limit)).unwrap_or_default();
            let is_one = reach == Reach::Commit && format::record_len(remains) == Some(next - at);
            (self.visit)(Piece::Hole(
                at..next,
                if is_one { Reach::Record } else { reach },
                remains,
            ));
            at = next;
        }
    }

    /// Where the records end, if enough is left of a damaged header to confirm that.
    fn whole_but_for_header(&self, at: usize) -> Option<usize> {
        let mut found: [u8; HEADER_BYTES] = *self.bytes.get(at..)?.first_chunk()?;
        let mut end = at + HEADER_BYTES;
        while let Some((location, _)) = self.record(end, self.bytes.len()) {
            end += location.size();
        }
        let (start, len) = (self.origin.plus(at), (end - at - HEADER_BYTES) as u32);
        let claimed = Header::unchecked(&found);
        // An intact header that is not this one's is left from the file's former segment.
        let is_ours = Header::decode(&found).is_none()
            && (claimed.salt == self.salt || claimed.start == start);
        Header::set_records_len(&mut found, len);
        let is_confirmed =
            claimed.records_len == len || Header::decode_at(&found, self.salt, start).is_some();
        (is_ours && is_confirmed).then_some(end)
    }

    /// The first place in `range` where a record starts that also ends there.
    fn search(&self, range: Range<usize>) -> Option<usize> {
        let sums = self.sums.get_or_init(|| Sums::new(self.bytes));
        let limit = range.end;
        range.into_iter().find(|&at| {
            let rest = &self.bytes[at..limit];
            // Zeros would pass for an empty record once in four billion bytes.
            let len =
                format::record_len(rest).filter(|&len| FRAME_BYTES < len && len <= rest.len());
            len.is_some_and(|len| {
                let body_sum = sums.of(at + FRAME_BYTES..at + len);
                format::is_frame_of(rest, body_sum, self.salt, self.origin.plus(at))
            })
        })
    }

    fn header(&self, at: usize) -> Option<Header> {
        Header::decode_at(self.bytes.get(at..)?, self.salt, self.origin.plus(at))
    }

    fn record(&self, at: usize, limit: usize) -> Option<(Location, &'a [u8])> {
        let start = self.origin.plus(at);
        let body = format::check_record(self.bytes.get(at..limit)?, self.salt, start)?;
        Some((Location { start, len: (FRAME_BYTES + body.len()) as u32 }, body))
    }
}
