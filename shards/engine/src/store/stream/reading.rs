//! One fetch or seek at the shard that owns its partitions: waiting for records, then finding them.

use std::task::Poll;

use trifurca_kafka::batch;
use trifurca_model::{Fetched, Found, LogError, Offset, SeekTo};

use super::partition::Partition;
use super::shelf::Shelf;
use crate::IdMap;
use crate::ids::PartitionId;
use crate::mesh::{Read, ReadPart, ReadResult};

type Partitions = IdMap<PartitionId, Partition>;

#[derive(Debug)]
pub struct Reading {
    read: Read,
    /// How much its caller has been told is there.
    reported_bytes: usize,
    /// Of the first parts. They are kept, so a read that waits for the disk never starts over.
    results: Vec<(usize, Result<ReadResult, LogError>)>,
    taken_bytes: usize,
}

/// Where a [`Reading`] stands.
pub enum Progress {
    /// There is too little to answer with, though this much more than before.
    Short {
        grew_bytes: usize,
    },
    /// A chunk is being read.
    Stalled,
    Done(Vec<(usize, Result<ReadResult, LogError>)>),
}

impl Reading {
    pub fn new(read: Read) -> Self {
        Self { read, reported_bytes: 0, results: Vec::new(), taken_bytes: 0 }
    }

    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.read.parts.iter().map(|&(_, id, _)| id)
    }

    /// Stops waiting for more records.
    pub fn hurry(&mut self) {
        self.read.min_bytes = 0;
    }

    pub fn advance(&mut self, partitions: &Partitions, shelf: &mut Shelf) -> Progress {
        if let Some(available) = self.shortfall(partitions) {
            return Progress::Short {
                grew_bytes: available
                    .saturating_sub(std::mem::replace(&mut self.reported_bytes, available)),
            };
        }
        self.hurry();
        while let Some(&(place, id, part)) = self.read.parts.get(self.results.len()) {
            let result = match (partitions.get(&id), part) {
                (None, _) => Poll::Ready(Err(LogError::UnknownPartition)),
                (Some(partition), ReadPart::Fetch { offset, .. })
                    if !(partition.start()..=partition.synced_end).contains(&offset) =>
                {
                    Poll::Ready(Err(LogError::OffsetOutOfRange))
                }
                (Some(partition), ReadPart::Fetch { offset, max_bytes }) => {
                    let room = max_bytes.min(self.read.max_bytes.saturating_sub(self.taken_bytes));
                    let mut gather = Gather {
                        offset,
                        room,
                        must_take_one: self.taken_bytes == 0,
                        batches: Vec::new(),
                    };
                    gather.from(id, partition, shelf).map(|()| {
                        self.taken_bytes += gather.batches.len();
                        let (start_offset, end_offset) = (partition.start(), partition.synced_end);
                        Ok(ReadResult::Fetched(Fetched {
                            start_offset,
                            end_offset,
                            batches: gather.batches,
                        }))
                    })
                }
                (Some(partition), ReadPart::Seek(to)) => {
                    seek(id, partition, to, shelf).map(ReadResult::Found).map(Ok)
                }
            };
            let Poll::Ready(result) = result else { return Progress::Stalled };
            self.results.push((place, result));
        }
        Progress::Done(std::mem::take(&mut self.results))
    }

    /// How much there is, if that is less than the fetch waits for and no part has failed.
    fn shortfall(&self, partitions: &Partitions) -> Option<usize> {
        let mut available = 0;
        for &(_, id, part) in &self.read.parts {
            let ReadPart::Fetch { offset, .. } = part else { return None };
            let partition =
                partitions.get(&id).filter(|partition| offset <= partition.synced_end)?;
            let chunks = partition.chunks_from(offset).iter().map(|chunk| chunk.size());
            for size in chunks.chain(partition.tail_from(offset).map(|batch| batch.bytes.len())) {
                available += size;
                if available >= self.read.min_bytes {
                    return None;
                }
            }
        }
        (available < self.read.min_bytes).then_some(available)
    }
}

/// Whole batches from an offset on, as many as there is room for.
struct Gather {
    offset: Offset,
    room: usize,
    /// Else a batch larger than the limits would stop its reader for good.
    must_take_one: bool,
    batches: Vec<u8>,
}

impl Gather {
    fn from(&mut self, id: PartitionId, partition: &Partition, shelf: &mut Shelf) -> Poll<()> {
        if self.room == 0 && !self.must_take_one {
            return Poll::Ready(());
        }
        let chunks = partition.chunks_from(self.offset);
        for (at, chunk) in chunks.iter().enumerate() {
            let Some(bytes) = shelf.load(id, &partition.files, chunk) else {
                return if self.batches.is_empty() { Poll::Pending } else { Poll::Ready(()) };
            };
            let from = self.offset;
            let mut wanted =
                batch::split(&bytes).flatten().filter(|batch| batch.next_offset() > from);
            if !wanted.all(|batch| self.take(batch.as_bytes())) {
                // The next fetch will reach the next chunk, so the disk starts on it now.
                chunks.get(at + 1).and_then(|next| shelf.load(id, &partition.files, next));
                return Poll::Ready(());
            }
        }
        partition.tail_from(self.offset).all(|batch| self.take(&batch.bytes));
        Poll::Ready(())
    }

    /// Tells whether there was room.
    fn take(&mut self, batch: &[u8]) -> bool {
        let fits = self.batches.len() + batch.len() <= self.room
            || (self.must_take_one && self.batches.is_empty());
        if fits {
            self.batches.extend_from_slice(batch);
        }
        fits
    }
}

fn seek(
    id: PartitionId,
    partition: &Partition,
    to: SeekTo,
    shelf: &mut Shelf,
) -> Poll<Option<Found>> {
    let at = |offset| Poll::Ready(Some(Found { offset, timestamp_ms: None }));
    let time_ms = match to {
        SeekTo::Start => return at(partition.start()),
        SeekTo::End => return at(partition.synced_end),
        SeekTo::Time(time_ms) => time_ms,
        SeekTo::LatestTime => {
            let chunks = partition.files.index().iter().map(|it| it.span.max_timestamp_ms);
            let tail = partition.tail_from(Offset(0)).map(|it| it.max_timestamp_ms);
            chunks.chain(tail).max().unwrap_or(0)
        }
    };
    if let Some(chunk) =
        partition.files.index().iter().find(|chunk| chunk.span.max_timestamp_ms >= time_ms)
    {
        let bytes = shelf.load(id, &partition.files, chunk);
        return bytes
            .map_or(Poll::Pending, |bytes| Poll::Ready(first_record_since(&bytes, time_ms)));
    }
    let batch = partition.tail_from(Offset(0)).find(|batch| batch.max_timestamp_ms >= time_ms);
    Poll::Ready(batch.and_then(|batch| first_record_since(&batch.bytes, time_ms)))
}

/// Looks into every batch, as a producer may have left the latest timestamp in its header unset.
fn first_record_since(batches: &[u8], time_ms: i64) -> Option<Found> {
    let mut inflated = Vec::new();
    batch::split(batches).flatten().find_map(|batch| {
        let record = batch
            .records(&mut inflated)
            .ok()?
            .flatten()
            .find(|record| record.timestamp_ms >= time_ms)?;
        Some(Found { offset: record.offset, timestamp_ms: Some(record.timestamp_ms) })
    })
}
