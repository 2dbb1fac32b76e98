//! One group's offsets. They are kept by the stream's id, so a stream that is made again has none.

use std::collections::BTreeMap;

use trifurca_model::{CommittedOffset, DestinationId, GroupError};

use super::limits;
use crate::ids::PartitionId;
use crate::store::{GroupWriter, Pin};

#[derive(Debug, Default)]
pub struct Offsets {
    table: BTreeMap<PartitionId, (CommittedOffset, Pin)>,
    metadata_bytes: usize,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn get(&self, partition: PartitionId) -> Option<&CommittedOffset> {
        self.table.get(&partition).map(|(committed, _)| committed)
    }

    /// By stream and index.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &CommittedOffset)> {
        self.table.iter().map(|(&partition, (committed, _))| (partition, committed))
    }

    /// Takes in an offset whose record is written.
    pub fn restore(&mut self, partition: PartitionId, committed: CommittedOffset, pin: Pin) {
        self.metadata_bytes += committed.metadata.len();
        self.table.insert(partition, (committed, pin));
    }

    pub fn commit(
        &mut self,
        partition: PartitionId,
        committed: CommittedOffset,
        writer: &mut GroupWriter<'_>,
    ) -> Result<(), GroupError> {
        let others_bytes =
            self.metadata_bytes - self.get(partition).map_or(0, |old| old.metadata.len());
        let room_bytes = limits::ALL_OFFSET_METADATA_BYTES.saturating_sub(others_bytes);
        if committed.metadata.len() > room_bytes.min(limits::OFFSET_METADATA_BYTES) {
            return Err(GroupError::OffsetMetadataTooLarge);
        }
        let pin = writer.offset(partition, &committed);
        self.release(partition, writer);
        self.restore(partition, committed, pin);
        Ok(())
    }

    pub fn delete(&mut self, partition: PartitionId, writer: &mut GroupWriter<'_>) {
        if self.release(partition, writer) {
            writer.offset_deleted(partition);
        }
    }

    /// Drops the offsets in a deleted stream, and tells whether there were any. That needs no
    /// record, as recovery does the same.
    pub fn forget_stream(&mut self, stream: DestinationId, writer: &mut GroupWriter<'_>) -> bool {
        let [first, last] = [0, u32::MAX].map(|index| PartitionId { stream, index });
        let partitions: Vec<_> = self.table.range(first..=last).map(|(&id, _)| id).collect();
        partitions.iter().for_each(|&partition| _ = self.release(partition, writer));
        !partitions.is_empty()
    }

    pub fn into_pins(self) -> impl Iterator<Item = Pin> {
        self.table.into_values().map(|(_, pin)| pin)
    }

    fn release(&mut self, partition: PartitionId, writer: &mut GroupWriter<'_>) -> bool {
        let Some((old, pin)) = self.table.remove(&partition) else { return false };
        self.metadata_bytes -= old.metadata.len();
        writer.unpin(pin);
        true
    }
}
