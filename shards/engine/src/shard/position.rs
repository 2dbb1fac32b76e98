//! From a start that a client names to an offset, the same for a reader and for a group's reset.
//!
//! Each partition is asked for its end and for one other place. The offset follows from the two.

use trifurca_model::{Offset, SeekTo, StreamStart};

/// The place to look up besides the end. `now_ms` is on the wall clock.
pub fn to_look_up(start: StreamStart, now_ms: u64) -> SeekTo {
    let at = |time_ms: u64| SeekTo::Time(time_ms.try_into().unwrap_or(i64::MAX));
    match start {
        StreamStart::First | StreamStart::Last | StreamStart::Next | StreamStart::Offset(_) => {
            SeekTo::Start
        }
        StreamStart::Time(time_ms) => at(time_ms),
        StreamStart::Ago(ago_ms) => at(now_ms.saturating_sub(ago_ms)),
    }
}

/// Where `start` lies in a partition. `found` is where [`to_look_up`] has led, or else the `end`.
pub fn offset_of(start: StreamStart, found: Offset, end: Offset) -> Offset {
    match start {
        StreamStart::First | StreamStart::Time(_) | StreamStart::Ago(_) => found,
        StreamStart::Last => Offset(end.0.saturating_sub(1)).max(found),
        StreamStart::Next => end,
        StreamStart::Offset(offset) => offset.min(end).max(found),
    }
}
