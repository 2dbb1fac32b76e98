//! A publisher with confirms, which remembers what became of each message.

use std::collections::BTreeMap;

use trifurca_amqp::client::Method;

use super::{Channel, Heard, Letter};
use crate::Outcome;
use crate::world::World;

const WINDOW: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub letter: Letter,
    /// By the clients' clock, and so no later than the broker had it.
    pub at_ms: u64,
    pub is_confirmed: bool,
    pub is_refused: bool,
}

#[derive(Default)]
pub struct Sender {
    channel: Option<Channel>,
    /// The numbers of the messages that await their confirm, by tag.
    open: BTreeMap<u64, u32>,
    tags: u64,
    /// By number.
    sent: Vec<Sent>,
}

impl Sender {
    pub fn connect(&mut self, world: &mut World) {
        self.channel.insert(Channel::dial(world)).send(Method::ConfirmSelect { no_wait: false });
        (self.open, self.tags) = Default::default();
    }

    /// Publishes the next message, unless the window is full, and returns its number.
    pub fn offer(&mut self, world: &World, letter: Letter) -> Option<u32> {
        let channel = self.channel.as_mut().filter(|_| self.open.len() < WINDOW)?;
        let (number, at_ms) = (self.sent.len() as u32, world.client_ms());
        channel.publish(number, &letter);
        self.tags += 1;
        self.open.insert(self.tags, number);
        self.sent.push(Sent { letter, at_ms, is_confirmed: false, is_refused: false });
        Some(number)
    }

    pub fn listen(&mut self, world: &mut World) -> Outcome {
        for heard in self.channel.as_mut().expect("it is connected").exchange(world)? {
            let Heard::Confirm { tag, multiple, is_taken } = heard else { continue };
            ensure!(self.open.contains_key(&tag), "publish {tag} awaits no confirm");
            let first = if multiple { 0 } else { tag };
            for (_, number) in self.open.extract_if(first..=tag, |_, _| true) {
                let sent = &mut self.sent[number as usize];
                (sent.is_confirmed, sent.is_refused) = (is_taken, !is_taken);
            }
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty()
    }

    pub fn get(&self, number: u32) -> Sent {
        self.sent[number as usize]
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Sent)> {
        (0..).zip(&self.sent)
    }

    pub fn confirmed(&self) -> impl Iterator<Item = u32> {
        self.all().filter(|(_, sent)| sent.is_confirmed).map(|(number, _)| number)
    }
}
