//! What a shard keeps: its lanes, and the queues and partitions that live in them.

mod commits;
mod lane;
mod queue;
mod record;
mod recovery;
mod stream;

use std::collections::VecDeque;

use trifurca_model::{LogError, NamespaceId, Offset, Settings, ShardId};
use trifurca_storage::{Error, JournalTicket, Operation, Output};

use self::commits::Commits;
pub use self::commits::Waiter;
use self::lane::Lanes;
pub use self::lane::{LaneSlot, Pin};
use self::queue::Queues;
pub use self::queue::{Admission, Purpose};
pub use self::record::{ClientRecord, ClientTerms};
pub use self::recovery::StoredClient;
use self::stream::Streams;
pub use self::stream::whole_batch;
use crate::catalog::Entry;
use crate::host::{DiskTicket, DiskUser};
use crate::ids::PartitionId;
use crate::mesh::Outbox;

#[derive(Debug)]
pub struct Store {
    me: ShardId,
    shards: u16,
    /// More than this waiting to be written in one lane is a flood.
    flood_bytes: usize,
    pub lanes: Lanes,
    pub queues: Queues,
    pub streams: Streams,
    pub commits: Commits,
    /// Waiters that are synced, but held back while memory is short. Holding back the credit
    /// that they return is what slows publishers down to the disk's pace.
    synced: VecDeque<Waiter>,
    /// The broker is stopping, and reclaiming can wait for the next run.
    is_settling: bool,
}

impl Store {
    /// Sets up what this shard owns of a new destination.
    pub fn create(&mut self, entry: &Entry) {
        for (index, slot) in self.parts_of(entry) {
            match &entry.definition.settings {
                Settings::Queue(settings) => {
                    let home = if entry.is_durable() { slot } else { LaneSlot::SPILL };
                    let purpose = Purpose::Named { auto_delete: settings.auto_delete };
                    self.queues.create(entry.id, entry.namespace, home, purpose);
                }
                _ => self.streams.create(
                    PartitionId { stream: entry.id, index },
                    entry.namespace,
                    slot,
                ),
            }
        }
    }

    /// Discards what this shard owns of a destination whose deletion is committed.
    pub fn delete(&mut self, entry: &Entry, outbox: &mut Outbox) {
        for (index, _) in self.parts_of(entry) {
            match &entry.definition.settings {
                Settings::Queue(_) => self.queues.delete(entry.id, &mut self.lanes, outbox),
                _ => self.streams.delete(PartitionId { stream: entry.id, index }, &mut self.lanes),
            }
        }
    }

    /// Appends a produced batch, and returns its first offset.
    pub fn append(
        &mut self,
        id: PartitionId,
        batch: &[u8],
        max_timestamp_ms: i64,
        now_ms: u64,
    ) -> Result<Offset, LogError> {
        self.streams.append(
            (id, batch, max_timestamp_ms),
            &mut self.lanes,
            &mut self.commits,
            now_ms,
        )
    }

    /// Appends a change to a client session. Its caller pins the ones that state something.
    pub fn write_client(
        &mut self,
        slot: LaneSlot,
        namespace: NamespaceId,
        record: &ClientRecord,
    ) -> Option<Pin> {
        let write = |out: &mut Vec<u8>| record::write_client(out, namespace, record);
        match record {
            _ if !slot.is_durable() => None,
            ClientRecord::Terms(..) | ClientRecord::Subscribed(..) => {
                Some(self.lanes[slot].append_pinned(write))
            }
            ClientRecord::Unsubscribed(..) | ClientRecord::Ended(_) => {
                self.lanes[slot].journal.append(write);
                None
            }
        }
    }

    /// Appends what the turn has gathered, and starts its waiters' wait.
    pub fn close_turn(&mut self, now_ms: u64) {
        self.streams.seal_batches(&mut self.lanes, &mut self.commits, now_ms);
        self.queues.record_progress(&mut self.lanes);
        self.commits.close_group(&self.lanes);
    }

    /// The next publish or task whose wait for the disk is over.
    pub fn poll_synced(&mut self) -> Option<Waiter> {
        while let Some(waiter) = self.commits.poll(&self.lanes) {
            match waiter {
                Waiter::Records(partition, end) => self.streams.reveal(partition, end),
                other => self.synced.push_back(other),
            }
        }
        let congested =
            self.lanes[LaneSlot::SPILL].journal.is_congested() || self.streams.is_congested();
        self.synced.pop_front_if(|_| !congested)
    }

    /// Whether the disk is so far behind that nothing more may be taken in. Credit does not see
    /// to that when small messages go to very many queues.
    #[inline]
    pub fn is_flooded(&self) -> bool {
        self.lanes.0.iter().any(|lane| lane.journal.owed_bytes() > self.flood_bytes)
    }

    /// Hands out messages to consumers and records to readers, and returns how many expired.
    pub fn serve(&mut self, outbox: &mut Outbox, now_ms: u64) -> Result<u64, Error> {
        self.streams.serve(outbox);
        self.queues.dispatch(&mut self.lanes, outbox, now_ms)
    }

    /// Starts the disk's work, and tells whether the next turn has work without waiting.
    pub fn flush(&mut self, mut submit: impl FnMut(DiskTicket, Operation)) -> Result<bool, Error> {
        let mut busy =
            self.commits.has_open_waiters() || self.queues.has_work() || self.streams.has_work();
        self.queues.record_progress(&mut self.lanes);
        for slot in self.lanes.slots() {
            let lane = &mut self.lanes[slot];
            if !self.is_settling {
                busy |= lane.reclaim(slot, &mut self.queues)?;
            }
            while let Some((ticket, operation)) = lane.journal.poll_disk() {
                submit(DiskTicket(DiskUser::Lane(slot, ticket)), operation);
            }
        }
        while let Some((ticket, operation)) = self.streams.poll_disk() {
            submit(ticket, operation);
        }
        Ok(busy)
    }

    pub fn on_lane_disk(&mut self, slot: LaneSlot, ticket: JournalTicket, output: Output) {
        if matches!(output, Output::Data(_)) {
            self.queues.wake_stalled();
        }
        self.lanes[slot].journal.on_disk(ticket, output);
    }

    /// Call it about once a second.
    pub fn tick(&mut self) {
        self.lanes.0.iter_mut().for_each(lane::Lane::tick);
    }

    /// Vouches for every lane's last commit, and tells whether all is written.
    pub fn settle(&mut self) -> bool {
        self.is_settling = true;
        let journals = self.lanes.0[1..].iter_mut().map(|lane| &mut lane.journal);
        journals.fold(true, |settled, journal| {
            journal.vouch();
            settled && journal.is_settled()
        })
    }

    /// The partitions of `entry` on this shard, each with its lane. A queue is one partition.
    fn parts_of<'a>(&self, entry: &'a Entry) -> impl Iterator<Item = (u32, LaneSlot)> + use<'a> {
        let (me, shards) = (self.me, self.shards);
        let owned = (0..).zip(&entry.lanes).filter(move |(_, lane)| lane.shard(shards) == me);
        owned.map(move |(index, &lane)| (index, LaneSlot::of(lane, shards)))
    }
}
