//! Giving space back: which records are held, and the steps before a segment's file may go.

use super::format::{Location, Position, SegmentId};
use super::{Journal, Mode, Usage};

/// The oldest segment that is needed, on its way from a decision to the disk.
///
/// Each stage waits for a sync. The records that made a segment needless (acks, moved copies)
/// must be durable before a header says so, because recovery believes the header of a torn
/// commit too; and that header must be durable before a file goes.
#[derive(Debug)]
pub struct Floor {
    /// What the owner has decided, and where the journal ended then.
    decided: (SegmentId, Position),
    /// What headers say from now on.
    to_write: SegmentId,
    /// What a synced header says.
    written: SegmentId,
}

impl Floor {
    pub fn at(floor: SegmentId) -> Self {
        Self { decided: (floor, Position::default()), to_write: floor, written: floor }
    }

    pub fn to_write(&self) -> SegmentId {
        self.to_write
    }

    pub fn on_disk(&self) -> SegmentId {
        self.written
    }

    pub fn written(&mut self, floor: SegmentId) {
        self.written = floor;
    }
}

impl Journal {
    /// Marks a record as needed by one more holder.
    #[inline]
    pub fn hold(&mut self, location: Location) {
        self.segments.hold(location);
    }

    /// Undoes one [`hold`](Self::hold).
    #[inline]
    pub fn release(&mut self, location: Location) {
        if self.segments.release(location) && location.segment() < self.open_start.segment {
            self.reclaim_hint = true;
        }
    }

    /// Whether, since the last call, a segment has filled up or lost its last held record.
    pub fn take_reclaim_hint(&mut self) -> bool {
        std::mem::take(&mut self.reclaim_hint)
    }

    /// Gives up the segments in which nothing is held.
    ///
    /// A durable journal does so from its old end only, as a record may undo an older one. The
    /// owner must have appended whatever records make up for those that it released.
    pub fn reclaim(&mut self) {
        match self.mode {
            Mode::Durable => {
                let (floor, active) = (self.floor.decided.0, self.written_end.segment);
                let held =
                    self.segments.range(floor, active).find(|(_, segment)| segment.is_held());
                let needed = held.map_or(active, |(id, _)| id);
                if self.segments.range(floor, needed).next().is_some() {
                    self.floor.decided = (needed, self.end());
                    self.advance_floor();
                }
            }
            Mode::Spill { .. } => self.retire(self.open_start.segment),
        }
    }

    /// The oldest full segment in which something is held.
    pub fn oldest_held(&self) -> Option<SegmentId> {
        let mut full = self.segments.range(self.floor.decided.0, self.full_before());
        full.find(|(_, segment)| segment.is_held()).map(|(id, _)| id)
    }

    /// How the full segments are used, of those that have not been given up.
    pub fn usage(&self) -> Usage {
        self.segments.usage(self.floor.decided.0, self.full_before())
    }

    /// How one of the full segments is used.
    pub fn usage_of(&self, segment: SegmentId) -> Usage {
        self.segments.usage(segment, segment.next())
    }

    /// The segment that is being appended to.
    pub fn newest(&self) -> SegmentId {
        self.open_start.segment
    }

    /// Frees the files that were kept to be written over.
    pub fn remove_spares(&mut self) {
        self.segments.remove_spares();
    }

    /// Frees the spare files and the cache of a journal that has gone quiet.
    pub fn rest(&mut self) {
        self.cache = Default::default();
        self.remove_spares();
    }

    fn full_before(&self) -> SegmentId {
        match self.mode {
            Mode::Durable => self.written_end.segment,
            Mode::Spill { .. } => self.open_start.segment,
        }
    }

    pub(super) fn advance_floor(&mut self) {
        let (decided, since) = self.floor.decided;
        if decided > self.floor.to_write && self.written_end >= since {
            self.floor.to_write = decided;
            self.forced = true;
        }
        self.retire(self.floor.written);
    }

    fn retire(&mut self, before: SegmentId) {
        for segment in self.segments.retire(before, self.config.segment_bytes) {
            self.cache.forget(segment);
            self.unwritten.retain(|commit| {
                let keep = commit.header.start.segment != segment;
                self.unwritten_bytes -= if keep { 0 } else { commit.bytes.len() };
                keep
            });
        }
    }
}
