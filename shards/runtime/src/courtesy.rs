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
/// Such absences may take one part in so many of the time, and offers pause to keep it so.
const SHARE: u32 = 100;
/// How far they may run ahead of that share, so that a rare one causes no pause.
const CREDIT: Duration = Duration::from_secs(2);
/// The most that one absence costs, which may have been a freeze.
const CHARGE_MAX: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Courtesy {
    due_at: Instant,
    /// When the long absences so far will be within their share.
    settled_at: Instant,
}

impl Courtesy {
    pub(crate) fn new(now: Instant) -> Self {
        Self { due_at: now, settled_at: now }
    }

    /// Yields the core, if that is due.
    pub(crate) fn offer(&mut self, now: Instant) {
        if now >= self.due_at {
            thread::yield_now();
            self.note_absence(now, Instant::now());
        }
    }

    fn note_absence(&mut self, left_at: Instant, back_at: Instant) {
        let away = back_at - left_at;
        if away > BRIEF {
            self.settled_at = self.settled_at.max(back_at) + (away * SHARE).min(CHARGE_MAX);
        }
        let debt = self.settled_at.saturating_duration_since(back_at);
        self.due_at = back_at + debt.saturating_sub(CREDIT).max(INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a minute that is given away, if each offer is taken for `away`.
    fn share_lost(away: Duration) -> f64 {
        let (start, minute) = (Instant::now(), Duration::from_secs(60));
        let (mut courtesy, mut lost) = (Courtesy::new(start), Duration::ZERO);
        while courtesy.due_at < start + minute {
            courtesy.note_absence(courtesy.due_at, courtesy.due_at + away);
            lost += away;
        }
        lost.div_duration_f64(minute)
    }

    #[test]
    fn a_worker_is_always_let_in_and_a_busy_process_seldom() {
        assert!(share_lost(BRIEF) > 0.9);
        assert!((0.009..0.011).contains(&share_lost(Duration::from_millis(3))));
    }

    #[test]
    fn one_long_absence_causes_no_pause() {
        let left_at = Instant::now();
        let (mut courtesy, back_at) = (Courtesy::new(left_at), left_at + Duration::from_secs(60));
        courtesy.note_absence(left_at, back_at);
        assert_eq!(courtesy.due_at, back_at + INTERVAL);
    }
}
