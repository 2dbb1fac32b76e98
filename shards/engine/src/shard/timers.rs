//! A shard's deadlines. Each timer is set at most once, so there are no stale entries to pile up.

use std::collections::BTreeSet;

use super::groups::GroupTimer;
use crate::IdMap;
use crate::ids::{ClientKey, ConnectionId, TaskKey};

/// Of two that are due at the same time, the one listed first runs first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    Liveness(ConnectionId),
    SetAside(ConnectionId),
    Will(ClientKey),
    Expiry(ClientKey),
    Fetch(TaskKey),
    Group(GroupTimer),
    Counters,
    Tick,
}

#[derive(Debug, Default)]
pub struct Timers {
    deadlines: IdMap<Timer, u64>,
    order: BTreeSet<(u64, Timer)>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, deadline_ms: u64) {
        self.cancel(timer);
        self.deadlines.insert(timer, deadline_ms);
        self.order.insert((deadline_ms, timer));
    }

    pub fn is_set(&self, timer: Timer) -> bool {
        self.deadlines.contains_key(&timer)
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(deadline_ms) = self.deadlines.remove(&timer) {
            self.order.remove(&(deadline_ms, timer));
        }
    }

    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.order.first().map(|&(deadline_ms, _)| deadline_ms)
    }

    pub fn pop_due(&mut self, now_ms: u64) -> Option<Timer> {
        let &(_, timer) = self.order.first().filter(|&&(deadline_ms, _)| deadline_ms <= now_ms)?;
        self.cancel(timer);
        Some(timer)
    }
}
