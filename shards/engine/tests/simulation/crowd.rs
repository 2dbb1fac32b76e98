//! The clients that are connected during one stretch of a run.

use crate::Outcome;
use crate::history::History;
use crate::world::{Wire, World};

pub trait Client {
    /// Starts on a new connection.
    fn greet(&mut self, wire: &mut Wire);
    /// Takes in what the broker has sent.
    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String>;
    /// Sends something more, if it can.
    fn act(&mut self, wire: &mut Wire, history: &mut History, rng: &mut fastrand::Rng);
}

pub struct Crowd<'a> {
    members: Vec<(&'a mut dyn Client, usize)>,
    pub history: &'a mut History,
}

impl<'a> Crowd<'a> {
    pub fn connect(
        world: &mut World,
        history: &'a mut History,
        clients: Vec<&'a mut dyn Client>,
    ) -> Self {
        let mut crowd =
            Self { members: clients.into_iter().map(|client| (client, 0)).collect(), history };
        (0..crowd.members.len()).for_each(|member| crowd.dial(world, member));
        crowd
    }

    fn dial(&mut self, world: &mut World, member: usize) {
        let (client, wire) = &mut self.members[member];
        *wire = world.connect();
        client.greet(world.wire(*wire));
    }

    pub fn step(&mut self, world: &mut World, rng: &mut fastrand::Rng) -> Outcome {
        let member = rng.usize(..self.members.len());
        let (client, wire) = &mut self.members[member];
        client.act(world.wire(*wire), self.history, rng);
        world.pass_time(rng.u64(..3));
        world.step()?;
        self.listen(world)
    }

    /// Every acknowledgement counts from the moment that the broker has sent it.
    pub fn listen(&mut self, world: &mut World) -> Outcome {
        Ok(self
            .members
            .iter_mut()
            .try_for_each(|(client, wire)| client.listen(world.wire(*wire), self.history))?)
    }
}
