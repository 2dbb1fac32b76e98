//! One story for each feature that crosses lanes or waits for a time.

mod cleanup;
mod dead_letters;
mod delays;
mod exactly_once;
mod exchanges;
mod groups;
mod growth;
mod onward;
mod priorities;
mod readers;
mod redrive;
mod replay;
mod retained;
mod shares;
mod transactions;

use trifurca_storage::sim::SimDisk;

use crate::stage::{Coverage, Story, tell};
use crate::{run_seed, seeds};

/// How many seeds beyond those asked for may be needed until each case has come up.
const SPARE_SEEDS: u64 = 40;

fn check<S: Story>() {
    check_for::<S>(4);
}

/// The story must hold for every seed, meet each case that it is about, and be able to fail.
fn check_for<S: Story>(usual_seeds: u64) {
    let (seeds, mut total) = (seeds(0..usual_seeds), Coverage::new());
    let is_covered = |total: &Coverage| total.values().all(|&count| count > 0);
    for seed in seeds.start..seeds.end + SPARE_SEEDS {
        if seed >= seeds.end && is_covered(&total) {
            break;
        }
        for (case, count) in run_seed(seed, tell::<S>) {
            *total.entry(case).or_default() += count;
        }
    }
    assert!(is_covered(&total), "a case never comes up: {total:?}");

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

#[test]
fn compaction_and_retention_remove_what_they_should_and_nothing_else() {
    check::<cleanup::Cleanup>();
}

#[test]
fn an_idempotent_producers_copies_arrive_exactly_once() {
    check::<onward::Onward>();
}

#[test]
fn a_session_resumes_a_stream_at_its_first_unacknowledged_record() {
    check::<readers::Readers>();
}

#[test]
fn adding_partitions_neither_loses_nor_doubles_a_message() {
    check::<growth::Growth>();
}

#[test]
fn a_groups_generations_and_offsets_never_go_back() {
    check::<groups::Groups>();
}

#[test]
fn a_qos_2_message_arrives_exactly_once() {
    check::<exactly_once::ExactlyOnce>();
}

#[test]
fn a_retained_value_is_never_lost_and_never_goes_back() {
    // Its races between shards are narrow.
    check_for::<retained::Retained>(24);
}

#[test]
fn a_shared_subscription_loses_nothing_and_ends_with_its_members() {
    check::<shares::Shares>();
}
