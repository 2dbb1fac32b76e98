//! The input that a connection's session has not consumed yet.

use std::ops::Deref;

/// Room for the piece that ends a frame, which also starts the next.
const SLACK_BYTES: usize = 32 * 1024;

/// Unlike a `BytesMut` it knows how much memory it holds, also of what has been consumed.
#[derive(Debug, Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub fn extend(&mut self, more: &[u8]) {
        // Each byte that is moved makes room for at least another.
        if self.bytes.len() + more.len() > self.bytes.capacity() && self.start >= self.len() {
            self.close_gap();
        }
        self.bytes.extend_from_slice(more);
    }

    pub fn advance(&mut self, consumed: usize) {
        self.start += consumed;
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Makes room for all of the frame that it starts with, so that it never has to grow.
    pub fn reserve(&mut self, frame_bytes: usize) {
        self.close_gap();
        self.bytes.reserve_exact((frame_bytes + SLACK_BYTES).saturating_sub(self.len()));
    }

    /// Lets go of its memory if that is far more than it and a frame of `frame_bytes` need.
    #[inline]
    pub fn trim(&mut self, frame_bytes: usize) {
        if self.held_bytes() > 2 * self.len().max(frame_bytes) + SLACK_BYTES {
            *self = Self { bytes: self.to_vec(), start: 0 };
        }
    }

    fn close_gap(&mut self) {
        self.bytes.drain(..std::mem::take(&mut self.start));
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
