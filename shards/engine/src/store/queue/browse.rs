//! Walking through the messages that wait in a queue, for a peek, a purge, a redrive or a replay.
//!
//! A walk takes many turns, and holds on to nothing between them: the queue goes on meanwhile.

use std::ops::Bound;

use trifurca_model::{DestinationId, Message, Refusal, RefusalKind};
use trifurca_storage::Error;

use super::backlog::{Backlog, Held};
use super::level::{Rank, State, Turn};
use super::{Queues, dispatch};
use crate::catalog::just_deleted;
use crate::ids::Stamp;
use crate::store::lane::Lanes;

#[derive(Clone, Copy, Debug)]
enum Spot {
    /// After this turn in the level of this rank, or at its start.
    Ready(Rank, Option<Turn>),
    /// After this time and sequence number.
    Delayed(Option<(u64, u64)>),
}

/// How far a walk has come. It sees the ready messages as they would be handed out, then the
/// delayed ones, and none that has arrived since it started.
#[derive(Clone, Debug)]
pub struct Walk {
    queue: DestinationId,
    spot: Spot,
    /// Where each level that it covers ended at the start.
    ends: Vec<u64>,
}

/// A message that a walk has come to.
#[derive(Debug)]
pub struct Visit<'a> {
    pub sequence: u64,
    pub message: Message<'a>,
    pub standing: Standing,
}

/// What a queue knows of a message that waits, besides the message itself.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub stamp: Stamp,
    /// Its TTL counts from here, and it is held back until then.
    pub ready_at_ms: u64,
    pub deliveries: u32,
    /// When it will be ready, if it is not yet.
    pub due_at_ms: Option<u64>,
}

/// One step of a [`Walk`].
#[derive(Debug)]
pub enum Walked<'a> {
    Message(Visit<'a>),
    /// A record is being read. The walk has not moved.
    Stalled,
    End,
}

impl Walk {
    fn end_of(&self, rank: Rank) -> Option<u64> {
        self.ends.iter().copied().find(|&end| Rank::of(end) == rank)
    }

    /// The next message, and the spot after it.
    fn next(&self, backlog: &mut Backlog) -> Option<(Held, State, Spot)> {
        let mut spot = self.spot;
        loop {
            let sequence = match &mut spot {
                Spot::Ready(rank, turn) => {
                    let end = self.end_of(*rank);
                    let next = end.and_then(|_| backlog.level(*rank).after(*turn));
                    *turn = next.filter(|(place, _)| Some(place.ahead_of) <= end);
                    let Some((_, sequence)) = *turn else {
                        let lower =
                            self.ends.iter().map(|&end| Rank::of(end)).rfind(|it| it < rank);
                        spot = lower.map_or(Spot::Delayed(None), |rank| Spot::Ready(rank, None));
                        continue;
                    };
                    sequence
                }
                Spot::Delayed(last) => {
                    let later = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
                    last.insert(*backlog.delayed.range(later).next()?).1
                }
            };
            if Some(sequence) < self.end_of(Rank::of(sequence)) {
                let (held, state) = backlog.get(sequence).expect("a waiting message is there");
                return Some((held, state, spot));
            }
        }
    }
}

impl Queues {
    /// Starts a walk through the ranks below `below`, or through all.
    pub fn walk(&self, id: DestinationId, below: Option<Rank>) -> Result<Walk, Refusal> {
        let levels = &self.queues.get(&id).ok_or_else(just_deleted)?.backlog.levels;
        let covered = levels.iter().filter(|level| below.is_none_or(|below| level.rank < below));
        let ends = covered.map(|level| level.next_sequence).collect();
        Ok(Walk { queue: id, spot: Spot::Ready(Rank(u16::MAX), None), ends })
    }

    /// Passes over a message without reading it, and returns its sequence number.
    pub fn skip(&mut self, walk: &mut Walk) -> Option<u64> {
        let (held, _, spot) = walk.next(&mut self.queues.get_mut(&walk.queue)?.backlog)?;
        walk.spot = spot;
        Some(held.sequence)
    }

    pub fn step<'a>(&mut self, walk: &mut Walk, lanes: &'a mut Lanes) -> Result<Walked<'a>, Error> {
        let Some(backlog) = self.queues.get_mut(&walk.queue).map(|queue| &mut queue.backlog) else {
            return Ok(Walked::End);
        };
        let Some((held, state, spot)) = walk.next(backlog) else { return Ok(Walked::End) };
        let Some((record, message)) = dispatch::read(lanes, backlog.lane_of(held.stored), held)?
        else {
            return Ok(Walked::Stalled);
        };
        walk.spot = spot;
        Ok(Walked::Message(Visit {
            sequence: held.sequence,
            message,
            standing: Standing {
                stamp: record.stamp,
                ready_at_ms: record.ready_at_ms,
                deliveries: held.deliveries,
                due_at_ms: if let State::Delayed(due_ms) = state { Some(due_ms) } else { None },
            },
        }))
    }

    /// Lets go of a message if it still waits, and tells whether it did.
    pub fn withdraw(&mut self, id: DestinationId, sequence: u64, lanes: &mut Lanes) -> bool {
        let withdrawn = self.update(id, |queue| {
            let state = queue.backlog.get(sequence).map(|(_, state)| state);
            matches!(state, Some(State::Lined(_) | State::Delayed(_)))
                .then(|| queue.backlog.remove(sequence, lanes))
        });
        withdrawn.flatten().is_some()
    }

    /// A rank above those of all the messages in a queue.
    pub fn rank_for_replay(&self, id: DestinationId) -> Result<Rank, Refusal> {
        let levels = &self.queues.get(&id).ok_or_else(just_deleted)?.backlog.levels;
        let highest = levels.iter().rfind(|level| level.index.len() > 0);
        let above =
            highest.map_or(Some(0), |level| level.rank.0.checked_add(1)).ok_or_else(|| {
                Refusal::new(RefusalKind::Limit, "the queue still holds too many earlier replays")
            })?;
        Ok(Rank(above).max(Rank::FIRST_REPLAY))
    }

    /// Withholds the messages below `floor` from consumers, until the next call.
    pub fn set_floor(&mut self, id: DestinationId, floor: Rank) {
        self.update(id, |queue| (queue.floor, queue.is_starved) = (floor, false));
    }

    /// Whether a queue's takers are waiting for its replay.
    pub fn is_starved(&self, id: DestinationId) -> bool {
        self.queues.get(&id).is_some_and(|queue| {
            queue.is_starved || (queue.takers.next().is_some() && queue.backlog.counts.ready == 0)
        })
    }
}
