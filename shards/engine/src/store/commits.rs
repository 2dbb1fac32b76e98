//! What waits for a sync. This is the one gate that every acknowledgement passes.
//!
//! A turn's waiters form a group, which ends when each lane has synced what it had by the end of
//! that turn. So a message costs a counter here, however many lanes and destinations it touched.

use std::collections::VecDeque;

use smallvec::SmallVec;
use trifurca_model::{Offset, Outcome, ShardId};
use trifurca_storage::{FileNumber, Position};

use super::lane::{LaneSlot, Lanes};
use crate::ids::{PartitionId, TaskKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    /// This many publishes from one shard, in the order that they came, that fared alike here.
    Publishes(ShardId, Outcome, u32),
    Task(TaskKey),
    /// The oldest output that is held back.
    Output,
    Partition(PartitionId, Milestone),
}

/// Something about a partition that may have no effect before it is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// Readers may see the records below this offset.
    Records(Offset),
    /// No chunk in this file counts, so it may go.
    Emptied(FileNumber),
}

#[derive(Debug)]
struct Group {
    marks: SmallVec<[(LaneSlot, Position); 1]>,
    waiters: usize,
}

#[derive(Debug, Default)]
pub struct Commits {
    /// The groups' waiters, and after them the `open` ones of this turn.
    waiters: VecDeque<Waiter>,
    groups: VecDeque<Group>,
    open: usize,
}

impl Commits {
    #[inline]
    pub fn wait(&mut self, waiter: Waiter) {
        if let (Waiter::Publishes(from, outcome, more), Some(Waiter::Publishes(same, alike, count))) =
            (waiter, self.waiters.back_mut())
            && (from, outcome) == (*same, *alike)
            && self.open > 0
        {
            *count += more;
            return;
        }
        self.waiters.push_back(waiter);
        self.open += 1;
    }

    pub fn has_open_waiters(&self) -> bool {
        self.open > 0
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Ends the turn's group. Whatever its waiters wait for must have been appended.
    pub fn close_group(&mut self, lanes: &Lanes) {
        if self.open > 0 {
            let marks =
                lanes.durable_slots().map(|slot| (slot, lanes[slot].journal.end())).collect();
            self.groups.push_back(Group { marks, waiters: std::mem::take(&mut self.open) });
        }
    }

    /// The oldest waiter, if its wait is over.
    pub fn poll(&mut self, lanes: &Lanes) -> Option<Waiter> {
        let group = self.groups.front_mut()?;
        if group.marks.iter().any(|&(slot, end)| lanes[slot].journal.synced() < end) {
            return None;
        }
        group.waiters -= 1;
        if group.waiters == 0 {
            self.groups.pop_front();
        }
        self.waiters.pop_front()
    }
}
