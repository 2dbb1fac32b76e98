//! Messages go round between their queues and a dead-letter queue, and stay one each.

use std::collections::BTreeMap;

use trifurca_model::Settlement::{Reject, Requeue};
use trifurca_model::{QueueSettings, Redriven, Reply, Request, exchange};

use crate::Outcome;
use crate::amqp::{Delivery, Letter, Sender, Worker};
use crate::stage::{Coverage, Stage, Story};

/// Each is bound to its own name as a topic.
const SOURCES: [&str; 2] = ["first", "second"];

#[derive(Default)]
pub struct Redrive {
    sender: Sender,
    worker: Worker,
    /// The redrives that are not answered. Two may overlap.
    tickets: Vec<u64>,
    moved: u64,
}

impl Story for Redrive {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        for source in SOURCES {
            let (dead_letter_exchange, dead_letter_key) = (Some("".into()), Some("dead".into()));
            let settings =
                QueueSettings { dead_letter_exchange, dead_letter_key, ..Default::default() };
            stage.create(source, settings, &[source])?;
        }
        stage.create("dead", QueueSettings::default(), &[])?;
        stage.create("parked", QueueSettings::default(), &[])?;
        Ok(Self::default())
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.connect(&mut stage.world);
        self.worker.connect(stage, &SOURCES);
        self.tickets.clear();
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u8(..100) {
            0 | 1 if self.tickets.len() < 2 => {
                let to = stage.one_in(5).then(|| "parked".into());
                let count = (to.is_some() || stage.rng.bool()).then(|| stage.rng.u64(1..10));
                self.tickets.push(stage.world.ask(Request::Redrive {
                    queue: "dead".into(),
                    to,
                    count,
                }));
            }
            2..6 => {
                let (exchange, key) = (exchange::TOPICS, stage.pick(&SOURCES));
                self.sender.offer(&stage.world, Letter { exchange, key, ..Letter::default() });
            }
            6..50 => self.worker.act(stage, &[Reject, Reject, Requeue]),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.listen(&mut stage.world)?;
        for ticket in std::mem::take(&mut self.tickets) {
            match stage.world.take_answer(ticket) {
                Some(Ok(Reply::Redriven(Redriven { moved, kept: 0 }))) => self.moved += moved,
                Some(other) => return Err(format!("a redrive was answered with {other:?}").into()),
                None => self.tickets.push(ticket),
            }
        }
        self.worker.listen(stage)?.iter().try_for_each(|it| self.check_home(&it.delivery))
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        stage.settle()?;
        let waiting = stage.stats("dead")?.ready;
        let reply = stage.world.admin(Request::Redrive {
            queue: "dead".into(),
            to: None,
            count: None,
        })??;
        let expected = Reply::Redriven(Redriven { moved: waiting, kept: 0 });
        ensure!(reply == expected, "a redrive of {waiting} was answered with {reply:?}");
        ensure!(stage.are_empty(&["dead"])?, "a redrive has left messages behind");

        let at_home = self.worker.drain(stage, &SOURCES)?;
        at_home.iter().try_for_each(|it| self.check_home(&it.delivery))?;
        let parked = Worker::default().drain(stage, &["parked"])?;
        let mut found = BTreeMap::new();
        for delivery in at_home.iter().chain(&parked).map(|it| &it.delivery) {
            if let Some(other) = found.insert(delivery.number(), delivery) {
                return Err(format!("there are both {other:?} and {delivery:?}").into());
            }
        }
        let lost = self.sender.confirmed().find(|number| !found.contains_key(number));
        ensure!(lost.is_none(), "{lost:?} is lost");
        Ok(Coverage::from([
            ("moved under traffic", self.moved as usize),
            ("redriven twice", found.values().filter(|it| it.times_died() > 1).count()),
            ("parked", parked.len()),
        ]))
    }
}

impl Redrive {
    fn check_home(&self, delivery: &Delivery) -> Outcome {
        let home = self.sender.get(delivery.number()).letter.key;
        ensure!(delivery.queue == home && delivery.key == home, "{delivery:?} belongs in {home}");
        Ok(())
    }
}
