//! A consumer that settles as it is told, and holds the broker to what it has settled.
//!
//! A settlement gets no answer, so a crash may undo it. On some connections the worker therefore
//! uses transactions: a commit's answer says that the settlements in it are synced.

use std::collections::BTreeMap;

use trifurca_amqp::client::Method;
use trifurca_model::Settlement;

use super::{Channel, Delivery, Heard};
use crate::Outcome;
use crate::history::{Id, Publisher};
use crate::stage::Stage;

const DRAIN_ROUNDS: usize = 10_000;
/// How much time passes whenever a drain has nothing to do.
const DRAIN_WAIT_MS: u64 = 50;

/// A message between two deaths: its id, and how often it has died.
type Life = (Id, u32);

/// How a delivery was settled.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub settlement: Settlement,
    pub at_ms: u64,
    /// The delivery's count.
    pub count: u32,
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub delivery: Delivery,
    pub at_ms: u64,
    /// Its latest return that the broker is bound to know of.
    pub returned: Option<Verdict>,
}

#[derive(Default)]
pub struct Worker {
    /// A message may come to it twice.
    pub takes_repeats: bool,
    connection: Option<Connection>,
    /// How each message's latest delivery was settled, if it was.
    latest: BTreeMap<Id, Option<Verdict>>,
    synced: BTreeMap<Life, Verdict>,
}

struct Connection {
    channel: Channel,
    is_transactional: bool,
    held: Vec<Delivery>,
    /// What it has settled outside transactions.
    told: BTreeMap<Life, Verdict>,
    uncommitted: Vec<(Life, Verdict)>,
    committing: Vec<(Life, Verdict)>,
}

impl Worker {
    pub fn connect(&mut self, stage: &mut Stage, queues: &[&str]) {
        let is_transactional = stage.rng.bool();
        self.dial(stage, queues, is_transactional);
    }

    /// Drops its connection with whatever it holds, and makes another.
    pub fn reconnect(&mut self, stage: &mut Stage, queues: &[&str]) {
        self.connection.iter().for_each(|it| it.channel.hang_up(&mut stage.world));
        self.connect(stage, queues);
    }

    fn dial(&mut self, stage: &mut Stage, queues: &[&str], is_transactional: bool) {
        let mut channel = Channel::dial(&mut stage.world);
        if is_transactional {
            channel.send(Method::TxSelect);
        }
        channel.consume(queues, stage.rng.u16(1..20));
        let (held, told, uncommitted, committing) = Default::default();
        self.connection =
            Some(Connection { channel, is_transactional, held, told, uncommitted, committing });
    }

    /// Settles some of what it holds, in any order, each with one of `choices`.
    pub fn act(&mut self, stage: &mut Stage, choices: &[Settlement]) {
        let (Some(connection), rng) = (&mut self.connection, &mut stage.rng) else { return };
        while !connection.held.is_empty() && rng.u8(..4) > 0 {
            let delivery = connection.held.remove(rng.usize(..connection.held.len()));
            let (settlement, at_ms) =
                (choices[rng.usize(..choices.len())], stage.world.client_ms());
            let verdict = Verdict { settlement, at_ms, count: delivery.count };
            connection.channel.settle(delivery.tag, settlement);
            self.latest.insert(delivery.id, Some(verdict));
            if connection.is_transactional {
                connection.uncommitted.push((life(&delivery), verdict));
            } else {
                connection.told.insert(life(&delivery), verdict);
            }
        }
        if !connection.uncommitted.is_empty() && connection.committing.is_empty() {
            connection.channel.send(Method::TxCommit);
            connection.committing.append(&mut connection.uncommitted);
        }
    }

    /// Returns the new deliveries, if they agree with what has been settled.
    pub fn listen(&mut self, stage: &mut Stage) -> Outcome<Vec<Arrival>> {
        let Some(connection) = &mut self.connection else { return Ok(Vec::new()) };
        let mut arrivals = Vec::new();
        for heard in connection.channel.exchange(&mut stage.world)? {
            let Heard::Delivery(delivery) = heard else {
                self.synced.extend(connection.committing.drain(..));
                continue;
            };
            let life = life(&delivery);
            let returned = connection.told.get(&life).or(self.synced.get(&life)).copied();
            if let Some(verdict) = returned.filter(|_| !self.takes_repeats) {
                let is_due = verdict.settlement == Settlement::Requeue;
                ensure!(is_due && delivery.count > verdict.count, "{delivery:?} after {verdict:?}");
            }
            let is_held = connection.held.iter().any(|held| held.id == delivery.id);
            ensure!(self.takes_repeats || !is_held, "{delivery:?} is being held already");
            self.latest.insert(delivery.id, None);
            connection.held.push(delivery.clone());
            arrivals.push(Arrival { delivery, at_ms: stage.world.client_ms(), returned });
        }
        Ok(arrivals)
    }

    /// Acknowledges everything in `queues` and on its way to them, and returns it in its order.
    pub fn drain(&mut self, stage: &mut Stage, queues: &[&str]) -> Outcome<Vec<Arrival>> {
        self.dial(stage, queues, false);
        let mut arrivals = Vec::new();
        for _ in 0..DRAIN_ROUNDS {
            let before = arrivals.len();
            for _ in 0..100 {
                self.act(stage, &[Settlement::Ack]);
                stage.world.step()?;
                arrivals.extend(self.listen(stage)?);
            }
            if arrivals.len() > before || !stage.world.is_idle() {
                continue;
            }
            if stage.are_empty(queues)? {
                let connection = self.connection.take().expect("it has dialled");
                connection.channel.hang_up(&mut stage.world);
                self.synced.extend(connection.told);
                return Ok(arrivals);
            }
            stage.world.pass_time(DRAIN_WAIT_MS);
        }
        let stats: Outcome<Vec<_>> = queues.iter().map(|queue| stage.stats(queue)).collect();
        Err(format!("{queues:?} do not drain: {:?}", stats?).into())
    }

    /// How the latest delivery of a [`Sender`](super::Sender)'s message was settled, if it was.
    pub fn settlement(&self, number: u32) -> Option<Settlement> {
        Some((*self.latest.get(&(Publisher::Amqp, number))?)?.settlement)
    }

    pub fn has_seen(&self, number: u32) -> bool {
        self.latest.contains_key(&(Publisher::Amqp, number))
    }

    /// Whether it has acknowledged the message in a way that no crash can have undone.
    pub fn has_finished(&self, number: u32) -> bool {
        let id = (Publisher::Amqp, number);
        self.synced.range((id, 0)..=(id, u32::MAX)).any(|(_, it)| it.settlement == Settlement::Ack)
    }
}

fn life(delivery: &Delivery) -> Life {
    (delivery.id, delivery.times_died())
}
