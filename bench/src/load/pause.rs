//! Waiting between phases, so that a person or a script can look at the broker.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};

use super::WATCH_INTERVAL;

/// Waits for a line of input, or for its end.
pub fn pause(prompt: &str, interrupted: &AtomicBool) -> Result<()> {
    eprintln!("paused: {prompt}");
    // A signal does not end a read, so another thread does the reading.
    let reader = std::thread::spawn(|| io::stdin().read_line(&mut String::new()));
    while !reader.is_finished() {
        ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
        std::thread::sleep(WATCH_INTERVAL);
    }
    let line = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    line.map(drop).context("cannot read the standard input")
}
