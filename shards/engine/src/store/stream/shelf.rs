//! A shard's traffic with its partitions' files, and a bounded cache of their chunks.

use std::collections::VecDeque;

use bytes::Bytes;
use trifurca_storage::{Chunk, ChunkLog, Operation};

use crate::host::{DiskTicket, DiskUser, PartitionStep};
use crate::ids::PartitionId;
use crate::{IdMap, layout};

/// The most chunks that are being read at once.
const READS_IN_FLIGHT: usize = 8;

/// A chunk, by its partition and its first offset.
type ChunkName = (PartitionId, u64);

#[derive(Debug, Default)]
pub struct Shelf {
    cache: IdMap<ChunkName, Bytes>,
    arrivals: VecDeque<ChunkName>,
    cached_bytes: usize,
    reading: Vec<ChunkName>,
    /// How many operations each partition has open. Its files can go only when it has none.
    open: IdMap<PartitionId, u32>,
    operations: VecDeque<(DiskTicket, Operation)>,
}

impl Shelf {
    /// A chunk's batches, or `None` until a read has finished.
    pub fn load(&mut self, id: PartitionId, files: &ChunkLog, chunk: &Chunk) -> Option<Bytes> {
        let name = (id, chunk.span.first_offset);
        let cached = self.cache.get(&name).cloned();
        if cached.is_none() && self.reading.len() < READS_IN_FLIGHT && !self.reading.contains(&name)
        {
            self.reading.push(name);
            self.start(id, PartitionStep::Read(*chunk), files.read(chunk));
        }
        cached
    }

    pub fn insert(&mut self, id: PartitionId, chunk: &Chunk, batches: Bytes) {
        let (name, size) = ((id, chunk.span.first_offset), batches.len());
        if self.cache.insert(name, batches).is_none() {
            self.cached_bytes += size;
            self.arrivals.push_back(name);
        }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.cached_bytes > bytes
            && let Some(name) = self.arrivals.pop_front()
        {
            self.cached_bytes -= self.cache.remove(&name).expect("arrivals lists the cache").len();
        }
    }

    pub fn start(&mut self, id: PartitionId, step: PartitionStep, operation: Operation) {
        *self.open.entry(id).or_default() += 1;
        self.operations.push_back((DiskTicket(DiskUser::Partition(id, step)), operation));
    }

    pub fn finished(&mut self, id: PartitionId, step: PartitionStep) {
        if let PartitionStep::Read(chunk) = step {
            self.reading.retain(|&name| name != (id, chunk.span.first_offset));
        }
        let open = self.open.get_mut(&id).expect("the operation was started");
        *open -= 1;
        if *open == 0 {
            self.open.remove(&id);
        }
    }

    /// Whether one of a partition's chunks before `chunk` is being read.
    pub fn is_reading_before(&self, id: PartitionId, chunk: &Chunk) -> bool {
        self.reading.iter().any(|&(other, offset)| other == id && offset < chunk.span.first_offset)
    }

    /// Removes a deleted partition's files, unless an operation on them is still to finish.
    pub fn remove_files(&mut self, id: PartitionId) {
        if !self.open.contains_key(&id) {
            self.start(id, PartitionStep::Remove, Operation::Remove(layout::partition(id)));
        }
    }

    pub fn poll_disk(&mut self) -> Option<(DiskTicket, Operation)> {
        self.operations.pop_front()
    }
}
