//! What a copy of a journal is made of, while the journal goes on.
//!
//! A synced block is never written again, so it is enough to keep the files from being retired.

use super::format::SegmentId;
use super::witness::Witness;
use super::{Journal, Mode};
use crate::{Extent, FileName};

/// The files of a journal's copy.
#[derive(Debug)]
pub struct Snapshot {
    /// The synced part of each, oldest first. Each stays until it is [let go](Journal::let_go).
    pub segments: Vec<(SegmentId, Extent)>,
    /// An empty file for the copy alone. With it, damage to the copy's end cannot pass for a tear.
    pub witness: FileName,
}

impl Journal {
    /// Takes a snapshot of what is synced.
    ///
    /// Commits go on, but [`synced`](Self::synced) stands still until [`thaw`](Self::thaw). So if
    /// several journals are all frozen before any is thawed, nothing in one's snapshot rests on
    /// what another's lacks.
    pub fn freeze(&mut self) -> Snapshot {
        assert_eq!(self.mode, Mode::Durable, "a journal that is never synced has no snapshot");
        self.freezes += 1;
        let (floor, end) = (self.floor.on_disk(), self.written_end);
        let segments: Vec<_> = (self.segments.range(floor, end.segment.next()))
            .map(|(id, it)| (id, Extent { file: it.name.clone(), len: it.written_len.into() }))
            .collect();
        segments.iter().for_each(|&(id, _)| self.segments.get(id).in_flight += 1);
        Snapshot { segments, witness: Witness::file(&self.config.directory, end) }
    }

    /// Ends one [`freeze`](Self::freeze).
    pub fn thaw(&mut self) {
        self.freezes -= 1;
        self.report_synced();
    }

    /// One snapshot has no more need of `segment`.
    pub fn let_go(&mut self, segment: SegmentId) {
        self.segments.get(segment).in_flight -= 1;
        self.advance_floor();
    }

    pub(super) fn report_synced(&mut self) {
        if self.freezes == 0 {
            self.synced = self.written_end;
        }
    }
}
