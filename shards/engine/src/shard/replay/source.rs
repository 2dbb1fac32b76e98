//! What a replay reads: the replay log or a stream, as one run of messages in the order of time.

use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use trifurca_kafka::batch::{self, Builder, Record};
use trifurca_model::{Dialect, Field, Header, Kind, Message, Offset, OwnedMessage};

use crate::catalog::Entry;
use crate::ids::Stamp;
use crate::store::Visit;
use crate::{crossing, packed};

/// Adds a message to a batch of the replay log: its stamp is the key and its packed form the value.
/// The other `topics` that it went by are the values of nameless headers.
pub fn push_logged(
    builder: &mut Builder,
    stamp: Stamp,
    message: &Message<'_>,
    topics: &[Box<[u8]>],
) {
    let mut value = Vec::with_capacity(packed::size(message));
    packed::pack(message, &mut value);
    let others = topics.iter().filter(|topic| ***topic != *message.topic.as_bytes());
    let headers: Vec<_> =
        others.map(|topic| Header { name: b"".into(), value: Some((&**topic).into()) }).collect();
    builder.push(stamp.ms() as i64, Some(&stamp.0.to_be_bytes()), Some(&value), &headers);
}

/// How a source's records stand for messages.
#[derive(Debug)]
pub enum Shape {
    Log,
    /// With the topic of the records that were produced to it.
    Stream(Box<[u8]>),
}

/// A message of the source.
#[derive(Debug)]
pub struct Logged {
    pub partition: u32,
    pub offset: Offset,
    pub stamp: Stamp,
    pub message: OwnedMessage,
    /// The other topics that it went by.
    pub copies: Vec<Vec<u8>>,
}

impl Shape {
    pub fn of(source: &Entry) -> Self {
        if source.kind() == Kind::ReplayLog {
            return Self::Log;
        }
        Self::Stream(crossing::own_topic(&source.definition.name))
    }

    /// The [`fingerprint`] that a message of a queue would have in the source. A stream keeps only
    /// the millisecond, and the publisher's own if it gave one.
    pub fn fingerprint_of(&self, Visit { message, standing, .. }: &Visit<'_>) -> u64 {
        let Self::Stream(_) = self else { return fingerprint(standing.stamp, message) };
        let otherwise_ms =
            if message.metadata.dialect == Dialect::Kafka { 0 } else { standing.stamp.ms() };
        let time_ms = crossing::properties(message).number(Field::TimestampMs);
        fingerprint(Stamp::at(time_ms.unwrap_or(otherwise_ms)), message)
    }

    fn read(
        &self,
        partition: u32,
        record: &Record<'_>,
        is_routed: bool,
        metadata: &mut Vec<u8>,
    ) -> Logged {
        let mut copies = Vec::new();
        let (stamp, message) = match self {
            Self::Log => {
                let key =
                    record.key.and_then(|key| key.try_into().ok()).expect("the key is a stamp");
                copies
                    .extend(record.headers().filter_map(|header| Some(header.value?.into_owned())));
                let value = packed::unpack(record.value.unwrap_or_default());
                (Stamp(u64::from_be_bytes(key)), (&value.expect("the value is a message")).into())
            }
            Self::Stream(own) => {
                let message = crossing::replayed(record, (is_routed, own), metadata);
                (Stamp::at(record.timestamp_ms.max(0) as u64), (&message).into())
            }
        };
        Logged { partition, offset: record.offset, stamp, message, copies }
    }
}

/// What a message in the source has in common with its copy in a queue.
pub fn fingerprint(stamp: Stamp, message: &Message<'_>) -> u64 {
    FixedState::default().hash_one((stamp, message.topic, message.body()))
}

#[derive(Debug)]
struct Part {
    fetched: VecDeque<Logged>,
    /// Where the next fetch starts.
    next: Offset,
    end: Offset,
}

/// Merges partitions. Each keeps its own order, and among them the earliest message goes first.
#[derive(Debug, Default)]
pub struct Reader {
    parts: Vec<Part>,
    /// The first fetched message of each partition that has one.
    heads: BTreeSet<(Stamp, u32)>,
    /// The partitions that have none, and more to fetch.
    hungry: BTreeSet<u32>,
}

impl Reader {
    pub fn new(ranges: &[(Offset, Offset)]) -> Self {
        let parts = ranges.iter().map(|&(next, end)| Part { fetched: VecDeque::new(), next, end });
        let mut reader = Self { parts: parts.collect(), ..Self::default() };
        (0..ranges.len() as u32).for_each(|partition| reader.file(partition));
        reader
    }

    /// The partitions to fetch before any message can follow, each with the offset.
    pub fn wanted(&self) -> impl ExactSizeIterator<Item = (u32, Offset)> {
        self.hungry.iter().map(|&partition| (partition, self.parts[partition as usize].next))
    }

    /// Takes the batches that a fetch has brought.
    pub fn supply(&mut self, partition: u32, batches: &[u8], shape: &Shape) {
        let (part, mut inflated, mut metadata) =
            (&mut self.parts[partition as usize], Vec::new(), Vec::new());
        let mut bytes = 0;
        for batch in batch::split(batches).flatten() {
            // A fetch's limit is on compressed bytes. What is over it once inflated is fetched again.
            if bytes > batches.len() {
                break;
            }
            for record in batch.records(&mut inflated).expect("the batch was checked").flatten() {
                if (part.next..part.end).contains(&record.offset) {
                    let logged = shape.read(partition, &record, batch.is_routed(), &mut metadata);
                    bytes += logged.message.view().size();
                    part.fetched.push_back(logged);
                }
            }
            part.next = batch.next_offset().clamp(part.next, part.end);
        }
        self.hungry.remove(&partition);
        self.file(partition);
    }

    /// The next message, unless a fetch is [wanted](Self::wanted) or there are no more.
    pub fn peek(&self) -> Option<&Logged> {
        let &(_, partition) = self.heads.first().filter(|_| self.hungry.is_empty())?;
        self.parts[partition as usize].fetched.front()
    }

    pub fn pop(&mut self) -> Option<Logged> {
        let partition = self.peek()?.partition;
        self.heads.pop_first();
        let logged = self.parts[partition as usize].fetched.pop_front();
        self.file(partition);
        logged
    }

    fn file(&mut self, partition: u32) {
        let part = &self.parts[partition as usize];
        match part.fetched.front() {
            Some(first) => _ = self.heads.insert((first.stamp, partition)),
            None if part.next < part.end => _ = self.hungry.insert(partition),
            None => {}
        }
    }
}
