//! Moving the partitions' tails out of the lanes, and taking in what the disk has done.

use std::collections::BTreeSet;

use bytes::Bytes;
use trifurca_kafka::batch;
use trifurca_model::Offset;
use trifurca_storage::{Chunk, ChunkFiles, ChunkProgress, Error, Operation, Output, Purpose};

use super::Streams;
use super::partition::{Direct, Partition};
use crate::IdMap;
use crate::host::{DiskTicket, PartitionStep};
use crate::ids::PartitionId;
use crate::store::commits::{Commits, Milestone, Waiter};
use crate::store::lane::Lanes;

/// How many short tails are moved out at once to relieve memory.
const EVICTIONS_IN_FLIGHT: usize = 8;

const NO_END: Offset = Offset(u64::MAX);

#[derive(Debug, Default)]
pub struct Tails {
    /// The size of them all.
    pub bytes: usize,
    /// How much of each is on its way into a chunk.
    moving: IdMap<PartitionId, usize>,
    /// Those that may have something to move, and the last one that was made to.
    movable: BTreeSet<PartitionId>,
    last_evicted: Option<PartitionId>,
}

impl Tails {
    pub fn forget(&mut self, id: PartitionId, partition: &Partition) {
        self.bytes -= partition.tail_bytes();
        self.moving.remove(&id);
        self.movable.remove(&id);
    }
}

impl Streams {
    /// Whether tails grow faster than the disk takes them away.
    pub(in crate::store) fn is_congested(&self) -> bool {
        self.tails.bytes > 2 * self.sizes.tails_bytes
    }

    pub fn is_moving(&self) -> bool {
        !self.tails.moving.is_empty()
    }

    pub(in crate::store) fn poll_disk(&mut self) -> Option<(DiskTicket, Operation)> {
        self.shelf.poll_disk().or_else(|| {
            self.evict_tails();
            self.shelf.poll_disk()
        })
    }

    pub fn on_disk(
        &mut self,
        id: PartitionId,
        step: PartitionStep,
        output: Output,
        lanes: &mut Lanes,
        commits: &mut Commits,
    ) -> Result<(), Error> {
        self.shelf.finished(id, step);
        self.readings.wake_stalled();
        match (step, self.partitions.get_mut(&id)) {
            (PartitionStep::RemoveAll, _) | (PartitionStep::Remove, Some(_)) => {}
            (_, None) => self.shelf.remove_all(id),
            (PartitionStep::Read(chunk), Some(partition)) => {
                self.shelf.insert(id, &chunk, batches_of(&chunk, &partition.files, output)?)
            }
            (PartitionStep::Write(purpose), Some(partition)) => {
                match partition.files.advance(purpose) {
                    ChunkProgress::Continue(operation) => self.shelf.start(id, step, operation),
                    ChunkProgress::Written(chunk, batches)
                        if purpose == Purpose::Append
                            && matches!(partition.direct, Direct::Writing) =>
                    {
                        if chunk.span.first_offset != partition.end().0 {
                            self.shelf.start(id, step, partition.files.wipe(purpose, chunk));
                            return Ok(());
                        }
                        partition.finish_direct(chunk, &batches, &mut lanes[partition.slot]);
                        commits.wait(Waiter::Partition(id, Milestone::Records(partition.end())));
                        self.shelf.insert(id, &chunk, batches);
                        self.unchecked.insert(id);
                        self.offer_tail(id);
                    }
                    ChunkProgress::Wiped(chunk) => {
                        partition.abandon_direct(&chunk);
                        self.unchecked.insert(id);
                        self.offer_tail(id);
                    }
                    ChunkProgress::Written(chunk, batches) => {
                        self.change(id, |it| it.finish_chunk(chunk, &mut lanes[it.slot]));
                        self.unchecked.insert(id);
                        if purpose == Purpose::Append {
                            // Readers at the tail may be just behind it.
                            self.shelf.insert(id, &chunk, batches);
                            self.tails.moving.remove(&id);
                            self.offer_tail(id);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// A partition may have more to move. It does so now if that is a whole chunk.
    pub(super) fn offer_tail(&mut self, id: PartitionId) {
        if let Some(partition) = self.partitions.get(&id) {
            self.tails.movable.insert(id);
            self.start_chunk(id, partition.chunk_bytes, NO_END);
        }
    }

    /// Moves out a partition's batches below `end`, if they make `min_bytes` and none are on their way.
    pub(super) fn start_chunk(&mut self, id: PartitionId, min_bytes: usize, end: Offset) {
        let partition = self.partitions.get_mut(&id).expect("the partition exists");
        if let Some((operation, bytes)) = partition.start_chunk(min_bytes, end) {
            self.tails.moving.insert(id, bytes);
            self.shelf.start(id, PartitionStep::Write(Purpose::Append), operation);
        }
    }

    /// Moves out tails that are short of a chunk, in rotation, while all together are too large.
    fn evict_tails(&mut self) {
        while let Tails { bytes, moving, movable, last_evicted } = &mut self.tails
            && moving.len() < EVICTIONS_IN_FLIGHT
            && *bytes > self.sizes.tails_bytes + moving.values().sum::<usize>()
        {
            let after = last_evicted.and_then(|last| movable.range(last..).find(|&&id| id != last));
            let Some(&id) = after.or(movable.first()) else { break };
            movable.remove(&id);
            *last_evicted = Some(id);
            self.start_chunk(id, 1, NO_END);
        }
    }
}

/// The batches that a read of `chunk` has yielded. A reader would wait for ever for offsets that
/// its record promises and they lack.
fn batches_of(chunk: &Chunk, files: &ChunkFiles, output: Output) -> Result<Bytes, Error> {
    let batches = files.contents(chunk, output)?;
    match batch::split(&batches).flatten().last() {
        Some(last) if last.next_offset().0 >= chunk.span.end_offset => Ok(batches),
        _ => Err(files.damaged(chunk, "a chunk lacks its last offsets")),
    }
}

#[cfg(test)]
mod tests {
    use trifurca_storage::sim::SimDisk;
    use trifurca_storage::{BlockingDisk, Span};

    use super::*;

    /// Writes one record as a chunk that claims to end at `end_offset`, and reads that.
    fn read_back(end_offset: u64) -> Result<Bytes, Error> {
        let (mut builder, mut bytes) = (batch::Builder::default(), Vec::new());
        builder.push(0, None, Some(b"value"), &[]);
        builder.finish(&mut bytes);
        let (mut disk, mut files) = (SimDisk::new(1), ChunkFiles::new("partition".into()));
        let span = Span { first_offset: 0, end_offset, max_timestamp_ms: 0, stored_at_ms: 0 };
        let mut operation = files.write(Purpose::Append, span, [&bytes[..]].into_iter(), u32::MAX);
        loop {
            disk.run(operation)?;
            match files.advance(Purpose::Append) {
                ChunkProgress::Continue(next) => operation = next,
                ChunkProgress::Written(chunk, _) | ChunkProgress::Wiped(chunk) => {
                    return batches_of(&chunk, &files, disk.run(files.read(&chunk))?);
                }
            }
        }
    }

    #[test]
    fn a_chunk_with_fewer_offsets_than_its_record_is_damage() {
        read_back(1).unwrap();
        let error = read_back(2).unwrap_err();
        assert!(error.to_string().contains("lacks its last offsets"), "{error}");
    }
}
