//! Finding batches among damaged bytes, and standing in for those that are lost.

use std::ops::Range;

use trifurca_model::Offset;

use super::{Batch, HEADER_BYTES, MAGIC, at, checksum, field, seal, set_base_offset, set_field};

impl Batch<'_> {
    /// Whether it passes its CRC, which covers all but its base offset and leader epoch.
    pub fn is_intact(self) -> bool {
        u32::from_be_bytes(field(self.bytes, at::CRC)) == checksum(self.bytes)
    }

    /// Whether its leader epoch is the one that the broker gives every batch that it stores.
    pub fn looks_stored(self) -> bool {
        i32::from_be_bytes(field(self.bytes, at::LEADER_EPOCH)) == super::LEADER_EPOCH
    }
}

/// The size of the batch whose header `bytes` start with, however much of the rest they have.
pub fn claimed_len(bytes: &[u8]) -> Option<usize> {
    let header = bytes.get(..HEADER_BYTES).filter(|header| header[at::MAGIC] == MAGIC)?;
    let len = usize::try_from(i32::from_be_bytes(field(header, at::LENGTH))).ok()?;
    Some(len + at::LEADER_EPOCH).filter(|&len| len >= HEADER_BYTES)
}

/// Batches with no record that lead a reader past `offsets`, as one that compaction has emptied does.
pub fn gap(offsets: Range<u64>) -> impl Iterator<Item = [u8; HEADER_BYTES]> {
    const LONGEST: u64 = i32::MAX as u64;
    offsets.clone().step_by(LONGEST as usize).map(move |first| {
        let (mut batch, count) = ([0; HEADER_BYTES], LONGEST.min(offsets.end - first));
        set_base_offset(&mut batch, Offset(first));
        set_field(&mut batch, at::MAGIC, [MAGIC]);
        set_field(&mut batch, at::LAST_OFFSET_DELTA, (count as u32 - 1).to_be_bytes());
        // No timestamps, and no producer.
        batch[at::BASE_TIMESTAMP..at::RECORD_COUNT].fill(0xff);
        seal(&mut batch);
        batch
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_of_any_length_is_covered_by_empty_batches() {
        let mut next = 7;
        for bytes in gap(7..5 << 30) {
            let (batch, _) = Batch::split_first(&bytes).unwrap();
            assert!(batch.is_intact() && batch.looks_stored() && batch.producer().is_none());
            assert_eq!((batch.base_offset().0, batch.record_count()), (next, 0));
            assert_eq!(claimed_len(&bytes), Some(bytes.len()));
            next = batch.next_offset().0;
        }
        assert_eq!(next, 5 << 30);
    }
}
