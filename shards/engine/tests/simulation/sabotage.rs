//! The checks can fail: each mistake that a broker could make with its disk is caught.

use trifurca_storage::sim::{Sabotage, SimDisk};

use crate::START;
use crate::campaign::run_seed;
use crate::stories::STORIES;
use crate::world::{SIZES, World};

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
fn a_sync_that_is_ignored_or_left_out_is_caught() {
    use Sabotage::*;
    for sabotage in [IgnoreFailedSync, SkipSyncOfNewFile, SkipSyncOfRename] {
        let caught = catches(sabotage, 0..5000).next();
        println!(
            "{sabotage:?}: {}",
            caught.unwrap_or_else(|| panic!("{sabotage:?} is not caught"))
        );
    }
}

/// It takes a kill while a directory is made, so a seed is spent better on starts than on a story.
#[test]
fn trusting_the_directories_of_a_killed_broker_is_caught() {
    let caught = (0..5000).find_map(|seed| {
        let (mut disk, mut rng) = (SimDisk::new(seed), fastrand::Rng::with_seed(seed));
        disk.sabotage(Sabotage::TrustExistingDirectories);
        let world = World::start(disk, (1, SIZES), START, rng.fork());
        world.and_then(|world| World::start(world.end(true), (1, SIZES), START, rng)).err()
    });
    assert!(caught.expect("it is not caught").to_string().contains("missing"));
}
