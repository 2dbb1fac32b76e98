//! Topic aliases: numbers that stand for topics on one connection, in each direction its own.

use std::collections::BTreeMap;

use crate::codec::{Error, Reason};

/// The most aliases in each direction.
pub const MOST: u16 = 128;

/// A longer topic gets no alias from the broker, which bounds what publishers can make it keep.
const TOPIC_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct Aliases {
    /// The client's, from 1 up. One that is not set is empty.
    theirs: Vec<Box<[u8]>>,
    /// The first topics keep theirs. Were the oldest replaced, a cycle of topics would gain nothing.
    ours: BTreeMap<Box<[u8]>, u16>,
}

/// An alias for a delivery.
#[derive(Clone, Copy, Debug)]
pub struct Alias {
    pub number: u16,
    /// The client has been told what it stands for.
    pub is_known: bool,
}

impl Aliases {
    /// The topic of a client's PUBLISH that has `alias`. If it names a `topic` too, that sets it.
    pub fn resolve(&mut self, alias: u16, topic: &[u8]) -> Result<&[u8], Error> {
        if !(1..=MOST).contains(&alias) {
            let text = format!("a topic alias is from 1 to {MOST}, not {alias}");
            return Err(Error::new(Reason::TOPIC_ALIAS_INVALID, text));
        }
        if self.theirs.len() < alias.into() {
            self.theirs.resize(alias.into(), Box::default());
        }
        let known = &mut self.theirs[usize::from(alias) - 1];
        if !topic.is_empty() && **known != *topic {
            *known = topic.into();
        }
        if known.is_empty() {
            return Err(Error::protocol(format!("the topic alias {alias} has not been set")));
        }
        Ok(known)
    }

    /// The alias that `topic` has or could be given, for a client that takes up to `maximum`.
    pub fn propose(&self, topic: &[u8], maximum: u16) -> Option<Alias> {
        if let Some(&number) = self.ours.get(topic) {
            return Some(Alias { number, is_known: true });
        }
        let number = self.ours.len() as u16 + 1;
        (number <= maximum.min(MOST) && topic.len() <= TOPIC_BYTES)
            .then_some(Alias { number, is_known: false })
    }

    /// A proposed alias has been sent.
    pub fn confirm(&mut self, topic: &[u8], alias: Alias) {
        if !alias.is_known {
            self.ours.insert(topic.into(), alias.number);
        }
    }
}
