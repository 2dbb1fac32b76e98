//! How many messages a publisher may have in flight.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use super::tally::Tally;

/// How long a full window may stand still before one more message is let through.
pub const PROBE_INTERVAL_NS: u64 = 100_000_000;

/// Holds a publisher back until its consumers have caught up.
///
/// A consumer that sees a message is done with all earlier ones, so a loss frees its place as soon
/// as anything later arrives. If a whole window is lost nothing later exists, so single probes go
/// beyond it. That ends the deadlock without flooding a broker that has merely stalled.
#[derive(Debug)]
pub struct Window {
    size: u64,
    frontier: u64,
    /// When it last had room, moved or let a probe through.
    moved_ns: u64,
}

impl Window {
    pub fn new(size: u32) -> Self {
        Self { size: size.into(), frontier: 0, moved_ns: 0 }
    }

    /// How many messages may follow the `sent` so far, if the slowest consumer is at `frontier`.
    pub fn room(&mut self, sent: u64, frontier: u64, now_ns: u64) -> u64 {
        let room = self.size.saturating_sub(sent.saturating_sub(frontier));
        if room > 0 || frontier != self.frontier {
            (self.frontier, self.moved_ns) = (frontier, now_ns);
        } else if now_ns - self.moved_ns >= PROBE_INTERVAL_NS {
            self.moved_ns = now_ns;
            return 1;
        }
        room
    }
}

/// A publisher's messages from the oldest unacknowledged one on.
#[derive(Debug, Default)]
pub struct Unacknowledged {
    oldest: u64,
    /// When each was due; `None` once it is acknowledged.
    times_ns: VecDeque<Option<u64>>,
}

impl Unacknowledged {
    pub fn len(&self) -> u64 {
        self.times_ns.len() as u64
    }

    pub fn oldest(&self) -> u64 {
        self.oldest
    }

    pub fn extend(&mut self, times_ns: impl Iterator<Item = u64>) {
        self.times_ns.extend(times_ns.map(Some));
    }
}

/// Takes the acknowledgements in one piece of a publisher's input.
#[derive(Debug)]
pub struct Acks<'a> {
    pub(super) open: &'a mut Unacknowledged,
    pub(super) tally: &'a mut Tally,
    pub(super) now_ns: u64,
    pub(super) is_warm: bool,
}

impl Acks<'_> {
    /// The lowest sequence number that is not acknowledged.
    pub fn oldest(&self) -> u64 {
        self.open.oldest
    }

    /// Acknowledges one message.
    #[inline]
    pub fn one(&mut self, sequence: u64) -> Result<()> {
        let index = sequence.wrapping_sub(self.open.oldest) as usize;
        let Some(time_ns) = self.open.times_ns.get_mut(index).and_then(Option::take) else {
            bail!("the broker acknowledged message {sequence}, which was not waiting for that");
        };
        self.tally.counts.acknowledged += 1;
        self.tally.publishing_ns = self.now_ns;
        if self.is_warm {
            self.tally.acknowledgement.record(self.now_ns.saturating_sub(time_ns));
        }
        while self.open.times_ns.front() == Some(&None) {
            self.open.times_ns.pop_front();
            self.open.oldest += 1;
        }
        Ok(())
    }

    /// Acknowledges every open message before number `end`.
    pub fn all_before(&mut self, end: u64) -> Result<()> {
        while self.open.oldest < end {
            self.one(self.open.oldest)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_window_is_reopened_by_one_probe() {
        let mut window = Window::new(10);
        assert_eq!(window.room(0, 0, 0), 10);
        assert_eq!(window.room(10, 0, PROBE_INTERVAL_NS - 1), 0);
        assert_eq!(window.room(10, 0, PROBE_INTERVAL_NS), 1);
        assert_eq!(window.room(11, 0, PROBE_INTERVAL_NS + 1), 0);
        assert_eq!(window.room(11, 11, PROBE_INTERVAL_NS + 2), 10);
    }

    #[test]
    fn acknowledgements_count_once_in_any_order() {
        let (mut open, mut tally) = (Unacknowledged::default(), Tally::default());
        open.extend([10, 20, 30, 40].into_iter());
        let mut acks = Acks { open: &mut open, tally: &mut tally, now_ns: 100, is_warm: true };
        acks.one(1).unwrap();
        assert!(acks.one(1).is_err() && acks.one(4).is_err());
        acks.all_before(3).unwrap();
        assert_eq!((open.oldest(), open.len(), tally.counts.acknowledged), (3, 1, 3));
        let latency = tally.acknowledgement.finish();
        assert_eq!((latency.min(), latency.max()), (70, 90));
    }
}
