//! Plays a script on a broker: clients of every protocol, an administrator, time and restarts.

use trifurca_engine::{Now, Shortage};
use trifurca_model::DEFAULT_NAMESPACE;
use trifurca_storage::Error;
use trifurca_storage::sim::SimDisk;

use super::bystander::Bystander;
use super::client::Client;
use super::{Broker, Door, operator};
use crate::choices::{self, Choices};

/// Two for each protocol.
const SEATS: usize = 6;

const STEPS: usize = 200;

const PAUSES_MS: [u64; 8] = [1, 100, 1000, 1000, 3100, 11_000, 3_700_000, 8 * 24 * 3_600_000];

/// What the clients make of the broker's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hearing {
    /// They check it, and answer it.
    Strict,
    /// They drop it, since what is stored has been tampered with.
    Deaf,
}

pub struct Stage {
    broker: Broker,
    bystander: Bystander,
    clients: [Option<Client>; SEATS],
    hearing: Hearing,
}

impl Stage {
    pub fn open(disk: SimDisk, shards: u16, now: Now, hearing: Hearing) -> Result<Self, Error> {
        let mut broker = Broker::start(disk, shards, now)?;
        let bystander = Bystander::connect(&mut broker)?;
        Ok(Self { broker, bystander, clients: Default::default(), hearing })
    }

    /// Plays the steps. One may restart the broker, with up to `most_shards`.
    pub fn play(mut self, script: &[u8], most_shards: u16) -> Result<Self, Error> {
        for mut step in choices::steps(script).take(STEPS) {
            let (kind, pace) = (step.below(64), step.byte());
            let seat = usize::from(pace) % SEATS;
            match kind {
                0..48 => self.speak(seat, &mut step),
                48..54 => self.broker.pass_time(step.pick(&PAUSES_MS)),
                54..59 => _ = self.broker.ask(DEFAULT_NAMESPACE, operator::request(&mut step)),
                59..63 => self.disturb(seat, &mut step),
                _ => self = self.restart(1 + step.below(most_shards.into()) as u16, step.flag())?,
            }
            // Without a rest, the next step meets this one half done.
            match usize::from(pace) / SEATS % 8 {
                0..5 => self.broker.settle()?,
                5 => {}
                rounds => (5..rounds).try_for_each(|_| self.broker.round().map(drop))?,
            }
            for client in self.clients.iter_mut().flatten() {
                client.listen(self.broker.wire(client.wire));
            }
        }
        Ok(self)
    }

    /// Checks that the bystander is served and that the broker can stop.
    pub fn close(mut self) -> Result<(SimDisk, Now), Error> {
        self.broker.tell_all(|shard| shard.set_shortage(None));
        self.bystander.check(&mut self.broker)?;
        let now = self.broker.now;
        Ok((self.broker.stop()?, now))
    }

    pub fn cut_power(self) -> (SimDisk, Now) {
        let now = self.broker.now;
        (self.broker.cut_power(), now)
    }

    fn restart(self, shards: u16, is_orderly: bool) -> Result<Self, Error> {
        let hearing = self.hearing;
        let (disk, now) = if is_orderly { self.close()? } else { self.cut_power() };
        Self::open(disk, shards, now, hearing)
    }

    /// A client that has lost its connection spends the step on making another.
    fn speak(&mut self, seat: usize, step: &mut Choices<'_>) {
        match &mut self.clients[seat] {
            Some(client) if !self.broker.wire(client.wire).is_closed() => {
                client.speak(step, self.broker.wire(client.wire));
            }
            empty => {
                let client = empty.insert(Client::connect(&mut self.broker, seat, step));
                client.is_listening &= self.hearing == Hearing::Strict;
            }
        }
    }

    fn disturb(&mut self, seat: usize, step: &mut Choices<'_>) {
        match (step.below(8), &mut self.clients[seat]) {
            (0..3, Some(client)) => {
                self.broker.wire(client.wire).is_hung_up = true;
                self.clients[seat] = None;
            }
            (3 | 4, Some(client)) => self.broker.wire(client.wire).is_stalled ^= true,
            (5, Some(client)) => {
                client.is_listening = false;
                self.broker.wire(client.wire).to_broker.extend(step.rest());
            }
            (6, _) => {
                let (is_low, is_full) = (step.flag(), step.flag());
                let shortage = is_low.then_some(Shortage { room_bytes: step.number(), is_full });
                self.broker.tell_all(|shard| shard.set_shortage(shortage));
            }
            // A stranger, whose first bytes may be anything.
            _ => {
                let wire = self.broker.connect(step.pick(&[Door::Plain, Door::Proxied]));
                self.broker.wire(wire).to_broker.extend(step.rest());
            }
        }
    }
}
