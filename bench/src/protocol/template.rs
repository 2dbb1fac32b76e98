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

pub struct Template {
    bytes: Vec<u8>,
    payload_at: usize,
}

impl Template {
    /// `bytes` are the encoded form of a message with a [`payload`].
    pub fn new(bytes: Vec<u8>) -> Self {
        let payload_at = bytes.windows(STAMP_BYTES).position(|window| window == MARKER);
        Self { payload_at: payload_at.expect("no frame is so small that it splits a stamp"), bytes }
    }

    /// Appends a copy with `stamp`, and returns the part of it that precedes the payload.
    #[inline]
    pub fn write<'a>(&self, stamp: Stamp, out: &'a mut Vec<u8>) -> &'a mut [u8] {
        let start = out.len();
        out.extend_from_slice(&self.bytes);
        let (header, payload) = out[start..].split_at_mut(self.payload_at);
        stamp.write(payload);
        header
    }
}
