//! What a lane is told of a queue besides its messages, and the backlog that recovery makes of it.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use trifurca_model::{DestinationId, Message, NamespaceId};
use trifurca_storage::{Journal, Location};

use super::backlog::Backlog;
use super::index::Stored;
use super::level::{Mark, Place, Rank, State};
use crate::store::lane::{LaneSlot, Lanes};
use crate::store::record::{self, Settled};

/// What has happened to durable messages since the last record of it.
#[derive(Debug, Default)]
pub struct Progress {
    pub is_pending: bool,
    /// Runs of sequence numbers that have left.
    removed: SmallVec<[(u64, u64); 1]>,
    /// Those whose mark has changed.
    marked: Vec<u64>,
}

impl Progress {
    #[inline]
    pub fn remove(&mut self, sequence: u64) {
        self.is_pending = true;
        match self.removed.last_mut() {
            Some((_, end)) if *end == sequence => *end += 1,
            _ => self.removed.push((sequence, sequence + 1)),
        }
    }

    pub fn mark(&mut self, sequence: u64) {
        self.is_pending = true;
        self.marked.push(sequence);
    }
}

impl Backlog {
    pub fn record_progress(
        &mut self,
        namespace: NamespaceId,
        id: DestinationId,
        lanes: &mut Lanes,
    ) {
        if !std::mem::take(&mut self.progress.is_pending) {
            return;
        }
        let mut marked = std::mem::take(&mut self.progress.marked);
        marked.sort_unstable();
        marked.dedup();
        let marks: Vec<_> = (marked.into_iter())
            .filter_map(|sequence| Some((sequence, self.level(Rank::of(sequence)).mark(sequence)?)))
            .collect();
        let cursors = (self.levels.iter_mut())
            .filter_map(|level| std::mem::take(&mut level.is_cursor_new).then_some(level.cursor));
        let removed = &mut self.progress.removed;
        lanes[self.home]
            .journal
            .append(|out| record::write_settled(out, (namespace, id), cursors, removed, &marks));
        *removed = SmallVec::new();
    }
}

/// What a lane's journal has said of one queue so far.
#[derive(Debug)]
pub struct RecoveredQueue {
    /// Only its levels' indexes and numbers are kept up.
    backlog: Backlog,
    marks: BTreeMap<u64, Mark>,
    pub has_expiring: bool,
}

impl Default for RecoveredQueue {
    fn default() -> Self {
        Self { backlog: Backlog::new(LaneSlot::SPILL), marks: BTreeMap::new(), has_expiring: false }
    }
}

impl RecoveredQueue {
    pub fn enqueue(&mut self, sequence: u64, location: Location, message: &Message<'_>) {
        let (level, body_bytes) = (self.backlog.level(Rank::of(sequence)), message.body().len());
        level
            .index
            .set(sequence, Stored { location, body_bytes: body_bytes as u32, spilled: false });
        level.next_sequence = level.next_sequence.max(sequence + 1);
        // Either this is a copy, which its mark follows, or the number has been given out anew.
        self.marks.remove(&sequence);
        self.has_expiring |= message.expiry_ms.is_some();
    }

    pub fn settle(&mut self, settled: &Settled<'_>) {
        for cursor in settled.cursors() {
            self.backlog.level(Rank::of(cursor)).cursor = cursor;
        }
        self.marks.extend(settled.marks());
        for (first, end) in settled.removed.iter() {
            let index = &mut self.backlog.level(Rank::of(first)).index;
            while let Some(sequence) = index.first_from(first).filter(|&at| at < end) {
                index.remove(sequence);
            }
            self.marks.extract_if(first..end, |_, _| true).for_each(drop);
        }
    }

    /// The backlog of a queue in the lane `home`. Whatever was leased waits again.
    pub fn finish(self, home: LaneSlot, journal: &mut Journal) -> Backlog {
        let Self { mut backlog, mut marks, .. } = self;
        let mut marked = Vec::new();
        for level in &mut backlog.levels {
            level.next_sequence = level.next_sequence.max(level.cursor);
            level.index.for_each(|sequence, stored| {
                journal.hold(stored.location);
                backlog.counts.stored_bytes += stored.location.size() as u64;
                let implied = Mark { deliveries: 1, state: State::Lined(Place::own(sequence)) };
                match marks.remove(&sequence).or((sequence < level.cursor).then_some(implied)) {
                    Some(mark) => marked.push((sequence, stored, mark)),
                    None => {
                        level.ready += 1;
                        backlog.counts.ready += 1;
                        backlog.counts.ready_bytes += u64::from(stored.body_bytes);
                    }
                }
            });
        }
        for (sequence, stored, mark) in marked {
            backlog.count_in(sequence, stored, mark);
        }
        backlog.home = home;
        backlog
    }
}
