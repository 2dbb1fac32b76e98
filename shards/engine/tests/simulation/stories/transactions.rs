//! Clerks take messages from one queue, and in the same transaction publish to several lanes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use trifurca_amqp::client::Method;
use trifurca_model::Settlement::Ack;
use trifurca_model::{QueueSettings, exchange};

use crate::Outcome;
use crate::amqp::{Channel, Delivery, Heard, Letter, Sender, Worker};
use crate::stage::{Coverage, Stage, Story};

/// A message goes to the queue of its key, and to everything that is bound to `#`.
const KEYS: [&str; 3] = ["a", "b", "c"];
const CLERKS: usize = 2;

#[derive(Default)]
pub struct Transactions {
    sender: Sender,
    clerks: Vec<Clerk>,
    dials: usize,
    /// It sees each output as soon as there is one.
    watcher: Worker,
    transactions: Vec<Transaction>,
    /// The key and the transaction of each output, by its number.
    outputs: Vec<(&'static str, usize)>,
    /// For each input, the latest transaction whose commit was to acknowledge it.
    acked_in: BTreeMap<u32, usize>,
}

struct Clerk {
    channel: Channel,
    dial: usize,
    held: Vec<Delivery>,
    committing: VecDeque<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Transaction {
    /// Tells its connection from the others.
    dial: usize,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It was rolled back, or left open.
    Abandoned,
    InDoubt,
    Committed,
}

impl Story for Transactions {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        stage.create("input", QueueSettings::default(), &[])?;
        KEYS.iter().try_for_each(|key| stage.create(key, QueueSettings::default(), &[key]))?;
        stage.create("watched", QueueSettings::default(), &["#"])?;
        stage.create_stream("logged", "#")?;
        Ok(Self::default())
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.connect(&mut stage.world);
        self.clerks = (0..CLERKS).map(|_| self.hire(stage)).collect();
        self.watcher.connect(stage, &["watched"]);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u8(..20) {
            0 => _ = self.sender.offer(&stage.world, Letter { key: "input", ..Letter::default() }),
            1 | 2 => self.transact(stage),
            3..10 => self.watcher.act(stage, &[Ack]),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.listen(&mut stage.world)?;
        self.watcher.listen(stage)?;
        for clerk in 0..CLERKS {
            for heard in self.clerks[clerk].channel.exchange(&mut stage.world)? {
                if let Heard::Delivery(input) = heard {
                    self.check_unacked(&input)?;
                    self.clerks[clerk].held.push(input);
                } else {
                    let index = self.clerks[clerk].committing.pop_front().expect("it has asked");
                    self.transactions[index].state = State::Committed;
                }
            }
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        let found = self.collect(stage)?;
        let applied: BTreeSet<_> = found.iter().map(|&it| self.outputs[it as usize].1).collect();
        for (number, &(_, index)) in (0..).zip(&self.outputs) {
            let must_be = match self.transactions[index].state {
                State::Abandoned => false,
                State::InDoubt => applied.contains(&index),
                State::Committed => true,
            };
            let (is_queued, is_watched) = (found.contains(&number), self.watcher.has_seen(number));
            ensure!(
                is_queued == must_be && is_watched == must_be,
                "output {number} of {:?} is queued: {is_queued}, and watched: {is_watched}",
                self.transactions[index]
            );
        }

        let inputs = Worker::default().drain(stage, &["input"])?;
        inputs.iter().try_for_each(|it| self.check_unacked(&it.delivery))?;
        let left: BTreeSet<_> = inputs.iter().map(|it| it.delivery.number()).collect();
        for input in self.sender.confirmed().filter(|input| !left.contains(input)) {
            let is_done = self.acked_in.get(&input).is_some_and(|index| applied.contains(index));
            ensure!(is_done, "input {input} is gone, but nothing was published in its place");
        }

        let count = |state, is_applied| {
            let all = self.transactions.iter().enumerate();
            all.filter(|(at, it)| it.state == state && applied.contains(at) == is_applied).count()
        };
        Ok(Coverage::from([
            ("committed", count(State::Committed, true)),
            ("abandoned", count(State::Abandoned, false)),
            ("cut off and whole", count(State::InDoubt, true)),
            ("cut off and gone", count(State::InDoubt, false)),
            ("acknowledged inputs", self.acked_in.len()),
        ]))
    }
}

impl Transactions {
    fn hire(&mut self, stage: &mut Stage) -> Clerk {
        let mut channel = Channel::dial(&mut stage.world);
        channel.send(Method::TxSelect);
        channel.consume(&["input"], 5);
        self.dials += 1;
        Clerk { channel, dial: self.dials, held: Vec::new(), committing: VecDeque::new() }
    }

    fn transact(&mut self, stage: &mut Stage) {
        let (chosen, index) = (stage.rng.usize(..CLERKS), self.transactions.len());
        let clerk = &mut self.clerks[chosen];
        if clerk.committing.len() >= 2 {
            return;
        }
        // The largest are beyond a publisher's credit.
        let most = if stage.one_in(20) { 60 } else { 6 };
        for _ in 0..stage.rng.usize(1..most) {
            let (exchange, key) = (exchange::TOPICS, stage.pick(&KEYS));
            let letter = Letter { exchange, key, ..Letter::default() };
            clerk.channel.publish(self.outputs.len() as u32, &letter);
            self.outputs.push((key, index));
        }
        let acked = stage.rng.usize(..=clerk.held.len());
        clerk.held[..acked].iter().for_each(|input| clerk.channel.settle(input.tag, Ack));

        let state = if stage.one_in(8) { State::Abandoned } else { State::InDoubt };
        self.transactions.push(Transaction { dial: clerk.dial, state });
        if state == State::InDoubt {
            clerk.channel.send(Method::TxCommit);
            clerk.committing.push_back(index);
            self.acked_in.extend(clerk.held.drain(..acked).map(|input| (input.number(), index)));
        } else if stage.one_in(3) {
            clerk.channel.hang_up(&mut stage.world);
            self.clerks[chosen] = self.hire(stage);
        } else {
            clerk.channel.send(Method::TxRollback);
        }
    }

    fn check_unacked(&self, input: &Delivery) -> Outcome {
        let state = self.acked_in.get(&input.number()).map(|&it| self.transactions[it].state);
        ensure!(state != Some(State::Committed), "{input:?} was acknowledged in a commit");
        Ok(())
    }

    /// Returns the outputs that are in their queues, each once and in its connection's order.
    /// The stream must have the same.
    fn collect(&mut self, stage: &mut Stage) -> Outcome<BTreeSet<u32>> {
        let (mut found, mut latest) = (BTreeSet::new(), BTreeMap::new());
        for arrival in Worker::default().drain(stage, &KEYS)? {
            let (delivery, number) = (&arrival.delivery, arrival.delivery.number());
            let (key, index) = self.outputs[number as usize];
            ensure!(delivery.queue == key, "{delivery:?} belongs in {key}");
            let before = latest.insert((key, self.transactions[index].dial), number);
            ensure!(before < Some(number), "{delivery:?} has come after {before:?}");
            found.insert(number);
        }
        self.watcher.drain(stage, &["watched"])?;
        let mut logged = stage.read_stream("logged")?;
        logged.sort_unstable();
        ensure!(logged.iter().eq(&found), "the stream has {logged:?}, and the queues {found:?}");
        Ok(found)
    }
}
