//! The real engine and storage under seeded power cuts, with no runtime, thread or real disk.
//!
//! Publishers on all three protocols feed queues, streams and a persistent session while the
//! broker is cut down again and again, and restarted with any number of shards. At the end every
//! destination must have each acknowledged message, in its publisher's order.
//!
//! `TRIFURCA_SEEDS=FIRST..END` runs other seeds than the usual few.

mod consumers;
mod crowd;
mod history;
mod publishers;
mod scenario;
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

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TRIFURCA_SEEDS") else { return 0..40 };
    let range =
        text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("TRIFURCA_SEEDS is FIRST..END")
}

#[test]
fn every_acknowledged_message_survives_power_cuts_and_resharding() {
    for seed in seeds() {
        let outcome = std::panic::catch_unwind(|| {
            run(seed, SimDisk::new(seed)).map_err(|error| error.to_string())
        });
        let history = outcome
            .unwrap_or(Err("a panic".into()))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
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
