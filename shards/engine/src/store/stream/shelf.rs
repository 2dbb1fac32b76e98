//! A shard's traffic with its partitions' files, and a bounded cache of their chunks.

use std::collections::VecDeque;

use bytes::Bytes;
use trifurca_model::Offset;
use trifurca_storage::{BLOCK_BYTES, Chunk, ChunkFiles, FileNumber, Operation, Place};

use crate::host::{DiskTicket, DiskUser, PartitionStep};
use crate::ids::PartitionId;
use crate::{IdMap, layout};

/// The most chunks that are being read at once.
const READS_IN_FLIGHT: usize = 16;

/// Reading ahead stops at this many, which leaves room for those that somebody waits for.
const READS_AHEAD: usize = 8;

/// How many readers that are catching up are recognised at their next fetch.
const PAUSES: usize = 64;

/// The cache goes when nothing has been loaded for this many ticks.
const QUIET_TICKS: u8 = 3;

type ChunkName = (PartitionId, Place);

#[derive(Debug, Default)]
pub struct Shelf {
    cache: IdMap<ChunkName, Bytes>,
    arrivals: VecDeque<ChunkName>,
    cached_bytes: usize,
    quiet_ticks: u8,
    reading: Vec<ChunkName>,
    /// Where the latest fetches from chunks have ended.
    pauses: VecDeque<(PartitionId, Offset)>,
    /// The removals of files that wait for reads to end.
    removals: Vec<(PartitionId, FileNumber, Operation)>,
    /// The files that backups keep, each with how many do and with its removal if that waits.
    kept: IdMap<(PartitionId, FileNumber), (u32, Option<Operation>)>,
    /// How many operations and kept files each partition has. Its directory can go only when it
    /// has none.
    open: IdMap<PartitionId, u32>,
    operations: VecDeque<(DiskTicket, Operation)>,
}

impl Shelf {
    /// A chunk's batches, or `None` until a read has finished.
    pub fn load(&mut self, id: PartitionId, files: &ChunkFiles, chunk: &Chunk) -> Option<Bytes> {
        self.quiet_ticks = 0;
        self.request(id, files, chunk, READS_IN_FLIGHT);
        self.cache.get(&(id, chunk.place)).cloned()
    }

    /// Starts to read a chunk that will be wanted soon, unless the disk is busy with others.
    pub fn read_ahead(&mut self, id: PartitionId, files: &ChunkFiles, chunk: &Chunk) {
        self.request(id, files, chunk, READS_AHEAD);
    }

    pub fn note_pause(&mut self, id: PartitionId, at: Offset) {
        self.pauses.truncate(PAUSES - 1);
        self.pauses.push_front((id, at));
    }

    /// Whether a fetch from `at` follows on from another, so that reading ahead is likely to pay.
    pub fn has_paused_at(&self, id: PartitionId, at: Offset) -> bool {
        self.pauses.contains(&(id, at))
    }

    pub fn insert(&mut self, id: PartitionId, chunk: &Chunk, batches: Bytes) {
        let (name, size) = ((id, chunk.place), footprint(&batches));
        self.quiet_ticks = 0;
        if self.cache.insert(name, batches).is_none() {
            self.cached_bytes += size;
            self.arrivals.push_back(name);
        }
    }

    /// Frees a cache that nobody uses. Nothing else would evict the chunks of a deleted stream.
    pub fn tick(&mut self) {
        self.quiet_ticks = self.quiet_ticks.saturating_add(1);
        if self.quiet_ticks > QUIET_TICKS {
            self.shrink_to(0);
        }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.cached_bytes > bytes
            && let Some(name) = self.arrivals.pop_front()
        {
            let batches = self.cache.remove(&name).expect("arrivals lists the cache");
            self.cached_bytes -= footprint(&batches);
        }
    }

    pub fn start(&mut self, id: PartitionId, step: PartitionStep, operation: Operation) {
        *self.open.entry(id).or_default() += 1;
        self.operations.push_back((DiskTicket(DiskUser::Partition(id, step)), operation));
    }

    pub fn finished(&mut self, id: PartitionId, step: PartitionStep) {
        if let PartitionStep::Read(chunk) = step {
            self.reading.retain(|&name| name != (id, chunk.place));
            self.start_removals();
        }
        self.close(id);
    }

    pub fn keep(&mut self, id: PartitionId, file: FileNumber) {
        *self.open.entry(id).or_default() += 1;
        self.kept.entry((id, file)).or_default().0 += 1;
    }

    pub fn let_go(&mut self, id: PartitionId, file: FileNumber) {
        let (backups, _) = self.kept.get_mut(&(id, file)).expect("the file was kept");
        *backups -= 1;
        if *backups == 0
            && let Some((_, Some(removal))) = self.kept.remove(&(id, file))
        {
            self.removals.push((id, file, removal));
            self.start_removals();
        }
        self.close(id);
    }

    /// Removes one of a partition's files, once no backup keeps it and nothing is being read from it.
    pub fn remove(&mut self, id: PartitionId, files: &mut ChunkFiles, file: FileNumber) {
        if let Some((_, removal)) = self.kept.get_mut(&(id, file)) {
            return *removal = Some(files.remove(file));
        }
        self.removals.push((id, file, files.remove(file)));
        self.start_removals();
    }

    /// Removes a deleted partition's files, unless an operation on them is still to finish.
    pub fn remove_all(&mut self, id: PartitionId) {
        if !self.open.contains_key(&id) {
            self.start(id, PartitionStep::RemoveAll, Operation::Remove(layout::partition(id)));
        }
    }

    pub fn poll_disk(&mut self) -> Option<(DiskTicket, Operation)> {
        self.operations.pop_front()
    }

    fn request(&mut self, id: PartitionId, files: &ChunkFiles, chunk: &Chunk, most_reads: usize) {
        let name = (id, chunk.place);
        if self.reading.len() < most_reads
            && !self.cache.contains_key(&name)
            && !self.reading.contains(&name)
        {
            self.reading.push(name);
            self.start(id, PartitionStep::Read(*chunk), files.read(chunk));
        }
    }

    fn close(&mut self, id: PartitionId) {
        let open = self.open.get_mut(&id).expect("it was opened");
        *open -= 1;
        if *open == 0 {
            self.open.remove(&id);
        }
    }

    fn start_removals(&mut self) {
        let is_unread = |&mut (id, file, _): &mut _| {
            !self.reading.iter().any(|&(other, place)| (other, place.file) == (id, file))
        };
        for (id, _, operation) in self.removals.extract_if(.., is_unread).collect::<Vec<_>>() {
            self.start(id, PartitionStep::Remove, operation);
        }
    }
}

/// The memory that a chunk's batches keep alive: their buffer is padded to blocks and may be aligned
/// to one, which for a small chunk is most of it.
fn footprint(batches: &Bytes) -> usize {
    batches.len() + 2 * BLOCK_BYTES
}

#[cfg(test)]
mod tests {
    use trifurca_model::DestinationId;

    use super::*;

    #[test]
    fn chunks_stay_cached_while_they_are_used_and_no_longer() {
        let id = PartitionId { stream: DestinationId(1), index: 0 };
        let (files, chunk) = (ChunkFiles::new(layout::partition(id)), Chunk::decode(&[0; _]));
        let mut shelf = Shelf::default();
        shelf.insert(id, &chunk, Bytes::from_static(b"batches"));
        for _ in 0..2 {
            (0..QUIET_TICKS).for_each(|_| shelf.tick());
            assert!(shelf.load(id, &files, &chunk).is_some());
        }
        (0..=QUIET_TICKS).for_each(|_| shelf.tick());
        assert_eq!((shelf.load(id, &files, &chunk), shelf.cached_bytes), (None, 0));
    }
}
