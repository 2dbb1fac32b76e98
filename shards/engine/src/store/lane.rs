//! A lane: a journal, and the moving of old records that keeps it from growing for ever.
//!
//! A journal is reclaimed from its old end, so one old record could keep all that follows it.
//! When dead space outweighs live data, the lane copies what is live in its oldest segment to the
//! new end. Every byte moved frees at least another, which bounds the extra writing.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use slotmap::SlotMap;
use trifurca_storage::{Error, Journal, Location, Position, Scan, Scanned, SegmentId};

use super::queue::Queues;
use super::record::Enqueue;
use super::squeeze::Squeeze;
use crate::ids::LaneId;

/// How much of a segment is looked at in one turn.
const MOVE_STEP_BYTES: usize = 256 * 1024;

/// The dead space, in segments, that is put up with however little is live.
const SLACK_SEGMENTS: u64 = 2;

/// After this many ticks without an append, a lane gives back all the space that it can.
const QUIET_TICKS: u8 = 3;

slotmap::new_key_type! {
    /// A record that is kept, wherever the lane moves it, until it is unpinned.
    ///
    /// It must make sense at any later place in the journal. Messages in queues are too many to
    /// pin; their queues point to them instead.
    pub struct Pin;
}

#[derive(Debug)]
enum Moving {
    No,
    Segment(SegmentId, Scan),
    /// The copies must be written before more are made, or they would pile up in memory.
    Until(Position),
}

#[derive(Debug)]
pub struct Lane {
    pub journal: Journal,
    segment_bytes: u32,
    /// While the disk is short of space.
    squeeze: Option<Squeeze>,
    pins: SlotMap<Pin, Location>,
    pins_by_end: BTreeMap<Position, Pin>,
    moving: Moving,
    /// Where the journal ended at the last tick, and for how many ticks it has.
    quiet: (Position, u8),
}

impl Lane {
    pub fn new(journal: Journal, segment_bytes: u32) -> Self {
        Self {
            journal,
            segment_bytes,
            squeeze: None,
            pins: SlotMap::with_key(),
            pins_by_end: BTreeMap::new(),
            moving: Moving::No,
            quiet: Default::default(),
        }
    }

    pub fn append_pinned(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Pin {
        let location = self.journal.append(write);
        self.pin(location)
    }

    pub fn pin(&mut self, location: Location) -> Pin {
        self.journal.hold(location);
        let pin = self.pins.insert(location);
        self.pins_by_end.insert(location.end(), pin);
        pin
    }

    pub fn unpin(&mut self, pin: Pin) {
        let location = self.pins.remove(pin).expect("a pin is removed once");
        self.pins_by_end.remove(&location.end());
        self.journal.release(location);
    }

    /// A pinned record, or `None` while it is being read.
    pub fn read(&mut self, pin: Pin) -> Result<Option<&[u8]>, Error> {
        self.journal.read(self.pins[pin])
    }

    /// Tells it how much it may still write, if the disk is short of space.
    pub fn set_room(&mut self, room_bytes: Option<u64>) {
        self.journal.set_frugal(room_bytes.is_some());
        let Some(room_bytes) = room_bytes else { return self.squeeze = None };
        self.squeeze.get_or_insert(Squeeze::new(self.segment_bytes)).room_bytes = room_bytes;
        self.plan();
    }

    /// Does what is worth doing only once in a while. Call it about once a second.
    pub fn tick(&mut self) {
        let end = self.journal.end();
        self.quiet = (end, if self.quiet.0 == end { self.quiet.1.saturating_add(1) } else { 0 });
        self.journal.hurry();
        if self.quiet.1 > 0 {
            self.journal.vouch();
        }
        self.plan();
        if self.quiet.1 >= QUIET_TICKS {
            self.journal.rest();
        }
    }

    pub fn is_moving(&self) -> bool {
        !matches!(self.moving, Moving::No)
    }

    /// Reclaims a step's worth, and tells whether there is more to do without waiting.
    pub fn reclaim(&mut self, slot: LaneSlot, queues: &mut Queues) -> Result<bool, Error> {
        if self.journal.take_reclaim_hint() {
            self.plan();
        }
        if let Some(squeeze) = &self.squeeze {
            let is_moving = !matches!(self.moving, Moving::No);
            if !is_moving || !squeeze.has_room_for(self.segment_bytes.into()) {
                self.journal.remove_spares();
            }
        }
        match self.moving {
            Moving::Segment(segment, scan) => self.move_some(segment, scan, slot, queues),
            Moving::Until(end) if self.journal.has_caught_up(end) => {
                self.moving = Moving::No;
                self.plan();
                Ok(true)
            }
            Moving::No | Moving::Until(_) => Ok(false),
        }
    }

    fn plan(&mut self) {
        self.journal.reclaim();
        let (Moving::No, Some(oldest)) = (&self.moving, self.journal.oldest_held()) else { return };
        let usage = self.journal.usage();
        let is_due = match &mut self.squeeze {
            Some(squeeze) => {
                squeeze.is_worthwhile(usage, oldest, self.journal.newest())
                    && squeeze.has_room_for(self.journal.usage_of(oldest).live_bytes)
            }
            None => {
                let slack = if self.quiet.1 >= QUIET_TICKS { 0 } else { SLACK_SEGMENTS };
                usage.dead_bytes > usage.live_bytes.max(slack * u64::from(self.segment_bytes))
            }
        };
        if is_due {
            self.moving = Moving::Segment(oldest, Scan::new(oldest));
        }
    }

    fn move_some(
        &mut self,
        segment: SegmentId,
        mut scan: Scan,
        slot: LaneSlot,
        queues: &mut Queues,
    ) -> Result<bool, Error> {
        let mut seen_bytes = 0;
        while seen_bytes < MOVE_STEP_BYTES {
            if self.journal.oldest_held() != Some(segment) {
                self.journal.reclaim();
                self.journal.hurry();
                self.moving = Moving::Until(self.journal.end());
                return Ok(true);
            }
            // Pins first: they are found without a scan, and often they are all there is.
            let pinned = self.pins_by_end.values().next().map(|&pin| (pin, self.pins[pin]));
            if let Some((pin, location)) =
                pinned.filter(|(_, location)| location.segment() == segment)
            {
                let Some(record) = self.journal.read(location)?.map(<[u8]>::to_vec) else {
                    return Ok(false);
                };
                self.repin(pin, &record);
                seen_bytes += location.size();
                continue;
            }
            let location = match self.journal.scan(&mut scan)? {
                Scanned::Record(location) => location,
                Scanned::Pending => return Ok(false),
                Scanned::End => unreachable!("segment {segment} is held by no pin and no queue"),
            };
            self.moving = Moving::Segment(segment, scan);
            seen_bytes += location.size();
            let record = self.journal.read(location)?.expect("a scan has its record at hand");
            if let Some(copy) =
                Enqueue::decode(record).and_then(|old| queues.copy(slot, location, &old))
            {
                queues.relocate(&mut self.journal, location, &copy);
            }
        }
        Ok(true)
    }

    fn repin(&mut self, pin: Pin, record: &[u8]) {
        let new = self.journal.append(|out| out.extend_from_slice(record));
        let old = std::mem::replace(&mut self.pins[pin], new);
        self.journal.hold(new);
        self.journal.release(old);
        self.pins_by_end.remove(&old.end());
        self.pins_by_end.insert(new.end(), pin);
    }
}

/// A lane's place among those of its shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneSlot(u16);

impl LaneSlot {
    /// The lane that is never synced, for what need not survive a restart.
    pub const SPILL: Self = Self(0);

    pub fn of(lane: LaneId, shards: u16) -> Self {
        Self(1 + lane.0 / shards)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn is_durable(self) -> bool {
        self != Self::SPILL
    }
}

/// A shard's lanes: [`LaneSlot::SPILL`], then the durable ones by id.
#[derive(Debug)]
pub struct Lanes(pub Vec<Lane>);

impl Lanes {
    pub fn slots(&self) -> impl Iterator<Item = LaneSlot> + use<> {
        (0..self.0.len() as u16).map(LaneSlot)
    }

    pub fn durable_slots(&self) -> impl Iterator<Item = LaneSlot> + use<> {
        self.slots().skip(1)
    }
}

impl Index<LaneSlot> for Lanes {
    type Output = Lane;

    #[inline]
    fn index(&self, slot: LaneSlot) -> &Lane {
        &self.0[slot.index()]
    }
}

impl IndexMut<LaneSlot> for Lanes {
    #[inline]
    fn index_mut(&mut self, slot: LaneSlot) -> &mut Lane {
        &mut self.0[slot.index()]
    }
}
