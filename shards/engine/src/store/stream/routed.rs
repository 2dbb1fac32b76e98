//! Gathering a turn's routed messages into one batch for each partition.

use std::collections::BTreeMap;
use std::mem;

use trifurca_kafka::batch::Builder;

use super::{Streams, whole_batch};
use crate::ids::PartitionId;
use crate::store::commits::Commits;
use crate::store::lane::Lanes;

/// Routed messages start a new batch at this size, since a fetch takes whole batches.
const BATCH_BYTES: usize = 128 * 1024;

/// How many builders are kept for their allocations.
const SPARES: usize = 16;

#[derive(Debug, Default)]
pub struct Builders {
    open: BTreeMap<PartitionId, Builder>,
    spares: Vec<Builder>,
    built: Vec<u8>,
}

impl Builders {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn forget(&mut self, id: PartitionId) {
        self.open.remove(&id);
    }
}

impl Streams {
    /// Frees the builders that are kept for their allocations.
    pub fn rest(&mut self) {
        (self.builders.spares, self.builders.built) = Default::default();
    }

    /// Has `write` add a routed message to the batch that a partition gets at the end of the turn.
    pub fn push(
        &mut self,
        id: PartitionId,
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
        write: impl FnOnce(&mut Builder),
    ) {
        let Builders { open, spares, .. } = &mut self.builders;
        let builder = open.entry(id).or_insert_with(|| spares.pop().unwrap_or_default());
        write(builder);
        if builder.len_bytes() >= BATCH_BYTES.min(self.partitions[&id].chunk_bytes) {
            let builder = open.remove(&id).expect("it was just used");
            self.seal(id, builder, lanes, commits, now_ms);
        }
    }

    pub(in crate::store) fn seal_batches(
        &mut self,
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
    ) {
        while let Some((id, builder)) = self.builders.open.pop_first() {
            self.seal(id, builder, lanes, commits, now_ms);
        }
    }

    fn seal(
        &mut self,
        id: PartitionId,
        mut builder: Builder,
        lanes: &mut Lanes,
        commits: &mut Commits,
        now_ms: u64,
    ) {
        let mut built = mem::take(&mut self.builders.built);
        builder.finish_routed(&mut built);
        let batch = (id, &built[..], whole_batch(&built).max_timestamp_ms());
        self.append(batch, lanes, commits, now_ms)
            .expect("a routed batch has a partition and no producer");
        if built.len() <= 2 * BATCH_BYTES {
            built.clear();
            self.builders.built = built;
            self.builders.spares.push(builder);
            self.builders.spares.truncate(SPARES);
        }
    }
}
