//! How a publish ends, gathered from the shards that it has gone to.

use trifurca_model::Outcome;

#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// The shards that have taken it, or are expected to.
    pub takers: u32,
    /// Those that have not reported their sync.
    pub syncs: u32,
    is_rejected: bool,
    is_denied: bool,
}

impl Verdict {
    pub fn new(takers: u32) -> Self {
        Self { takers, ..Self::default() }
    }

    /// That on a message that has gone nowhere, as its publisher's rules forbid it.
    pub fn denied() -> Self {
        Self { is_denied: true, ..Self::default() }
    }

    /// Makes it the verdict on `other`'s message too.
    #[inline]
    pub fn include(&mut self, other: Self) {
        self.takers += other.takers;
        self.syncs += other.syncs;
        self.is_rejected |= other.is_rejected;
    }

    /// One more of the shards that store it has synced it, or has had no use for it after all.
    #[inline]
    pub fn synced(&mut self, outcome: Outcome) {
        self.syncs -= 1;
        self.takers -= u32::from(outcome == Outcome::Unroutable);
        self.is_rejected |= outcome == Outcome::Rejected;
    }

    /// `None` until all have reported.
    #[inline]
    pub fn outcome(&self) -> Option<Outcome> {
        (self.syncs == 0).then_some(match self.takers {
            _ if self.is_rejected => Outcome::Rejected,
            0 if self.is_denied => Outcome::Denied,
            0 => Outcome::Unroutable,
            _ => Outcome::Routed,
        })
    }
}
