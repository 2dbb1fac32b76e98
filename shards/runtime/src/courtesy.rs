//! Letting the kernel's workers onto a core that a loop keeps busy.
//!
//! A synced write ends in a kernel worker, on whichever core took the disk's interrupt. That worker
//! wakes several times for one write, and the scheduler lets it cut in only for some of them. For
//! the rest it would wait until the loop sleeps, which can take longer than the write itself.

use std::thread;
use std::time::{Duration, Instant};

/// An offer that nobody takes is one short system call.
const INTERVAL: Duration = Duration::from_micros(10);
/// Whoever keeps the core for longer than this is no such worker, but uses whole time slices.
const BRIEF: Duration = Duration::from_micros(500);
/// Offers then pause for so many times as long, which bounds their cost beside a busy process.
const PAUSE_FACTOR: u32 = 100;
const PAUSE_MAX: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Courtesy {
    due_at: Instant,
}

impl Courtesy {
    pub(crate) fn new(now: Instant) -> Self {
        Self { due_at: now }
    }

    /// Yields the core, if that is due.
    pub(crate) fn offer(&mut self, now: Instant) {
        if now >= self.due_at {
            thread::yield_now();
            let away = now.elapsed();
            self.due_at = now + away + pause_after(away);
        }
    }
}

fn pause_after(away: Duration) -> Duration {
    if away <= BRIEF { INTERVAL } else { away.saturating_mul(PAUSE_FACTOR).min(PAUSE_MAX) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_neighbour_gets_a_hundredth_of_the_time_and_a_freeze_is_soon_forgotten() {
        assert_eq!(pause_after(Duration::from_micros(40)), INTERVAL);
        assert_eq!(pause_after(Duration::from_millis(3)), Duration::from_millis(300));
        assert_eq!(pause_after(Duration::from_secs(60)), PAUSE_MAX);
    }
}
