//! What a copy of a journal is made of, while the journal goes on.
//!
//! A synced block is never written again, so it is enough to keep the files from being retired.

use super::format::{HEADER_BYTES, Header, SegmentId};
use super::{Journal, Mode};
use crate::{BLOCK_BYTES, Extent};

impl Journal {
    /// The synced part of each segment, oldest first. Each stays until it is
    /// [let go](Self::let_go).
    ///
    /// Commits go on, but [`synced`](Self::synced) stands still until [`thaw`](Self::thaw). So if
    /// several journals are all frozen before any is thawed, nothing in one's snapshot rests on
    /// what another's lacks.
    pub fn freeze(&mut self) -> Vec<(SegmentId, Extent)> {
        assert_eq!(self.mode, Mode::Durable, "a journal that is never synced has no snapshot");
        self.freezes += 1;
        let (floor, end) = (self.floor.on_disk(), self.written_end);
        let mut extents: Vec<_> = (self.segments.range(floor, end.segment.next()))
            .map(|(id, it)| (id, Extent::new(it.name.clone(), it.written_len)))
            .collect();
        extents.iter().for_each(|&(id, _)| self.segments.get(id).in_flight += 1);

        // Without a commit to vouch for it, damage to the copy's last one would pass for a tear.
        let (_, last) = extents.last_mut().expect("opening a journal writes a commit");
        last.trailer.resize(BLOCK_BYTES, 0);
        Header::new(self.salt, end, end, floor).encode(&mut last.trailer[..HEADER_BYTES]);
        extents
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
