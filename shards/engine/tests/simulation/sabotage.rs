//! The checks can fail: each mistake that a broker could make with its disk is caught.

use trifurca_storage::sim::Sabotage;

use crate::campaign::run_seed;
use crate::stories::STORIES;

/// The failures among `seeds`.
fn catches(sabotage: Sabotage, seeds: impl Iterator<Item = u64>) -> impl Iterator<Item = String> {
    seeds.filter_map(move |seed| run_seed(seed, Some(sabotage)).err())
}

/// By its own rules, and not just because recovery has found a hole.
#[test]
fn every_story_catches_an_acknowledgement_before_the_sync() {
    for (first, (name, _)) in (0..).zip(STORIES) {
        let seeds = (first..).step_by(STORIES.len()).take(100);
        let mut catches = catches(Sabotage::AcknowledgeBeforeSync, seeds);
        let caught = catches.find(|failure| !failure.contains("is damaged"));
        println!("{}", caught.unwrap_or_else(|| panic!("{name} does not notice")));
    }
}

#[test]
fn each_sabotage_is_caught() {
    for sabotage in Sabotage::ALL {
        let caught = catches(sabotage, 0..5000).next();
        println!(
            "{sabotage:?}: {}",
            caught.unwrap_or_else(|| panic!("{sabotage:?} is not caught"))
        );
    }
}
