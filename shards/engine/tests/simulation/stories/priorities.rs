//! A queue hands out by priority and then by arrival, whatever has become of its records.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use trifurca_model::Settlement::{Ack, Requeue};
use trifurca_model::{QueueSettings, Reply, Request};

use crate::Outcome;
use crate::amqp::{Letter, Sender, Worker};
use crate::history::identify;
use crate::stage::{Coverage, Stage, Story};

const QUEUE: &str = "ranked";
const MAX_PRIORITY: u8 = 4;
const PEEKED: u32 = 20;

/// The lowest goes out first.
type Rank = (Reverse<u8>, u32);

#[derive(Default)]
pub struct Priorities {
    sender: Sender,
    worker: Worker,
    /// What the queue is known to have held when the worker connected, and has not sent it yet.
    waiting: BTreeSet<Rank>,
    overtaking: usize,
}

impl Story for Priorities {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        stage.create(
            QUEUE,
            QueueSettings { max_priority: MAX_PRIORITY, ..Default::default() },
            &[],
        )?;
        Ok(Self::default())
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.waiting = self.unsettled();
        self.sender.connect(&mut stage.world);
        self.worker.connect(stage, &[QUEUE]);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u8(..20) {
            0..5 => {
                let priority = (!stage.one_in(5)).then(|| stage.rng.u8(..=MAX_PRIORITY + 1));
                self.sender
                    .offer(&stage.world, Letter { key: QUEUE, priority, ..Letter::default() });
            }
            5 | 6 => self.worker.act(stage, &[Ack, Ack, Ack, Requeue]),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.listen(&mut stage.world)?;
        for arrival in self.worker.listen(stage)? {
            let rank = self.rank(arrival.delivery.number());
            self.waiting.remove(&rank);
            let Some(&next) = self.waiting.first() else { continue };
            ensure!(rank < next, "{rank:?} has come while {next:?} waits");
            self.overtaking += usize::from(rank.1 > next.1);
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        let peek = Request::Peek { queue: QUEUE.into(), skip: 0, count: PEEKED };
        let Reply::Peeked(peeked) = stage.world.admin(peek)?? else { unreachable!() };
        let peeked: Vec<_> = peeked.iter().map(|it| identify(it.message.view().body()).1).collect();

        let expected = self.unsettled();
        let left = self.worker.drain(stage, &[QUEUE])?;
        let ranks: Vec<_> = left.iter().map(|it| self.rank(it.delivery.number())).collect();
        ensure!(ranks.is_sorted(), "the queue's order is {ranks:?}");
        let lost = expected.iter().find(|rank| ranks.binary_search(rank).is_err());
        ensure!(lost.is_none(), "{lost:?} is lost");
        let first = ranks.iter().take(PEEKED as usize).map(|(_, number)| number);
        ensure!(first.eq(&peeked), "a peek has shown {peeked:?} of {ranks:?}");
        Ok(Coverage::from([("overtaking", self.overtaking), ("left to the end", left.len())]))
    }
}

impl Priorities {
    fn rank(&self, number: u32) -> Rank {
        let priority = self.sender.get(number).letter.priority.unwrap_or(0);
        (Reverse(priority.min(MAX_PRIORITY)), number)
    }

    /// What must be in the queue after a start.
    fn unsettled(&self) -> BTreeSet<Rank> {
        let numbers = self.sender.confirmed().filter(|&it| self.worker.settlement(it) != Some(Ack));
        numbers.map(|number| self.rank(number)).collect()
    }
}
