//! The records in a lane's journal. A lane's state is a function of these alone.
//!
//! Each starts with its kind and its namespace. `docs/storage.md` has the layouts.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{
    DeathReason, DestinationId, NamespaceId, Offset, Publication, Source, Subscribe,
};
use trifurca_storage::Chunk;

use super::forwards::{Errand, Forward};
use super::queue::{Mark, Place, State};
use super::stream::{ProducerState, Trim};
use crate::ids::{ForwardId, LaneId, PartitionId, Stamp};
use crate::packed;

const ENQUEUE: u8 = 1;
const SETTLED: u8 = 2;
const BATCH: u8 = 3;
const CHUNK: u8 = 4;
const PRODUCER: u8 = 5;
const CLIENT: u8 = 6;
const FORWARD: u8 = 7;
const FORWARDED: u8 = 8;
const RECEIVED: u8 = 9;
const TRIMMED: u8 = 10;
const REPLAY: u8 = 11;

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

/// A record that has been read.
#[derive(Debug)]
pub enum Record<'a> {
    Enqueue(Enqueue<'a>),
    Settled(Settled<'a>),
    /// A record batch, with its offsets, that is not in a chunk yet.
    Batch {
        partition: PartitionId,
        stored_at_ms: u64,
        max_timestamp_ms: i64,
        batch: &'a [u8],
    },
    /// Batches have moved to the partition's own files.
    Chunk {
        partition: PartitionId,
        chunk: Chunk,
    },
    /// What deduplication needs to remember of batches that have moved.
    Producer {
        partition: PartitionId,
        producer: i64,
        state: ProducerState,
    },
    Client(ClientRecord),
    /// A message that the lane is to publish, with its number.
    Forward(u64, Forward),
    /// The lane's messages up to this number have arrived.
    Forwarded(u64),
    /// The lane has had this message of another, and all before it.
    Received(ForwardId),
    Trimmed(PartitionId, Trim),
    /// How far a queue's replay has come, as JSON, or nothing once it has ended.
    Replay(DestinationId, &'a [u8]),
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

    fn read(mut reader: Reader<'a>) -> Result<Self, Truncated> {
        let (queue, count) = (DestinationId(reader.u64()?), usize::from(reader.u16()?));
        let (cursors, removed) = (reader.take(count * 8)?.as_chunks().0, Pairs::read(&mut reader)?);
        Ok(Self { queue, cursors, removed, marks: reader.rest().as_chunks().0 })
    }
}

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

/// A change to a client session, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientRecord {
    Terms(DestinationId, ClientTerms),
    Subscribed(DestinationId, Subscribe),
    Unsubscribed(DestinationId, Source),
    Ended(DestinationId),
}

/// Whose a session is, and how long it lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientTerms {
    pub client_id: String,
    pub expiry_s: u32,
    /// `None` while the client is connected.
    pub left_at_ms: Option<u64>,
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
    fn read(namespace: NamespaceId, mut reader: Reader<'a>) -> Result<Self, Truncated> {
        let (stamp, ready_at_ms, places) =
            (Stamp(reader.u64()?), reader.u64()?, Pairs::read(&mut reader)?);
        Ok(Self { namespace, stamp, ready_at_ms, places, message: reader.rest() })
    }
}

impl<'a> Record<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<(NamespaceId, Self), Box<dyn std::error::Error>> {
        let mut reader = Reader::new(bytes);
        let (kind, namespace) = (reader.u8()?, NamespaceId(reader.u32()?));
        let record = match kind {
            ENQUEUE => Self::Enqueue(Enqueue::read(namespace, reader)?),
            SETTLED => Self::Settled(Settled::read(reader)?),
            BATCH => Self::Batch {
                partition: read_partition(&mut reader)?,
                stored_at_ms: reader.u64()?,
                max_timestamp_ms: reader.i64()?,
                batch: reader.rest(),
            },
            CHUNK => Self::Chunk {
                partition: read_partition(&mut reader)?,
                chunk: Chunk::decode(&reader.array()?),
            },
            PRODUCER => Self::Producer {
                partition: read_partition(&mut reader)?,
                producer: reader.i64()?,
                state: ProducerState::decode(&mut reader)?,
            },
            CLIENT => Self::Client(serde_json::from_slice(reader.rest())?),
            FORWARD => Self::Forward(reader.u64()?, read_forward(namespace, reader)?),
            FORWARDED => Self::Forwarded(reader.u64()?),
            RECEIVED => {
                Self::Received(ForwardId { lane: LaneId(reader.u16()?), number: reader.u64()? })
            }
            TRIMMED => Self::Trimmed(
                read_partition(&mut reader)?,
                Trim { start: Offset(reader.u64()?), through_ms: reader.i64()? },
            ),
            REPLAY => Self::Replay(DestinationId(reader.u64()?), reader.rest()),
            unknown => return Err(format!("a record is of the unknown kind {unknown}").into()),
        };
        Ok((namespace, record))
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

pub fn write_forward(out: &mut Vec<u8>, number: u64, forward: &Forward) {
    start(out, FORWARD, forward.namespace);
    out.put_u64(number);
    let (errand, queues): (u8, &[String]) = match &forward.errand {
        Errand::Commit => (0, &[]),
        Errand::DeadLetter { cycle } => (1, cycle),
        Errand::Redrive { queues } => (2, queues),
    };
    out.put_u8(errand);
    write_list(out, queues);
    write_list(out, &forward.publication.copies);
    packed::pack(&forward.publication.message.view(), out);
}

pub fn write_forwarded(out: &mut Vec<u8>, number: u64) {
    start(out, FORWARDED, NamespaceId::DEFAULT);
    out.put_u64(number);
}

pub fn write_received(out: &mut Vec<u8>, id: ForwardId) {
    start(out, RECEIVED, NamespaceId::DEFAULT);
    out.put_u16(id.lane.0);
    out.put_u64(id.number);
}

pub fn write_trimmed(
    out: &mut Vec<u8>,
    (namespace, partition): (NamespaceId, PartitionId),
    trim: Trim,
) {
    start_partition(out, TRIMMED, namespace, partition);
    out.put_u64(trim.start.0);
    out.put_i64(trim.through_ms);
}

pub fn write_replay(
    out: &mut Vec<u8>,
    (namespace, queue): (NamespaceId, DestinationId),
    json: &[u8],
) {
    start(out, REPLAY, namespace);
    out.put_u64(queue.0);
    out.put_slice(json);
}

pub fn write_batch(
    out: &mut Vec<u8>,
    (namespace, partition): (NamespaceId, PartitionId),
    stored_at_ms: u64,
    max_timestamp_ms: i64,
    batch: &[u8],
) {
    start_partition(out, BATCH, namespace, partition);
    out.put_u64(stored_at_ms);
    out.put_i64(max_timestamp_ms);
    out.put_slice(batch);
}

pub fn write_chunk(
    out: &mut Vec<u8>,
    (namespace, partition): (NamespaceId, PartitionId),
    chunk: &Chunk,
) {
    start_partition(out, CHUNK, namespace, partition);
    chunk.encode(out);
}

pub fn write_producer(
    out: &mut Vec<u8>,
    (namespace, partition): (NamespaceId, PartitionId),
    producer: i64,
    state: &ProducerState,
) {
    start_partition(out, PRODUCER, namespace, partition);
    out.put_i64(producer);
    state.encode(out);
}

pub fn write_client(out: &mut Vec<u8>, namespace: NamespaceId, record: &ClientRecord) {
    start(out, CLIENT, namespace);
    serde_json::to_writer(out, record).expect("a client record is plain data");
}

#[inline]
fn start(out: &mut Vec<u8>, kind: u8, namespace: NamespaceId) {
    out.push(kind);
    out.extend_from_slice(&namespace.0.to_be_bytes());
}

fn start_partition(out: &mut Vec<u8>, kind: u8, namespace: NamespaceId, partition: PartitionId) {
    start(out, kind, namespace);
    out.put_u64(partition.stream.0);
    out.put_u32(partition.index);
}

fn read_partition(reader: &mut Reader<'_>) -> Result<PartitionId, Truncated> {
    Ok(PartitionId { stream: DestinationId(reader.u64()?), index: reader.u32()? })
}

fn read_forward(
    namespace: NamespaceId,
    mut reader: Reader<'_>,
) -> Result<Forward, Box<dyn std::error::Error>> {
    let errand = reader.u8()?;
    let queues =
        read_list(&mut reader)?.into_iter().map(String::from_utf8).collect::<Result<_, _>>()?;
    let errand = match errand {
        0 => Errand::Commit,
        1 => Errand::DeadLetter { cycle: queues },
        2 => Errand::Redrive { queues },
        unknown => return Err(format!("a forward has the unknown errand {unknown}").into()),
    };
    let (copies, message) = (read_list(&mut reader)?, (&packed::unpack(reader.rest())?).into());
    Ok(Forward { namespace, publication: Publication { message, copies }, errand })
}

fn write_list(out: &mut Vec<u8>, items: &[impl AsRef<[u8]>]) {
    out.put_u32(items.len() as u32);
    for item in items.iter().map(AsRef::as_ref) {
        out.put_u32(item.len() as u32);
        out.put_slice(item);
    }
}

fn read_list(reader: &mut Reader<'_>) -> Result<Vec<Vec<u8>>, Truncated> {
    (0..reader.u32()?)
        .map(|_| reader.u32().and_then(|len| reader.take(len as usize)).map(<[u8]>::to_vec))
        .collect()
}
