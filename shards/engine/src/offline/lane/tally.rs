//! Which messages a queue has, and what their numbers say of those that are missing.
//!
//! The messages of a rank are numbered without gaps. So the numbers that are skipped across a hole
//! were given to messages in it, or to transient ones, which never reach the lane.

use std::collections::BTreeMap;

use trifurca_model::NamespaceId;

use crate::offline::runs::Runs;
use crate::store::Rank;
use crate::store::record::Settled;

const ALL: std::ops::Range<u64> = 0..u64::MAX;

#[derive(Debug, Default)]
pub struct Tally {
    pub namespace: NamespaceId,
    present: Runs,
    missing: Runs,
    levels: BTreeMap<Rank, Level>,
}

#[derive(Debug, Default)]
struct Level {
    /// The number after the highest that was seen, and how many holes the lane had had by then.
    next: Option<(u64, usize)>,
    /// The first that was seen, if a hole came before it. Those below may have left long ago.
    first_after_hole: Option<u64>,
    /// Likewise with the holes before it.
    cursor: Option<(u64, usize)>,
    /// What `next` was at the latest hole that it has passed.
    next_at_hole: u64,
}

/// How many messages of a queue are missing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Missing {
    pub messages: u64,
    /// Further numbers below the first that is known, whose messages may also have been consumed.
    pub perhaps: u64,
}

impl Tally {
    /// `holes` is how many the lane has had so far, here and below.
    pub fn enqueue(&mut self, sequence: u64, holes: usize) {
        let own = sequence..sequence.saturating_add(1);
        self.reach(sequence, own.end, holes);
        self.missing.remove(own.clone());
        self.present.insert(own);
    }

    pub fn settle(&mut self, settled: &Settled<'_>, holes: usize) {
        for cursor in settled.cursors() {
            self.reach(cursor, cursor, holes);
            self.levels.entry(Rank::of(cursor)).or_default().cursor = Some((cursor, holes));
        }
        for (first, end) in settled.removed.iter() {
            self.reach(first, end, holes);
            self.present.remove(first..end);
            self.missing.remove(first..end);
        }
    }

    /// The remains of a record name this message. Later records may still account for it.
    pub fn suspect(&mut self, sequence: u64) {
        if !self.present.contains(sequence) {
            self.missing.insert(sequence..sequence.saturating_add(1));
        }
    }

    pub fn len(&self) -> u64 {
        self.present.count(ALL)
    }

    /// `is_from_start` tells that the lane has reclaimed nothing, so every removal is on record.
    pub fn missing(&self, is_from_start: bool) -> Missing {
        let mut missing = Missing { messages: self.missing.count(ALL), perhaps: 0 };
        for (rank, level) in self.levels.iter().filter(|_| !is_from_start) {
            let Some(first) = level.first_after_hole else { continue };
            // No message from the cursor on has been delivered.
            let end = level.cursor.map_or(first, |(cursor, _)| cursor.min(first));
            let old = self.missing.count(rank.first_sequence()..end);
            missing.messages -= old;
            missing.perhaps += if level.cursor.is_none() { old } else { 0 };
        }
        missing
    }

    /// How many of its messages an acknowledgement in one of the lane's `holes` can have been for.
    pub fn repeatable(&self, holes: usize) -> u64 {
        let bound = |level: &Level| {
            let next = level.next.filter(|&(_, seen)| seen < holes);
            let cursor = level.cursor.filter(|&(_, seen)| seen == holes);
            let next = next.map_or(level.next_at_hole, |(next, _)| next);
            cursor.map_or(next, |(cursor, _)| cursor.min(next))
        };
        let counts = self
            .levels
            .iter()
            .map(|(rank, it)| self.present.count(rank.first_sequence()..bound(it)));
        counts.sum()
    }

    /// A record speaks of the numbers from `first` to `end`, so all below them were given out.
    fn reach(&mut self, first: u64, end: u64, holes: usize) {
        let rank = Rank::of(first);
        let level = self.levels.entry(rank).or_default();
        let (next, seen) = level.next.unwrap_or((rank.first_sequence(), 0));
        if end <= next {
            return;
        }
        if seen < holes {
            self.missing.insert(next..first);
            level.next_at_hole = next;
            if level.next.is_none() {
                level.first_after_hole = Some(first);
            }
        }
        level.next = Some((end, holes));
    }
}
