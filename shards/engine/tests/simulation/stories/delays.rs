//! Delayed messages and retries are never early and never lost, and counts do not go back.

use trifurca_model::QueueSettings;
use trifurca_model::Settlement::{Ack, Requeue};

use crate::Outcome;
use crate::amqp::{Arrival, Letter, Sender, Worker};
use crate::stage::{Coverage, Stage, Story};

/// Only the first makes a returned message wait.
const QUEUES: [&str; 2] = ["retrying", "prompt"];
const RETRY_WAITS_MS: [u64; 4] = [100, 200, 400, 500];

#[derive(Default)]
pub struct Delays {
    sender: Sender,
    /// It is the one that checks the delivery counts.
    worker: Worker,
    started_ms: u64,
    coverage: Coverage,
}

impl Story for Delays {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let [retry_delay_ms, .., retry_max_delay_ms] = RETRY_WAITS_MS.map(Some);
        let max_priority = stage.pick(&[0, 3]);
        let prompt = QueueSettings { max_priority, ..Default::default() };
        let retrying = QueueSettings { retry_delay_ms, retry_max_delay_ms, ..prompt.clone() };
        stage.create("retrying", retrying, &[])?;
        stage.create("prompt", prompt, &[])?;
        Ok(Self::default())
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.started_ms = stage.world.client_ms();
        self.sender.connect(&mut stage.world);
        self.worker.connect(stage, &QUEUES);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..400) {
            0 => self.worker.reconnect(stage, &QUEUES),
            1..60 => {
                // The longest outlast the run, while the lane is reclaimed around them.
                let longest_ms = stage.pick(&[50, 500, 500, 10_000]);
                let delay_ms = stage.rng.bool().then(|| stage.rng.u64(..longest_ms));
                let (key, priority) = (stage.pick(&QUEUES), Some(stage.rng.u8(..4)));
                self.sender
                    .offer(&stage.world, Letter { key, priority, delay_ms, ..Letter::default() });
            }
            60..250 => self.worker.act(stage, &[Ack, Requeue, Requeue]),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.listen(&mut stage.world)?;
        self.worker.listen(stage)?.iter().try_for_each(|it| self.check_on_time(it))
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.started_ms = stage.world.client_ms();
        self.worker.drain(stage, &QUEUES)?.iter().try_for_each(|it| self.check_on_time(it))?;
        let lost = self.sender.confirmed().find(|&it| self.worker.settlement(it) != Some(Ack));
        ensure!(lost.is_none(), "{lost:?} is lost");
        Ok(self.coverage)
    }
}

impl Delays {
    fn check_on_time(&mut self, Arrival { delivery, at_ms, returned }: &Arrival) -> Outcome {
        let sent = self.sender.get(delivery.number());
        let due_ms = sent.at_ms + sent.letter.delay_ms.unwrap_or(0);
        ensure!(*at_ms >= due_ms, "{delivery:?} at {at_ms} is early: {sent:?}");

        let retry = returned.filter(|_| delivery.queue == "retrying").map(|verdict| {
            let wait_ms = RETRY_WAITS_MS[(verdict.count as usize).min(RETRY_WAITS_MS.len() - 1)];
            verdict.at_ms..verdict.at_ms + wait_ms
        });
        let is_early = retry.as_ref().is_some_and(|wait| *at_ms < wait.end);
        ensure!(!is_early, "{delivery:?} at {at_ms} is early after {returned:?}");

        for (what, happened) in [
            ("delayed over a restart", (sent.at_ms + 1..due_ms).contains(&self.started_ms)),
            ("retried over a restart", retry.is_some_and(|wait| wait.contains(&self.started_ms))),
            ("counted over a restart", returned.is_some_and(|it| it.at_ms < self.started_ms)),
        ] {
            *self.coverage.entry(what).or_default() += usize::from(happened);
        }
        Ok(())
    }
}
