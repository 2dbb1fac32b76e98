//! How a publish ends, gathered from the shards that it has gone to.

use trifurca_model::Outcome;

#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// The shards that have taken it, or are expected to.
    pub takers: u16,
    /// Those that have not reported their sync.
    pub syncs: u16,
    is_rejected: bool,
}

impl Verdict {
    pub fn new(takers: u16) -> Self {
        Self { takers, ..Self::default() }
    }

    /// One more of the shards that store it has synced it, or has had no use for it after all.
    #[inline]
    pub fn synced(&mut self, outcome: Outcome) {
        self.syncs -= 1;
        self.takers -= u16::from(outcome == Outcome::Unroutable);
        self.is_rejected |= outcome == Outcome::Rejected;
    }

    /// `None` until all have reported.
    #[inline]
    pub fn outcome(&self) -> Option<Outcome> {
        (self.syncs == 0).then_some(match self.takers {
            _ if self.is_rejected => Outcome::Rejected,
            0 => Outcome::Unroutable,
            _ => Outcome::Routed,
        })
    }
}
