//! The records in a lane's journal. A lane's state is a function of these alone.
//!
//! Each starts with its kind and its namespace. `docs/storage.md` has the layouts.

use bytes::BufMut;
use serde::{Deserialize, Serialize};
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{DestinationId, NamespaceId, Source, Subscribe};
use trifurca_storage::Chunk;

use super::stream::ProducerState;
use crate::ids::PartitionId;

const ENQUEUE: u8 = 1;
const SETTLED: u8 = 2;
const BATCH: u8 = 3;
const CHUNK: u8 = 4;
const PRODUCER: u8 = 5;
const CLIENT: u8 = 6;

/// The size of one of [`Pairs`].
pub const PAIR_BYTES: usize = 16;

/// A record that has been read.
#[derive(Debug)]
pub enum Record<'a> {
    Enqueue(Enqueue<'a>),
    /// The queue has handed out everything below `cursor`, and `removed` have left it.
    Settled {
        queue: DestinationId,
        cursor: u64,
        removed: Pairs<'a>,
    },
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
}

/// A message, stored once for all the queues in the lane that it went to.
#[derive(Debug)]
pub struct Enqueue<'a> {
    pub namespace: NamespaceId,
    pub stored_at_ms: u64,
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
        let (stored_at_ms, places) = (reader.u64()?, Pairs::read(&mut reader)?);
        Ok(Self { namespace, stored_at_ms, places, message: reader.rest() })
    }
}

impl<'a> Record<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<(NamespaceId, Self), Box<dyn std::error::Error>> {
        let mut reader = Reader::new(bytes);
        let (kind, namespace) = (reader.u8()?, NamespaceId(reader.u32()?));
        let record = match kind {
            ENQUEUE => Self::Enqueue(Enqueue::read(namespace, reader)?),
            SETTLED => Self::Settled {
                queue: DestinationId(reader.u64()?),
                cursor: reader.u64()?,
                removed: Pairs::read(&mut reader)?,
            },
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
    stored_at_ms: u64,
    places: impl ExactSizeIterator<Item = (u64, u64)>,
) {
    start(out, ENQUEUE, namespace);
    out.extend_from_slice(&stored_at_ms.to_be_bytes());
    Pairs::write(out, places);
}

/// `removed` are runs of sequence numbers, each as its first and the one after its last.
pub fn write_settled(
    out: &mut Vec<u8>,
    namespace: NamespaceId,
    queue: DestinationId,
    cursor: u64,
    removed: &[(u64, u64)],
) {
    start(out, SETTLED, namespace);
    out.put_u64(queue.0);
    out.put_u64(cursor);
    Pairs::write(out, removed.iter().copied());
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
