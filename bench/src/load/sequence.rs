//! Telling new messages from duplicates, in bounded memory.

/// Follows one publisher's messages along the ways of its [`Spread`](crate::settings::Spread).
/// Each way keeps its own order, and may be far ahead of another.
#[derive(Clone, Debug)]
pub struct Trail {
    checkers: Box<[Checker]>,
    passed: u64,
}

impl Trail {
    pub fn new(ways: usize, span: u64) -> Self {
        Self { checkers: vec![Checker::new(span); ways].into(), passed: 0 }
    }

    /// How many messages have come, or have been overtaken on their way.
    pub fn passed(&self) -> u64 {
        self.passed
    }

    /// How many different messages have come.
    pub fn distinct(&self) -> u64 {
        self.checkers.iter().map(Checker::distinct).sum()
    }

    /// Notes a message by its way and its number there, and returns whether it is new.
    #[inline]
    pub fn observe(&mut self, way: usize, number: u64) -> bool {
        let checker = &mut self.checkers[way];
        self.passed = self.passed.saturating_add((number + 1).saturating_sub(checker.frontier));
        checker.observe(number)
    }
}

/// Follows one publisher's sequence numbers as they reach one destination.
///
/// It remembers which of the latest `span` numbers are missing. A message older than that passes
/// for a duplicate, so if it was missing it stays lost.
#[derive(Clone, Debug)]
struct Checker {
    /// One past the highest number seen.
    frontier: u64,
    skipped: u64,
    /// A power of two, and at least 64.
    span: u64,
    /// A ring of one bit per number. It is allocated at the first gap.
    missing: Vec<u64>,
}

impl Checker {
    fn new(span: u64) -> Self {
        Self {
            frontier: 0,
            skipped: 0,
            span: span.next_power_of_two().max(64),
            missing: Vec::new(),
        }
    }

    /// How many different numbers were seen.
    fn distinct(&self) -> u64 {
        self.frontier - self.skipped
    }

    /// Notes a number below `u64::MAX`, and returns whether it is new.
    #[inline]
    fn observe(&mut self, sequence: u64) -> bool {
        // With nothing skipped, no bit is set.
        if sequence == self.frontier && self.skipped == 0 {
            self.frontier += 1;
            return true;
        }
        self.observe_with_gaps(sequence)
    }

    fn observe_with_gaps(&mut self, sequence: u64) -> bool {
        if sequence < self.frontier {
            let was_missing = self.skipped > 0
                && self.frontier - sequence <= self.span
                && self.replace(sequence, false);
            self.skipped -= u64::from(was_missing);
            return was_missing;
        }
        self.missing.resize((self.span / 64) as usize, 0);
        for gap in self.frontier.max(sequence.saturating_sub(self.span))..sequence {
            self.replace(gap, true);
        }
        self.replace(sequence, false);
        self.skipped += sequence - self.frontier;
        self.frontier = sequence + 1;
        true
    }

    /// Sets whether a number is missing, and returns whether it was.
    fn replace(&mut self, sequence: u64, is_missing: bool) -> bool {
        let place = sequence & (self.span - 1);
        let (word, bit) = (&mut self.missing[(place / 64) as usize], 1 << (place % 64));
        let was_missing = *word & bit != 0;
        *word = if is_missing { *word | bit } else { *word & !bit };
        was_missing
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_late_message_fills_its_gap_once() {
        let mut checker = Checker::new(64);
        let news = [0, 0, 3, 1, 1, 3, 4].map(|sequence| checker.observe(sequence));
        assert_eq!(news, [true, false, true, true, false, false, true]);
        assert_eq!((checker.frontier, checker.distinct()), (5, 4));
    }

    #[test]
    fn a_gap_older_than_the_span_stays_lost() {
        let mut checker = Checker::new(64);
        let far = 1 << 50;
        assert!(checker.observe(far));
        assert!(!checker.observe(far - 64));
        assert!(checker.observe(far - 63));
        assert_eq!((checker.distinct(), checker.missing.len()), (2, 1));
    }

    #[test]
    fn within_the_span_it_agrees_with_a_set() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut checker, mut seen) = (Checker::new(64), HashSet::new());
        for base in 0..10_000 {
            let sequence = base + random.u64(..60);
            assert_eq!(checker.observe(sequence), seen.insert(sequence));
        }
        assert_eq!(checker.distinct(), seen.len() as u64);
    }
}
