//! The trie of filters with wildcards, which a topic meets when its route is not cached.

use std::hint::black_box;

use anyhow::{Result, ensure};
use trifurca_engine::Trie;
use trifurca_model::{Filter, NamespaceId, Topic};

use super::device_topic;
use crate::sample;

const NAMESPACE: NamespaceId = NamespaceId::DEFAULT;

pub fn run() -> Result<()> {
    [100, 100_000].into_iter().try_for_each(with_filters)
}

/// Each device has a filter, and its topic matches no other.
fn with_filters(count: usize) -> Result<()> {
    let filter_of = |device| Filter::parse(&device_topic(device).replace("temperature", "+"));
    let mut trie = Trie::new(1);
    for device in 0..count {
        trie.insert(NAMESPACE, &filter_of(device)?, device);
    }

    let mut rng = fastrand::Rng::with_seed(1);
    let topics = Vec::from_iter((0..10_000).map(|_| device_topic(rng.usize(..count))));
    let mut found = Vec::new();
    sample::time(&format!("match among {count} filters"), topics.len(), || {
        found.clear();
        for topic in black_box(&topics) {
            trie.matches(NAMESPACE, Topic::from_checked(topic.as_bytes()), &mut found);
        }
        ensure!(found.len() == topics.len(), "the topics have {} matches", found.len());
        Ok(())
    })?;

    let filter = filter_of(count)?;
    sample::time(&format!("insert and remove among {count} filters"), 1, || {
        trie.insert(NAMESPACE, black_box(&filter), count);
        trie.remove(NAMESPACE, black_box(&filter), count);
        Ok(())
    })
}
