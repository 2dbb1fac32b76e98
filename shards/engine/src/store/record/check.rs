//! Telling a record that the broker could have written from one that only has the right checksum.
//!
//! A stored number is added to, and a stored batch is read, with no further look. So this is where
//! one that is out of range becomes a report with a file and an offset, rather than a later panic.

use std::error::Error;

use trifurca_kafka::batch::Batch;
use trifurca_model::NamespaceId;

use super::{Record, RetainedRecord};
use crate::store::Plan;
use crate::store::forwards::Cargo;
use crate::store::queue::{Rank, State};

type Checked = Result<(), Box<dyn Error>>;

/// A catalog that was repaired may lack its newest namespaces, but not this many. A shard has tables
/// that are as long as the highest id.
const LOST_NAMESPACES: u32 = 1 << 16;

impl Record<'_> {
    /// Fails if no broker could have written it.
    pub fn check(&self) -> Checked {
        match self {
            Self::Enqueue(it) => {
                it.places.iter().try_for_each(|(_, number)| sequence(number))?;
                in_range([it.ready_at_ms])
            }
            Self::Settled(it) => {
                it.cursors().try_for_each(sequence)?;
                it.marks().try_for_each(|(_, mark)| match mark.state {
                    State::Delayed(due_ms) => in_range([due_ms]),
                    _ => Ok(()),
                })
            }
            Self::Batch { stored_at_ms, batch, .. } => {
                in_range([*stored_at_ms, whole(batch)?.base_offset().0])
            }
            Self::Chunk { chunk, .. } => {
                require(chunk.is_possible(), "a chunk has no offsets, or no place in a file")?;
                in_range([chunk.span.end_offset, chunk.span.stored_at_ms])
            }
            Self::Marks(_, marks) => {
                require(marks.trimmed_through_ms >= 0, "a partition is trimmed to before 1970")?;
                in_range([marks.start.0, marks.clean_end.0])
            }
            Self::Forward(number, Cargo::Batch(onward)) => {
                let count = whole(&onward.batch)?.record_count();
                require(*number >= count.into(), "a forward has more records than numbers")
            }
            Self::Forwarded(number) => require(*number < u64::MAX, "no forward can follow"),
            Self::Replay(_, json @ [_, ..]) => {
                let Plan { ranges, .. } = serde_json::from_slice(json)?;
                require(ranges.iter().all(|(next, end)| next <= end), "a replay is past its end")?;
                in_range(ranges.iter().map(|(_, end)| end.0))
            }
            Self::Retained(RetainedRecord::Stored(at_ms, ..)) => in_range([*at_ms]),
            _ => Ok(()),
        }
    }
}

/// Fails if a catalog whose `next` namespace has that id can never have had a record's `namespace`.
pub fn check_namespace(namespace: NamespaceId, next: NamespaceId) -> Checked {
    let is_near = namespace.0.saturating_sub(next.0) <= LOST_NAMESPACES;
    require(is_near, "a record is of a namespace that the catalog has never had")
}

fn require(condition: bool, problem: &str) -> Checked {
    if condition { Ok(()) } else { Err(problem.into()) }
}

/// Offsets and times go to Kafka's clients as signed numbers.
fn in_range(numbers: impl IntoIterator<Item = u64>) -> Checked {
    let fit = numbers.into_iter().all(|number| i64::try_from(number).is_ok());
    require(fit, "an offset or a time is out of range")
}

/// The numbers that follow one must not run into the next rank.
fn sequence(number: u64) -> Checked {
    let has_room = Rank::of(number.wrapping_add(u32::MAX.into())) == Rank::of(number);
    require(has_room, "a sequence number is out of range")
}

fn whole(bytes: &[u8]) -> Result<Batch<'_>, Box<dyn Error>> {
    let (batch, rest) = Batch::split_first(bytes)?;
    require(rest.is_empty() && batch.is_intact(), "a record batch fails its own checksum")?;
    Ok(batch)
}

#[cfg(test)]
mod tests {
    use trifurca_kafka::batch::{Builder, set_base_offset};
    use trifurca_model::{DestinationId, Offset};
    use trifurca_storage::Chunk;

    use super::*;
    use crate::ids::{PartitionId, Stamp};
    use crate::store::record::{start_enqueue, write_batch, write_chunk, write_forwarded};

    const NAME: (NamespaceId, PartitionId) =
        (NamespaceId::DEFAULT, PartitionId { stream: DestinationId(1), index: 0 });

    fn passes(write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let mut bytes = Vec::new();
        write(&mut bytes);
        Record::decode(&bytes).unwrap().1.check().is_ok()
    }

    #[test]
    fn a_chunk_needs_offsets_and_a_block_that_it_can_start_on() {
        let chunk = |end_offset: u64, at: u32| {
            let mut entry = [0; Chunk::ENCODED_BYTES];
            entry[8..16].copy_from_slice(&end_offset.to_be_bytes());
            entry[36..40].copy_from_slice(&at.to_be_bytes());
            passes(|out| write_chunk(out, NAME, &Chunk::decode(&entry)))
        };
        assert!(chunk(1, 4096));
        assert!(!chunk(0, 0) && !chunk(u64::MAX, 0) && !chunk(1, 1) && !chunk(1, u32::MAX - 4095));
    }

    #[test]
    fn a_batch_needs_its_own_checksum_and_room_for_its_offsets() {
        let batch = |edit: fn(&mut Vec<u8>)| {
            let (mut builder, mut batch) = (Builder::default(), Vec::new());
            builder.push(0, None, Some(b"value"), &[]);
            builder.finish(&mut batch);
            edit(&mut batch);
            passes(|out| write_batch(out, NAME, 0, &batch))
        };
        assert!(batch(|_| {}));
        assert!(!batch(|it| it[22] = 7) && !batch(|it| it.push(0)));
        assert!(!batch(|it| set_base_offset(it, Offset(u64::MAX))));
    }

    #[test]
    fn a_number_needs_room_for_the_next() {
        let enqueue = |sequence, ready_at_ms| {
            let places = [(1, sequence)].into_iter();
            passes(|out| start_enqueue(out, NAME.0, Stamp(0), ready_at_ms, places))
        };
        assert!(enqueue(Rank(u16::MAX).first_sequence(), 1 << 41));
        assert!(!enqueue(u64::MAX, 0) && !enqueue((1 << 48) - 1, 0) && !enqueue(0, u64::MAX));
        assert!(!passes(|out| write_forwarded(out, u64::MAX)));
    }
}
