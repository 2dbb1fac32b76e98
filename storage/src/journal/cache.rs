//! A bounded cache of a journal's written bytes, in place of the page cache that direct I/O lacks.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::format::{Position, SegmentId};
use crate::BLOCK_BYTES;

/// How a window's bytes got here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// They are a commit that has never left memory.
    Written,
    /// They were read back, so their records must be checked.
    Read,
    /// As `Read`, and the window after this one has been asked for.
    ReadAndFollowed,
}

#[derive(Debug)]
pub struct Window {
    pub bytes: Bytes,
    pub origin: Origin,
}

impl Window {
    fn cost(&self) -> usize {
        self.bytes.len().max(BLOCK_BYTES)
    }
}

/// Windows by their start, which is on a block. They may overlap; the oldest goes first.
#[derive(Debug, Default)]
pub struct Cache {
    windows: BTreeMap<Position, Window>,
    arrivals: VecDeque<Position>,
    cost: usize,
}

impl Cache {
    pub fn insert(&mut self, start: Position, window: Window) {
        self.cost += window.cost();
        match self.windows.insert(start, window) {
            Some(replaced) => self.cost -= replaced.cost(),
            None => self.arrivals.push_back(start),
        }
    }

    /// The last window to start at or before `at`, if it has `len` bytes from there.
    pub fn find(&mut self, at: Position, len: usize) -> Option<(Position, &mut Window)> {
        let (&start, window) = self.windows.range_mut(..=at).next_back()?;
        (start.segment == at.segment && start.plus(window.bytes.len()) >= at.plus(len))
            .then_some((start, window))
    }

    pub fn forget(&mut self, segment: SegmentId) {
        let gone = self.windows.extract_if(segment.start()..segment.next().start(), |_, _| true);
        self.cost -= gone.map(|(_, window)| window.cost()).sum::<usize>();
        self.arrivals.retain(|start| start.segment != segment);
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.cost > bytes
            && let Some(start) = self.arrivals.pop_front()
        {
            self.cost -= self.windows.remove(&start).expect("arrivals lists windows").cost();
        }
    }
}
