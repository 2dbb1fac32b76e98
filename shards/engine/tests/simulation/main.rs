//! The real engine and storage under seeded power cuts, with no runtime, thread or real disk.
//!
//! The broker is cut down again and again, and restarted with any number of shards. In `scenario`,
//! publishers on all three protocols feed queues, streams and a persistent session, and each must
//! end up with every acknowledged message, in its publisher's order. The `stories` take the features
//! of queues, streams and sessions one by one.
//!
//! `TRIFURCA_SEEDS=FIRST..END` runs other seeds than the usual few.

/// Fails the run with a formatted reason, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+).into());
        }
    };
}

mod amqp;
mod consumers;
mod crowd;
mod device;
mod history;
mod producer;
mod publishers;
mod scenario;
mod stage;
mod stories;
mod world;

use std::error::Error;
use std::ops::Range;

use trifurca_engine::{Now, Sizes};
use trifurca_model::{Reply, Request};
use trifurca_mqtt::QoS;
use trifurca_storage::sim::SimDisk;

use crate::consumers::Subscriber;
use crate::crowd::Crowd;
use crate::history::{History, PUBLISHERS, Publisher};
use crate::publishers::MqttPublisher;
use crate::scenario::run;
use crate::world::{SIZES, World};

const START: Now = Now { monotonic_ms: 0, wall_ms: 1 << 40 };

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TRIFURCA_SEEDS") else { return usual };
    let range =
        text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("TRIFURCA_SEEDS is FIRST..END")
}

/// Names the seed if the run fails or panics.
fn run_seed<T>(seed: u64, run: fn(u64, SimDisk) -> Outcome<T>) -> T {
    std::panic::catch_unwind(|| run(seed, SimDisk::new(seed)).map_err(|error| error.to_string()))
        .unwrap_or(Err("a panic".into()))
        .unwrap_or_else(|error| panic!("seed {seed}: {error}"))
}

#[test]
fn every_acknowledged_message_survives_power_cuts_and_resharding() {
    for seed in seeds(0..40) {
        let history = run_seed(seed, run);
        for publisher in PUBLISHERS {
            assert!(history.acknowledged(publisher) > 0, "seed {seed}: {publisher:?} got nowhere");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert!(run(1, SimDisk::new(1)).unwrap() == run(1, SimDisk::new(1)).unwrap());
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    let caught = (0..10).filter(|&seed| {
        let mut disk = SimDisk::new(seed);
        disk.sync_one_write_late();
        run(seed, disk).is_err()
    });
    assert!(caught.count() >= 5);
}

#[test]
fn a_full_session_drops_new_messages_and_fails_no_publish() -> Outcome {
    let (mut rng, mut history) = (fastrand::Rng::with_seed(1), History::default());
    let sizes = Sizes { session_backlog_messages: 10, ..SIZES };
    let mut world = World::start(SimDisk::new(1), (2, sizes), START, rng.fork())?;
    let (mut session, mut publisher) =
        (Subscriber::new("session", "t/+", QoS::AtLeastOnce), MqttPublisher::default());
    session.subscribe(&mut world, &mut history)?;

    let mut crowd = Crowd::connect(&mut world, &mut history, vec![&mut publisher]);
    while crowd.history.acknowledged(Publisher::Mqtt) < 50 {
        crowd.step(&mut world, &mut rng)?;
    }
    (0..2000).try_for_each(|_| world.step())?;
    crowd.listen(&mut world)?;
    let Reply::Status(shards) = world.admin(Request::Status)?? else { unreachable!() };
    let dropped: u64 = shards.iter().map(|shard| shard.dropped_session_full).sum();
    assert_eq!(dropped as usize, history.acknowledged(Publisher::Mqtt) - 10);

    let mut crowd = Crowd::connect(&mut world, &mut history, vec![&mut session]);
    (0..2000).try_for_each(|_| crowd.step(&mut world, &mut rng))?;
    let kept = history.check_order("session", &[Publisher::Mqtt], &PUBLISHERS)?;
    assert!(kept.into_iter().map(|(_, number)| number).eq(1..=10));
    Ok(())
}
