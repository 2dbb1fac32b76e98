//! An idempotent producer's records reach every destination exactly once, or it is told otherwise.

use std::collections::BTreeSet;

use trifurca_model::{Overflow, QueueSettings, Reply, Request, StreamSettings};

use crate::Outcome;
use crate::history::identify;
use crate::producer::Producer;
use crate::stage::{Coverage, Stage, Story};

/// The last fills up, and is given more room now and then.
const QUEUES: [&str; 3] = ["first", "second", "narrow"];

pub struct Onward {
    producer: Producer,
    room: u64,
    redials: usize,
}

fn narrow(room: u64) -> QueueSettings {
    QueueSettings {
        max_length: Some(room),
        overflow: Overflow::RejectPublish,
        ..Default::default()
    }
}

impl Story for Onward {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        // The source keeps next to nothing, so what is published again cannot come from there.
        let source = StreamSettings { retention_bytes: Some(1), ..Default::default() };
        stage.create("source", source, &[])?;
        stage.create("first", QueueSettings::default(), &["source"])?;
        stage.create("second", QueueSettings::default(), &["source"])?;
        stage.create("narrow", narrow(0), &["source"])?;
        stage.create_stream("mirror", "source")?;
        Ok(Self { producer: Producer::new("source"), room: 0, redials: 0 })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.producer.connect(stage);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..600) {
            0..3 => {
                self.redials += 1;
                self.producer.reconnect(stage);
            }
            3..6 => {
                self.room += stage.rng.u64(..30);
                stage.world.ask(Request::Configure("narrow".into(), narrow(self.room).into()));
            }
            6..50 => self.producer.offer(stage, |it| (it.rng.u16(..), false)),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        self.producer.listen(stage)
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.producer.finish(stage)?;
        let all: Vec<_> = (0..self.producer.sent.len() as u32).collect();
        let mut mirrored = stage.read_stream("mirror")?;
        mirrored.sort_unstable();
        ensure!(mirrored == all, "the other stream has {mirrored:?}");

        let [first, second, narrow] = QUEUES.map(|queue| drain(stage, queue));
        ensure!(first? == all && second? == all, "a queue lacks a record, or has one twice");
        let narrow = narrow?;
        ensure!(narrow.is_sorted_by(|a, b| a < b), "the narrow queue has {narrow:?}");
        let acknowledged: BTreeSet<_> = all
            .into_iter()
            .filter(|&number| self.producer.sent[number as usize].is_acknowledged)
            .collect();
        let lost = acknowledged.iter().find(|number| narrow.binary_search(number).is_err());
        ensure!(lost.is_none(), "{lost:?} was acknowledged, though a queue refused it");
        Ok([
            ("acknowledged", acknowledged.len()),
            ("refused", self.producer.refusals),
            ("redialled", self.redials),
        ]
        .into())
    }
}

/// Empties a queue, and returns the numbers of what it had.
fn drain(stage: &mut Stage, queue: &str) -> Outcome<Vec<u32>> {
    let mut numbers = Vec::new();
    loop {
        let peek = Request::Peek { queue: queue.into(), skip: numbers.len() as u64, count: 1000 };
        let Reply::Peeked(peeked) = stage.world.admin(peek)?? else { unreachable!() };
        if peeked.is_empty() {
            stage.world.admin(Request::Purge { queue: queue.into() })??;
            return Ok(numbers);
        }
        numbers.extend(peeked.iter().map(|it| identify(it.message.view().body()).1));
    }
}
