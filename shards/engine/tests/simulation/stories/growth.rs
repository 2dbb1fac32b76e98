//! A routed message lands in exactly one partition, also while partitions are being added.

use std::sync::Arc;

use trifurca_model::{Kind, QueueSettings, Request, Stats, StreamSettings};

use crate::Outcome;
use crate::amqp::{Letter, Sender};
use crate::stage::{Coverage, Stage, Story};

const KEYS: [&str; 6] = ["t.a", "t.b", "t.c", "t.d", "t.e", "t.f"];

#[derive(Default)]
pub struct Growth {
    sender: Sender,
    asked: u32,
    answered: u32,
    /// The changes that wait for their answer, by ticket.
    changes: Vec<(u64, u32)>,
}

impl Story for Growth {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        stage.create("growing", StreamSettings::default(), &["t/+"])?;
        // It takes each message to a shard that may have been picked for none.
        let queue = QueueSettings { max_length: Some(1), ..Default::default() };
        stage.create("bystander", queue, &["t/+"])?;
        Ok(Self { asked: 1, ..Self::default() })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.changes.clear();
        self.sender.connect(&mut stage.world);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        if stage.one_in(150) {
            self.asked += 1;
            let to = Arc::new(StreamSettings { partitions: self.asked, ..Default::default() });
            let change = Request::AlterStream { name: "growing".into(), from: Arc::default(), to };
            self.changes.push((stage.world.ask(change), self.asked));
        } else if stage.one_in(3) {
            let letter =
                Letter { exchange: "amq.topic", key: stage.pick(&KEYS), ..Letter::default() };
            self.sender.offer(&stage.world, letter);
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for &(ticket, partitions) in &self.changes {
            // One that another has overtaken is refused.
            if let Some(Ok(_)) = stage.world.take_answer(ticket) {
                self.answered = self.answered.max(partitions);
            }
        }
        self.sender.listen(&mut stage.world)
    }

    fn audit(self, stage: &mut Stage) -> Outcome<Coverage> {
        let Stats::Stream(partitions) = &stage.list(Kind::Stream)?[0].stats else { unreachable!() };
        ensure!(partitions.len() >= self.answered as usize, "added partitions are lost");
        let used = partitions.iter().filter(|it| it.bytes > 0).count();
        let mut numbers = stage.read_stream("growing")?;
        numbers.sort_unstable();
        ensure!(numbers.is_sorted_by(|a, b| a < b), "a message is there twice");
        let lost = self.sender.confirmed().find(|number| numbers.binary_search(number).is_err());
        ensure!(lost.is_none(), "{lost:?} is lost");
        Ok([("added partitions in use", used.saturating_sub(1))].into())
    }
}
