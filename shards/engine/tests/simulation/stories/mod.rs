//! One story for each feature of queues that crosses lanes or waits for a time.

mod dead_letters;
mod delays;
mod exchanges;
mod priorities;
mod redrive;
mod replay;
mod transactions;

use trifurca_storage::sim::SimDisk;

use crate::stage::{Coverage, Story, tell};
use crate::{run_seed, seeds};

/// The story must hold for every seed, meet each case that it is about, and be able to fail.
fn check<S: Story>() {
    let mut total = Coverage::new();
    for seed in seeds(0..12) {
        for (case, count) in run_seed(seed, tell::<S>) {
            *total.entry(case).or_default() += count;
        }
    }
    assert!(total.values().all(|&count| count > 0), "too few seeds for every case: {total:?}");

    let is_caught = (0..20).any(|seed| {
        let mut disk = SimDisk::new(seed);
        disk.sync_one_write_late();
        tell::<S>(seed, disk).is_err()
    });
    assert!(is_caught, "the story does not notice a disk that loses what was synced");
}

#[test]
fn each_message_is_consumed_or_dead_lettered_once() {
    check::<dead_letters::DeadLetters>();
}

#[test]
fn a_redrive_neither_loses_nor_doubles_a_message() {
    check::<redrive::Redrive>();
}

#[test]
fn a_transaction_happens_whole_or_not_at_all() {
    check::<transactions::Transactions>();
}

#[test]
fn delays_and_retries_are_never_early_and_never_lost() {
    check::<delays::Delays>();
}

#[test]
fn messages_leave_by_priority_and_then_by_arrival() {
    check::<priorities::Priorities>();
}

#[test]
fn exchanges_and_bindings_survive_and_route_as_they_say() {
    check::<exchanges::Exchanges>();
}

#[test]
fn a_replay_joins_live_traffic_with_no_gap_or_duplicate() {
    check::<replay::Replay>();
}
