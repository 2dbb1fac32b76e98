//! Sending retained messages to new subscriptions. [`Fan`](super::fan_out::Fan) stores them.
//!
//! | Module | Job |
//! |---|---|
//! | `backfill` | at the subscriber's shard: asking for pages, and delivering them |
//! | `scan` | at a shard that has some: filling one page |

mod backfill;
mod scan;

pub use self::backfill::{Backfills, Round};
pub use self::scan::{Page, Query, Scan, TURN_STEPS};
