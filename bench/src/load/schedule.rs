//! When each message is due at a fixed rate.

const NS_PER_S: u128 = 1_000_000_000;

/// One publisher's share of a rate. Publishers take turns, so the whole load is evenly spaced, and
/// times are computed from the start, so they never drift.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    rate_per_s: u64,
    publishers: u64,
    publisher: u64,
}

impl Schedule {
    pub fn new(rate_per_s: u64, publishers: u16, publisher: u16) -> Self {
        Self { rate_per_s, publishers: publishers.into(), publisher: publisher.into() }
    }

    /// When message number `sequence` is due.
    #[inline]
    pub fn time_ns(self, sequence: u64) -> u64 {
        let turn = u128::from(sequence * self.publishers + self.publisher);
        (turn * NS_PER_S / u128::from(self.rate_per_s)) as u64
    }

    /// How many messages are due earlier than `time_ns`.
    pub fn due_before(self, time_ns: u64) -> u64 {
        let turns = (u128::from(time_ns) * u128::from(self.rate_per_s)).div_ceil(NS_PER_S) as u64;
        turns.saturating_sub(self.publisher).div_ceil(self.publishers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn publishers_take_evenly_spaced_turns() {
        let times = |publisher| [0, 1].map(|n| Schedule::new(1000, 2, publisher).time_ns(n));
        assert_eq!([times(0), times(1)], [[0, 2_000_000], [1_000_000, 3_000_000]]);
    }

    #[test]
    fn a_message_falls_due_exactly_at_its_time() {
        for rate in [1, 7, 333_333, 999_999_937] {
            let schedule = Schedule::new(rate, 3, 2);
            for sequence in [0, 1, 2, 1000, 123_457] {
                let time_ns = schedule.time_ns(sequence);
                assert_eq!(schedule.due_before(time_ns), sequence);
                assert_eq!(schedule.due_before(time_ns + 1), sequence + 1);
            }
        }
    }

    #[test]
    fn the_shares_add_up_to_the_rate_after_a_week() {
        let week_s = 7 * 24 * 3600;
        let due =
            |publisher| Schedule::new(999_983, 7, publisher).due_before(week_s * 1_000_000_000);
        assert_eq!((0..7).map(due).sum::<u64>(), 999_983 * week_s);
    }
}
