//! A shard's deadlines. Each timer is set at most once, so there are no stale entries to pile up.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use trifurca_model::NamespaceId;

use super::groups::GroupTimer;
use crate::IdMap;
use crate::ids::{ClientKey, ConnectionId, TaskKey};

/// Of two that are due at the same time, the one listed first runs first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// Set only by [`Timers::watch`].
    Liveness(ConnectionId),
    SetAside(ConnectionId),
    Will(ClientKey),
    Expiry(ClientKey),
    Fetch(TaskKey),
    Group(GroupTimer),
    Counters,
    /// The messages that a namespace has been granted are paid for.
    Grant(NamespaceId),
    Tick,
}

#[derive(Debug, Default)]
pub struct Timers {
    deadlines: IdMap<Timer, u64>,
    order: BTreeSet<(u64, Timer)>,
    /// Apart from the rest, since every connection has one, and can remember its deadline itself.
    liveness: BTreeSet<(NonZeroU64, ConnectionId)>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, deadline_ms: u64) {
        self.cancel(timer);
        self.deadlines.insert(timer, deadline_ms);
        self.order.insert((deadline_ms, timer));
    }

    /// Moves or cancels the liveness timer of a connection, which keeps `set_at_ms` for this.
    pub fn watch(
        &mut self,
        id: ConnectionId,
        set_at_ms: &mut Option<NonZeroU64>,
        at_ms: Option<u64>,
    ) {
        if let Some(earlier) = std::mem::replace(set_at_ms, at_ms.and_then(NonZeroU64::new)) {
            self.liveness.remove(&(earlier, id));
        }
        self.liveness.extend(set_at_ms.map(|at_ms| (at_ms, id)));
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
        self.first().map(|(deadline_ms, _)| deadline_ms)
    }

    pub fn pop_due(&mut self, now_ms: u64) -> Option<Timer> {
        let (_, timer) = self.first().filter(|&(deadline_ms, _)| deadline_ms <= now_ms)?;
        match timer {
            Timer::Liveness(_) => _ = self.liveness.pop_first(),
            _ => self.cancel(timer),
        }
        Some(timer)
    }

    fn first(&self) -> Option<(u64, Timer)> {
        let liveness = self.liveness.first().map(|&(at_ms, id)| (at_ms.get(), Timer::Liveness(id)));
        self.order.first().copied().into_iter().chain(liveness).min()
    }
}
