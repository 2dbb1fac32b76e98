//! Clients that say whatever some [`Choices`] stand for, and check all that they are told.
//!
//! Mutated bytes seldom get past a decoder, and these nearly always do. They use few names, so that
//! they meet each other's queues, sessions and groups.

mod amqp;
mod kafka;
mod mqtt;
mod words;

pub use self::amqp::Amqp;
pub use self::kafka::Kafka;
pub use self::mqtt::Mqtt;
pub use self::words::{PASSWORD, USER, header, payload};
use crate::choices::{self, Choices};

/// The client's side of one connection.
pub trait Speaker {
    /// Appends all that it takes to log in, and returns the client that has said so.
    fn greet(choices: &mut Choices<'_>, out: &mut Vec<u8>) -> Self
    where
        Self: Sized;

    /// Appends one request.
    fn speak(&mut self, choices: &mut Choices<'_>, out: &mut Vec<u8>);

    /// Takes the first frame of the broker's `output` if all of it is there, and returns its size.
    ///
    /// # Panics
    ///
    /// If that is not well-formed.
    fn hear(&mut self, output: &[u8]) -> Option<usize>;

    /// Takes every whole frame out of `output`.
    fn hear_all(&mut self, output: &mut Vec<u8>) {
        let mut heard = 0;
        while let Some(size) = self.hear(&output[heard..]) {
            heard += size;
        }
        output.drain(..heard);
    }
}

/// A client, and all that it says for a script without waiting for an answer.
pub fn monologue<S: Speaker>(script: &[u8]) -> (S, Vec<u8>) {
    let (mut steps, mut out) = (choices::steps(script), Vec::new());
    let mut speaker = S::greet(&mut steps.next().expect("a split has a piece"), &mut out);
    steps.take(40).for_each(|mut step| speaker.speak(&mut step, &mut out));
    (speaker, out)
}

/// Now and then, spoils what goes into a frame. The frame's own length stays true.
fn sometimes_garble(choices: &mut Choices<'_>, body: &mut Vec<u8>) {
    if choices.one_in(24) {
        choices.garble(body);
    }
}
