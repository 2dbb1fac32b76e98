//! This host's wall clock, for what runs outside the shards.

use std::time::SystemTime;

/// Milliseconds since 1970, or zero if the clock is set earlier.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
