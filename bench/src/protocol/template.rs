//! A message that is encoded once, then copied and stamped.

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

/// What tells numbered topics apart, and the names of their queues. Numbers have one width, so a
/// message has the same size however many there are.
pub fn suffixes(count: Option<u16>, separator: char) -> Vec<String> {
    match count {
        Some(count) => (0..count).map(|number| format!("{separator}{number:05}")).collect(),
        None => vec![String::new()],
    }
}

pub struct Template {
    bytes: Vec<u8>,
    payload_at: usize,
    /// The ends of the topics that it uses in turn, and their place in the bytes.
    suffixes: Vec<String>,
    suffix_at: usize,
    turn: usize,
}

impl Template {
    /// `bytes` are the encoded form of a message with a [`payload`], to `topic` and the first of
    /// its `suffixes`.
    pub fn new(bytes: Vec<u8>, topic: &str, suffixes: Vec<String>) -> Self {
        let payload_at = bytes.windows(STAMP_BYTES).position(|window| window == MARKER);
        let payload_at = payload_at.expect("no frame is so small that it splits a stamp");
        let topic_at = bytes.windows(topic.len()).position(|window| window == topic.as_bytes());
        let suffix_at = topic_at.expect("the topic is in its frame") + topic.len();
        Self { bytes, payload_at, suffixes, suffix_at, turn: 0 }
    }

    /// Appends a copy with `stamp`, and returns the part of it that precedes the payload.
    #[inline]
    pub fn write<'a>(&mut self, stamp: Stamp, out: &'a mut Vec<u8>) -> &'a mut [u8] {
        let start = out.len();
        out.extend_from_slice(&self.bytes);
        let (header, payload) = out[start..].split_at_mut(self.payload_at);
        stamp.write(payload);
        if self.suffixes.len() > 1 {
            let suffix = self.suffixes[self.turn].as_bytes();
            header[self.suffix_at..][..suffix.len()].copy_from_slice(suffix);
            self.turn = if self.turn + 1 == self.suffixes.len() { 0 } else { self.turn + 1 };
        }
        header
    }
}
