//! The leases of a queue that have an ack timeout.

use std::collections::{BTreeMap, BTreeSet};

use crate::ids::ConsumerRef;

#[derive(Clone, Copy, Debug)]
pub struct Watched {
    pub holder: ConsumerRef,
    pub timeout_ms: u64,
    deadline_ms: u64,
}

/// Times are monotonic.
#[derive(Debug, Default)]
pub struct Watch {
    by_sequence: BTreeMap<u64, Watched>,
    by_deadline: BTreeSet<(u64, u64)>,
}

impl Watch {
    pub fn start(&mut self, sequence: u64, holder: ConsumerRef, timeout_ms: u64, now_ms: u64) {
        let deadline_ms = now_ms.saturating_add(timeout_ms.max(1));
        self.by_sequence.insert(sequence, Watched { holder, timeout_ms, deadline_ms });
        self.by_deadline.insert((deadline_ms, sequence));
    }

    #[inline]
    pub fn stop(&mut self, sequence: u64) -> Option<Watched> {
        let watched = self.by_sequence.remove(&sequence)?;
        self.by_deadline.remove(&(watched.deadline_ms, sequence));
        Some(watched)
    }

    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.by_deadline.first().map(|&(deadline_ms, _)| deadline_ms)
    }

    /// A lease that is overdue. It is watched anew, as it may not have reached its client yet.
    pub fn poll(&mut self, now_ms: u64) -> Option<(u64, Watched)> {
        let &(_, sequence) = self.by_deadline.first().filter(|it| it.0 <= now_ms)?;
        let watched = self.stop(sequence)?;
        self.start(sequence, watched.holder, watched.timeout_ms, now_ms);
        Some((sequence, watched))
    }
}
