//! The real engine and storage under seeded power cuts, with no runtime, thread or real disk.
//!
//! Publishers on all three protocols feed queues, streams and a persistent session while the
//! broker is cut down again and again, and restarted with any number of shards. At the end every
//! destination must have each acknowledged message, in its publisher's order.
//!
//! `TRIFURCA_SEEDS=FIRST..END` runs other seeds than the usual few.

mod consumers;
mod history;
mod publishers;
mod world;

use std::error::Error;
use std::ops::Range;

use trifurca_engine::Now;
use trifurca_model::{
    Definition, Filter, IfExists, Kind, QueueSettings, Reply, Request, Settings, Stats,
    StreamSettings,
};
use trifurca_storage::sim::SimDisk;

use crate::consumers::{Reader, Subscriber};
use crate::history::{History, Publisher};
use crate::publishers::{AmqpPublisher, KafkaProducer, MqttPublisher};
use crate::world::{SIZES, Wire, World};

const ROUTED_STREAM: &str = "log";
const ROUTED_PARTITIONS: u32 = 3;
const PRODUCED_STREAM: &str = "t.kafka";
const CRASHES: usize = 5;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

trait Client {
    /// Starts on a new connection.
    fn greet(&mut self, wire: &mut Wire);
    /// Takes in what the broker has sent.
    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String>;
    /// Sends something more, if it can.
    fn act(&mut self, wire: &mut Wire, history: &mut History, rng: &mut fastrand::Rng);
}

/// The clients that are connected during one stretch of a run.
struct Crowd<'a> {
    members: Vec<(&'a mut dyn Client, usize)>,
    history: &'a mut History,
}

impl<'a> Crowd<'a> {
    fn connect(
        world: &mut World,
        history: &'a mut History,
        clients: Vec<&'a mut dyn Client>,
    ) -> Self {
        let mut crowd =
            Self { members: clients.into_iter().map(|client| (client, 0)).collect(), history };
        (0..crowd.members.len()).for_each(|member| crowd.dial(world, member));
        crowd
    }

    fn dial(&mut self, world: &mut World, member: usize) {
        let (client, wire) = &mut self.members[member];
        *wire = world.connect();
        client.greet(world.wire(*wire));
    }

    fn redial(&mut self, world: &mut World, member: usize) {
        world.wire(self.members[member].1).is_hung_up = true;
        self.dial(world, member);
    }

    fn step(&mut self, world: &mut World, rng: &mut fastrand::Rng) -> Outcome {
        let member = rng.usize(..self.members.len());
        let (client, wire) = &mut self.members[member];
        client.act(world.wire(*wire), self.history, rng);
        world.pass_time(rng.u64(..3));
        world.step()?;
        self.listen(world)
    }

    /// Every acknowledgement counts from the moment that the broker has sent it.
    fn listen(&mut self, world: &mut World) -> Outcome {
        Ok(self
            .members
            .iter_mut()
            .try_for_each(|(client, wire)| client.listen(world.wire(*wire), self.history))?)
    }
}

fn create(name: &str, settings: Settings, filters: &[&str]) -> Request {
    let filters = filters.iter().map(|filter| Filter::parse(filter).unwrap()).collect();
    Request::Create(Definition { name: name.into(), settings, filters }, IfExists::Match)
}

fn stream(partitions: u32) -> Settings {
    Settings::Stream(StreamSettings { partitions, publish_onward: true })
}

/// Creates or deletes a destination that nobody checks, so that others share lanes with those.
fn churn(rng: &mut fastrand::Rng) -> Request {
    let queue = Settings::Queue(QueueSettings { durable: rng.bool(), ..Default::default() });
    let settings = if rng.bool() { queue } else { stream(2) };
    match rng.u8(..5) {
        0 | 1 => create("churn", settings, &["t/+"]),
        2 => Request::Purge { queue: "churn".into() },
        _ => Request::Delete {
            kind: settings.kind(),
            name: "churn".into(),
            if_unused: false,
            if_empty: false,
        },
    }
}

fn is_drained(world: &mut World, queue: &str) -> Outcome<bool> {
    let Reply::Destination(found) = world.admin(Request::Show(Kind::Queue, queue.into()))?? else {
        unreachable!()
    };
    Ok(matches!(found.stats, Stats::Queue(stats) if stats.ready + stats.unacked == 0))
}

fn run(seed: u64, disk: SimDisk) -> Outcome<History> {
    let (mut rng, mut history) = (fastrand::Rng::with_seed(seed), History::default());
    let mut world = World::start(disk, 2, Now { monotonic_ms: 0, wall_ms: 1 << 40 }, rng.fork())?;
    let durable = Settings::Queue(QueueSettings::default());
    // A backlog that is never read keeps its lane from being reclaimed, so it comes in two sizes.
    let (kept_filter, kept_from) = match rng.bool() {
        true => ("t/#", &[Publisher::Mqtt, Publisher::Amqp, Publisher::Kafka][..]),
        false => ("t/amqp", &[Publisher::Amqp][..]),
    };
    world.admin(create("kept", durable, &[kept_filter]))??;
    world.admin(create("work", durable, &["t/+", "t/#"]))??;
    world.admin(create(ROUTED_STREAM, stream(ROUTED_PARTITIONS), &["t/#"]))??;
    world.admin(create(PRODUCED_STREAM, stream(1), &["t/kafka"]))??;

    let (mut worker, mut session) =
        (Subscriber::new("work", "$queue/work"), Subscriber::new("session", "t/+"));
    let (mut routed, mut produced) =
        (Reader::new(ROUTED_STREAM, ROUTED_PARTITIONS as usize), Reader::new(PRODUCED_STREAM, 1));
    let (mut mqtt, mut amqp, mut kafka) =
        (MqttPublisher::default(), AmqpPublisher::default(), KafkaProducer::new());
    let mut live = Subscriber::new("live", "t/mqtt");
    live.qos = trifurca_mqtt::QoS::AtMostOnce;
    let wire = world.connect();
    session.greet(world.wire(wire));
    while !session.is_subscribed {
        world.step()?;
        session.listen(world.wire(wire), &mut history)?;
    }

    for _ in 0..CRASHES {
        (worker.is_hoarding, session.is_hoarding) = (rng.bool(), rng.bool());
        let clients: Vec<&mut dyn Client> = vec![
            &mut worker,
            &mut session,
            &mut routed,
            &mut produced,
            &mut live,
            &mut mqtt,
            &mut amqp,
            &mut kafka,
        ];
        let mut crowd = Crowd::connect(&mut world, &mut history, clients);
        for _ in 0..rng.usize(200..2000) {
            match rng.u16(..400) {
                0 => crowd.redial(&mut world, rng.usize(..5)),
                1 | 2 => _ = world.ask(churn(&mut rng)),
                _ => crowd.step(&mut world, &mut rng)?,
            }
        }
        if rng.u8(..5) == 0 {
            world.stop()?;
            crowd.listen(&mut world)?;
        }
        let now = world.now;
        world = World::start(world.end(rng.u8(..4) > 0), rng.u16(1..=3), now, rng.fork())?;
    }

    let mut kept = Subscriber::new("kept", "$queue/kept");
    (worker.is_hoarding, session.is_hoarding) = (false, false);
    let everyone = [Publisher::Mqtt, Publisher::Amqp, Publisher::Kafka];
    let mut crowd = Crowd::connect(
        &mut world,
        &mut history,
        vec![&mut kept, &mut worker, &mut session, &mut routed, &mut produced],
    );
    // Two queues tell when they are empty. The rest must catch up within a generous bound.
    for _ in 0..200 {
        (0..300).try_for_each(|_| crowd.step(&mut world, &mut rng))?;
        let is_caught_up = ["session", ROUTED_STREAM]
            .iter()
            .all(|it| crowd.history.check(it, &everyone, &everyone).is_ok());
        let is_caught_up =
            is_caught_up && crowd.history.check(PRODUCED_STREAM, &[Publisher::Kafka], &[]).is_ok();
        if is_caught_up && is_drained(&mut world, "kept")? && is_drained(&mut world, "work")? {
            break;
        }
    }
    // The history has what any reader saw in any run, so the streams are read to their end now.
    for reader in [&mut routed, &mut produced] {
        let wire = world.connect();
        reader.greet(world.wire(wire));
        while !reader.is_at_end {
            reader.act(world.wire(wire), &mut history, &mut rng);
            world.pass_time(1);
            world.step()?;
            reader.listen(world.wire(wire), &mut history)?;
        }
        reader.check_nothing_vanished(&history)?;
    }

    // A retried batch is in its own stream once, but is published onward again.
    history.check("kept", kept_from, &[Publisher::Kafka])?;
    history.check(ROUTED_STREAM, &everyone, &[Publisher::Kafka])?;
    history.check(PRODUCED_STREAM, &[Publisher::Kafka], &[])?;
    history.check("work", &everyone, &everyone)?;
    history.check("session", &everyone, &everyone)?;
    history.check_order("live", &[Publisher::Mqtt], &[])?;
    check_space_comes_back(&mut world)?;
    Ok(history)
}

/// With every destination deleted or drained, little more than each journal's last segment stays.
fn check_space_comes_back(world: &mut World) -> Outcome {
    for (kind, name) in [
        (Kind::Stream, ROUTED_STREAM),
        (Kind::Stream, PRODUCED_STREAM),
        (Kind::Stream, "churn"),
        (Kind::Queue, "churn"),
    ] {
        // The churn may have deleted its own already.
        let _ = world.admin(Request::Delete {
            kind,
            name: name.into(),
            if_unused: false,
            if_empty: false,
        })?;
    }
    let bound_bytes = 12 * SIZES.segment_bytes as usize;
    for _ in 0..20_000 {
        if world.disk.used_bytes() <= bound_bytes {
            return Ok(());
        }
        world.pass_time(2);
        world.step()?;
    }
    Err(format!("{} bytes are still in use", world.disk.used_bytes()).into())
}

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
        for publisher in [Publisher::Mqtt, Publisher::Amqp, Publisher::Kafka] {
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
