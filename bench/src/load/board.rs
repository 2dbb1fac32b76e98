//! All that the threads of a run share: its clock and a few atomics.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crate::settings::Settings;

const NS_PER_MS: u64 = 1_000_000;
const UNKNOWN: u64 = u64::MAX;

/// Times in a run, in nanoseconds since its start.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Instant,
    pub warm_ns: u64,
    pub end_ns: u64,
}

impl Clock {
    pub fn start(settings: &Settings) -> Self {
        let warm_ns = settings.warmup_ms * NS_PER_MS;
        Self { start: Instant::now(), warm_ns, end_ns: warm_ns + settings.duration_ms * NS_PER_MS }
    }

    /// The same clock, for a phase that is measured from now until it is done.
    pub fn resume(self) -> Self {
        Self { start: self.start, warm_ns: self.now_ns(), end_ns: u64::MAX }
    }

    pub fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    pub fn instant(&self, time_ns: u64) -> Instant {
        self.start + Duration::from_nanos(time_ns)
    }

    /// How much of the time up to `time_ns` is measured.
    pub fn measured_ns(&self, time_ns: u64) -> u64 {
        time_ns.min(self.end_ns).saturating_sub(self.warm_ns)
    }

    /// Whether what happens at this time counts towards throughput.
    pub fn is_measuring(&self, time_ns: u64) -> bool {
        (self.warm_ns..self.end_ns).contains(&time_ns)
    }
}

/// What one thread tells the others, on cache lines of its own.
#[derive(Debug)]
#[repr(align(128))]
struct Row {
    published: AtomicU64,
    received: AtomicU64,
    is_drained: AtomicBool,
    /// For each publisher, how far all of this thread's consumers of it have got.
    frontiers: Box<[AtomicU64]>,
}

/// No value guards other memory, so every access is relaxed.
#[derive(Debug)]
pub struct Board {
    /// Set when every thread is ready.
    pub clock: OnceLock<Clock>,
    is_aborted: AtomicBool,
    rows: Box<[Row]>,
    /// For each publisher that has finished, how many messages it sent.
    totals: Box<[AtomicU64]>,
}

impl Board {
    pub fn new(threads: usize, publishers: u16) -> Self {
        let unknown = || (0..publishers).map(|_| AtomicU64::new(UNKNOWN)).collect();
        let row = |_| Row {
            published: 0.into(),
            received: 0.into(),
            is_drained: false.into(),
            frontiers: unknown(),
        };
        Self {
            clock: OnceLock::new(),
            is_aborted: false.into(),
            rows: (0..threads).map(row).collect(),
            totals: unknown(),
        }
    }

    /// A board for the drain that follows, which knows what was sent.
    pub fn for_drain(&self) -> Self {
        let totals = self.totals.iter().map(|total| total.load(Relaxed).into()).collect();
        Self { totals, ..Self::new(self.threads(), self.totals.len() as u16) }
    }

    pub fn threads(&self) -> usize {
        self.rows.len()
    }

    pub fn abort(&self) {
        self.is_aborted.store(true, Relaxed);
    }

    pub fn is_aborted(&self) -> bool {
        self.is_aborted.load(Relaxed)
    }

    pub fn set_frontier(&self, thread: usize, publisher: usize, frontier: u64) {
        self.rows[thread].frontiers[publisher].store(frontier, Relaxed);
    }

    /// How far the slowest consumer of a publisher has got.
    pub fn frontier(&self, publisher: usize) -> u64 {
        self.rows.iter().map(|row| row.frontiers[publisher].load(Relaxed)).fold(UNKNOWN, u64::min)
    }

    pub fn set_total(&self, publisher: usize, sent: u64) {
        self.totals[publisher].store(sent, Relaxed);
    }

    /// How many messages a publisher sent, once it has finished.
    pub fn total(&self, publisher: usize) -> Option<u64> {
        Some(self.totals[publisher].load(Relaxed)).filter(|&total| total != UNKNOWN)
    }

    /// Notes that a thread waits for no more messages, and returns whether none does.
    pub fn set_drained(&self, thread: usize) -> bool {
        self.rows[thread].is_drained.store(true, Relaxed);
        self.rows.iter().all(|row| row.is_drained.load(Relaxed))
    }

    pub fn set_progress(&self, thread: usize, published: u64, received: u64) {
        self.rows[thread].published.store(published, Relaxed);
        self.rows[thread].received.store(received, Relaxed);
    }

    /// How many messages all threads have published and received.
    pub fn progress(&self) -> (u64, u64) {
        self.rows.iter().fold((0, 0), |(published, received), row| {
            (published + row.published.load(Relaxed), received + row.received.load(Relaxed))
        })
    }
}
