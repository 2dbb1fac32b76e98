//! A connection's publishes that await their outcome, which it gets in the order it published.

use std::collections::VecDeque;

use trifurca_model::{Outcome, Receipt};

use crate::verdict::Verdict;

/// A publisher with this many open receipts pauses. Credit does not bound them: a publish that
/// nothing stores costs none, yet waits behind one that is stored.
const RECEIPTS: usize = 65_536;

#[derive(Debug, Default)]
pub struct Receipts {
    pending: VecDeque<(Receipt, Verdict)>,
    /// The number of the oldest. Numbers wrap.
    first_number: u32,
}

impl Receipts {
    /// The number that the next [`push`](Self::push) gives.
    #[inline]
    pub fn next_number(&self) -> u32 {
        self.first_number.wrapping_add(self.pending.len() as u32)
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.pending.len() >= RECEIPTS
    }

    #[inline]
    pub fn push(&mut self, receipt: Receipt, verdict: Verdict) {
        self.pending.push_back((receipt, verdict));
    }

    /// One more of the shards that store the publish `number` has reported.
    #[inline]
    pub fn synced(&mut self, number: u32, outcome: Outcome) {
        self.pending[number.wrapping_sub(self.first_number) as usize].1.synced(outcome);
    }

    /// The oldest, if it waits for nothing more.
    #[inline]
    pub fn pop(&mut self) -> Option<(Receipt, Outcome)> {
        let &(receipt, verdict) = self.pending.front()?;
        let outcome = verdict.outcome()?;
        self.pending.pop_front();
        self.first_number = self.first_number.wrapping_add(1);
        Some((receipt, outcome))
    }
}
