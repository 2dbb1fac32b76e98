//! The steady at-most-once path allocates nothing per message.

use crate::rig::{Flow, Rig};
use crate::sample::with_heap_use;

const TURNS: usize = 20;

const LOCAL: Flow = Flow { from: 0, to: 0, subscribers: 1, burst_messages: 64 };
const THERE: Flow = Flow { to: 1, ..LOCAL };
const BACK: Flow = Flow { from: 1, ..LOCAL };

/// What two shards allocate while each publisher sends a burst in each of [`TURNS`] turns.
fn allocations(flows: &[Flow]) -> usize {
    let mut rig = Rig::start(2, flows).unwrap();
    let mut run = || {
        rig.order(TURNS);
        rig.deliver().unwrap();
    };
    // Buffers grow to their size, and routes are cached.
    run();
    with_heap_use(run).1.count_total as usize
}

#[test]
fn a_local_delivery_allocates_nothing() {
    assert_eq!(allocations(&[LOCAL]), 0);
}

#[test]
fn a_fan_out_allocates_nothing() {
    assert_eq!(allocations(&[Flow { subscribers: 100, ..LOCAL }]), 0);
}

#[test]
fn crossing_in_both_directions_allocates_nothing() {
    assert_eq!(allocations(&[THERE, BACK]), 0);
    assert_eq!(allocations(&[THERE, BACK].map(|flow| Flow { subscribers: 100, ..flow })), 0);
}

/// An emptied batch stays with its receiver, so a shard that only sends builds each one anew.
#[test]
fn crossing_in_one_direction_allocates_only_each_batchs_items_and_bytes() {
    for burst_messages in [64, 512] {
        assert_eq!(allocations(&[Flow { burst_messages, ..THERE }]), 2 * TURNS);
    }
}

#[test]
fn a_message_that_does_not_arrive_is_noticed() {
    let mut rig = Rig::start(2, &[THERE]).unwrap();
    rig.order(1);
    rig.nodes.remove(0);
    assert_eq!(rig.deliver().unwrap_err().to_string(), "messages are missing");
}
