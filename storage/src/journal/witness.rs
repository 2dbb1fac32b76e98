//! An empty file whose name says how far its journal has been synced, at the least.
//!
//! Each segment names the one before it, but nothing in a journal can vouch for its own end. The
//! name is changed at each start, once a segment has its first commit, and at a clean stop, which
//! no commit waits for.

use super::format::{Position, SegmentId};
use super::{JournalTicket, Ticket};
use crate::{BLOCK_BYTES, FileName, Operation};

#[derive(Debug, Default)]
pub struct Witness {
    /// What the file's name says.
    named: Position,
    /// What it should say.
    pub wanted: Position,
    is_renaming: bool,
}

impl Witness {
    pub fn at(end: Position) -> Self {
        Self { named: end, wanted: end, is_renaming: false }
    }

    pub fn file(directory: &str, end: Position) -> FileName {
        format!("{directory}/{}-{:010}.end", end.segment, end.offset).into()
    }

    pub fn of_file(name: &str) -> Option<Position> {
        let (segment, offset) = name.strip_suffix(".end")?.split_once('-')?;
        let is_padded = segment.len() == 10 && offset.len() == 10;
        let end =
            Position { segment: SegmentId(segment.parse().ok()?), offset: offset.parse().ok()? };
        (is_padded && end.offset > 0 && end.offset.is_multiple_of(BLOCK_BYTES as u32))
            .then_some(end)
    }

    pub fn is_current(&self) -> bool {
        self.named == self.wanted
    }

    #[inline]
    pub fn poll_disk(&mut self, directory: &str) -> Option<(JournalTicket, Operation)> {
        if self.is_current() || self.is_renaming {
            return None;
        }
        self.is_renaming = true;
        let (from, to) = (Self::file(directory, self.named), Self::file(directory, self.wanted));
        Some((JournalTicket(Ticket::Witness(self.wanted)), Operation::Rename { from, to }))
    }

    pub fn renamed(&mut self, to: Position) {
        (self.named, self.is_renaming) = (to, false);
    }
}
