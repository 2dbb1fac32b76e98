//! A message that is encoded once, then copied and stamped.

use std::ops::Range;

use super::numbering::{Numbering, increment};
use crate::load::{STAMP_BYTES, Stamp};

/// No topic or frame header holds this.
const MARKER: [u8; STAMP_BYTES] = *b"\xffthe stamp is here\xff\xff";

/// A payload with room for a stamp. The rest is random, and the same in every run.
pub fn payload(size_bytes: usize) -> Vec<u8> {
    let mut payload = vec![0; size_bytes];
    fastrand::Rng::with_seed(0).fill(&mut payload);
    payload[..STAMP_BYTES].copy_from_slice(&MARKER);
    payload
}

pub struct Template {
    bytes: Vec<u8>,
    payload_at: usize,
    /// How many topics it uses in turn, and where their number is in the bytes.
    topics: u32,
    digits: Range<usize>,
    turn: u32,
}

impl Template {
    /// `bytes` are the encoded form of a message with a [`payload`], to the `first_topic` of
    /// `numbering`.
    pub fn new(bytes: Vec<u8>, first_topic: &str, numbering: Option<Numbering>) -> Self {
        let payload_at = bytes.windows(STAMP_BYTES).position(|window| window == MARKER);
        let payload_at = payload_at.expect("no frame is so small that it splits a stamp");
        let topic = first_topic.as_bytes();
        let topic_at = bytes.windows(topic.len()).position(|window| window == topic);
        let topic_end = topic_at.expect("the topic is in its frame") + topic.len();
        let (topics, digits) = numbering.map_or((1, 0), |it| (it.count, it.digits));
        Self { bytes, payload_at, topics, digits: topic_end - digits..topic_end, turn: 0 }
    }

    /// Appends a copy with `stamp`, and returns the part of it that precedes the payload.
    #[inline]
    pub fn write<'a>(&mut self, stamp: Stamp, out: &'a mut Vec<u8>) -> &'a mut [u8] {
        let start = out.len();
        out.extend_from_slice(&self.bytes);
        let (header, payload) = out[start..].split_at_mut(self.payload_at);
        stamp.write(payload);
        if self.topics > 1 {
            self.next_topic();
        }
        header
    }

    #[inline]
    fn next_topic(&mut self) {
        let digits = &mut self.bytes[self.digits.clone()];
        self.turn += 1;
        if self.turn == self.topics {
            self.turn = 0;
            digits.fill(b'0');
        } else {
            increment(digits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::numbering::{first_topic, suffixes};

    #[test]
    fn numbered_topics_come_in_turn_and_start_over() {
        let numbering = Some(Numbering::wide(1002));
        let first = first_topic("t", numbering, '/');
        let bytes = [first.as_bytes(), &payload(STAMP_BYTES)].concat();
        let mut template = Template::new(bytes, &first, numbering);
        let stamp = Stamp { topic: 0, rank: 0, sequence: 0, time_ns: 0 };
        for suffix in suffixes(numbering, '/').chain(suffixes(numbering, '/')) {
            assert_eq!(template.write(stamp, &mut Vec::new()), format!("t{suffix}").as_bytes());
        }
    }
}
