//! What one reader asks the partitions' owners for, and the batches that they have answered with.
//!
//! An owner is asked again only when its last answer is used up, which bounds a reader's memory.
//! A long poll of all its partitions tells which have records. Each of those then has one read
//! before the next poll, so a backlog in one cannot keep the others waiting.

use std::collections::{BTreeMap, VecDeque};

use trifurca_kafka::batch::Batch;
use trifurca_model::{DestinationId, LogError, Offset, SeekTo, ShardId, StreamStart};

use crate::ids::{PartitionId, TaskKey};
use crate::mesh::{Read, ReadPart, ReadResult};
use crate::shard::position;

/// One read takes partitions until they have this many records between them. A partition that
/// finds no room in the answer may still have cost a read from the disk.
const RECORDS_PER_READ: u64 = 256;

/// A poll of more partitions than this brings only their ends and one batch, for the same reason.
const POLLED_WHOLE: usize = 4;

/// An owner's answer, by partition.
pub type Results = Vec<(usize, Result<ReadResult, LogError>)>;

#[derive(Debug)]
pub struct Feed {
    stream: DestinationId,
    /// By partition: the offset after the last record that has been taken.
    next: BTreeMap<u32, Offset>,
    shares: BTreeMap<ShardId, Share>,
    /// They take turns, a batch at a time.
    pieces: VecDeque<Piece>,
}

/// The partitions on one shard.
#[derive(Debug, Default)]
struct Share {
    partitions: Vec<u32>,
    /// Those that are due a read, each with how many offsets it is behind.
    behind: VecDeque<(u32, u64)>,
    /// Those whose next offset is no longer in them.
    lost: Vec<u32>,
    state: State,
    /// The answer that it waits for starts after records that have been given up since.
    is_stale: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Idle,
    Asking(TaskKey),
    /// So many pieces of its answer are left.
    Unpacking(usize),
    /// Its owner has heard of the stream's deletion, as this shard is about to.
    Deleted,
}

/// Whole batches of one partition.
#[derive(Debug)]
struct Piece {
    owner: ShardId,
    partition: u32,
    batches: Vec<u8>,
    used_bytes: usize,
}

impl Feed {
    pub fn new(stream: DestinationId) -> Self {
        Self { stream, next: BTreeMap::new(), shares: BTreeMap::new(), pieces: VecDeque::new() }
    }

    /// Starts to read a partition. A poll that waits at its owner must be hurried.
    pub fn add(&mut self, partition: u32, owner: ShardId, next: Offset) {
        self.next.insert(partition, next);
        self.shares.entry(owner).or_default().partitions.push(partition);
    }

    pub fn partitions(&self) -> impl Iterator<Item = u32> {
        self.next.keys().copied()
    }

    pub fn next_in(&self, partition: u32) -> Offset {
        self.next[&partition]
    }

    /// The reads that are open, each with the shard that it is at.
    pub fn open_reads(&self) -> impl Iterator<Item = (ShardId, TaskKey)> {
        self.shares.iter().filter_map(|(&owner, share)| match share.state {
            State::Asking(task) => Some((owner, task)),
            _ => None,
        })
    }

    /// The look-ups that find a start in every partition. [`start`](Self::start) takes the answers.
    pub fn look_ups(&self, to: SeekTo) -> Vec<(ShardId, Read)> {
        let shares = self.shares.iter();
        shares.map(|(&owner, share)| (owner, seek(self.stream, &share.partitions, to))).collect()
    }

    pub fn start(&mut self, start: StreamStart, results: Results) {
        for (partition, end, found) in places(results) {
            self.next.insert(partition, position::offset_of(start, found, end));
        }
    }

    /// An owner that can be asked for more.
    pub fn idle_owner(&self) -> Option<ShardId> {
        self.shares.iter().find(|(_, share)| share.state == State::Idle).map(|(&owner, _)| owner)
    }

    /// What `task` asks of an idle owner. The answers of all owners add up to `total_bytes`, unless
    /// a batch is larger or they are very many.
    pub fn ask(&mut self, owner: ShardId, task: TaskKey, total_bytes: usize) -> Read {
        let (stream, max_bytes) = (self.stream, total_bytes / self.shares.len().min(8));
        let share = self.shares.get_mut(&owner).expect("it is an owner");
        share.state = State::Asking(task);
        if !share.lost.is_empty() {
            return seek(stream, &share.lost, SeekTo::Start);
        }
        let part = |index: u32| {
            let fetch = ReadPart::Fetch { offset: self.next[&index], max_bytes };
            (index as usize, PartitionId { stream, index }, fetch)
        };
        if share.behind.is_empty() {
            let max_bytes = if share.partitions.len() <= POLLED_WHOLE { max_bytes } else { 0 };
            let parts = share.partitions.iter().copied().map(part).collect();
            return Read { parts, min_bytes: 1, max_bytes };
        }
        let (mut parts, mut records) = (Vec::new(), 0);
        while records < RECORDS_PER_READ
            && let Some((index, lag)) = share.behind.pop_front()
        {
            parts.push(part(index));
            records += lag;
        }
        Read { parts, min_bytes: 0, max_bytes }
    }

    /// Takes the answer to what [`ask`](Self::ask) gave.
    pub fn take(&mut self, owner: ShardId, results: Results) {
        let share = self.shares.get_mut(&owner).expect("it was asked");
        if results.iter().any(|(_, it)| matches!(it, Err(LogError::UnknownPartition))) {
            share.state = State::Deleted;
            return;
        }
        if std::mem::take(&mut share.is_stale) {
            share.state = State::Idle;
            return;
        }
        if !std::mem::take(&mut share.lost).is_empty() {
            share.state = State::Idle;
            for (partition, end, start) in places(results) {
                self.next.entry(partition).and_modify(|next| *next = (*next).min(end).max(start));
            }
            return;
        }
        let (mut pieces, mut passed_over) = (0, Vec::new());
        for (place, result) in results {
            let partition = place as u32;
            let Ok(fetched) = result.map(ReadResult::into_fetched) else {
                share.lost.push(partition);
                continue;
            };
            let lag = fetched.end_offset.0.saturating_sub(self.next[&partition].0);
            if !fetched.batches.is_empty() {
                let batches = fetched.batches;
                self.pieces.push_back(Piece { owner, partition, batches, used_bytes: 0 });
                pieces += 1;
            } else if lag > 0 {
                passed_over.push((partition, lag));
            }
        }
        // With no batch at all, room was not what they lacked: there is nothing to read yet.
        if pieces > 0 {
            passed_over.into_iter().rev().for_each(|it| share.behind.push_front(it));
        }
        share.state = if pieces > 0 { State::Unpacking(pieces) } else { State::Idle };
    }

    pub fn held_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.batches.capacity()).sum()
    }

    /// Gives up its batches, and goes back to `untaken` if that record is to be read again too.
    /// Polls that wait at their owners must be hurried then.
    pub fn rewind(&mut self, untaken: Option<(u32, Offset)>) {
        self.pieces = VecDeque::new();
        self.next.extend(untaken);
        for share in self.shares.values_mut() {
            match share.state {
                State::Unpacking(_) => share.state = State::Idle,
                State::Asking(_) => share.is_stale |= untaken.is_some(),
                State::Idle | State::Deleted => {}
            }
        }
    }

    /// The batch whose turn it is, with its partition and the first offset that is wanted of it.
    pub fn peek(&self) -> Option<(u32, Offset, Batch<'_>)> {
        let piece = self.pieces.front()?;
        let first = Batch::split_first(&piece.batches[piece.used_bytes..]);
        let (batch, _) = first.expect("an owner answers with whole batches");
        Some((piece.partition, self.next[&piece.partition], batch))
    }

    /// The records of that batch are taken, up to the one at `rest` if some are left.
    pub fn advance(&mut self, rest: Option<Offset>) {
        let (partition, next, batch) = self.peek().expect("there was a batch");
        let (next, size) = (rest.unwrap_or(batch.next_offset().max(next)), batch.as_bytes().len());
        self.next.insert(partition, next);
        if rest.is_some() {
            return;
        }
        let mut piece = self.pieces.pop_front().expect("there was a batch");
        piece.used_bytes += size;
        if piece.used_bytes < piece.batches.len() {
            return self.pieces.push_back(piece);
        }
        let state = &mut self.shares.get_mut(&piece.owner).expect("it has answered").state;
        *state = match *state {
            State::Unpacking(left @ 2..) => State::Unpacking(left - 1),
            _ => State::Idle,
        };
    }
}

/// Looks up each partition's end and then `to`. In that order, a record that comes between the two
/// lies after the end.
fn seek(stream: DestinationId, partitions: &[u32], to: SeekTo) -> Read {
    let parts = partitions.iter().flat_map(|&index| {
        let id = PartitionId { stream, index };
        [SeekTo::End, to].map(|to| (index as usize, id, ReadPart::Seek(to)))
    });
    Read { parts: parts.collect(), min_bytes: 0, max_bytes: 0 }
}

/// From the answers to [`seek`]: each partition that still exists, its end, and the place found or
/// else that end.
fn places(results: Results) -> impl Iterator<Item = (u32, Offset, Offset)> {
    let mut results =
        results.into_iter().map(|(place, it)| (place, it.map(ReadResult::into_found)));
    let pairs = std::iter::from_fn(move || results.next().zip(results.next()));
    pairs.filter_map(|((place, end), (_, found))| {
        let end = end.ok()??.offset;
        Some((place as u32, end, found.ok()?.map_or(end, |found| found.offset)))
    })
}
