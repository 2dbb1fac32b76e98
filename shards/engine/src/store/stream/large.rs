//! Deciding which produced batches go [straight to a chunk](super::partition::Direct).

use std::mem;

use trifurca_model::Appended;
use trifurca_storage::Purpose;

use super::Streams;
use super::partition::Direct;
use crate::host::PartitionStep;
use crate::ids::PartitionId;

/// After a miss, which costs a write and ends a file, a partition's batches take the lane for this long.
const MISS_PAUSE_MS: u64 = 10_000;

/// What is to become of the batches that wait for a partition.
#[derive(Debug)]
pub enum Way {
    /// Nothing, until the disk has done more.
    Wait,
    /// The first so many are to be appended as usual.
    Lane(usize),
}

impl Streams {
    /// Whether writing so much only once is worth a sync of its own.
    #[inline]
    pub fn is_large(&self, bytes: usize) -> bool {
        bytes >= self.sizes.chunk_bytes / 4
    }

    /// Where the first batches in line have been appended, if their chunk has just been synced.
    pub fn take_landed(&mut self, id: PartitionId) -> Vec<Appended> {
        let Some(partition) = self.partitions.get_mut(&id) else { return Vec::new() };
        mem::take(&mut partition.landed)
    }

    /// Takes a step for the first `batches` in line, each with its latest timestamp. Unless they
    /// `may_start`, it only ends what has begun.
    pub fn steer(
        &mut self,
        id: PartitionId,
        batches: &mut [(&mut [u8], i64)],
        may_start: bool,
        now_ms: u64,
    ) -> Way {
        let all = Way::Lane(batches.len());
        let Some(partition) = self.partitions.get_mut(&id) else { return all };
        let cleared_end = match partition.direct {
            Direct::Writing => return Way::Wait,
            Direct::Missed { at_ms } if now_ms.abs_diff(at_ms) < MISS_PAUSE_MS => return all,
            Direct::Clearing(end) => end,
            Direct::No | Direct::Missed { .. } => partition.end(),
        };
        partition.direct = Direct::No;
        let count = partition.count_run(batches);
        let (is_writing, unmoved) =
            (partition.files.is_writing(Purpose::Append), partition.unmoved());
        if !may_start || unmoved.is_some_and(|offset| offset >= cleared_end) {
            return all;
        }
        if !self.is_large(batches[..count].iter().map(|(bytes, _)| bytes.len()).sum()) {
            return Way::Lane(count.max(1));
        }
        let partition = self.partitions.get_mut(&id).expect("it was just there");
        if is_writing || unmoved.is_some() {
            partition.direct = Direct::Clearing(cleared_end);
            self.start_chunk(id, 1, cleared_end);
        } else {
            let operation = partition.start_direct(&mut batches[..count], now_ms);
            self.shelf.start(id, PartitionStep::Write(Purpose::Append), operation);
        }
        Way::Wait
    }
}
