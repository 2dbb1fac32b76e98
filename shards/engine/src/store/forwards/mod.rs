//! Messages that a lane has taken on to publish: dead letters, redrives, transactions, QoS 2
//! publishes and the records of idempotent producers.
//!
//! No commit spans two lanes. So such a message is first synced in the lane that it comes from,
//! in one commit with whatever it replaces, and is published only then. It stays there until every
//! destination has synced it, and is published again after a crash. A lane sends in the order of
//! its numbers, so a destination's lane need only remember the highest that it has had, and
//! which it has refused until it hears that those will not come again.

mod cargo;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use trifurca_model::Outcome;
use trifurca_storage::{Location, Position};

pub use self::cargo::{Cargo, Errand, Forward, Label, Onward, Outlet};
use super::lane::{Lane, LaneSlot, Lanes, Pin};
use super::record;
use crate::ids::{ForwardId, IdSource, LaneId, TaskKey};
use crate::verdict::Verdict;

/// What an entry costs in memory besides its message.
const OVERHEAD_BYTES: usize = 256;

#[derive(Debug)]
struct Entry {
    /// The number of its last message, and its record with where that ends. `None` if it need not survive a restart.
    stored: Option<(u64, Pin, Position)>,
    bytes: usize,
    /// Until it is published.
    cargo: Option<Cargo>,
    label: Label,
    verdict: Verdict,
    task: Option<TaskKey>,
}

/// A forward that every destination has synced.
#[derive(Clone, Copy, Debug)]
pub struct Arrived {
    pub outcome: Outcome,
    pub label: Label,
    pub task: Option<TaskKey>,
}

/// What a lane has had of another's numbers.
#[derive(Debug, Default)]
pub struct Received {
    pub through: u64,
    /// Those that a full queue has refused.
    pub refused: BTreeSet<u64>,
}

/// One lane's part.
#[derive(Debug, Default)]
struct Line {
    /// `None` for the spill lane.
    id: Option<LaneId>,
    entries: VecDeque<Entry>,
    /// How many have left `entries`, and how many of those still there are published.
    first_ticket: u64,
    sent: usize,
    bytes: usize,
    /// The highest number that has arrived, until the lane is told.
    unrecorded: Option<u64>,
    /// Refusals up to this number may be forgotten, once the entries before this ticket have left.
    clearance: Option<(u64, u64)>,
    /// From each lane, with the record of that.
    received: BTreeMap<LaneId, (Received, Option<Pin>)>,
    unrecorded_sources: BTreeSet<LaneId>,
}

#[derive(Debug)]
pub struct Forwards {
    /// By slot.
    lines: Vec<Line>,
    numbers: IdSource,
    room_bytes: usize,
    /// The broker is stopping, so only a client can add any.
    is_closed: bool,
}

impl Forwards {
    pub fn new(numbers: IdSource, room_bytes: usize) -> Self {
        Self { lines: vec![Line::default()], numbers, room_bytes, is_closed: false }
    }

    /// Adds the next durable lane, with what recovery found in it.
    pub fn restore(&mut self, id: LaneId, found: RecoveredForwards, lane: &mut Lane) {
        let mut line = Line { id: Some(id), ..Line::default() };
        for (number, (location, cargo)) in found.open {
            line.push(Some((number, lane.pin(location), location.end())), cargo, None);
        }
        for (source, (received, location)) in found.received {
            line.received.insert(source, (received, Some(lane.pin(location))));
        }
        // The last run may have ended before it could say so.
        line.clearance = Some((self.numbers.skip(0), line.entries.len() as u64));
        self.lines.push(line);
    }

    pub fn has_room(&self, slot: LaneSlot) -> bool {
        !self.is_full(slot) && !self.is_closed
    }

    pub fn is_full(&self, slot: LaneSlot) -> bool {
        self.lines[slot.index()].bytes >= self.room_bytes
    }

    /// Gives the messages that recovery has found the tasks that `task_for` starts for them.
    pub fn adopt(&mut self, mut task_for: impl FnMut(&Forward) -> Option<TaskKey>) {
        for entry in self.lines.iter_mut().flat_map(|line| &mut line.entries) {
            if let Some(Cargo::Message(forward)) = &entry.cargo {
                entry.task = task_for(forward);
            }
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether all that a lane has taken on has arrived.
    pub fn is_clear(&self, slot: LaneSlot) -> bool {
        self.lines[slot.index()].entries.is_empty()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.entries.is_empty())
    }

    /// Adds to a lane's line. `task` is named when it has [arrived](Self::poll_arrived).
    pub fn push(
        &mut self,
        slot: LaneSlot,
        cargo: impl Into<Cargo>,
        task: Option<TaskKey>,
        lanes: &mut Lanes,
    ) {
        let cargo = cargo.into();
        let count = cargo.lasting_messages();
        let stored = (slot.is_durable() && count > 0).then(|| {
            let number = self.numbers.skip(count);
            let location = lanes[slot].journal.append(|out| match &cargo {
                Cargo::Message(forward) => record::write_forward(out, number, forward),
                Cargo::Batch(onward) => record::write_onward(out, number, onward),
                Cargo::Nothing => unreachable!("it has no message"),
            });
            (number, lanes[slot].pin(location), location.end())
        });
        self.lines[slot.index()].push(stored, cargo, task);
    }

    /// Whether the lane's next message may be published.
    pub fn is_due(&self, slot: LaneSlot, lanes: &Lanes) -> bool {
        let line = &self.lines[slot.index()];
        let is_synced = |(_, _, end)| end <= lanes[slot].journal.synced();
        line.entries.get(line.sent).is_some_and(|entry| entry.stored.is_none_or(is_synced))
    }

    /// Takes what [is due](Self::is_due), with the id of its last message and the ticket for its verdict.
    pub fn take(&mut self, slot: LaneSlot) -> (Cargo, Option<ForwardId>, u64) {
        let line = &mut self.lines[slot.index()];
        let (ticket, entry) = (line.first_ticket + line.sent as u64, &mut line.entries[line.sent]);
        line.sent += 1;
        let id = line.id.zip(entry.stored).map(|(lane, (number, ..))| ForwardId { lane, number });
        (entry.cargo.take().expect("it is taken once"), id, ticket)
    }

    pub fn task(&self, slot: LaneSlot, ticket: u64) -> Option<TaskKey> {
        let line = &self.lines[slot.index()];
        line.entries[(ticket - line.first_ticket) as usize].task
    }

    pub fn verdict(&mut self, slot: LaneSlot, ticket: u64) -> &mut Verdict {
        let line = &mut self.lines[slot.index()];
        &mut line.entries[(ticket - line.first_ticket) as usize].verdict
    }

    /// Lets go of the lane's oldest message, if it waits for nothing more.
    pub fn poll_arrived(&mut self, slot: LaneSlot, lanes: &mut Lanes) -> Option<Arrived> {
        let line = &mut self.lines[slot.index()];
        let outcome = line.entries.front().filter(|_| line.sent > 0)?.verdict.outcome()?;
        let Entry { stored, bytes, label, task, .. } = line.entries.pop_front()?;
        (line.first_ticket, line.sent) = (line.first_ticket + 1, line.sent - 1);
        line.bytes -= bytes;
        if let Some((number, pin, _)) = stored {
            lanes[slot].unpin(pin);
            line.unrecorded = Some(number);
            if outcome == Outcome::Rejected {
                line.clearance = line.clearance.max(Some((number, 0)));
            }
        }
        Some(Arrived { outcome, label, task })
    }

    /// The last of a lane's forwards whose refusals nobody need remember, once the lane is synced.
    pub fn poll_clearance(&mut self, slot: LaneSlot) -> Option<ForwardId> {
        let line = &mut self.lines[slot.index()];
        let (number, _) = line.clearance.take_if(|&mut (_, ticket)| ticket <= line.first_ticket)?;
        Some(ForwardId { lane: line.id?, number })
    }

    pub fn forget_refusals(&mut self, through: ForwardId) {
        for line in &mut self.lines {
            if let Some((Received { refused, .. }, _)) = line.received.get_mut(&through.lane)
                && refused.extract_if(..=through.number, |_| true).count() > 0
            {
                line.unrecorded_sources.insert(through.lane);
            }
        }
    }

    /// How the destinations in a lane have taken a message, if they have had it already.
    pub fn earlier_outcome(&self, slot: LaneSlot, id: ForwardId) -> Option<Outcome> {
        let (received, _) = self.lines[slot.index()].received.get(&id.lane)?;
        let outcome =
            if received.refused.contains(&id.number) { Outcome::Rejected } else { Outcome::Routed };
        (id.number <= received.through).then_some(outcome)
    }

    /// This shard's destinations have had a message.
    pub fn note_received(&mut self, id: ForwardId, outcome: Outcome) {
        for line in &mut self.lines[1..] {
            let (received, _) = line.received.entry(id.lane).or_default();
            received.through = id.number.max(received.through);
            if outcome == Outcome::Rejected {
                received.refused.insert(id.number);
            }
            line.unrecorded_sources.insert(id.lane);
        }
    }

    /// Tells each lane what it has received, and what has arrived from it.
    pub fn record_progress(&mut self, lanes: &mut Lanes) {
        for (line, lane) in self.lines.iter_mut().zip(&mut lanes.0) {
            if let Some(number) = line.unrecorded.take() {
                lane.journal.append(|out| record::write_forwarded(out, number));
            }
            while let Some(source) = line.unrecorded_sources.pop_first() {
                let (received, pin) = line.received.get_mut(&source).expect("it was noted");
                if let Some(old) = pin.replace(
                    lane.append_pinned(|out| record::write_received(out, source, received)),
                ) {
                    lane.unpin(old);
                }
            }
        }
    }
}

impl Line {
    fn push(&mut self, stored: Option<(u64, Pin, Position)>, cargo: Cargo, task: Option<TaskKey>) {
        let (bytes, label) = (cargo.size() + OVERHEAD_BYTES, cargo.label());
        let (cargo, verdict) = (Some(cargo), Verdict::default());
        self.bytes += bytes;
        self.entries.push_back(Entry { stored, bytes, cargo, label, verdict, task });
    }
}

/// What a lane's journal has said of forwards so far.
#[derive(Debug, Default)]
pub struct RecoveredForwards {
    open: BTreeMap<u64, (Location, Cargo)>,
    received: BTreeMap<LaneId, (Received, Location)>,
}

impl RecoveredForwards {
    pub fn forward(&mut self, number: u64, cargo: Cargo, location: Location) {
        self.open.insert(number, (location, cargo));
    }

    pub fn forwarded(&mut self, number: u64) {
        self.open = self.open.split_off(&(number + 1));
    }

    pub fn received(&mut self, from: LaneId, received: Received, location: Location) {
        self.received.insert(from, (received, location));
    }
}
