//! Publishers on all three protocols feed queues, streams and a persistent session. Each of these
//! ends up with every acknowledged message in its publisher's order, and no offset ever moves.

use trifurca_engine::Upkeep;
use trifurca_model::{Kind, QueueSettings, Request, Settings, StreamSettings};
use trifurca_mqtt::QoS;

use crate::Outcome;
use crate::consumers::{Reader, Subscriber};
use crate::crowd::Client;
use crate::history::{History, PUBLISHERS, Publisher};
use crate::publishers::{AmqpPublisher, KafkaProducer, MqttPublisher, PRODUCED_STREAM};
use crate::stage::{Coverage, Stage, Story, create, delete};

const ROUTED_STREAM: &str = "log";
const ROUTED_PARTITIONS: u32 = 3;

/// The consumers come first.
const CLIENTS: usize = 8;
const CONSUMERS: usize = 5;

pub struct Mixed {
    history: History,
    /// Whose messages go to the queue that is read only at the end.
    kept_from: &'static [Publisher],
    clients: Clients,
    wires: [usize; CLIENTS],
}

struct Clients {
    worker: Subscriber,
    session: Subscriber,
    live: Subscriber,
    routed: Reader,
    produced: Reader,
    mqtt: MqttPublisher,
    amqp: AmqpPublisher,
    kafka: KafkaProducer,
}

impl Clients {
    fn all(&mut self) -> [&mut dyn Client; CLIENTS] {
        let Self { worker, session, live, routed, produced, mqtt, amqp, kafka } = self;
        [worker, session, live, routed, produced, mqtt, amqp, kafka]
    }
}

impl Story for Mixed {
    const CLIMAX: Option<Upkeep> = Some(Upkeep::Reclaiming);

    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        // A backlog keeps its lane from being reclaimed, so it comes in two sizes.
        let (kept_filter, kept_from): (_, &[_]) =
            if stage.rng.bool() { ("t/#", &PUBLISHERS) } else { ("t/amqp", &[Publisher::Amqp]) };
        stage.create("kept", QueueSettings::default(), &[kept_filter])?;
        stage.create("work", QueueSettings::default(), &["t/+", "t/#"])?;
        stage.create(ROUTED_STREAM, stream(ROUTED_PARTITIONS), &["t/#"])?;
        stage.create(PRODUCED_STREAM, stream(1), &["t/kafka"])?;

        let (mut session, mut history) =
            (Subscriber::new("session", "t/+", QoS::AtLeastOnce), History::default());
        session.subscribe(&mut stage.world, &mut history)?;
        let clients = Clients {
            worker: Subscriber::new("work", "$queue/work", QoS::AtLeastOnce),
            session,
            live: Subscriber::new("live", "t/mqtt", QoS::AtMostOnce),
            routed: Reader::new(ROUTED_STREAM, ROUTED_PARTITIONS as usize),
            produced: Reader::new(PRODUCED_STREAM, 1),
            mqtt: MqttPublisher::default(),
            amqp: AmqpPublisher::default(),
            kafka: KafkaProducer::new(),
        };
        Ok(Self { history, kept_from, clients, wires: [0; CLIENTS] })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.clients.worker.is_hoarding = stage.rng.bool();
        self.clients.session.is_hoarding = stage.rng.bool();
        (0..CLIENTS).for_each(|client| self.dial(stage, client));
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..400) {
            0 => {
                let client = stage.rng.usize(..CONSUMERS);
                stage.world.wire(self.wires[client]).is_hung_up = true;
                self.dial(stage, client);
            }
            1 | 2 => _ = stage.world.ask(churn(&mut stage.rng)),
            _ => {
                let client = stage.rng.usize(..CLIENTS);
                let wire = stage.world.wire(self.wires[client]);
                self.clients.all()[client].act(wire, &mut self.history, &mut stage.rng);
            }
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for (client, wire) in self.clients.all().into_iter().zip(self.wires) {
            client.listen(stage.world.wire(wire), &mut self.history)?;
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.drain(stage)?;
        self.history.check(PRODUCED_STREAM, &[Publisher::Kafka], &[])?;
        self.history.check(ROUTED_STREAM, &PUBLISHERS, &[])?;
        self.history.check("kept", self.kept_from, &[])?;
        // These two have had consumers that left without acknowledging.
        self.history.check("work", &PUBLISHERS, &PUBLISHERS)?;
        self.history.check("session", &PUBLISHERS, &PUBLISHERS)?;
        self.history.check_order("live", &[Publisher::Mqtt], &[])?;
        // The churn may have deleted it already.
        let _ = stage.world.admin(delete(Kind::Queue, "churn"))?;
        Ok(Coverage::from([
            ("acknowledged over MQTT", self.history.acknowledged(Publisher::Mqtt)),
            ("acknowledged over AMQP", self.history.acknowledged(Publisher::Amqp)),
            ("acknowledged over Kafka", self.history.acknowledged(Publisher::Kafka)),
        ]))
    }
}

impl Mixed {
    fn dial(&mut self, stage: &mut Stage, client: usize) {
        self.wires[client] = stage.world.connect();
        self.clients.all()[client].greet(stage.world.wire(self.wires[client]));
    }

    /// Takes everything out of the queues and the session, and reads the streams to their ends.
    fn drain(&mut self, stage: &mut Stage) -> Outcome {
        let Clients { worker, session, routed, produced, .. } = &mut self.clients;
        let mut kept = Subscriber::new("kept", "$queue/kept", QoS::AtLeastOnce);
        (worker.is_hoarding, session.is_hoarding) = (false, false);
        let mut consumers = [&mut kept, worker, session].map(|consumer| {
            let wire = stage.world.connect();
            consumer.greet(stage.world.wire(wire));
            (consumer, wire)
        });
        // A session cannot be asked whether it is empty, so it gets a generous bound.
        for round in 0.. {
            for _ in 0..300 {
                let (consumer, wire) = &mut consumers[stage.rng.usize(..3)];
                consumer.listen(stage.world.wire(*wire), &mut self.history)?;
                consumer.act(stage.world.wire(*wire), &mut self.history, &mut stage.rng);
                stage.world.pass_time(stage.rng.u64(..3));
                stage.world.step()?;
            }
            let acknowledged = self.history.all_acknowledged();
            let owed =
                consumers.iter().find_map(|(it, _)| it.owed.intersection(acknowledged).next());
            let verdict = match owed {
                Some(id) => {
                    Err(format!("{id:?} was delivered, never settled, and has not come again"))
                }
                None => self.history.check("session", &PUBLISHERS, &PUBLISHERS),
            };
            if (stage.are_empty(&["kept", "work"])? && verdict.is_ok()) || round == 200 {
                verdict?;
                break;
            }
        }
        routed.read_to_end(&mut stage.world, &mut self.history, &mut stage.rng)?;
        produced.read_to_end(&mut stage.world, &mut self.history, &mut stage.rng)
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
