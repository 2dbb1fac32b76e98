//! A queue is replayed to under traffic on all three protocols.
//!
//! The queue or the source is created late, or neither. So there are messages that only the source
//! has, that only the queue has, and that both have; each must come once, in its publisher's order.
//! A replay sorts these by their times, so if the clock is set back before its end, it must only
//! lose none.

use std::collections::{BTreeSet, VecDeque};

use trifurca_engine::Upkeep;
use trifurca_model::Settlement::Ack;
use trifurca_model::{
    QueueSettings, REPLAY_LOG, Refusal, RefusalKind, ReplayLogSettings, ReplayStart, ReplayState,
    Reply, Request, Settings, StreamSettings,
};

use crate::amqp::{Arrival, Worker};
use crate::crowd::Client;
use crate::history::{History, Id, PUBLISHERS, Publisher};
use crate::publishers::{AmqpPublisher, KafkaProducer, MqttPublisher, PRODUCED_STREAM};
use crate::stage::{Coverage, Stage, Story, create, stream};
use crate::{Outcome, START};

const QUEUE: &str = "replayed";
const STREAM: &str = "source";

pub struct Replay {
    history: History,
    /// Each with its wire.
    publishers: Vec<(Box<dyn Client>, usize)>,
    /// Whose messages the queue's filters match.
    wanted: &'static [Publisher],
    /// For a failure to tell.
    plot: String,
    /// What is still to be asked for. The replay comes last, and consuming after that.
    agenda: VecDeque<Request>,
    /// Of the first of those.
    ticket: Option<u64>,
    worker: Worker,
    /// In the order of their first deliveries.
    seen: Vec<Id>,
    known: BTreeSet<Id>,
    /// How often a replay has gone on after a restart.
    resumed: usize,
    /// It has ended before this run, so the clock no longer matters.
    is_over: bool,
}

impl Story for Replay {
    const CLIMAX: Option<Upkeep> = Some(Upkeep::Replaying);

    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let produced = StreamSettings::default();
        stage.create(PRODUCED_STREAM, produced, &[])?;
        let wanted = &PUBLISHERS[..stage.pick(&[2, 3])];
        let filters = &["t/mqtt", "t/amqp", "t/kafka"][..wanted.len()];
        let log = Settings::ReplayLog(ReplayLogSettings { max_bytes: 1 << 30 });
        let (source, stream) = match stage.one_in(3) {
            true => (create(STREAM, stream(), &["t/#"]), Some(STREAM.into())),
            false => (create(REPLAY_LOG, log, &[]), None),
        };
        let queue = create(QUEUE, QueueSettings::default(), filters);
        let mut agenda = VecDeque::from([source, queue.clone()]);
        if stage.rng.bool() {
            agenda.swap(0, 1);
        }
        for request in agenda.drain(..stage.pick(&[1, 1, 2])) {
            stage.world.admin(request)??;
        }
        let late = agenda.front().map(|it| if *it == queue { "the queue" } else { "the source" });
        // Nothing is older than the start, so both name the same messages.
        let from = if stage.rng.bool() {
            ReplayStart::Beginning
        } else {
            ReplayStart::Time(START.wall_ms / 2)
        };
        let plot = format!("from {from:?} of {stream:?}, with {late:?} created late");
        agenda.push_back(Request::Replay(trifurca_model::Replay {
            queue: QUEUE.into(),
            stream,
            from,
        }));
        Ok(Self {
            history: History::default(),
            publishers: vec![
                (Box::new(MqttPublisher::default()), 0),
                (Box::new(AmqpPublisher::default()), 0),
                (Box::new(KafkaProducer::new()), 0),
            ],
            wanted,
            plot,
            agenda,
            ticket: None,
            worker: Worker::default(),
            seen: Vec::new(),
            known: BTreeSet::new(),
            resumed: 0,
            is_over: false,
        })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        for (publisher, wire) in &mut self.publishers {
            *wire = stage.world.connect();
            publisher.greet(stage.world.wire(*wire));
        }
        self.ticket = None;
        if self.agenda.is_empty() {
            self.is_over = stage.stats(QUEUE)?.replay.is_none();
            self.resumed += usize::from(!self.is_over);
            self.attach(stage);
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..1000) {
            0 if self.ticket.is_none() => {
                self.ticket = self.agenda.front().map(|request| stage.world.ask(request.clone()));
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
            self.advance(stage, answer)?;
        }
        self.worker.takes_repeats |= !self.is_over && stage.world.was_clock_set_back();
        let arrivals = self.worker.listen(stage)?;
        self.note(arrivals);
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        while let Some(request) = self.agenda.front() {
            stage.settle()?;
            stage.world.admin(request.clone())??;
            self.agenda.pop_front();
        }
        let arrivals = self.worker.drain(stage, &[QUEUE])?;
        self.note(arrivals);
        let progress = stage.stats(QUEUE)?.replay;
        ensure!(progress.iter().all(|it| it.state == ReplayState::Done), "{progress:?}");

        if self.worker.takes_repeats {
            self.seen.sort_unstable();
        }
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
                ensure!(next == id, "{next:?} has come in place of {id:?}, {}", self.plot);
            }
        }
        Ok(Coverage::from([("delivered", self.seen.len()), ("resumed", self.resumed)]))
    }
}

impl Replay {
    /// A replay is refused while the broker stops, or while one runs whose answer was cut off. It
    /// is asked for again, which must change nothing even if that one has ended meanwhile.
    fn advance(&mut self, stage: &mut Stage, answer: Result<Reply, Refusal>) -> Outcome {
        if !answer.as_ref().is_err_and(|it| it.kind == RefusalKind::Precondition) {
            answer?;
            self.agenda.pop_front();
        }
        if self.agenda.is_empty() {
            self.attach(stage);
        }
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
