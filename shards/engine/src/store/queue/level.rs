//! The messages of one rank in a queue, and the order in which they are handed out.
//!
//! Most messages need no state of their own: one from the cursor on has never been handed out,
//! and one before it is leased. Any other has a [`Mark`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use trifurca_model::DeathReason;

use super::index::Index;

/// Higher ranks go first. A message's rank is the top of its sequence number.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(transparent)]
pub struct Rank(pub u16);

impl Rank {
    /// Those below are priorities.
    pub const FIRST_REPLAY: Self = Self(256);

    const SHIFT: u32 = 48;

    #[inline]
    pub fn of(sequence: u64) -> Self {
        Self((sequence >> Self::SHIFT) as u16)
    }

    pub fn first_sequence(self) -> u64 {
        u64::from(self.0) << Self::SHIFT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// How often it has been handed out, a present lease included.
    pub deliveries: u32,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is ready, out of its turn.
    Lined(Place),
    /// It will be ready at this time.
    Delayed(u64),
    Leased,
    /// It is to be dead-lettered.
    Dying(DeathReason),
}

/// Where a ready message stands among the others of its level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// It is ahead of the unmarked messages from this sequence number on.
    pub ahead_of: u64,
    /// When its delay ended, or the last time of all if it has had none.
    pub due_ms: u64,
}

impl Place {
    /// The place that a message has by its arrival.
    pub fn own(sequence: u64) -> Self {
        Self { ahead_of: sequence, due_ms: u64::MAX }
    }
}

/// Orders a level's ready messages: a place, and the sequence number.
pub type Turn = (Place, u64);

#[derive(Debug)]
pub struct Level {
    pub rank: Rank,
    pub index: Index,
    pub cursor: u64,
    /// The lane has not been told of the cursor's last move.
    pub is_cursor_new: bool,
    pub next_sequence: u64,
    pub ready: u64,
    marks: BTreeMap<u64, Mark>,
    lined: BTreeSet<Turn>,
}

impl Level {
    pub fn new(rank: Rank) -> Self {
        Self {
            rank,
            index: Index::default(),
            cursor: rank.first_sequence(),
            is_cursor_new: false,
            next_sequence: rank.first_sequence(),
            ready: 0,
            marks: BTreeMap::new(),
            lined: BTreeSet::new(),
        }
    }

    /// A message's mark, or what its having none stands for.
    #[inline]
    pub fn standing(&self, sequence: u64) -> Mark {
        self.mark(sequence).unwrap_or(if sequence < self.cursor {
            Mark { deliveries: 1, state: State::Leased }
        } else {
            Mark { deliveries: 0, state: State::Lined(Place::own(sequence)) }
        })
    }

    #[inline]
    pub fn mark(&self, sequence: u64) -> Option<Mark> {
        self.marks.get(&sequence).copied()
    }

    pub fn set_mark(&mut self, sequence: u64, mark: Mark) {
        self.clear_mark(sequence);
        self.marks.insert(sequence, mark);
        if let State::Lined(place) = mark.state {
            self.lined.insert((place, sequence));
        }
    }

    #[inline]
    pub fn clear_mark(&mut self, sequence: u64) {
        if let Some(Mark { state: State::Lined(place), .. }) = self.marks.remove(&sequence) {
            self.lined.remove(&(place, sequence));
        }
    }

    /// The ready message whose turn it is.
    #[inline]
    pub fn first(&mut self) -> Option<u64> {
        let mut fresh = self.index.first_from(self.cursor);
        while let Some(marked) = fresh.filter(|sequence| self.marks.contains_key(sequence)) {
            self.cursor = marked + 1;
            fresh = self.index.first_from(self.cursor);
        }
        earlier(self.lined.first().copied(), fresh).map(|(_, sequence)| sequence)
    }

    /// The ready message whose turn comes after `turn`, or the first.
    pub fn after(&self, turn: Option<Turn>) -> Option<Turn> {
        let from = turn.map_or(0, |(place, sequence)| {
            place.ahead_of + u64::from(place == Place::own(sequence))
        });
        let later = (turn.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let lined = self.lined.range(later).next().copied();
        let first = self.index.first_from(from.max(self.cursor));
        let fresh = std::iter::successors(first, |sequence| self.index.first_from(sequence + 1))
            .take_while(|&sequence| lined.is_none_or(|(place, _)| sequence < place.ahead_of))
            .find(|sequence| !self.marks.contains_key(sequence));
        earlier(lined, fresh)
    }
}

#[inline]
fn earlier(lined: Option<Turn>, fresh: Option<u64>) -> Option<Turn> {
    lined.into_iter().chain(fresh.map(|sequence| (Place::own(sequence), sequence))).min()
}
