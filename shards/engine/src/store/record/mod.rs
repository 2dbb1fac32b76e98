//! The records in a lane's journal. A lane's state is a function of these alone.
//!
//! Each starts with its kind and its namespace. `docs/storage.md` has the layouts.

mod check;
mod forward;
mod kept;
mod queue;

use bytes::BufMut;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{DestinationId, NamespaceId, Offset, Topic, Will};
use trifurca_storage::Chunk;

pub use self::check::check_namespace;
use self::forward::{read_forward, read_received};
pub use self::forward::{write_forward, write_forwarded, write_onward, write_received};
use self::kept::read_will;
pub use self::kept::{RetainedRecord, write_retained, write_unretained, write_will};
pub use self::queue::{Enqueue, PAIR_BYTES, Settled, start_enqueue, write_settled};
use super::clients::ClientRecord;
use super::forwards::{Cargo, Received};
use super::stream::{Marks, ProducerState};
use crate::ids::{LaneId, PartitionId};

const ENQUEUE: u8 = 1;
const SETTLED: u8 = 2;
const BATCH: u8 = 3;
const CHUNK: u8 = 4;
const PRODUCER: u8 = 5;
const CLIENT: u8 = 6;
const FORWARD: u8 = 7;
const FORWARDED: u8 = 8;
const RECEIVED: u8 = 9;
const MARKS: u8 = 10;
const REPLAY: u8 = 11;
const GROUP: u8 = 12;
const RETAINED: u8 = 13;
const UNRETAINED: u8 = 14;
const WILL: u8 = 15;

const NEVER: u64 = u64::MAX;

/// A record that has been read.
#[derive(Debug)]
pub enum Record<'a> {
    Enqueue(Enqueue<'a>),
    Settled(Settled<'a>),
    /// A record batch, with its offsets, that is not in a chunk yet.
    Batch {
        partition: PartitionId,
        stored_at_ms: u64,
        batch: &'a [u8],
    },
    /// These offsets are in the partition's own files, in place of any earlier batches or chunks.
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
    /// What the lane is to publish, with the number of its last message.
    Forward(u64, Cargo),
    /// The lane's messages up to this number have arrived.
    Forwarded(u64),
    /// What the lane has had from another.
    Received(LaneId, Received),
    Marks(PartitionId, Marks),
    /// How far a queue's replay has come, as JSON, or nothing once it has ended.
    Replay(DestinationId, &'a [u8]),
    /// A change to a consumer group, for [`RecoveredGroups`](super::groups::RecoveredGroups) to read.
    Group(&'a [u8]),
    Retained(RetainedRecord<'a>),
    /// A client session's will, or that it has none any more.
    Will(DestinationId, Option<Will>),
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
            RECEIVED => Self::Received(LaneId(reader.u16()?), read_received(reader)?),
            MARKS => Self::Marks(
                read_partition(&mut reader)?,
                Marks {
                    start: Offset(reader.u64()?),
                    trimmed_through_ms: reader.i64()?,
                    clean_end: Offset(reader.u64()?),
                    tombstones_due_ms: Some(reader.u64()?).filter(|&due_ms| due_ms != NEVER),
                },
            ),
            REPLAY => Self::Replay(DestinationId(reader.u64()?), reader.rest()),
            GROUP => Self::Group(reader.rest()),
            RETAINED => Self::Retained(RetainedRecord::read(reader)?),
            UNRETAINED => {
                Self::Retained(RetainedRecord::Removed(Topic::from_checked(reader.rest())))
            }
            WILL => Self::Will(DestinationId(reader.u64()?), read_will(reader)?),
            unknown => return Err(format!("a record is of the unknown kind {unknown}").into()),
        };
        Ok((namespace, record))
    }
}

pub fn write_marks(
    out: &mut Vec<u8>,
    (namespace, partition): (NamespaceId, PartitionId),
    marks: Marks,
) {
    start_partition(out, MARKS, namespace, partition);
    out.put_u64(marks.start.0);
    out.put_i64(marks.trimmed_through_ms);
    out.put_u64(marks.clean_end.0);
    out.put_u64(marks.tombstones_due_ms.unwrap_or(NEVER));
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
    batch: &[u8],
) {
    start_partition(out, BATCH, namespace, partition);
    out.put_u64(stored_at_ms);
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

pub fn start_group(out: &mut Vec<u8>, namespace: NamespaceId) {
    start(out, GROUP, namespace);
}

#[inline]
fn start(out: &mut Vec<u8>, kind: u8, namespace: NamespaceId) {
    out.push(kind);
    out.extend_from_slice(&namespace.0.to_be_bytes());
}

fn start_partition(out: &mut Vec<u8>, kind: u8, namespace: NamespaceId, partition: PartitionId) {
    start(out, kind, namespace);
    put_partition(out, partition);
}

pub fn put_partition(out: &mut Vec<u8>, partition: PartitionId) {
    out.put_u64(partition.stream.0);
    out.put_u32(partition.index);
}

pub fn read_partition(reader: &mut Reader<'_>) -> Result<PartitionId, Truncated> {
    Ok(PartitionId { stream: DestinationId(reader.u64()?), index: reader.u32()? })
}
