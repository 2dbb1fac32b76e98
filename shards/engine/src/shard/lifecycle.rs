//! Starting and stopping in step with the other shards.
//!
//! A shard reports the end of each stage to all, and goes on when all have reported. The mesh
//! keeps order, so by then it has also seen everything that the others sent during that stage.

use std::collections::BTreeSet;

use trifurca_model::{CloseReason, ShardId};

use super::Shard;
use super::connection::Ending;
use super::sys::REPORTER;
use crate::Upkeep;
use crate::mesh::Control;

/// Where a shard is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It has recovered, and waits to hear what the other shards have.
    Starting,
    /// It serves.
    Running,
    /// It reads no more, and finishes and acknowledges what it has read.
    Draining,
    /// It has closed its connections, and settles what they leave behind.
    Closing,
    /// It waits for its last writes.
    Syncing,
    /// Everything is on disk.
    Stopped,
}

#[derive(Debug)]
pub struct Lifecycle {
    phase: Phase,
    is_stop_requested: bool,
    /// By shard: how many stages it has reported. Its hello is the first.
    reports: Vec<u8>,
    /// How many this shard has sent.
    reported: u8,
    /// The peers for which its latest report is still in the outbox.
    untold: BTreeSet<ShardId>,
}

impl Lifecycle {
    pub fn new(shards: u16) -> Self {
        Self {
            phase: Phase::Starting,
            is_stop_requested: false,
            reports: vec![0; shards.into()],
            reported: 1,
            untold: BTreeSet::new(),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stop_requested
    }

    pub fn note_report(&mut self, from: ShardId) {
        self.reports[from.index()] += 1;
    }

    /// A batch has left for a peer. Tells whether it had a report, which the stop may wait for.
    pub fn note_sent(&mut self, to: ShardId) -> bool {
        self.untold.remove(&to)
    }

    /// What follows a shard's hello waits for all the others', which tell where everything is.
    #[inline]
    pub fn listens_to(&self, from: ShardId) -> bool {
        self.phase > Phase::Starting || self.reports[from.index()] == 0
    }

    fn all_reported(&self, stage: u8) -> bool {
        self.reports.iter().all(|&reports| reports >= stage)
    }
}

impl Shard {
    /// Where it is in its life.
    pub fn phase(&self) -> Phase {
        self.lifecycle.phase
    }

    /// Whether a crash would now cut off `upkeep`.
    pub fn is_amid(&self, upkeep: Upkeep) -> bool {
        let store = &self.store;
        match upkeep {
            Upkeep::Checkpointing => self.writer.as_ref().is_some_and(|it| it.is_checkpointing()),
            Upkeep::Reclaiming => store.lanes.durable_slots().any(|it| store.lanes[it].is_moving()),
            Upkeep::MovingChunk => store.streams.is_moving() || !self.append_lines.is_empty(),
            Upkeep::Compacting => store.streams.is_in_pass(),
            Upkeep::Forwarding => !store.forwards.is_empty(),
            Upkeep::Replaying => self.replays.is_any_running(),
        }
    }

    /// Starts to stop. Every shard must be told; each goes on taking turns until it has stopped.
    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.lifecycle.is_stop_requested, true) {
            self.tasks.keys().collect::<Vec<_>>().into_iter().for_each(|task| self.hurry(task));
            self.stop_groups();
            self.stop_readers();
            self.store.forwards.close();
        }
    }

    pub(super) fn advance_lifecycle(&mut self) {
        loop {
            if self.phase() >= Phase::Closing {
                for id in self.connections.ids() {
                    self.close(id, Ending::Imposed(CloseReason::ShuttingDown));
                }
            }
            let (is_over, next) = match self.phase() {
                Phase::Starting => (self.lifecycle.all_reported(1), Phase::Running),
                Phase::Running => (self.lifecycle.is_stopping(), Phase::Draining),
                Phase::Draining => (self.finish_stage(2), Phase::Closing),
                Phase::Closing => (self.finish_stage(3), Phase::Syncing),
                Phase::Syncing => (self.is_settled(), Phase::Stopped),
                Phase::Stopped => return,
            };
            if !is_over {
                return;
            }
            self.lifecycle.phase = next;
            if next == Phase::Running {
                self.store.queues.renew_all(self.now.monotonic_ms);
                self.settle_shares();
                self.review_recovered();
                self.start_absences();
                if self.me == REPORTER {
                    self.gather_counters();
                }
            }
        }
    }

    /// Reports `stage` once nothing is in progress here, and tells whether all have.
    fn finish_stage(&mut self, stage: u8) -> bool {
        let is_idle = self.tasks.is_empty()
            && self.ledger.is_empty()
            && self.store.forwards.is_empty()
            && !self.backfills.has_due()
            && !self.connections.has_unread_input();
        if is_idle && self.lifecycle.reported < stage {
            self.lifecycle.reported = stage;
            self.lifecycle.untold = self.outbox.peers().collect();
            self.outbox.everyone().for_each(|to| self.outbox.control(to, Control::StageDone));
        }
        self.lifecycle.all_reported(stage)
    }

    fn is_settled(&mut self) -> bool {
        let catalog_is_settled = self.writer.as_mut().is_none_or(|it| it.journal().close());
        // A peer that has the last report may stop, and then never makes room for what follows it.
        let mesh_is_done =
            self.lifecycle.untold.is_empty() && self.outbox.waiting_bytes(self.me) == 0;
        self.store.settle(self.now.wall_ms)
            && catalog_is_settled
            && mesh_is_done
            && self.disk_operations == 0
    }
}
