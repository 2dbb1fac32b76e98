//! A queue that is created late is replayed to, under traffic on all three protocols.

use std::collections::BTreeSet;

use trifurca_model::Settlement::Ack;
use trifurca_model::{
    QueueSettings, REPLAY_LOG, Refusal, RefusalKind, ReplayLogSettings, ReplayStart, ReplayState,
    Request, Settings, StreamSettings,
};

use crate::Outcome;
use crate::amqp::{Arrival, Worker};
use crate::crowd::Client;
use crate::history::{History, Id, PUBLISHERS, Publisher};
use crate::publishers::{AmqpPublisher, KafkaProducer, MqttPublisher, PRODUCED_STREAM};
use crate::stage::{Coverage, Stage, Story, create};

const QUEUE: &str = "late";
const STREAM: &str = "source";

pub struct Replay {
    history: History,
    /// Each with its wire.
    publishers: Vec<(Box<dyn Client>, usize)>,
    /// The source, if it is not the replay log.
    stream: Option<String>,
    /// Whose messages the queue's filters match.
    wanted: &'static [Publisher],
    step: Step,
    /// Of the request for the next step.
    ticket: Option<u64>,
    worker: Worker,
    /// In the order of their first deliveries.
    seen: Vec<Id>,
    known: BTreeSet<Id>,
    /// What was acknowledged before the queue was asked for, and so can only come by the replay.
    missed: usize,
    cut_off: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// There is no queue yet.
    Missing,
    /// Messages wait in the queue that are in the source too.
    Gathering,
    Replayed,
}

impl Story for Replay {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let produced = StreamSettings { partitions: 1, publish_onward: true };
        stage.create(PRODUCED_STREAM, Settings::Stream(produced), &[])?;
        let stream = stage.one_in(3).then(|| STREAM.to_owned());
        if stream.is_some() {
            stage.create_stream(STREAM, "t/#")?;
        } else {
            let settings = Settings::ReplayLog(ReplayLogSettings { max_bytes: 1 << 30 });
            stage.create(REPLAY_LOG, settings, &[])?;
        }
        Ok(Self {
            history: History::default(),
            publishers: vec![
                (Box::new(MqttPublisher::default()), 0),
                (Box::new(AmqpPublisher::default()), 0),
                (Box::new(KafkaProducer::new()), 0),
            ],
            stream,
            wanted: &PUBLISHERS[..stage.pick(&[2, 3])],
            step: Step::Missing,
            ticket: None,
            worker: Worker::default(),
            seen: Vec::new(),
            known: BTreeSet::new(),
            missed: 0,
            cut_off: 0,
        })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        for (publisher, wire) in &mut self.publishers {
            *wire = stage.world.connect();
            publisher.greet(stage.world.wire(*wire));
        }
        self.ticket = None;
        if self.step == Step::Replayed {
            let progress = stage.stats(QUEUE)?.replay;
            self.cut_off += usize::from(progress.is_some());
            self.attach(stage);
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..1000) {
            0 if self.step != Step::Replayed && self.ticket.is_none() => {
                let request = self.next_request();
                self.ticket = Some(stage.world.ask(request));
            }
            1..400 => {
                let (publisher, wire) = &mut self.publishers[stage.rng.usize(..PUBLISHERS.len())];
                publisher.act(stage.world.wire(*wire), &mut self.history, &mut stage.rng);
            }
            400..700 => self.worker.act(stage, &[Ack]),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for (publisher, wire) in &mut self.publishers {
            publisher.listen(stage.world.wire(*wire), &mut self.history)?;
        }
        if let Some(answer) = self.ticket.and_then(|ticket| stage.world.take_answer(ticket)) {
            self.ticket = None;
            self.advance(answer.map(drop))?;
            if self.step == Step::Replayed {
                self.attach(stage);
            }
        }
        let arrivals = self.worker.listen(stage)?;
        self.note(arrivals);
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        while self.step != Step::Replayed {
            let answer = stage.world.admin(self.next_request())?;
            self.advance(answer.map(drop))?;
        }
        let arrivals = self.worker.drain(stage, &[QUEUE])?;
        self.note(arrivals);
        let progress = stage.stats(QUEUE)?.replay;
        ensure!(progress.iter().all(|it| it.state == ReplayState::Done), "{progress:?}");

        // A message that was never acknowledged may be in the queue and not in the source. It
        // then comes after the replay, out of its order.
        let acknowledged = self.history.all_acknowledged();
        for publisher in PUBLISHERS {
            let of = |id: &&Id| id.0 == publisher;
            let expected =
                acknowledged.iter().filter(of).filter(|_| self.wanted.contains(&publisher));
            let mut seen = self.seen.iter().filter(of).filter(|id| acknowledged.contains(id));
            for id in expected.map(Some).chain([None]) {
                let next = seen.next();
                ensure!(next == id, "{next:?} has come in place of {id:?}");
            }
        }
        Ok(Coverage::from([("replayed", self.missed), ("replays cut off", self.cut_off)]))
    }
}

impl Replay {
    fn next_request(&mut self) -> Request {
        if self.step == Step::Missing {
            self.missed = self.history.acknowledged(Publisher::Mqtt);
            let filters = ["t/mqtt", "t/amqp", "t/kafka"];
            return create(QUEUE, QueueSettings::default(), &filters[..self.wanted.len()]);
        }
        let (queue, stream) = (QUEUE.into(), self.stream.clone());
        Request::Replay(trifurca_model::Replay { queue, stream, from: ReplayStart::Beginning })
    }

    /// A replay whose answer was cut off may be running, and then another is refused.
    fn advance(&mut self, answer: Result<(), Refusal>) -> Outcome {
        self.step = match (self.step, answer) {
            (Step::Missing, Ok(())) => Step::Gathering,
            (Step::Gathering, Err(it)) if it.kind == RefusalKind::Precondition => Step::Replayed,
            (_, answer) => answer.map(|()| Step::Replayed)?,
        };
        Ok(())
    }

    /// Without a consumer, all that is replayed and all that is live meets in the queue.
    fn attach(&mut self, stage: &mut Stage) {
        let queues: &[_] = if stage.one_in(3) { &[] } else { &[QUEUE] };
        self.worker.connect(stage, queues);
    }

    /// The worker has checked that they are no duplicates.
    fn note(&mut self, arrivals: Vec<Arrival>) {
        for arrival in arrivals {
            if self.known.insert(arrival.delivery.id) {
                self.seen.push(arrival.delivery.id);
            }
        }
    }
}
