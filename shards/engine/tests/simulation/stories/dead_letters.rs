//! Every message is consumed or dead-lettered, once, whichever way it dies.

use std::collections::BTreeMap;

use trifurca_model::Settlement::{Ack, Reject, Requeue};
use trifurca_model::{ExchangeSettings, ExchangeType, Overflow, QueueSettings};

use crate::Outcome;
use crate::amqp::{Arrival, Delivery, Letter, Sender, Worker};
use crate::stage::{Coverage, Stage, Story};

const SOURCES: [&str; 6] = ["plain", "expiring", "relaying", "short", "refusing", "limited"];
const TTL_MS: u64 = 60;
const DELIVERY_LIMIT: u32 = 1;

#[derive(Default)]
pub struct DeadLetters {
    sender: Sender,
    worker: Worker,
    /// The sources that have a consumer for now.
    worked: Vec<&'static str>,
    /// It reads a copy of each dead letter as it comes.
    watcher: Worker,
}

impl Story for DeadLetters {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let plain =
            || QueueSettings { dead_letter_exchange: Some("dead".into()), ..Default::default() };
        let expiring = || QueueSettings { message_ttl_ms: Some(TTL_MS), ..plain() };
        let short = || QueueSettings { max_length: Some(5), ..plain() };
        let (dead_letter_exchange, dead_letter_key) = (Some("".into()), Some("expiring".into()));
        let settings = [
            plain(),
            expiring(),
            QueueSettings { dead_letter_exchange, dead_letter_key, ..expiring() },
            short(),
            QueueSettings { overflow: Overflow::RejectPublishDlx, ..short() },
            QueueSettings { delivery_limit: Some(DELIVERY_LIMIT), ..plain() },
        ];
        for (name, settings) in SOURCES.into_iter().zip(settings) {
            stage.create(name, settings, &[])?;
        }
        stage.create_exchange("dead", ExchangeSettings::new(ExchangeType::Fanout))?;
        for queue in ["kept", "watched"] {
            stage.create(queue, QueueSettings::default(), &[])?;
            stage.bind(queue, "dead", "")?;
        }
        stage.create_stream("logged", "$exchange/dead/#")?;
        Ok(Self::default())
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.worked = SOURCES.into_iter().filter(|_| stage.rng.bool()).collect();
        self.sender.connect(&mut stage.world);
        self.worker.connect(stage, &self.worked);
        self.watcher.connect(stage, &["watched"]);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..300) {
            0 => self.worker.reconnect(stage, &self.worked),
            1..80 => {
                let (key, expiry_ms) = (stage.pick(&SOURCES), stage.one_in(8).then_some(TTL_MS));
                self.sender.offer(&stage.world, Letter { key, expiry_ms, ..Letter::default() });
            }
            80..160 => self.worker.act(stage, &[Ack, Reject, Requeue, Requeue]),
            160..240 => self.watcher.act(stage, &[Ack]),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.listen(&mut stage.world)?;
        self.worker.listen(stage)?.iter().try_for_each(|it| self.check_alive(&it.delivery))?;
        self.watcher.listen(stage)?.iter().try_for_each(|it| self.check_dead(it))
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        let left = self.worker.drain(stage, &SOURCES)?;
        left.iter().try_for_each(|it| self.check_alive(&it.delivery))?;
        self.watcher.drain(stage, &["watched"])?.iter().try_for_each(|it| self.check_dead(it))?;
        // A worker fails if it gets a message twice on one connection.
        let kept = Worker::default().drain(stage, &["kept"])?;
        let dead: BTreeMap<_, _> =
            kept.iter().map(|it| (it.delivery.number(), &it.delivery)).collect();
        ensure!(dead.len() == kept.len(), "a message has died twice over");

        for (number, sent) in self.sender.all() {
            let (is_dead, settlement) =
                (dead.contains_key(&number), self.worker.settlement(number));
            ensure!(is_dead == self.watcher.has_seen(number), "{number} is dead in one queue only");
            ensure!(!is_dead || !self.worker.has_finished(number), "{number} is acked, and dead");
            let is_found = is_dead || settlement == Some(Ack);
            ensure!(is_found || !sent.is_confirmed, "{number} is lost: {sent:?}, {settlement:?}");
            ensure!(!sent.is_refused || !self.worker.has_seen(number), "{number} was refused");
        }
        let mut logged = stage.read_stream("logged")?;
        logged.sort_unstable();
        ensure!(logged.iter().eq(dead.keys()), "the stream has {logged:?}, not {:?}", dead.keys());

        let count = |is_counted: &dyn Fn(&Delivery) -> bool| {
            dead.values().filter(|it| is_counted(it)).count()
        };
        let mut coverage = Coverage::from([
            ("refused", count(&|it| self.sender.get(it.number()).is_refused)),
            ("relayed", count(&|it| it.deaths.len() > 1)),
        ]);
        for reason in ["rejected", "expired", "maxlen", "delivery_limit"] {
            coverage.insert(reason, count(&|it| it.deaths[0].reason == reason));
        }
        Ok(coverage)
    }
}

impl DeadLetters {
    fn check_alive(&self, delivery: &Delivery) -> Outcome {
        ensure!(!self.watcher.has_seen(delivery.number()), "{delivery:?} is dead already");
        let is_over = delivery.queue == "limited" && delivery.count > DELIVERY_LIMIT;
        ensure!(!is_over, "{delivery:?} is over its limit");
        Ok(())
    }

    /// It must have died once in each queue on its way, and of something that could kill it.
    fn check_dead(&self, Arrival { delivery, at_ms, .. }: &Arrival) -> Outcome {
        let sent = self.sender.get(delivery.number());
        let path: Vec<_> = delivery.deaths.iter().rev().map(|it| (&*it.queue, it.count)).collect();
        let expected: &[_] = match sent.letter.key {
            "relaying" => &[("relaying", 1), ("expiring", 1)],
            source => &[(source, 1)],
        };
        ensure!(path == expected, "{delivery:?} was sent as {sent:?}");
        let death = &delivery.deaths[0];
        let is_possible = match &*death.reason {
            "rejected" => self.worker.settlement(delivery.number()) == Some(Reject),
            "expired" => {
                let waits = delivery.deaths.iter().filter(|it| it.reason == "expired").count();
                (death.queue == "expiring" || sent.letter.expiry_ms.is_some())
                    && *at_ms >= sent.at_ms + waits as u64 * TTL_MS
            }
            "maxlen" => death.queue == "short" || (death.queue == "refusing" && !sent.is_confirmed),
            "delivery_limit" => death.queue == "limited",
            _ => false,
        };
        ensure!(is_possible, "{delivery:?} at {at_ms} has no such cause: {sent:?}");
        Ok(())
    }
}
