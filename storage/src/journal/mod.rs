//! An append-only journal of records, written in groups and reclaimed from its old end.
//!
//! One commit is in flight at a time, and the next gathers meanwhile. That is the group commit,
//! and it is also why only the very last commit can ever be torn.
//!
//! A durable journal ends a commit only in [`Journal::poll_disk`]. So what is appended between two
//! polls survives a crash whole or not at all.

mod cache;
mod format;
mod read;
mod reclaim;
mod recovery;
mod segments;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;
mod witness;

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;

use self::cache::{Cache, Origin, Window};
use self::format::{FRAME_BYTES, HEADER_BYTES, Header};
pub use self::format::{Location, Position, SegmentId};
use self::read::Reads;
pub use self::read::{Scan, Scanned};
use self::reclaim::Floor;
use self::segments::Segments;
pub use self::segments::Usage;
pub use self::snapshot::Snapshot;
pub use self::survey::{Finding, Hole, Reach, Survey};
use self::witness::Witness;
use crate::disk::round_up;
use crate::{FileName, Operation, Output};

/// A small commit that lengthens its file writes zeros up to a multiple of this. Syncing a new
/// length costs several times what the commit does, and this way few commits pay for it.
const ZERO_AHEAD_BYTES: usize = 256 * 1024;

/// A frugal journal gathers this much for a commit that nobody is in a hurry for.
const FRUGAL_COMMIT_BYTES: usize = 64 * 1024;

/// A journal that is never synced cuts its commits at this size.
const SPILL_COMMIT_BYTES: usize = 256 * 1024;

/// Where a journal lives, and its sizes.
#[derive(Clone, Debug)]
pub struct JournalConfig {
    /// Its directory, which holds nothing else.
    pub directory: FileName,
    /// A segment ends with the commit that reaches this size.
    pub segment_bytes: u32,
    /// How much of what has been written stays in memory.
    pub cache_bytes: usize,
}

/// Names a journal's [`Operation`] when its output comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalTicket(Ticket);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ticket {
    Prepare(SegmentId),
    Write,
    Read(Position, usize),
    Remove,
    Witness(Position),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// Every record is written and synced as soon as the disk is free.
    Durable,
    /// Records are written only while more than this many bytes wait, and never synced.
    Spill { memory_bytes: usize },
}

/// A sealed commit that is not written yet.
#[derive(Debug)]
struct Commit {
    header: Header,
    bytes: Bytes,
}

/// An append-only journal.
///
/// Its owner [holds](Self::hold) the records that it still needs, so the journal knows which
/// segments can go.
#[derive(Debug)]
pub struct Journal {
    config: JournalConfig,
    mode: Mode,
    salt: u64,
    /// The commit that is gathering: room for its header, then its records.
    open: Vec<u8>,
    open_start: Position,
    /// Where the last sealed commit ends.
    sealed_end: Position,
    /// Oldest first. The first is in flight if `writing`.
    unwritten: VecDeque<Commit>,
    unwritten_bytes: usize,
    writing: bool,
    written_end: Position,
    /// What the owner is told of `written_end`, which stands still while there are `freezes`.
    synced: Position,
    freezes: u32,
    /// Whether the last commit has records, with no later commit to vouch that it was whole.
    unvouched: bool,
    /// Write the open commit even if it is empty.
    forced: bool,
    is_frugal: bool,
    floor: Floor,
    witness: Witness,
    /// The start of the commit that recovery took for torn.
    torn: Option<Position>,
    segments: Segments,
    cache: Cache,
    reads: Reads,
    /// Something has happened that may let space be reclaimed.
    reclaim_hint: bool,
}

impl Journal {
    /// A journal that starts empty and is never synced: memory first, and the disk beyond
    /// `memory_bytes`. Its directory must be empty.
    pub fn spill(config: JournalConfig, memory_bytes: usize) -> Self {
        let start = SegmentId::FIRST.start();
        Self::new(config, Mode::Spill { memory_bytes }, 0, start, SegmentId::FIRST)
    }

    fn new(config: JournalConfig, mode: Mode, salt: u64, end: Position, floor: SegmentId) -> Self {
        let mut segments = Segments::new(config.directory.clone());
        segments.open(end.segment);
        Self {
            config,
            mode,
            salt,
            open: vec![0; HEADER_BYTES],
            open_start: end,
            sealed_end: end,
            unwritten: VecDeque::new(),
            unwritten_bytes: 0,
            writing: false,
            written_end: end,
            synced: end,
            freezes: 0,
            unvouched: false,
            forced: false,
            is_frugal: false,
            floor: Floor::at(floor),
            witness: Witness::default(),
            torn: None,
            segments,
            cache: Cache::default(),
            reads: Reads::default(),
            reclaim_hint: true,
        }
    }

    /// Adds the record that `write` appends to the buffer it is given.
    #[inline]
    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Location {
        let at = self.open.len();
        self.open.extend_from_slice(&[0; FRAME_BYTES]);
        write(&mut self.open);
        let start = self.open_start.plus(at);
        format::frame_record(&mut self.open[at..], self.salt, start);
        let location = Location { start, len: (self.open.len() - at) as u32 };

        if self.mode != Mode::Durable
            && (self.open.len() >= SPILL_COMMIT_BYTES || self.is_segment_full())
        {
            self.seal();
        }
        location
    }

    /// Everything appended so far lies before this.
    pub fn end(&self) -> Position {
        if self.has_open_records() {
            self.open_start.plus(self.open.len())
        } else {
            self.sealed_end
        }
    }

    /// Everything before this is durable.
    pub fn synced(&self) -> Position {
        self.synced
    }

    /// Whether it has nothing to write and no write in flight.
    pub fn is_settled(&self) -> bool {
        self.unwritten.is_empty() && !self.has_open_records() && !self.forced
    }

    /// How much the disk has still to write.
    #[inline]
    pub fn owed_bytes(&self) -> usize {
        match self.mode {
            Mode::Durable => self.unwritten_bytes + self.open.len(),
            Mode::Spill { memory_bytes } => self.unwritten_bytes.saturating_sub(memory_bytes),
        }
    }

    /// Whether a spilling journal's memory is filling faster than the disk empties it.
    pub fn is_congested(&self) -> bool {
        matches!(self.mode, Mode::Spill { memory_bytes } if self.unwritten_bytes > 2 * memory_bytes)
    }

    /// Whether what was appended before `end` no longer waits for the disk: it is synced, or a
    /// spilling journal has room for it.
    pub fn has_caught_up(&self, end: Position) -> bool {
        if self.mode == Mode::Durable { self.written_end >= end } else { !self.is_congested() }
    }

    /// Follows the last commit with an empty one, if it has none.
    ///
    /// Recovery takes a broken last commit for a torn write and cuts it off. With a commit after
    /// it, the same break is known to be damage.
    pub fn vouch(&mut self) {
        self.forced |= self.unvouched && self.mode == Mode::Durable;
    }

    /// [Vouches](Self::vouch) for a journal that is to get no more, and then has its end noted
    /// outside it. Tells whether all that is done.
    pub fn close(&mut self) -> bool {
        self.vouch();
        if self.is_settled() && self.mode == Mode::Durable {
            self.witness.wanted = self.written_end;
        }
        self.is_settled() && self.witness.is_current()
    }

    /// Has a small commit wait for [`hurry`](Self::hurry), or no longer. Each is padded to a
    /// block, so a consumer's single acks could otherwise take far more space than they free.
    pub fn set_frugal(&mut self, is_frugal: bool) {
        self.is_frugal = is_frugal;
    }

    /// Has what was appended so far written as soon as the disk is free.
    pub fn hurry(&mut self) {
        self.forced |= self.has_open_records() && self.mode == Mode::Durable;
    }

    /// The next thing for the disk to do. Call it once the turn's appends and reads are made.
    pub fn poll_disk(&mut self) -> Option<(JournalTicket, Operation)> {
        self.cache.shrink_to(self.config.cache_bytes);
        if self.is_segment_full() {
            self.seal();
        }
        let next = self.poll_write().or_else(|| self.segments.poll_disk());
        next.or_else(|| self.reads.poll_disk())
            .or_else(|| self.witness.poll_disk(&self.config.directory))
    }

    /// Takes the output of an operation from [`poll_disk`](Self::poll_disk).
    pub fn on_disk(&mut self, ticket: JournalTicket, output: Output) {
        match ticket.0 {
            Ticket::Prepare(segment) => self.segments.prepared(segment),
            Ticket::Write => self.on_written(),
            Ticket::Read(start, len) => self.on_read(start, len, output.into_data()),
            Ticket::Remove => {}
            Ticket::Witness(end) => self.witness.renamed(end),
        }
        self.advance_floor();
    }

    fn has_open_records(&self) -> bool {
        self.open.len() > HEADER_BYTES
    }

    fn is_commit_due(&self) -> bool {
        let least_bytes = if self.is_frugal { FRUGAL_COMMIT_BYTES } else { HEADER_BYTES };
        self.forced || self.open.len() > least_bytes
    }

    fn is_segment_full(&self) -> bool {
        self.has_open_records() && self.end().offset >= self.config.segment_bytes
    }

    fn seal(&mut self) {
        let mut header =
            Header::new(self.salt, self.open_start, self.sealed_end, self.floor.to_write());
        header.records_len = (self.open.len() - HEADER_BYTES) as u32;
        header.encode(&mut self.open);

        // The next commit is likely to be about as large as this one.
        let mut next = Vec::with_capacity(self.open.len().min(2 * SPILL_COMMIT_BYTES) * 5 / 4);
        next.resize(HEADER_BYTES, 0);
        let mut bytes = mem::replace(&mut self.open, next);
        if bytes.capacity() > 2 * bytes.len() {
            bytes.shrink_to_fit();
        }
        self.unwritten_bytes += bytes.len();
        self.unwritten.push_back(Commit { header, bytes: bytes.into() });
        self.unvouched = header.records_len > 0;
        self.forced = false;

        let end = header.end();
        self.segments.get(end.segment).sealed_len = end.offset;
        (self.sealed_end, self.open_start) = (end, end);
        if end.offset >= self.config.segment_bytes {
            self.open_start = end.segment.next().start();
            self.segments.open(self.open_start.segment);
            self.reclaim_hint = true;
        }
    }

    fn poll_write(&mut self) -> Option<(JournalTicket, Operation)> {
        if self.writing {
            return None;
        }
        match self.mode {
            Mode::Durable if self.unwritten.is_empty() && self.is_commit_due() => self.seal(),
            Mode::Spill { memory_bytes } if self.unwritten_bytes <= memory_bytes => return None,
            Mode::Durable | Mode::Spill { .. } => {}
        }
        let Commit { header, bytes } = self.unwritten.front()?;
        let (start, end) = (header.start, header.end());
        self.segments.prepare(start.segment);
        if self.mode == Mode::Durable && end.offset > self.config.segment_bytes / 4 * 3 {
            self.segments.prepare(start.segment.next());
        }

        let segment = self.segments.get(start.segment);
        let file_len = segment.file_len()?;
        let mut write_end = end.offset as usize;
        if end.offset > *file_len && bytes.len() < ZERO_AHEAD_BYTES / 8 {
            // The zeros grow with the file, so that an unused broker stays small.
            let step = write_end.next_power_of_two().min(ZERO_AHEAD_BYTES);
            write_end = round_up(write_end.next_multiple_of(step));
        }
        *file_len = (*file_len).max(write_end as u32);
        segment.in_flight += 1;
        self.writing = true;
        let write = Operation::Write {
            file: segment.name.clone(),
            offset: start.offset.into(),
            data: bytes.clone(),
            padded_len: write_end - start.offset as usize,
            sync: self.mode == Mode::Durable,
        };
        Some((JournalTicket(Ticket::Write), write))
    }

    fn on_written(&mut self) {
        let Commit { header, bytes } = self.unwritten.pop_front().expect("a commit was in flight");
        self.writing = false;
        self.unwritten_bytes -= bytes.len();
        self.written_end = header.end();
        self.report_synced();
        let segment = self.segments.get(header.start.segment);
        segment.written_len = self.written_end.offset;
        segment.in_flight -= 1;
        self.reclaim_hint |= self.written_end.offset >= self.config.segment_bytes;
        self.floor.written(header.floor);
        if header.start.offset == 0 && self.mode == Mode::Durable {
            self.witness.wanted = self.written_end;
        }
        self.cache.insert(header.start, Window { bytes, origin: Origin::Written });
    }
}
