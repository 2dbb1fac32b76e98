//! The real engine and storage under seeded faults, with no runtime, thread or real disk.
//!
//! A seed picks one of the `stories`: some clients, and the rules that what they see must obey. The
//! `stage` tells it in a `world` of several shards, whose every run meets some `fate` and is
//! followed by another with any number of shards. `docs/simulation.md` lists the faults.

/// Fails the run with a formatted reason, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+).into());
        }
    };
}

mod amqp;
mod backup;
mod campaign;
mod consumers;
mod crowd;
mod device;
mod fate;
mod history;
mod overload;
mod producer;
mod publishers;
mod sabotage;
mod stage;
mod stories;
mod tally;
mod world;

use std::error::Error;
use std::ops::Range;
use std::process::Command;

use trifurca_engine::{Now, Sizes};
use trifurca_model::{QueueSettings, Reply, Request};
use trifurca_mqtt::QoS;
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Operation, Output};

use crate::campaign::Campaign;
use crate::consumers::Subscriber;
use crate::crowd::{Client, Crowd};
use crate::history::{History, PUBLISHERS, Publisher, payload};
use crate::publishers::MqttPublisher;
use crate::stage::create;
use crate::stories::{STORIES, story_of};
use crate::world::{SIZES, World};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const START: Now = Now { monotonic_ms: 0, wall_ms: 1 << 40 };

/// Names the seeds to run, as `FIRST..END` or as one number. `tests/simulate` sets it.
const SEEDS: &str = "TRIFURCA_SEEDS";

/// Without that, this many are run, and then more until every fault and situation has come up.
const QUICK_SEEDS: u64 = 48;

/// This many seeds must hit every fault and situation.
const THOROUGH_SEEDS: u64 = 5000;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var(SEEDS).ok()?;
    let range = match text.split_once("..") {
        Some((first, end)) => first.parse().and_then(|first| Ok(first..end.parse()?)),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    };
    Some(range.ok().filter(|it| !it.is_empty()).expect("the seeds are FIRST..END, or one number"))
}

#[test]
fn nothing_acknowledged_is_lost() {
    let (mut campaign, chosen) = (Campaign::new(), chosen_seeds());
    let seeds = chosen.clone().unwrap_or(0..QUICK_SEEDS);
    campaign.run(seeds.clone());
    if chosen.is_none() {
        for seed in seeds.end..THOROUGH_SEEDS {
            if campaign.failures.is_empty() && campaign.tally.wants_more_of(story_of(seed).0) {
                campaign.run(seed..seed + 1);
            }
        }
    }
    let Campaign { tally, digest, failures } = campaign;
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    println!("{tally}\nNo seed breaks a rule. Their digest is {digest:016x}.");
    let never_hit: Vec<_> = tally.never_hit().collect();
    let is_enough = match chosen {
        None => !STORIES.iter().any(|(story, _)| tally.wants_more_of(story)),
        Some(seeds) => seeds.end - seeds.start < THOROUGH_SEEDS || never_hit.is_empty(),
    };
    assert!(is_enough, "no seed has hit {never_hit:?}");
}

/// Another process has other addresses, and other keys in its hash maps.
#[test]
fn a_seed_replays_exactly_in_another_process() -> Outcome {
    let seeds = 0..STORIES.len() as u64;
    let other = Command::new(std::env::current_exe()?)
        .args(["--exact", "nothing_acknowledged_is_lost", "--no-capture"])
        .env(SEEDS, format!("{seeds:?}"))
        .output()?;
    let mut campaign = Campaign::new();
    campaign.run(seeds);
    let (theirs, Campaign { tally, digest, .. }) = (String::from_utf8(other.stdout)?, campaign);
    assert!(theirs.contains(&format!("{digest:016x}")), "{digest:016x} is not in:\n{theirs}");
    assert!(theirs.contains(&tally.to_string()), "{tally} is not in:\n{theirs}");
    Ok(())
}

/// This bounds the exception that the seeds make for a last commit.
#[test]
fn a_last_commit_is_vouched_for_within_two_seconds() -> Outcome {
    let (mut rng, mut history) = (fastrand::Rng::with_seed(1), History::default());
    let mut world = World::start(SimDisk::new(1), (1, SIZES), START, rng.fork())?;
    world.admin(create("kept", QueueSettings::default(), &["t/#"]))??;
    let (mut publisher, wire) = (MqttPublisher::default(), world.connect());
    publisher.greet(world.wire(wire));
    publisher.act(world.wire(wire), &mut history, &mut rng);
    for _ in 0..=20 {
        world.step_until("it is idle", World::is_idle)?;
        world.pass_time(100);
    }
    publisher.listen(world.wire(wire), &mut history)?;
    assert_eq!(history.acknowledged(Publisher::Mqtt), 1);

    let (mut disk, message) = (world.end(true), payload((Publisher::Mqtt, 1)));
    for (file, len) in disk.files() {
        let read = Operation::Read { file: file.clone(), offset: 0, len };
        let Output::Data(bytes) = disk.run(read)? else { unreachable!() };
        let found = bytes.windows(message.len()).position(|it| it == message);
        found.into_iter().for_each(|offset| disk.flip_bit(&file, offset));
    }
    let error = World::start(disk, (1, SIZES), START, rng).err().ok_or("the flip goes unseen")?;
    assert!(error.to_string().contains("a record fails its checksum"), "{error}");
    Ok(())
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
