//! Putting a partition together again from the records of its lane.

use std::collections::BTreeMap;

use trifurca_kafka::batch::{Batch, BatchError};
use trifurca_model::Offset;
use trifurca_storage::{BlockingDisk, Chunk, Error, Location};

use super::{Marks, Partition, ProducerState, whole_batch};
use crate::store::lane::Lane;

#[derive(Debug)]
struct RecoveredBatch {
    location: Location,
    stored_at_ms: u64,
    bytes: Box<[u8]>,
}

/// What a lane's journal has said of one partition so far.
///
/// Only records that still count are ever copied forward. So whatever a record makes needless has
/// come before it, and can be dropped at once.
#[derive(Debug, Default)]
pub struct RecoveredPartition {
    /// These two are by their last offset.
    chunks: BTreeMap<u64, (Location, Chunk)>,
    batches: BTreeMap<u64, RecoveredBatch>,
    producers: BTreeMap<i64, (Location, ProducerState)>,
    marks: Option<(Location, Marks)>,
}

impl RecoveredPartition {
    pub fn batch(
        &mut self,
        location: Location,
        stored_at_ms: u64,
        bytes: &[u8],
    ) -> Result<(), BatchError> {
        let last = Batch::split_first(bytes)?.0.next_offset().0.wrapping_sub(1);
        self.batches.insert(last, RecoveredBatch { location, stored_at_ms, bytes: bytes.into() });
        Ok(())
    }

    pub fn chunk(&mut self, location: Location, chunk: Chunk) {
        let offsets = chunk.span.first_offset..chunk.span.end_offset;
        self.batches = self.batches.split_off(&offsets.end);
        self.chunks.extract_if(offsets.clone(), |_, _| true).for_each(drop);
        self.chunks.insert(offsets.end - 1, (location, chunk));
    }

    pub fn marks(&mut self, location: Location, marks: Marks) {
        self.chunks = self.chunks.split_off(&marks.start.0);
        self.batches = self.batches.split_off(&marks.start.0);
        self.marks = Some((location, marks));
    }

    pub fn producer(&mut self, location: Location, id: i64, state: ProducerState) {
        self.producers.insert(id, (location, state));
    }
}

impl Partition {
    /// Takes in what recovery found, which must cover every offset from its start.
    pub fn restore(
        &mut self,
        mut recovered: RecoveredPartition,
        lane: &mut Lane,
        disk: &mut dyn BlockingDisk,
    ) -> Result<(), Error> {
        if let Some((location, marks)) = recovered.marks {
            // What lies before the start does not count, even if its record comes later.
            recovered.marks(location, marks);
            (self.marks, self.marks_pin, self.end) = (marks, Some(lane.pin(location)), marks.start);
        }
        for (location, chunk) in recovered.chunks.into_values() {
            self.check_follows(Offset(chunk.span.first_offset), location, lane)?;
            self.end = Offset(chunk.span.end_offset);
            self.index.insert(chunk, lane.pin(location));
        }
        for (id, (location, state)) in recovered.producers {
            self.producers.restore(id, state, lane.pin(location));
        }
        for RecoveredBatch { location, stored_at_ms, bytes } in recovered.batches.into_values() {
            self.check_follows(whole_batch(&bytes).base_offset(), location, lane)?;
            self.push(bytes, stored_at_ms, lane.pin(location), lane);
        }
        self.synced_end = self.end;
        self.files.restore(self.index.from(Offset(0)), disk)
    }

    fn check_follows(&self, first: Offset, location: Location, lane: &Lane) -> Result<(), Error> {
        if first == self.end || (first < self.end && self.end == self.start()) {
            return Ok(());
        }
        let problem = format!("a partition's records from offset {} are missing", self.end);
        Err(lane.journal.damage(location, problem))
    }
}
