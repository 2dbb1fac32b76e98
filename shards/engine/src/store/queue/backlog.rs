//! A queue's messages: which wait, which are leased, and what the lane must be told of that.

use std::collections::BTreeMap;

use trifurca_model::{DestinationId, NamespaceId};
use trifurca_storage::{Journal, Location};

use super::index::{Index, Stored};
use crate::store::lane::{LaneSlot, Lanes};
use crate::store::record::{self, Pairs};

/// The message that would be handed out next.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub sequence: u64,
    pub stored: Stored,
    pub redelivered: bool,
}

/// A message from `cursor` on has never been handed out. One before it is either in `returned`,
/// and waits again, or it is leased.
#[derive(Debug)]
pub struct Backlog {
    home: LaneSlot,
    index: Index,
    bytes: u64,
    next_sequence: u64,
    cursor: u64,
    /// With whether each may have been seen.
    returned: BTreeMap<u64, bool>,
    leased: u64,
    /// Runs of durable messages that have left since the last record of progress. `None` if
    /// there is no progress to record at all.
    unrecorded: Option<Vec<(u64, u64)>>,
}

impl Backlog {
    pub fn new(home: LaneSlot) -> Self {
        Self {
            home,
            index: Index::default(),
            bytes: 0,
            next_sequence: 0,
            cursor: 0,
            returned: BTreeMap::new(),
            leased: 0,
            unrecorded: None,
        }
    }

    pub fn home(&self) -> LaneSlot {
        self.home
    }

    pub fn lane_of(&self, stored: Stored) -> LaneSlot {
        if stored.spilled { LaneSlot::SPILL } else { self.home }
    }

    pub fn ready(&self) -> u64 {
        self.index.len() - self.leased
    }

    pub fn leased(&self) -> u64 {
        self.leased
    }

    /// The messages in it, leased ones too, and the size of their records.
    pub fn size(&self) -> (u64, u64) {
        (self.index.len(), self.bytes)
    }

    pub fn oldest_sequence(&self) -> Option<u64> {
        self.index.first_from(0).map(|(sequence, _)| sequence)
    }

    /// The sequence number that the next [`push`](Self::push) gives.
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// Adds a message, whose record the caller holds for it.
    #[inline]
    pub fn push(&mut self, stored: Stored) {
        self.index.set(self.next_sequence, stored);
        self.next_sequence += 1;
        self.bytes += stored.location.size() as u64;
    }

    #[inline]
    pub fn head(&self) -> Option<Head> {
        let (from, redelivered) =
            self.returned.first_key_value().map_or((self.cursor, false), |(&at, &seen)| (at, seen));
        self.index.first_from(from).map(|(sequence, stored)| Head { sequence, stored, redelivered })
    }

    /// Hands out the [`head`](Self::head).
    #[inline]
    pub fn lease(&mut self, head: Head) {
        self.leased += 1;
        if self.returned.pop_first().is_none() {
            self.cursor = head.sequence + 1;
            if !head.stored.spilled {
                self.unrecorded.get_or_insert_default();
            }
        }
    }

    /// Ends a lease by putting the message back in its place.
    pub fn requeue(&mut self, sequence: u64, redelivered: bool) {
        self.leased -= 1;
        self.returned.insert(sequence, redelivered);
    }

    /// Ends a lease by letting the message go.
    #[inline]
    pub fn remove(&mut self, sequence: u64, lanes: &mut Lanes) {
        let stored = self.index.remove(sequence).expect("a lease is settled once");
        self.leased -= 1;
        self.bytes -= stored.location.size() as u64;
        lanes[self.lane_of(stored)].journal.release(stored.location);
        if !stored.spilled {
            let runs = self.unrecorded.get_or_insert_default();
            match runs.last_mut() {
                Some((_, end)) if *end == sequence => *end += 1,
                _ => runs.push((sequence, sequence + 1)),
            }
        }
    }

    /// Lets go of the messages that wait, and tells how many they were.
    pub fn purge(&mut self, lanes: &mut Lanes) -> u64 {
        let ready = self.ready();
        while let Some(head) = self.head() {
            self.lease(head);
            self.remove(head.sequence, lanes);
        }
        ready
    }

    /// Lets go of everything, with no record: the queue's own end says it all.
    pub fn discard(self, lanes: &mut Lanes) {
        for (_, stored) in self.index.iter() {
            lanes[self.lane_of(stored)].journal.release(stored.location);
        }
    }

    /// Whether the message `sequence` is stored at `location` of `lane`.
    pub fn is_at(&self, sequence: u64, lane: LaneSlot, location: Location) -> bool {
        self.index
            .get(sequence)
            .is_some_and(|stored| stored.location == location && self.lane_of(stored) == lane)
    }

    /// Points a message to a copy of its record in the same lane.
    pub fn relocate(&mut self, sequence: u64, location: Location) {
        let old = self.index.get(sequence).expect("the message is in the queue");
        self.index.set(sequence, Stored { location, ..old });
        self.bytes = self.bytes - old.location.size() as u64 + location.size() as u64;
        if !old.spilled && sequence < self.cursor {
            // The record that says that it was handed out may be reclaimed with the old copy.
            self.unrecorded.get_or_insert_default();
        }
    }

    pub fn has_unrecorded_progress(&self) -> bool {
        self.unrecorded.is_some()
    }

    pub fn record_progress(
        &mut self,
        namespace: NamespaceId,
        id: DestinationId,
        lanes: &mut Lanes,
    ) {
        if let Some(removed) = self.unrecorded.take() {
            lanes[self.home]
                .journal
                .append(|out| record::write_settled(out, namespace, id, self.cursor, &removed));
        }
    }

    /// Takes in what recovery found. Whatever was leased waits again.
    pub fn restore(&mut self, replayed: ReplayedQueue, journal: &mut Journal) {
        let ReplayedQueue { index, cursor, next_sequence } = replayed;
        for (sequence, stored) in index.iter() {
            journal.hold(stored.location);
            self.bytes += stored.location.size() as u64;
            if sequence < cursor {
                self.returned.insert(sequence, true);
            }
        }
        (self.index, self.cursor, self.next_sequence) = (index, cursor, next_sequence.max(cursor));
    }
}

/// What a lane's journal has said of one queue so far.
#[derive(Debug, Default)]
pub struct ReplayedQueue {
    index: Index,
    cursor: u64,
    next_sequence: u64,
}

impl ReplayedQueue {
    pub fn enqueue(&mut self, sequence: u64, location: Location) {
        self.index.set(sequence, Stored { location, spilled: false });
        self.next_sequence = self.next_sequence.max(sequence + 1);
    }

    pub fn settle(&mut self, cursor: u64, removed: Pairs<'_>) {
        self.cursor = cursor;
        for (first, end) in removed.iter() {
            while let Some((sequence, _)) = self.index.first_from(first).filter(|&(at, _)| at < end)
            {
                self.index.remove(sequence);
            }
        }
    }
}
