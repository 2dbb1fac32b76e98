//! A queue's messages: which are ready, delayed, leased or dying, and the moves between those.

use std::collections::{BTreeSet, VecDeque};

use smallvec::SmallVec;
use trifurca_model::DeathReason;
use trifurca_storage::Location;

use super::index::Stored;
use super::level::{Level, Mark, Place, Rank, State};
use super::progress::Progress;
use crate::store::lane::{LaneSlot, Lanes};

/// A message of the backlog.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub sequence: u64,
    pub stored: Stored,
    /// How often it has been handed out.
    pub deliveries: u32,
}

/// How many messages are in each state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub ready: u64,
    /// Of their payloads.
    pub ready_bytes: u64,
    pub leased: u64,
    /// Of the records of all messages, whatever their state.
    pub stored_bytes: u64,
}

#[derive(Debug)]
pub struct Backlog {
    pub(super) home: LaneSlot,
    /// By rank. An empty one stays, so that its sequence numbers go on rising.
    pub(super) levels: SmallVec<[Level; 1]>,
    /// When each is due, and its sequence number.
    pub(super) delayed: BTreeSet<(u64, u64)>,
    dying: VecDeque<u64>,
    pub(super) counts: Counts,
    pub(super) progress: Progress,
}

impl Backlog {
    pub fn new(home: LaneSlot) -> Self {
        Self {
            home,
            levels: SmallVec::new(),
            delayed: BTreeSet::new(),
            dying: VecDeque::new(),
            counts: Counts::default(),
            progress: Progress::default(),
        }
    }

    #[inline]
    pub fn lane_of(&self, stored: Stored) -> LaneSlot {
        if stored.spilled { LaneSlot::SPILL } else { self.home }
    }

    /// The messages that are ready or delayed.
    pub fn waiting(&self) -> u64 {
        self.counts.ready + self.delayed.len() as u64
    }

    pub fn oldest_sequence(&self) -> Option<u64> {
        self.levels.iter().find_map(|level| level.index.first_from(0))
    }

    #[inline]
    pub fn level(&mut self, rank: Rank) -> &mut Level {
        let at = self.levels.binary_search_by_key(&rank, |level| level.rank).unwrap_or_else(|at| {
            self.levels.insert(at, Level::new(rank));
            at
        });
        &mut self.levels[at]
    }

    /// Adds a message, whose record the caller holds for it, with the level's next sequence number.
    #[inline]
    pub fn push(&mut self, rank: Rank, stored: Stored, due_ms: Option<u64>) {
        let level = self.level(rank);
        let sequence = level.next_sequence;
        level.next_sequence += 1;
        level.index.set(sequence, stored);
        level.ready += 1;
        self.counts.ready += 1;
        self.counts.ready_bytes += u64::from(stored.body_bytes);
        self.counts.stored_bytes += stored.location.size() as u64;
        if let Some(due_ms) = due_ms {
            self.set(sequence, Mark { deliveries: 0, state: State::Delayed(due_ms) });
        }
    }

    /// The message that would be handed out next.
    #[inline]
    pub fn head(&mut self) -> Option<Held> {
        let level = self.levels.iter_mut().rev().find(|level| level.ready > 0)?;
        let sequence = level.first().expect("the level has a ready message");
        let (stored, deliveries) = match level.mark(sequence) {
            None => (level.index.head(sequence), 0),
            Some(mark) => (level.index.get(sequence).expect("it is marked"), mark.deliveries),
        };
        Some(Held { sequence, stored, deliveries })
    }

    /// A message and its state, if it is still there.
    pub fn get(&mut self, sequence: u64) -> Option<(Held, State)> {
        let level = self.level(Rank::of(sequence));
        let (stored, Mark { deliveries, state }) =
            (level.index.get(sequence)?, level.standing(sequence));
        Some((Held { sequence, stored, deliveries }, state))
    }

    /// Hands out the [`head`](Self::head).
    #[inline]
    pub fn lease(&mut self, Held { sequence, stored, deliveries }: Held) {
        let level = self.level(Rank::of(sequence));
        if level.mark(sequence).is_some() {
            let deliveries = deliveries.saturating_add(1);
            return self.set(sequence, Mark { deliveries, state: State::Leased });
        }
        level.cursor = sequence + 1;
        level.is_cursor_new |= !stored.spilled;
        level.ready -= 1;
        self.counts.ready -= 1;
        self.counts.ready_bytes -= u64::from(stored.body_bytes);
        self.counts.leased += 1;
        self.progress.is_pending |= !stored.spilled;
    }

    /// Puts a message in another state.
    pub fn set(&mut self, sequence: u64, mark: Mark) {
        let (held, state) = self.get(sequence).expect("the message is in the queue");
        self.count_out(held, state);
        self.count_in(sequence, held.stored, mark);
        if !held.stored.spilled {
            self.progress.mark(sequence);
        }
    }

    /// Makes up to `most` of the messages ready whose delay has ended. One that has been handed out
    /// before returns to its place, and any other arrives only now.
    pub fn ripen(&mut self, now_ms: u64, most: usize) {
        for _ in 0..most {
            let Some(&(due_ms, sequence)) = self.delayed.first().filter(|it| it.0 <= now_ms) else {
                return;
            };
            let (held, state) = self.get(sequence).expect("a delayed message is in the queue");
            let place = match held.deliveries {
                0 => Place { ahead_of: self.level(Rank::of(sequence)).next_sequence, due_ms },
                _ => Place::own(sequence),
            };
            self.count_out(held, state);
            let mark = Mark { deliveries: held.deliveries, state: State::Lined(place) };
            self.count_in(sequence, held.stored, mark);
        }
    }

    /// The message that has waited longest to be dead-lettered.
    #[inline]
    pub fn first_dying(&mut self) -> Option<(Held, DeathReason)> {
        match self.get(*self.dying.front()?) {
            Some((held, State::Dying(reason))) => Some((held, reason)),
            other => unreachable!("a dying message is {other:?}"),
        }
    }

    pub fn has_dying(&self) -> bool {
        !self.dying.is_empty()
    }

    /// Lets a message go, whatever its state. Of those that are dying, only the first may.
    #[inline]
    pub fn remove(&mut self, sequence: u64, lanes: &mut Lanes) {
        let level = self.level(Rank::of(sequence));
        let stored = level.index.remove(sequence).expect("a message leaves once");
        let Mark { deliveries, state } = level.standing(sequence);
        level.clear_mark(sequence);
        self.count_out(Held { sequence, stored, deliveries }, state);
        self.counts.stored_bytes -= stored.location.size() as u64;
        lanes[self.lane_of(stored)].journal.release(stored.location);
        if !stored.spilled {
            self.progress.remove(sequence);
        }
    }

    /// Lets go of everything, with no record: the queue's own end says it all.
    pub fn discard(mut self, lanes: &mut Lanes) {
        for mut level in std::mem::take(&mut self.levels) {
            level.index.for_each(|_, it| lanes[self.lane_of(it)].journal.release(it.location));
        }
    }

    /// Whether the message `sequence` is stored at `location` of `lane`.
    pub fn is_at(&mut self, sequence: u64, lane: LaneSlot, location: Location) -> bool {
        let stored = self.level(Rank::of(sequence)).index.get(sequence);
        stored.is_some_and(|stored| stored.location == location && self.lane_of(stored) == lane)
    }

    /// Points a message to a copy of its record in the same lane.
    pub fn relocate(&mut self, sequence: u64, location: Location) {
        let level = self.level(Rank::of(sequence));
        let old = level.index.get(sequence).expect("the message is in the queue");
        level.index.set(sequence, Stored { location, ..old });
        // The records that tell its state may be reclaimed with the old copy.
        let is_marked = level.mark(sequence).is_some();
        if !old.spilled && (is_marked || sequence < level.cursor) {
            level.is_cursor_new = true;
            self.progress.mark(sequence);
        }
        self.counts.stored_bytes -= old.location.size() as u64;
        self.counts.stored_bytes += location.size() as u64;
    }

    pub(super) fn count_in(&mut self, sequence: u64, stored: Stored, mark: Mark) {
        self.level(Rank::of(sequence)).set_mark(sequence, mark);
        match mark.state {
            State::Lined(_) => {
                self.level(Rank::of(sequence)).ready += 1;
                self.counts.ready += 1;
                self.counts.ready_bytes += u64::from(stored.body_bytes);
            }
            State::Delayed(due_ms) => _ = self.delayed.insert((due_ms, sequence)),
            State::Leased => self.counts.leased += 1,
            State::Dying(_) => self.dying.push_back(sequence),
        }
    }

    #[inline]
    fn count_out(&mut self, Held { sequence, stored, .. }: Held, state: State) {
        match state {
            State::Lined(_) => {
                self.level(Rank::of(sequence)).ready -= 1;
                self.counts.ready -= 1;
                self.counts.ready_bytes -= u64::from(stored.body_bytes);
            }
            State::Delayed(due_ms) => _ = self.delayed.remove(&(due_ms, sequence)),
            State::Leased => self.counts.leased -= 1,
            State::Dying(_) => assert_eq!(self.dying.pop_front(), Some(sequence)),
        }
    }
}
