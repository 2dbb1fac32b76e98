//! Fetches and seeks at the shard that owns their partitions: waiting for records, then finding them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Poll;

use trifurca_kafka::batch;
use trifurca_model::{Fetched, LogError, Offset};

use super::Streams;
use super::partition::Partition;
use super::seeking::seek;
use super::shelf::Shelf;
use crate::IdMap;
use crate::ids::PartitionId;
use crate::mesh::{Answer, Caller, Control, Lines, Outbox, Read, ReadPart, ReadResult, Server};

/// The most chunks, and the most further partitions, that a fetch has read ahead at once.
const AHEAD: usize = 4;

/// With this many fetches waiting for the disk, a further one answers with what it has found.
const GATHERING: usize = 8;

type Partitions = IdMap<PartitionId, Partition>;

#[derive(Debug, Default)]
pub struct Readings {
    all: BTreeMap<Caller, Reading>,
    due: BTreeSet<Caller>,
    /// Those that wait for the disk.
    stalled: BTreeSet<Caller>,
    held_up: Lines<Caller>,
}

impl Readings {
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn wake(&mut self, partition: &Partition) {
        self.due.extend(&partition.watchers);
    }

    pub fn wake_stalled(&mut self) {
        self.due.append(&mut self.stalled);
    }

    /// Whether any that was held up can go on.
    pub fn can_serve_more(&self, outbox: &Outbox) -> bool {
        self.held_up.can_move(outbox)
    }

    fn next(&mut self, outbox: &Outbox) -> Option<Caller> {
        let Some((_, caller)) = self.held_up.next(outbox) else { return self.due.pop_first() };
        self.all.entry(caller).and_modify(|reading| reading.is_held_up = false);
        Some(caller)
    }
}

impl Streams {
    /// Starts a fetch or a seek, which a later turn answers.
    pub fn read(&mut self, caller: Caller, read: Read) {
        self.watch(caller, &read, true);
        let (reported_bytes, results, taken_bytes, cursor, is_held_up) = Default::default();
        let owed_bytes = read.min_bytes;
        let reading =
            Reading { read, owed_bytes, reported_bytes, results, taken_bytes, cursor, is_held_up };
        self.readings.all.insert(caller, reading);
        self.readings.due.insert(caller);
    }

    /// Ends a fetch's wait, if it is still waiting.
    pub fn hurry(&mut self, caller: Caller) {
        if let Some(reading) = self.readings.all.get_mut(&caller) {
            reading.read.min_bytes = 0;
            self.readings.due.insert(caller);
        }
    }

    pub(super) fn serve_readings(&mut self, outbox: &mut Outbox) {
        while let Some(caller) = self.readings.next(outbox) {
            let may_gather = self.readings.stalled.len() < GATHERING;
            let Some(reading) = self.readings.all.get_mut(&caller) else { continue };
            if let Some(available) = reading.shortfall(&self.partitions) {
                if available > reading.reported_bytes {
                    let grew_bytes =
                        available - mem::replace(&mut reading.reported_bytes, available);
                    outbox.control(caller.shard, Control::FetchGrew(caller.call.task, grew_bytes));
                }
                continue;
            }
            let ready_bytes = reading.ready_bytes(&self.partitions, outbox.large_serving_bytes());
            let serving = outbox.serving(Server::Stream, caller.shard, ready_bytes);
            if ready_bytes > 0 && !outbox.can_serve(serving) {
                if !mem::replace(&mut reading.is_held_up, true) {
                    self.readings.held_up.join(serving, caller);
                }
            } else if reading.advance(&self.partitions, &mut self.shelf, may_gather).is_pending() {
                self.readings.stalled.insert(caller);
            } else {
                let Reading { read, results, taken_bytes, .. } =
                    self.readings.all.remove(&caller).expect("it was there");
                self.watch(caller, &read, false);
                outbox.note_served(serving, taken_bytes);
                outbox.answer(caller, Answer::Read(results));
            }
        }
    }

    fn watch(&mut self, caller: Caller, read: &Read, is_wanted: bool) {
        for (_, id, _) in &read.parts {
            if let Some(Partition { watchers, .. }) = self.partitions.get_mut(id) {
                _ = if is_wanted { watchers.insert(caller) } else { watchers.remove(&caller) };
            }
        }
    }
}

/// All that it has found is kept, so a read that waits for the disk never starts over.
#[derive(Debug)]
struct Reading {
    read: Read,
    /// The least that it was asked for, also once its wait is over.
    owed_bytes: usize,
    /// How much its caller has been told is there.
    reported_bytes: usize,
    /// Of the first parts.
    results: Vec<(usize, Result<ReadResult, LogError>)>,
    taken_bytes: usize,
    cursor: Cursor,
    is_held_up: bool,
}

/// How far the part after the finished ones has come.
#[derive(Debug, Default)]
struct Cursor {
    next: Offset,
    batches: Vec<u8>,
}

impl Reading {
    /// How much there is, if that is less than the fetch waits for and no part has failed.
    fn shortfall(&self, partitions: &Partitions) -> Option<usize> {
        let mut available = 0;
        for &(_, id, part) in &self.read.parts {
            let ReadPart::Fetch { offset, .. } = part else { return None };
            let partition = partitions.get(&id).filter(|it| holds(it, offset))?;
            for size in sizes_from(partition, offset) {
                available += size;
                if available >= self.read.min_bytes {
                    return None;
                }
            }
        }
        (available < self.read.min_bytes).then_some(available)
    }

    /// About how much its answer would hold, or `enough_bytes` if that is less.
    fn ready_bytes(&self, partitions: &Partitions, enough_bytes: usize) -> usize {
        let sizes = self.read.parts.iter().flat_map(|&(_, id, part)| {
            let ReadPart::Fetch { offset, max_bytes } = part else { return None };
            let mut sizes = sizes_from(partitions.get(&id).filter(|it| holds(it, offset))?, offset);
            // The first batch is taken whatever its size, and may be all of its chunk.
            let first = sizes.next()?;
            Some(first + sum_up_to(sizes, max_bytes.min(enough_bytes).saturating_sub(first)))
        });
        sum_up_to(sizes, enough_bytes)
    }

    /// Unless it `may_gather`, it waits for the disk only while it has found nothing.
    fn advance(
        &mut self,
        partitions: &Partitions,
        shelf: &mut Shelf,
        may_gather: bool,
    ) -> Poll<()> {
        self.read.min_bytes = 0;
        let has_few_parts = self.read.parts.len() <= AHEAD;
        while let Some((&mut (place, id, ref mut part), later)) =
            self.read.parts[self.results.len()..].split_first_mut()
        {
            let cursor = &mut self.cursor;
            let result = match (partitions.get(&id), part) {
                (None, _) => Err(LogError::UnknownPartition),
                (Some(partition), ReadPart::Seek(to)) => {
                    let found = seek((id, partition), (to, &mut cursor.next), shelf);
                    Ok(ReadResult::Found(std::task::ready!(found)))
                }
                (Some(partition), &mut ReadPart::Fetch { offset, .. })
                    if !holds(partition, offset) =>
                {
                    Err(LogError::OffsetOutOfRange)
                }
                (Some(partition), &mut ReadPart::Fetch { offset, max_bytes }) => {
                    let room = max_bytes.min(self.read.max_bytes.saturating_sub(self.taken_bytes));
                    cursor.next = offset.max(cursor.next);
                    let gathered =
                        cursor.gather((id, partition), room, self.taken_bytes == 0, shelf);
                    // After a seek, the first records should not wait for those that may follow.
                    let is_sequel = shelf.has_paused_at(id, offset);
                    let is_enough = !cursor.batches.is_empty()
                        && self.taken_bytes + cursor.batches.len() >= self.owed_bytes;
                    let may_wait = may_gather || self.taken_bytes + cursor.batches.len() == 0;
                    if gathered.is_pending() && may_wait && (is_sequel || !is_enough) {
                        let missing = room.saturating_sub(cursor.batches.len());
                        let missing = if is_sequel { missing } else { 0 };
                        read_ahead((id, partition), cursor.next, missing, shelf);
                        read_firsts(later, partitions, shelf);
                        return Poll::Pending;
                    }
                    // With many partitions, the cache would not keep it until the next fetch.
                    if has_few_parts && is_sequel {
                        read_ahead((id, partition), cursor.next, room, shelf);
                    }
                    if partition.index.from(cursor.next).next().is_some() {
                        shelf.note_pause(id, cursor.next);
                    }
                    self.taken_bytes += cursor.batches.len();
                    let (start_offset, end_offset) = (partition.start(), partition.synced_end);
                    let batches = mem::take(&mut cursor.batches);
                    Ok(ReadResult::Fetched(Fetched { start_offset, end_offset, batches }))
                }
            };
            self.cursor = Cursor::default();
            self.results.push((place, result));
        }
        Poll::Ready(())
    }
}

impl Cursor {
    /// Takes whole batches while there is `room`. Without `must_take_one`, a batch that is larger
    /// than the limits would stop its reader for good.
    fn gather(
        &mut self,
        (id, partition): (PartitionId, &Partition),
        room: usize,
        must_take_one: bool,
        shelf: &mut Shelf,
    ) -> Poll<()> {
        let has_room =
            |taken: usize, more: usize| taken + more <= room || (must_take_one && taken == 0);
        let take = |cursor: &mut Self, batch: batch::Batch<'_>| {
            let fits = has_room(cursor.batches.len(), batch.as_bytes().len());
            if fits && cursor.batches.is_empty() {
                // Growing by doubling would copy it all once more.
                let sizes = sizes_from(partition, cursor.next);
                cursor.batches.reserve(sum_up_to(sizes, room).max(batch.as_bytes().len()));
            }
            if fits {
                cursor.batches.extend_from_slice(batch.as_bytes());
                cursor.next = batch.next_offset();
            }
            fits
        };
        for chunk in partition.index.from(self.next) {
            if !has_room(self.batches.len(), batch::HEADER_BYTES) {
                return Poll::Ready(());
            }
            let Some(bytes) = shelf.load(id, &partition.files, chunk) else { return Poll::Pending };
            let from = self.next;
            let mut wanted = batch::split(&bytes).flatten().filter(|it| it.next_offset() > from);
            if !wanted.all(|batch| take(self, batch)) {
                return Poll::Ready(());
            }
        }
        partition.tail_from(self.next).all(|batch| take(self, super::whole_batch(&batch.bytes)));
        Poll::Ready(())
    }
}

/// The sizes of the chunks and then the batches that a fetch from `offset` would meet.
fn sizes_from(partition: &Partition, offset: Offset) -> impl Iterator<Item = usize> {
    let chunks = partition.index.from(offset).map(move |chunk| {
        // Only reading it would tell how much of it lies before the offset.
        let (first, end) = (chunk.span.first_offset, chunk.span.end_offset);
        let share = (end - offset.0.max(first)) as f64 / (end - first) as f64;
        (chunk.size() as f64 * share).ceil() as usize
    });
    chunks.chain(partition.tail_from(offset).map(|batch| batch.bytes.len()))
}

/// The sum of `sizes`, or `most` if that is less. It looks at no more of them than it must.
fn sum_up_to(mut sizes: impl Iterator<Item = usize>, most: usize) -> usize {
    sizes.try_fold(0, |sum, size| Some(sum + size).filter(|&sum| sum < most)).unwrap_or(most)
}

fn holds(partition: &Partition, offset: Offset) -> bool {
    (partition.start()..=partition.synced_end).contains(&offset)
}

/// Has the disk start on the chunk that holds `from`, and on those with the `bytes` after it.
fn read_ahead(
    (id, partition): (PartitionId, &Partition),
    from: Offset,
    bytes: usize,
    shelf: &mut Shelf,
) {
    let mut ahead_bytes = 0;
    for (count, chunk) in partition.index.from(from).enumerate().take(AHEAD) {
        shelf.read_ahead(id, &partition.files, chunk);
        ahead_bytes += if count > 0 { chunk.size() } else { 0 };
        if ahead_bytes >= bytes {
            break;
        }
    }
}

/// Has the disk start on the next few partitions of a fetch.
fn read_firsts(
    parts: &[(usize, PartitionId, ReadPart)],
    partitions: &Partitions,
    shelf: &mut Shelf,
) {
    for &(_, id, part) in parts.iter().take(AHEAD) {
        if let (Some(partition), ReadPart::Fetch { offset, .. }) = (partitions.get(&id), part) {
            read_ahead((id, partition), offset, 0, shelf);
        }
    }
}
