//! When a lane copies its oldest segment while the disk is short of space.
//!
//! Normally that waits until the dead bytes outweigh the live ones. But then a queue that shares
//! its lane with a larger one could be drained or deleted and free nothing, and publishers would
//! wait for ever.

use trifurca_storage::{SegmentId, Usage};

/// A lane copies up to this many bytes to free one, and more only if its room is running out.
const COPIES_PER_BYTE: u64 = 16;

/// One pass through the journal.
#[derive(Clone, Copy, Debug)]
struct Lap {
    /// The newest segment when it began, and the size of all.
    last: SegmentId,
    bytes: u64,
}

#[derive(Debug)]
pub struct Squeeze {
    segment_bytes: u64,
    /// What the lane may still write.
    pub room_bytes: u64,
    lap: Option<Lap>,
    /// The dead bytes that a whole lap has failed to free, because copying makes them anew.
    residue_bytes: u64,
}

impl Squeeze {
    pub fn new(segment_bytes: u32) -> Self {
        Self { segment_bytes: segment_bytes.into(), room_bytes: 0, lap: None, residue_bytes: 0 }
    }

    /// Whether a copy can be written. One that cannot would keep all later commits waiting, and
    /// among them those that free space.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        bytes <= (self.room_bytes / 4 * 3).max(self.segment_bytes / COPIES_PER_BYTE)
    }

    /// Whether it pays to copy the `oldest` segment of a journal that has come to `newest`.
    pub fn is_worthwhile(&mut self, usage: Usage, oldest: SegmentId, newest: SegmentId) -> bool {
        let Usage { live_bytes, dead_bytes } = usage;
        let bytes = live_bytes + dead_bytes;
        let lap = self.lap.take_if(|lap| oldest > lap.last);
        let was_in_vain = lap.is_some_and(|lap| bytes + self.segment_bytes > lap.bytes);
        self.residue_bytes =
            if was_in_vain { dead_bytes } else { self.residue_bytes.min(dead_bytes) };

        // Less than a segment may be no more than a consumer's way through the oldest one.
        let allowance_bytes =
            (live_bytes / COPIES_PER_BYTE).min(self.room_bytes / 2).max(self.segment_bytes);
        let is_due = dead_bytes > live_bytes.min(self.residue_bytes + allowance_bytes);
        self.lap = is_due.then(|| self.lap.unwrap_or(Lap { last: newest, bytes }));
        is_due
    }
}

#[cfg(test)]
mod tests {
    use trifurca_storage::Location;

    use super::*;

    fn segment(number: u64) -> SegmentId {
        Location::from_parts(number << 32, 0).segment()
    }

    /// For a journal of 100 segments from `oldest` on.
    fn ask(squeeze: &mut Squeeze, oldest: u64, live_bytes: u64, dead_bytes: u64) -> bool {
        let usage = Usage { live_bytes, dead_bytes };
        squeeze.is_worthwhile(usage, segment(oldest), segment(oldest + 100))
    }

    #[test]
    fn less_is_worth_freeing_as_the_room_runs_out() {
        let mut squeeze = Squeeze::new(1000);
        for (room_bytes, least_bytes) in [(1 << 20, 6001), (4000, 2001), (0, 1001)] {
            squeeze.room_bytes = room_bytes;
            assert!(!ask(&mut squeeze, 1, 96_000, least_bytes - 1));
            assert!(ask(&mut squeeze, 1, 96_000, least_bytes));
        }
    }

    #[test]
    fn a_lap_that_frees_nothing_is_not_repeated_until_more_has_died() {
        let mut squeeze = Squeeze::new(1000);
        assert!((1..=101).all(|oldest| ask(&mut squeeze, oldest, 80_000, 20_000)));
        assert!(!ask(&mut squeeze, 102, 80_000, 20_000));
        assert!(ask(&mut squeeze, 102, 78_000, 22_000));
    }
}
