//! The records of queues: messages, and what has become of them.

use bytes::{Buf, BufMut};
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{DeathReason, DestinationId, NamespaceId};

use super::{ENQUEUE, SETTLED, start};
use crate::ids::Stamp;
use crate::store::queue::{Mark, Place, State};

/// The size of a mark with its sequence number.
const MARK_BYTES: usize = 21;

/// A mark's state is stored as 0, or as one more than its place here if it is dying.
const REASONS: [DeathReason; 4] = [
    DeathReason::Rejected,
    DeathReason::Expired,
    DeathReason::Overflow,
    DeathReason::DeliveryLimit,
];

/// The size of one of [`Pairs`].
pub const PAIR_BYTES: usize = 16;

/// A message, stored once for all the queues in the lane that it went to.
#[derive(Debug)]
pub struct Enqueue<'a> {
    pub namespace: NamespaceId,
    pub stamp: Stamp,
    /// When it entered these queues, or when its delay ends. Its TTL counts from here.
    pub ready_at_ms: u64,
    /// Each queue's id, and the message's sequence number in it.
    pub places: Pairs<'a>,
    /// Packed.
    pub message: &'a [u8],
}

/// What has become of some of a queue's messages.
#[derive(Debug)]
pub struct Settled<'a> {
    pub queue: DestinationId,
    cursors: &'a [[u8; 8]],
    /// Runs of sequence numbers, each as its first and the one after its last.
    pub removed: Pairs<'a>,
    marks: &'a [[u8; MARK_BYTES]],
}

impl<'a> Settled<'a> {
    /// Every unmarked message of a rank has been handed out, up to that rank's cursor.
    pub fn cursors(&self) -> impl Iterator<Item = u64> {
        self.cursors.iter().map(|&cursor| u64::from_be_bytes(cursor))
    }

    /// A message that was ready or leased comes back as ready in its own place.
    pub fn marks(&self) -> impl Iterator<Item = (u64, Mark)> {
        self.marks.iter().map(|mark| {
            let mut fields = &mark[..];
            let (sequence, deliveries) = (fields.get_u64(), fields.get_u32());
            let state =
                match (fields.get_u64(), REASONS.get(usize::from(fields.get_u8()).wrapping_sub(1)))
                {
                    (_, Some(&reason)) => State::Dying(reason),
                    (0, None) => State::Lined(Place::own(sequence)),
                    (due_ms, None) => State::Delayed(due_ms),
                };
            (sequence, Mark { deliveries, state })
        })
    }

    pub(super) fn read(mut reader: Reader<'a>) -> Result<Self, Truncated> {
        let (queue, count) = (DestinationId(reader.u64()?), usize::from(reader.u16()?));
        let (cursors, removed) = (reader.take(count * 8)?.as_chunks().0, Pairs::read(&mut reader)?);
        Ok(Self { queue, cursors, removed, marks: reader.rest().as_chunks().0 })
    }
}

/// A counted list of pairs of numbers.
#[derive(Clone, Copy, Debug)]
pub struct Pairs<'a>(&'a [[u8; PAIR_BYTES]]);

impl<'a> Pairs<'a> {
    pub fn iter(self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        self.0
            .iter()
            .map(|&pair| u128::from_be_bytes(pair))
            .map(|pair| ((pair >> 64) as u64, pair as u64))
    }

    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Truncated> {
        let count = reader.u32()? as usize;
        Ok(Self(reader.take(count * PAIR_BYTES)?.as_chunks().0))
    }

    #[inline]
    fn write(out: &mut Vec<u8>, pairs: impl ExactSizeIterator<Item = (u64, u64)>) {
        out.extend_from_slice(&(pairs.len() as u32).to_be_bytes());
        for (first, second) in pairs {
            out.extend_from_slice(&(u128::from(first) << 64 | u128::from(second)).to_be_bytes());
        }
    }
}

impl<'a> Enqueue<'a> {
    /// Reads a record that a queue points to, or finds that a record is of another kind.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes.strip_prefix(&[ENQUEUE])?);
        Self::read(NamespaceId(reader.u32().ok()?), reader).ok()
    }

    #[inline]
    pub(super) fn read(namespace: NamespaceId, mut reader: Reader<'a>) -> Result<Self, Truncated> {
        let (stamp, ready_at_ms, places) =
            (Stamp(reader.u64()?), reader.u64()?, Pairs::read(&mut reader)?);
        Ok(Self { namespace, stamp, ready_at_ms, places, message: reader.rest() })
    }
}

/// Writes an [`Enqueue`] up to its message, which the caller appends.
#[inline]
pub fn start_enqueue(
    out: &mut Vec<u8>,
    namespace: NamespaceId,
    stamp: Stamp,
    ready_at_ms: u64,
    places: impl ExactSizeIterator<Item = (u64, u64)>,
) {
    start(out, ENQUEUE, namespace);
    out.extend_from_slice(&stamp.0.to_be_bytes());
    out.extend_from_slice(&ready_at_ms.to_be_bytes());
    Pairs::write(out, places);
}

#[inline]
pub fn write_settled(
    out: &mut Vec<u8>,
    (namespace, queue): (NamespaceId, DestinationId),
    cursors: impl Iterator<Item = u64>,
    removed: &[(u64, u64)],
    marks: &[(u64, Mark)],
) {
    start(out, SETTLED, namespace);
    out.extend_from_slice(&queue.0.to_be_bytes());
    let at = out.len();
    out.extend_from_slice(&[0; 2]);
    let count = cursors.map(|cursor| out.extend_from_slice(&cursor.to_be_bytes())).count() as u16;
    out[at..at + 2].copy_from_slice(&count.to_be_bytes());
    Pairs::write(out, removed.iter().copied());
    for &(sequence, Mark { deliveries, state }) in marks {
        out.put_u64(sequence);
        out.put_u32(deliveries);
        out.put_u64(if let State::Delayed(due_ms) = state { due_ms } else { 0 });
        let dying = REASONS.iter().position(|&reason| state == State::Dying(reason));
        out.put_u8(dying.map_or(0, |at| at as u8 + 1));
    }
}
