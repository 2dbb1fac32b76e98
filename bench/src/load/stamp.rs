//! What a payload carries: who sent it, its number, and when it was due.

use std::ops::Range;

use super::schedule::Schedule;

/// The size of a stamp, and so the smallest payload.
pub const STAMP_BYTES: usize = 20;

/// The start of every payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub topic: u16,
    /// Which of the topic's publishers sent it.
    pub rank: u16,
    /// Counts a publisher's messages from 0.
    pub sequence: u64,
    /// Since the start of the run.
    pub time_ns: u64,
}

impl Stamp {
    /// Overwrites the start of `payload`.
    #[inline]
    pub fn write(self, payload: &mut [u8]) {
        let bytes = &mut payload[..STAMP_BYTES];
        bytes[..2].copy_from_slice(&self.topic.to_le_bytes());
        bytes[2..4].copy_from_slice(&self.rank.to_le_bytes());
        bytes[4..12].copy_from_slice(&self.sequence.to_le_bytes());
        bytes[12..].copy_from_slice(&self.time_ns.to_le_bytes());
    }

    #[inline]
    pub fn read(payload: &[u8]) -> Option<Self> {
        let (&topic, rest) = payload.split_first_chunk()?;
        let (&rank, rest) = rest.split_first_chunk()?;
        let (&sequence, rest) = rest.split_first_chunk()?;
        Some(Self {
            topic: u16::from_le_bytes(topic),
            rank: u16::from_le_bytes(rank),
            sequence: u64::from_le_bytes(sequence),
            time_ns: u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

/// The stamps of the messages in one send.
#[derive(Clone, Debug)]
pub struct Burst {
    pub(super) topic: u16,
    pub(super) rank: u16,
    pub(super) sequences: Range<u64>,
    /// Without one, every message is due `now_ns`.
    pub(super) schedule: Option<Schedule>,
    pub(super) now_ns: u64,
}

impl Burst {
    /// The number of its next message.
    pub fn sequence(&self) -> u64 {
        self.sequences.start
    }

    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty()
    }
}

impl Iterator for Burst {
    type Item = Stamp;

    #[inline]
    fn next(&mut self) -> Option<Stamp> {
        let sequence = self.sequences.next()?;
        let time_ns = self.schedule.map_or(self.now_ns, |schedule| schedule.time_ns(sequence));
        Some(Stamp { topic: self.topic, rank: self.rank, sequence, time_ns })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.sequences.size_hint()
    }
}
