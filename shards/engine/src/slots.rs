//! Where things live that have a name and no place in the catalog.
//!
//! A name hashes to a slot, and a slot belongs to a lane. No table of that is stored: a slot
//! belongs to the lane in which recovery finds something of it, and the rest are spread over the shards.

use trifurca_kafka::batch::partition_for_key;
use trifurca_model::{ShardId, Topic};

use crate::ids::LaneId;
use crate::store::LaneSlot;

/// For each kind of name. Part of the stored format, as is the hash.
const SLOTS: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u32);

impl Slot {
    /// Of a client id, a consumer group or a shared subscription.
    pub fn of_name(name: &str) -> Self {
        Self(partition_for_key(name.as_bytes(), SLOTS))
    }

    /// Of a retained message. These have slots of their own, or a few thousand of them would keep
    /// every client off the shards that are added later.
    pub fn of_topic(topic: Topic<'_>) -> Self {
        Self(SLOTS + partition_for_key(topic.as_bytes(), SLOTS))
    }
}

#[derive(Debug)]
pub struct Slots {
    lanes: Vec<LaneId>,
    shards: u16,
}

impl Slots {
    pub fn new(shards: u16) -> Self {
        let lanes = (0..2 * SLOTS).map(|slot| LaneId((slot % SLOTS) as u16 % shards)).collect();
        Self { lanes, shards }
    }

    pub fn pin(&mut self, found: &[(Slot, LaneId)]) {
        found.iter().for_each(|&(Slot(slot), lane)| self.lanes[slot as usize] = lane);
    }

    pub fn shard_of(&self, Slot(slot): Slot) -> ShardId {
        self.lanes[slot as usize].shard(self.shards)
    }

    /// A slot's lane, among those of its shard.
    pub fn lane_of(&self, Slot(slot): Slot) -> LaneSlot {
        LaneSlot::of(self.lanes[slot as usize], self.shards)
    }
}
