//! A connection's publishes that await their outcome, which it gets in the order it published.

use std::collections::VecDeque;

use trifurca_model::{Outcome, Receipt};

/// A publisher with this many open receipts pauses. Credit does not bound them: a publish that
/// nothing stores costs none, yet waits behind one that is stored.
const RECEIPTS: usize = 65_536;

#[derive(Debug)]
struct Pending {
    receipt: Receipt,
    /// The shards that have taken it, or are expected to.
    takers: u16,
    /// Those that have not reported their sync.
    syncs: u16,
}

#[derive(Debug, Default)]
pub struct Receipts {
    pending: VecDeque<Pending>,
    /// The number of the oldest. Numbers wrap.
    first_number: u32,
}

impl Receipts {
    /// The number that the next [`push`](Self::push) gives.
    #[inline]
    pub fn next_number(&self) -> u32 {
        self.first_number.wrapping_add(self.pending.len() as u32)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.pending.len() >= RECEIPTS
    }

    #[inline]
    pub fn push(&mut self, receipt: Receipt, takers: u16, syncs: u16) {
        self.pending.push_back(Pending { receipt, takers, syncs });
    }

    /// One more of the shards that store the publish `number` has synced it, or has had no use
    /// for it after all.
    #[inline]
    pub fn synced(&mut self, number: u32, outcome: Outcome) {
        let pending = &mut self.pending[number.wrapping_sub(self.first_number) as usize];
        pending.syncs -= 1;
        pending.takers -= u16::from(outcome == Outcome::Unroutable);
    }

    /// The oldest, if it waits for nothing more.
    #[inline]
    pub fn pop(&mut self) -> Option<(Receipt, Outcome)> {
        let Pending { receipt, takers, .. } =
            self.pending.pop_front_if(|oldest| oldest.syncs == 0)?;
        self.first_number = self.first_number.wrapping_add(1);
        Some((receipt, if takers > 0 { Outcome::Routed } else { Outcome::Unroutable }))
    }
}
