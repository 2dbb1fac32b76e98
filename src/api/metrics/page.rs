//! The text of a scrape, written so that a shard on the same core hardly waits for it.

use std::time::{Duration, Instant};
use std::{fmt, thread};

/// Some tens of microseconds of encoding. The scheduler alone would allow it milliseconds.
const STRETCH_BYTES: usize = 8 * 1024;

/// A busy shard keeps the core for a whole time slice whenever it is offered. So a long page stops
/// offering after this, to be done well before its scraper gives up.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Page {
    pub text: String,
    began_at: Instant,
}

impl Page {
    pub fn new() -> Self {
        Self { text: String::new(), began_at: Instant::now() }
    }
}

impl fmt::Write for Page {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let stretch = self.text.len() / STRETCH_BYTES;
        self.text.push_str(piece);
        if self.text.len() / STRETCH_BYTES > stretch && self.began_at.elapsed() < PATIENCE {
            thread::yield_now();
        }
        Ok(())
    }
}
