//! The data directory's free space, and whether there is too little of it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::ballast::Ballast;

/// The default reserve, unless the file system is less than ten times as large.
const RESERVE_BYTES: u64 = 1 << 30;

/// Free space is measured before a disk that writes this fast could reach the reserve.
const FASTEST_BYTES_PER_MS: u64 = 4 << 20;
const SHORTEST_PAUSE_MS: u64 = 100;
const LONGEST_PAUSE_MS: u64 = 1000;

const ROOM_STEP_BYTES: u64 = 1 << 20;

/// The free space as it was last measured, against the reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Space {
    pub free_bytes: u64,
    pub reserve_bytes: u64,
    /// Publishers are paused.
    pub low: bool,
    /// A write has found no space, and the disk has not recovered since.
    pub full: bool,
    /// The room that the broker holds for that case, which does not count as free.
    pub ballast_bytes: u64,
}

impl Space {
    pub fn new(free_bytes: u64, reserve_bytes: u64) -> Self {
        let low = free_bytes < reserve_bytes;
        Self { free_bytes, reserve_bytes, low, full: false, ballast_bytes: 0 }
    }

    pub fn set_reserve(&mut self, reserve_bytes: u64) {
        (self.reserve_bytes, self.low) =
            (reserve_bytes, self.full || self.free_bytes < reserve_bytes);
    }

    /// What can still be written while it is low. It is rounded down, so that it seldom changes.
    pub fn room_bytes(self) -> Option<u64> {
        // Under a quota, what the file system has free is not to be had.
        let free_bytes = if self.full { 0 } else { self.free_bytes };
        self.low.then_some((free_bytes + self.ballast_bytes) / ROOM_STEP_BYTES * ROOM_STEP_BYTES)
    }

    /// The first measurement, against `reserve_bytes` or the default.
    pub fn of(directory: &Path, reserve_bytes: Option<u64>) -> io::Result<Self> {
        let (free_bytes, total_bytes) = measure(directory)?;
        Ok(Self::new(free_bytes, reserve_bytes.unwrap_or(RESERVE_BYTES.min(total_bytes / 10))))
    }

    /// What ends a shortage: more than the reserve, so that publishers are not paused again at once.
    pub fn enough_bytes(self) -> u64 {
        self.reserve_bytes.saturating_add(self.reserve_bytes / 10)
    }

    fn observe(&mut self, free_bytes: u64) {
        let needed_bytes = if self.low { self.enough_bytes() } else { self.reserve_bytes };
        (self.free_bytes, self.low) = (free_bytes, self.full || free_bytes < needed_bytes);
    }

    fn pause(self) -> Duration {
        let safe_ms = self.free_bytes.saturating_sub(self.reserve_bytes) / FASTEST_BYTES_PER_MS;
        Duration::from_millis(safe_ms.clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS))
    }
}

/// Keeps `space` and the `ballast` up to date, for ever.
pub async fn watch(directory: Arc<Path>, ballast: Arc<Ballast>, space: watch::Sender<Space>) {
    let (mut is_failing, mut last_free_bytes) = (false, None);
    loop {
        let (place, kept) = (directory.clone(), ballast.clone());
        let surveyed = spawn_blocking(move || {
            // The reserve holds even if the ballast cannot be had.
            let tended = tend(&place, &kept, last_free_bytes);
            (measure(&place).ok().map(|(free_bytes, _)| free_bytes), tended)
        })
        .await;
        let Ok((free_bytes, surveyed)) = surveyed else { return };
        last_free_bytes = free_bytes.filter(|_| surveyed.is_ok());
        space.send_modify(|space| {
            (space.full, space.ballast_bytes) = (ballast.is_disk_full(), ballast.bytes());
            space.observe(free_bytes.unwrap_or(space.free_bytes));
        });
        if let Some(error) = surveyed.as_ref().err().filter(|_| !is_failing) {
            tracing::warn!("cannot look after the free space in {directory:?}: {error}");
        }
        is_failing = surveyed.is_err();
        let pause = space.borrow().pause();
        let _ = timeout(pause, ballast.disk_filled()).await;
    }
}

/// Tends the ballast, unless nothing has been written.
fn tend(directory: &Path, ballast: &Ballast, last_free_bytes: Option<u64>) -> io::Result<()> {
    let (free_bytes, total_bytes) = measure(directory)?;
    if last_free_bytes == Some(free_bytes) && !ballast.is_disk_full() {
        return Ok(());
    }
    ballast.tend(free_bytes, total_bytes)
}

/// The bytes that an ordinary user may still write, and the size of the file system.
fn measure(directory: &Path) -> io::Result<(u64, u64)> {
    let found = rustix::fs::statvfs(directory)?;
    let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
    Ok((bytes(found.f_bavail), bytes(found.f_blocks)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_starts_below_the_reserve_and_ends_a_tenth_above_it() {
        let mut space = Space::new(2000, 1000);
        let lows = [1000, 999, 1000, 1099, 1100, 1000].map(|free_bytes| {
            space.observe(free_bytes);
            space.low
        });
        assert_eq!(lows, [false, true, true, true, false, false]);
    }

    #[test]
    fn a_reserve_of_zero_never_pauses_and_the_largest_always_does() {
        for (reserve_bytes, low) in [(0, false), (u64::MAX, true)] {
            let mut space = Space::new(0, reserve_bytes);
            space.observe(0);
            assert_eq!(space.low, low);
        }
    }
}
