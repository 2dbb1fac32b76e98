//! Messages that a lane has taken on to publish: dead letters, redrives and transactions.
//!
//! No commit spans two lanes. So such a message is first synced in the lane that it comes from,
//! in one commit with whatever it replaces, and is published only then. It stays there until every
//! destination has synced it, and is published again after a crash. A lane sends in the order of
//! its numbers, so a destination's lane need only remember the highest that it has had.

use std::collections::{BTreeMap, VecDeque};

use trifurca_model::{Guarantee, NamespaceId, Outcome, Publication};
use trifurca_storage::{Location, Position};

use super::lane::{Lane, LaneSlot, Lanes, Pin};
use super::record;
use crate::ids::{ForwardId, IdSource, LaneId, TaskKey};
use crate::verdict::Verdict;

/// What an entry costs in memory besides its message.
const OVERHEAD_BYTES: usize = 256;

#[derive(Debug)]
pub struct Forward {
    pub namespace: NamespaceId,
    pub publication: Publication,
    pub errand: Errand,
}

/// Why a message is forwarded, which bears on its routing.
#[derive(Debug)]
pub enum Errand {
    /// As its client would have published it.
    Commit,
    /// By its topics, but not into these queues.
    DeadLetter { cycle: Vec<String> },
    /// Into the first of these queues that exists, whatever its limits, and nowhere else.
    Redrive { queues: Vec<String> },
}

#[derive(Debug)]
struct Entry {
    /// With where its record ends. `None` if it need not survive a restart.
    stored: Option<(u64, Pin, Position)>,
    bytes: usize,
    /// Until it is published.
    forward: Option<Forward>,
    is_dead_letter: bool,
    verdict: Verdict,
    task: Option<TaskKey>,
}

/// A forward that every destination has synced.
#[derive(Clone, Copy, Debug)]
pub struct Arrived {
    pub outcome: Outcome,
    pub is_dead_letter: bool,
    pub task: Option<TaskKey>,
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
    /// The highest number that this lane has had from each, and the record of that.
    received: BTreeMap<LaneId, (u64, Option<Pin>)>,
    unrecorded_sources: Vec<LaneId>,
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
        for (number, (location, forward)) in found.open {
            line.push(Some((number, lane.pin(location), location.end())), forward, None);
        }
        for (source, (number, location)) in found.received {
            line.received.insert(source, (number, Some(lane.pin(location))));
        }
        self.lines.push(line);
    }

    pub fn has_room(&self, slot: LaneSlot) -> bool {
        self.lines[slot.index()].bytes < self.room_bytes && !self.is_closed
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.entries.is_empty())
    }

    /// Adds a message. `task` is named when it has [arrived](Self::poll_arrived).
    pub fn push(
        &mut self,
        slot: LaneSlot,
        forward: Forward,
        task: Option<TaskKey>,
        lanes: &mut Lanes,
    ) {
        let is_transient = forward.publication.message.view().guarantee == Guarantee::Transient;
        let stored = (slot.is_durable() && !is_transient).then(|| {
            let number = self.numbers.next();
            let location =
                lanes[slot].journal.append(|out| record::write_forward(out, number, &forward));
            (number, lanes[slot].pin(location), location.end())
        });
        self.lines[slot.index()].push(stored, forward, task);
    }

    /// Whether the lane's next message may be published.
    pub fn is_due(&self, slot: LaneSlot, lanes: &Lanes) -> bool {
        let line = &self.lines[slot.index()];
        let is_synced = |(_, _, end)| end <= lanes[slot].journal.synced();
        line.entries.get(line.sent).is_some_and(|entry| entry.stored.is_none_or(is_synced))
    }

    /// Takes the message that [is due](Self::is_due), with the ticket for its verdict.
    pub fn take(&mut self, slot: LaneSlot) -> (Forward, Option<ForwardId>, u64) {
        let line = &mut self.lines[slot.index()];
        let (ticket, entry) = (line.first_ticket + line.sent as u64, &mut line.entries[line.sent]);
        line.sent += 1;
        let id = line.id.zip(entry.stored).map(|(lane, (number, ..))| ForwardId { lane, number });
        (entry.forward.take().expect("it is taken once"), id, ticket)
    }

    pub fn verdict(&mut self, slot: LaneSlot, ticket: u64) -> &mut Verdict {
        let line = &mut self.lines[slot.index()];
        &mut line.entries[(ticket - line.first_ticket) as usize].verdict
    }

    /// Lets go of the lane's oldest message, if it waits for nothing more.
    pub fn poll_arrived(&mut self, slot: LaneSlot, lanes: &mut Lanes) -> Option<Arrived> {
        let line = &mut self.lines[slot.index()];
        let outcome = line.entries.front().filter(|_| line.sent > 0)?.verdict.outcome()?;
        let Entry { stored, bytes, is_dead_letter, task, .. } = line.entries.pop_front()?;
        (line.first_ticket, line.sent) = (line.first_ticket + 1, line.sent - 1);
        line.bytes -= bytes;
        if let Some((number, pin, _)) = stored {
            lanes[slot].unpin(pin);
            line.unrecorded = Some(number);
        }
        Some(Arrived { outcome, is_dead_letter, task })
    }

    /// Whether the destinations in a lane have had a message already.
    pub fn has_received(&self, slot: LaneSlot, id: ForwardId) -> bool {
        let received = self.lines[slot.index()].received.get(&id.lane);
        received.is_some_and(|&(number, _)| number >= id.number)
    }

    /// This shard's destinations have had a message.
    pub fn note_received(&mut self, id: ForwardId) {
        for line in &mut self.lines[1..] {
            let (number, _) = line.received.entry(id.lane).or_default();
            *number = id.number.max(*number);
            if !line.unrecorded_sources.contains(&id.lane) {
                line.unrecorded_sources.push(id.lane);
            }
        }
    }

    /// Tells each lane what it has received, and what has arrived from it.
    pub fn record_progress(&mut self, lanes: &mut Lanes) {
        for (line, lane) in self.lines.iter_mut().zip(&mut lanes.0) {
            if let Some(number) = line.unrecorded.take() {
                lane.journal.append(|out| record::write_forwarded(out, number));
            }
            for source in line.unrecorded_sources.drain(..) {
                let (number, pin) = line.received.get_mut(&source).expect("it was noted");
                let id = ForwardId { lane: source, number: *number };
                if let Some(old) =
                    pin.replace(lane.append_pinned(|out| record::write_received(out, id)))
                {
                    lane.unpin(old);
                }
            }
        }
    }
}

impl Line {
    fn push(
        &mut self,
        stored: Option<(u64, Pin, Position)>,
        forward: Forward,
        task: Option<TaskKey>,
    ) {
        let bytes = forward.publication.message.view().size() + OVERHEAD_BYTES;
        let is_dead_letter = matches!(forward.errand, Errand::DeadLetter { .. });
        let (forward, verdict) = (Some(forward), Verdict::default());
        self.bytes += bytes;
        self.entries.push_back(Entry { stored, bytes, forward, is_dead_letter, verdict, task });
    }
}

/// What a lane's journal has said of forwards so far.
#[derive(Debug, Default)]
pub struct RecoveredForwards {
    open: BTreeMap<u64, (Location, Forward)>,
    received: BTreeMap<LaneId, (u64, Location)>,
}

impl RecoveredForwards {
    pub fn forward(&mut self, number: u64, forward: Forward, location: Location) {
        self.open.insert(number, (location, forward));
    }

    pub fn forwarded(&mut self, number: u64) {
        self.open = self.open.split_off(&(number + 1));
    }

    pub fn received(&mut self, id: ForwardId, location: Location) {
        self.received.insert(id.lane, (id.number, location));
    }
}
