//! One seed's story: traffic, crashes, and the audit at the end.

use trifurca_model::{Kind, QueueSettings, Reply, Request, Settings, Stats, StreamSettings};
use trifurca_mqtt::QoS;
use trifurca_storage::sim::SimDisk;

use crate::consumers::{Reader, Subscriber};
use crate::crowd::{Client, Crowd};
use crate::history::{History, PUBLISHERS, Publisher};
use crate::publishers::{AmqpPublisher, KafkaProducer, MqttPublisher, PRODUCED_STREAM};
use crate::stage::{create, delete};
use crate::world::{SIZES, World};
use crate::{Outcome, START};

const ROUTED_STREAM: &str = "log";
const ROUTED_PARTITIONS: u32 = 3;
const CRASHES: usize = 5;

struct Scenario {
    rng: fastrand::Rng,
    history: History,
    /// Whose messages go to the queue that is read only at the end.
    kept_from: &'static [Publisher],
    worker: Subscriber,
    session: Subscriber,
    live: Subscriber,
    routed: Reader,
    produced: Reader,
    mqtt: MqttPublisher,
    amqp: AmqpPublisher,
    kafka: KafkaProducer,
}

pub fn run(seed: u64, disk: SimDisk) -> Outcome<History> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut world = World::start(disk, (2, SIZES), START, rng.fork())?;
    let mut scenario = Scenario::set_up(&mut world, rng)?;
    for _ in 0..CRASHES {
        scenario.traffic(&mut world)?;
        let (now, rng) = (world.now, &mut scenario.rng);
        world = World::start(world.end(rng.u8(..4) > 0), (rng.u16(1..=3), SIZES), now, rng.fork())?;
    }
    scenario.drain(&mut world)?;
    scenario.audit()?;
    check_space_comes_back(&mut world)?;
    Ok(scenario.history)
}

impl Scenario {
    fn set_up(world: &mut World, mut rng: fastrand::Rng) -> Outcome<Self> {
        // A backlog keeps its lane from being reclaimed, so it comes in two sizes.
        let (kept_filter, kept_from): (_, &[_]) =
            if rng.bool() { ("t/#", &PUBLISHERS) } else { ("t/amqp", &[Publisher::Amqp]) };
        world.admin(create("kept", QueueSettings::default(), &[kept_filter]))??;
        world.admin(create("work", QueueSettings::default(), &["t/+", "t/#"]))??;
        world.admin(create(ROUTED_STREAM, stream(ROUTED_PARTITIONS), &["t/#"]))??;
        world.admin(create(PRODUCED_STREAM, stream(1), &["t/kafka"]))??;

        let (mut session, mut history) =
            (Subscriber::new("session", "t/+", QoS::AtLeastOnce), History::default());
        session.subscribe(world, &mut history)?;
        Ok(Self {
            rng,
            history,
            kept_from,
            worker: Subscriber::new("work", "$queue/work", QoS::AtLeastOnce),
            session,
            live: Subscriber::new("live", "t/mqtt", QoS::AtMostOnce),
            routed: Reader::new(ROUTED_STREAM, ROUTED_PARTITIONS as usize),
            produced: Reader::new(PRODUCED_STREAM, 1),
            mqtt: MqttPublisher::default(),
            amqp: AmqpPublisher::default(),
            kafka: KafkaProducer::new(),
        })
    }

    /// Runs everybody for a while, and sometimes stops the broker in good order after.
    fn traffic(&mut self, world: &mut World) -> Outcome {
        let rng = &mut self.rng;
        (self.worker.is_hoarding, self.session.is_hoarding) = (rng.bool(), rng.bool());
        let mut clients: Vec<&mut dyn Client> =
            vec![&mut self.worker, &mut self.session, &mut self.live];
        clients.extend([&mut self.routed as &mut dyn Client, &mut self.produced]);
        let consumers = clients.len();
        clients.extend([&mut self.mqtt as &mut dyn Client, &mut self.amqp, &mut self.kafka]);

        let mut crowd = Crowd::connect(world, &mut self.history, clients);
        for _ in 0..rng.usize(200..2000) {
            match rng.u16(..400) {
                0 => crowd.redial(world, rng.usize(..consumers)),
                1 | 2 => _ = world.ask(churn(rng)),
                _ => crowd.step(world, rng)?,
            }
        }
        if rng.u8(..5) == 0 {
            world.stop()?;
            crowd.listen(world)?;
        }
        Ok(())
    }

    /// Takes everything out of the queues and the session, and reads the streams to their ends.
    fn drain(&mut self, world: &mut World) -> Outcome {
        let mut kept = Subscriber::new("kept", "$queue/kept", QoS::AtLeastOnce);
        (self.worker.is_hoarding, self.session.is_hoarding) = (false, false);
        let mut crowd = Crowd::connect(
            world,
            &mut self.history,
            vec![&mut kept, &mut self.worker, &mut self.session],
        );
        // A session cannot be asked whether it is empty, so it gets a generous bound.
        for _ in 0..200 {
            (0..300).try_for_each(|_| crowd.step(world, &mut self.rng))?;
            let has_all = crowd.history.check("session", &PUBLISHERS, &PUBLISHERS).is_ok();
            if has_all && is_drained(world, "kept")? && is_drained(world, "work")? {
                break;
            }
        }
        self.routed.read_to_end(world, &mut self.history, &mut self.rng)?;
        self.produced.read_to_end(world, &mut self.history, &mut self.rng)
    }

    fn audit(&self) -> Result<(), String> {
        self.history.check(PRODUCED_STREAM, &[Publisher::Kafka], &[])?;
        self.history.check(ROUTED_STREAM, &PUBLISHERS, &[])?;
        self.history.check("kept", self.kept_from, &[])?;
        // These two have had consumers that left without acknowledging.
        self.history.check("work", &PUBLISHERS, &PUBLISHERS)?;
        self.history.check("session", &PUBLISHERS, &PUBLISHERS)?;
        self.history.check_order("live", &[Publisher::Mqtt], &[]).map(drop)
    }
}

fn stream(partitions: u32) -> Settings {
    StreamSettings { partitions, ..Default::default() }.into()
}

/// Creates or deletes a destination that nobody checks, so that others share lanes with those.
fn churn(rng: &mut fastrand::Rng) -> Request {
    let queue = Settings::from(QueueSettings { durable: rng.bool(), ..Default::default() });
    let settings = if rng.bool() { queue } else { stream(2) };
    match rng.u8(..5) {
        0 | 1 => create("churn", settings, &["t/+"]),
        2 => Request::Purge { queue: "churn".into() },
        _ => delete(settings.kind(), "churn"),
    }
}

fn is_drained(world: &mut World, queue: &str) -> Outcome<bool> {
    let Reply::Destination(found) = world.admin(Request::Show(Kind::Queue, queue.into()))?? else {
        unreachable!()
    };
    Ok(matches!(found.stats, Stats::Queue(stats) if stats.ready + stats.unacked == 0))
}

/// The queues are drained, and the rest is deleted.
fn check_space_comes_back(world: &mut World) -> Outcome {
    for (kind, name) in [
        (Kind::Stream, ROUTED_STREAM),
        (Kind::Stream, PRODUCED_STREAM),
        (Kind::Stream, "churn"),
        (Kind::Queue, "churn"),
    ] {
        // The churn may have deleted its own already.
        let _ = world.admin(delete(kind, name))?;
    }
    world.check_space_comes_back()
}
