//! The route cache, with topics that come in rotation. A miss finds an empty route at no cost.

use std::hint::black_box;

use anyhow::Result;
use trifurca_engine::Cache;
use trifurca_model::{NamespaceId, Topic};

use super::device_topic;
use crate::sample;

const LOOKUPS: usize = 1000;

pub fn run() -> Result<()> {
    // The last is more than it holds.
    for count in [1, 100, 10_000, 1_000_000] {
        let (mut cache, topics) = (Cache::new(1), Vec::from_iter((0..count).map(device_topic)));
        let mut rotation = topics.iter().map(|it| Topic::from_checked(it.as_bytes())).cycle();
        let (mut lookups, mut misses) = (0, 0);
        sample::time(&format!("a lookup, with {count} in rotation"), LOOKUPS, || {
            for topic in rotation.by_ref().take(LOOKUPS) {
                black_box(cache.get(NamespaceId::DEFAULT, black_box(topic), |_, _| misses += 1));
            }
            lookups += LOOKUPS;
            Ok(())
        })?;
        let missed_percent = 100.0 * misses as f64 / lookups as f64;
        sample::print("  missed, with the warm-up", format_args!("{missed_percent:.1}%"));
    }
    Ok(())
}
