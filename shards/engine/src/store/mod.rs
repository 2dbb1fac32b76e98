//! What a shard keeps: its lanes, and the queues and partitions that live in them.

mod clients;
mod commits;
mod forwards;
mod groups;
mod lane;
mod plan;
mod queue;
pub mod record;
mod recovery;
mod retained;
mod squeeze;
mod stream;

use std::collections::VecDeque;
use std::sync::Arc;

use trifurca_model::{
    DestinationId, LogError, NamespaceId, Settings, ShardId, ShardStatus, StreamSettings,
};
use trifurca_storage::{Error, JournalTicket, Operation, Output};

pub use self::clients::{
    ClientRecord, ClientTerms, IdPage, Page, StoredClient, StoredShare, StoredSubscription,
};
use self::commits::Milestone;
pub use self::commits::{Commits, Waiter};
use self::forwards::Forwards;
pub use self::forwards::{Cargo, Errand, Forward, Label, Onward, Outlet};
pub use self::groups::{GroupHome, GroupId, GroupWriter, RecoveredGroups, StoredGroups};
use self::lane::Lanes;
pub use self::lane::{LaneSlot, Pin};
pub use self::plan::Plan;
pub use self::queue::{Admission, Arrival, Counts, Rank, Standing, Visit, Walk, Walked, revive};
use self::queue::{Desk, Queues};
use self::retained::Retained;
pub use self::retained::{Bookmark as RetainedBookmark, Stride};
use self::stream::Streams;
pub use self::stream::{BatchName, Landing, Marks, Way, span_of, whole_batch};
use crate::IdMap;
use crate::books::Books;
use crate::catalog::Entry;
use crate::host::{DiskTicket, DiskUser, Now, Shortage};
use crate::ids::{LaneId, PartitionId};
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
    pub retained: Retained,
    pub forwards: Forwards,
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
        let &Entry { id, namespace, ref definition, .. } = entry;
        let Settings::Queue(settings) = &definition.settings else {
            return self.add_partitions(entry, 0, &entry.lanes);
        };
        for (_, slot) in self.parts_of(entry) {
            self.queues.create(
                id,
                (namespace, &definition.name),
                if entry.is_durable() { slot } else { LaneSlot::SPILL },
            );
            self.queues.name(id);
            self.queues.configure(id, settings);
        }
    }

    /// Sets up what this shard owns of a stream's further partitions, one in each of `lanes`.
    pub fn grow(&mut self, entry: &Entry, lanes: &[LaneId]) {
        self.add_partitions(entry, entry.lanes.len() as u32, lanes);
    }

    /// Applies a destination's settings to what this shard owns of it, if anything.
    pub fn configure(&mut self, id: DestinationId, settings: &Settings) {
        if let Settings::Queue(settings) = settings {
            self.queues.configure(id, settings);
        } else if let Some(settings) = log_settings(settings) {
            for index in 0..settings.partitions {
                self.streams.configure(PartitionId { stream: id, index }, &settings);
            }
        }
    }

    /// The queues, and what they need to work with.
    #[inline]
    pub fn desk<'a>(
        &'a mut self,
        outbox: &'a mut Outbox,
        books: &'a mut Books,
        now: Now,
    ) -> (&'a mut Queues, Desk<'a>) {
        let Self { queues, lanes, forwards, .. } = self;
        (queues, Desk { lanes, forwards, outbox, books, now })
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

    /// Appends a produced batch.
    pub fn append(
        &mut self,
        id: PartitionId,
        batch: &[u8],
        max_timestamp_ms: i64,
        now_ms: u64,
    ) -> Result<Landing, LogError> {
        self.streams.append(
            (id, batch, max_timestamp_ms),
            &mut self.lanes,
            &mut self.commits,
            now_ms,
        )
    }

    /// Appends what the turn has gathered, and starts its waiters' wait.
    pub fn close_turn(&mut self, now_ms: u64) {
        self.append_gathered(now_ms);
        self.commits.close_group(&self.lanes);
    }

    /// The next publish or task whose wait for the disk is over.
    pub fn poll_synced(&mut self) -> Option<Waiter> {
        while let Some(waiter) = self.commits.poll(&self.lanes) {
            match waiter {
                Waiter::Partition(partition, Milestone::Records(end)) => {
                    self.streams.reveal(partition, end)
                }
                Waiter::Partition(partition, Milestone::Emptied(file)) => {
                    self.streams.remove_file(partition, file)
                }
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

    /// Hands out messages to consumers and records to readers.
    pub fn serve(&mut self, outbox: &mut Outbox, books: &mut Books, now: Now) -> Result<(), Error> {
        self.streams.serve(outbox, &mut self.lanes, now.wall_ms);
        let (queues, mut desk) = self.desk(outbox, books, now);
        queues.dispatch(&mut desk)
    }

    /// Whether what [`serve`](Self::serve) had no room for has room now.
    pub fn can_serve_more(&self, outbox: &Outbox) -> bool {
        self.queues.can_serve_more(outbox) || self.streams.can_serve_more(outbox)
    }

    pub fn set_shortage(&mut self, shortage: Option<Shortage>) {
        let lanes = u64::from(self.shards) * self.lanes.durable_slots().count() as u64;
        let room_bytes = shortage.map(|it| it.room_bytes / lanes);
        self.lanes.0.iter_mut().for_each(|lane| lane.set_room(room_bytes));
        self.streams.pause_compaction(shortage.is_some_and(|it| it.is_full));
    }

    /// Starts the disk's work, and tells whether the next turn has work without waiting.
    ///
    /// A lane's commits end only here, when all that the turn has gathered is appended. So each
    /// lane keeps a turn whole or not at all.
    pub fn flush(
        &mut self,
        now_ms: u64,
        mut submit: impl FnMut(DiskTicket, Operation),
    ) -> Result<bool, Error> {
        let mut busy = false;
        if !self.is_settling {
            self.append_gathered(now_ms);
            for slot in self.lanes.slots() {
                busy |= self.lanes[slot].reclaim(slot, &mut self.queues)?;
            }
        }
        self.append_gathered(now_ms);
        busy |= self.commits.has_open_waiters() || self.streams.has_work();
        busy |= (self.queues.has_work() || self.streams.is_compacting()) && !self.is_settling;
        for slot in self.lanes.slots() {
            if self.is_settling || !self.commits.is_empty() || !self.forwards.is_clear(slot) {
                self.lanes[slot].journal.hurry();
            }
            while let Some((ticket, operation)) = self.lanes[slot].journal.poll_disk() {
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

    /// Adds to each namespace's status what it holds here, and what its streams have discarded.
    pub fn measure(&self, statuses: &mut IdMap<NamespaceId, ShardStatus>) {
        for (namespace, bytes) in self.queues.stored_bytes().chain(self.streams.stored_bytes()) {
            statuses.entry(namespace).and_modify(|status| status.stored_bytes += bytes);
        }
        for (&namespace, status) in statuses {
            let (discards, retained) =
                (self.streams.discards(namespace), self.retained.totals(namespace));
            status.retention_removed = discards.by_retention;
            status.compaction_removed = discards.by_compaction;
            status.retained = retained.count;
            status.stored_bytes += retained.bytes;
        }
    }

    /// Call it about once a second.
    pub fn tick(&mut self, now_ms: u64) {
        self.streams.tick(now_ms);
        if !self.is_settling {
            self.retained.expire(&mut self.lanes, now_ms);
        }
        self.lanes.0.iter_mut().for_each(lane::Lane::tick);
    }

    /// Closes every lane's journal, and tells whether all is written.
    pub fn settle(&mut self, now_ms: u64) -> bool {
        self.is_settling = true;
        self.append_gathered(now_ms);
        let journals = self.lanes.0[1..].iter_mut().map(|lane| &mut lane.journal);
        journals.map(|journal| journal.close()).filter(|is_closed| !is_closed).count() == 0
    }

    fn append_gathered(&mut self, now_ms: u64) {
        self.streams.seal_batches(&mut self.lanes, &mut self.commits, now_ms);
        self.streams.enforce_retention(&mut self.lanes, &mut self.commits, now_ms);
        self.queues.record_progress(&mut self.lanes);
        self.forwards.record_progress(&mut self.lanes);
    }

    fn add_partitions(&mut self, entry: &Entry, first: u32, lanes: &[LaneId]) {
        let Some(settings) = log_settings(&entry.definition.settings) else { return };
        for (index, slot) in self.parts_in(first, lanes) {
            self.streams.create(
                PartitionId { stream: entry.id, index },
                entry.namespace,
                slot,
                &settings,
            );
        }
    }

    /// The partitions of `entry` on this shard, each with its lane. A queue is one partition.
    fn parts_of<'a>(&self, entry: &'a Entry) -> impl Iterator<Item = (u32, LaneSlot)> + use<'a> {
        self.parts_in(0, &entry.lanes)
    }

    fn parts_in<'a>(
        &self,
        first: u32,
        lanes: &'a [LaneId],
    ) -> impl Iterator<Item = (u32, LaneSlot)> + use<'a> {
        let (me, shards) = (self.me, self.shards);
        let owned = (first..).zip(lanes).filter(move |(_, lane)| lane.shard(shards) == me);
        owned.map(move |(index, &lane)| (index, LaneSlot::of(lane, shards)))
    }
}

/// The settings of whatever has partitions. A replay log is a stream with one, bounded in size.
fn log_settings(settings: &Settings) -> Option<Arc<StreamSettings>> {
    match settings {
        Settings::Stream(settings) => Some(settings.clone()),
        Settings::ReplayLog(log) => Some(
            StreamSettings { retention_bytes: Some(log.max_bytes), ..Default::default() }.into(),
        ),
        Settings::Queue(_) | Settings::Subscription | Settings::Exchange(_) => None,
    }
}
