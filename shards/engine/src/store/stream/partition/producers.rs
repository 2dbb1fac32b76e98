//! Idempotent producers: what a partition remembers in order to store a retried batch once.

use std::collections::BTreeMap;

use bytes::BufMut;
use smallvec::SmallVec;
use trifurca_kafka::batch::Batch;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{LogError, NamespaceId, Offset};

use crate::ids::PartitionId;
use crate::store::lane::{Lane, Pin};
use crate::store::record;

/// A Kafka producer has at most this many batches in flight, so it can retry no older one.
const RECENT_BATCHES: usize = 5;

/// When a partition knows this many producers, it forgets the half that has been idle longest.
const PRODUCERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Recent {
    first_sequence: i32,
    records: u32,
    offset: Offset,
    stored_at_ms: u64,
    /// A full queue has refused a copy, so a retry must fail as the first try did.
    is_refused: bool,
}

/// One producer's latest batches in one partition, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProducerState {
    epoch: i16,
    recent: SmallVec<[Recent; RECENT_BATCHES]>,
}

impl ProducerState {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(self.epoch);
        for recent in &self.recent {
            out.put_i32(recent.first_sequence);
            out.put_u32(recent.records);
            out.put_u64(recent.offset.0);
            out.put_u64(recent.stored_at_ms);
            out.put_u8(recent.is_refused.into());
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Truncated> {
        let mut state = Self { epoch: reader.i16()?, recent: SmallVec::new() };
        while !reader.is_empty() {
            let (first_sequence, records) = (reader.i32()?, reader.u32()?);
            let (offset, stored_at_ms, is_refused) =
                (Offset(reader.u64()?), reader.u64()?, reader.u8()? != 0);
            state.recent.push(Recent { first_sequence, records, offset, stored_at_ms, is_refused });
        }
        Ok(state)
    }

    /// The offset after its latest batch.
    pub fn end_offset(&self) -> Offset {
        Offset(self.recent.last().map_or(0, |it| it.offset.0.saturating_add(it.records.into())))
    }

    fn last_offset(&self) -> Option<Offset> {
        self.recent.last().map(|last| last.offset)
    }

    fn next_sequence(&self) -> Option<i32> {
        self.recent.last().map(|last| sequence_after(last.first_sequence, last.records))
    }
}

/// Sequence numbers wrap to 0.
fn sequence_after(first: i32, records: u32) -> i32 {
    first.wrapping_add_unsigned(records) & i32::MAX
}

#[derive(Debug, Default)]
struct Known {
    state: ProducerState,
    /// The record of an earlier state. The batches still in the lane say the rest.
    pin: Option<Pin>,
}

#[derive(Debug, Default)]
pub struct Producers {
    known: BTreeMap<i64, Known>,
    /// The epoch and sequence number of the first batch of each unknown one that was turned away.
    expected: BTreeMap<i64, (i16, i32)>,
}

impl Producers {
    /// The offset that `batch` got before, and when, if it is a retry.
    pub fn check(&self, batch: Batch<'_>) -> Result<Option<(Offset, u64)>, LogError> {
        let Some(producer) = batch.producer() else { return Ok(None) };
        let Some(Known { state, .. }) = self.known.get(&producer.id) else {
            // It may be one that was forgotten, so it may start anywhere.
            let is_early =
                |&(epoch, first): &_| producer.epoch == epoch && producer.base_sequence > first;
            let is_early = self.expected.get(&producer.id).is_some_and(is_early);
            return if is_early { Err(LogError::OutOfOrderSequence) } else { Ok(None) };
        };
        if producer.epoch < state.epoch {
            return Err(LogError::StaleEpoch);
        }
        let is_same = |recent: &&Recent| {
            (recent.first_sequence, recent.records)
                == (producer.base_sequence, batch.record_count())
        };
        let expected = if producer.epoch > state.epoch {
            Some(0)
        } else if let Some(original) = state.recent.iter().find(is_same) {
            return Ok(Some((original.offset, original.stored_at_ms)));
        } else {
            state.next_sequence()
        };
        if expected == Some(producer.base_sequence) {
            Ok(None)
        } else {
            Err(LogError::OutOfOrderSequence)
        }
    }

    /// Whether `batch` would be new and in sequence, were the `earlier` ones appended first.
    pub fn would_take<'a>(
        &self,
        batch: Batch<'_>,
        earlier: impl DoubleEndedIterator<Item = Batch<'a>>,
    ) -> bool {
        let Some(this) = batch.producer() else { return true };
        let mut earlier = earlier.filter_map(|it| Some((it.producer()?, it.record_count())));
        match earlier.rfind(|(producer, _)| producer.id == this.id) {
            Some((last, records)) => {
                (last.epoch, sequence_after(last.base_sequence, records))
                    == (this.epoch, this.base_sequence)
            }
            None => self.check(batch) == Ok(None),
        }
    }

    /// Keeps the batches that follow one that was turned away from overtaking its retry. A client
    /// would take their success for the earlier one's too.
    pub fn expect(&mut self, batch: Batch<'_>) {
        let Some(producer) = batch.producer().filter(|it| !self.known.contains_key(&it.id)) else {
            return;
        };
        if self.expected.len() >= PRODUCERS {
            self.expected.pop_first();
        }
        let this = (producer.epoch, producer.base_sequence);
        let first = self.expected.entry(producer.id).or_insert(this);
        *first = if first.0 == this.0 { this.min(*first) } else { this.max(*first) };
    }

    /// Remembers a batch that has its offsets, unless the state is of that batch or a later one.
    pub fn note(&mut self, batch: Batch<'_>, stored_at_ms: u64, lane: &mut Lane) {
        let Some(producer) = batch.producer() else { return };
        self.expected.remove(&producer.id);
        if self.known.len() >= PRODUCERS {
            self.forget_idle(lane);
        }
        let state = &mut self.known.entry(producer.id).or_default().state;
        if state.last_offset() >= Some(batch.base_offset()) {
            return;
        }
        if state.epoch != producer.epoch {
            state.recent.clear();
        } else if state.recent.len() == RECENT_BATCHES {
            state.recent.remove(0);
        }
        state.epoch = producer.epoch;
        let (first_sequence, records) = (producer.base_sequence, batch.record_count());
        let offset = batch.base_offset();
        state.recent.push(Recent {
            first_sequence,
            records,
            offset,
            stored_at_ms,
            is_refused: false,
        });
    }

    pub fn note_refusal(&mut self, id: i64, offset: Offset) {
        let recent = self.known.get_mut(&id).into_iter().flat_map(|known| &mut known.state.recent);
        recent.for_each(|recent| recent.is_refused |= recent.offset == offset);
    }

    pub fn was_refused(&self, id: i64, offset: Offset) -> bool {
        let mut recent = self.known.get(&id).into_iter().flat_map(|known| &known.state.recent);
        recent.any(|recent| recent.is_refused && recent.offset == offset)
    }

    /// Records a producer's state, because its batches in the lane will not tell it all.
    pub fn record(&mut self, partition: (NamespaceId, PartitionId), id: i64, lane: &mut Lane) {
        if let Some(known) = self.known.get_mut(&id)
            && let Some(earlier) = known.pin.replace(
                lane.append_pinned(|out| record::write_producer(out, partition, id, &known.state)),
            )
        {
            lane.unpin(earlier);
        }
    }

    pub fn restore(&mut self, id: i64, state: ProducerState, pin: Pin) {
        self.known.insert(id, Known { state, pin: Some(pin) });
    }

    pub fn into_pins(self) -> impl Iterator<Item = Pin> {
        self.known.into_values().filter_map(|known| known.pin)
    }

    fn forget_idle(&mut self, lane: &mut Lane) {
        let mut offsets: Vec<_> =
            self.known.values().map(|known| known.state.last_offset()).collect();
        let median = *offsets.select_nth_unstable(self.known.len() / 2).1;
        let idle = self.known.extract_if(.., |_, known| known.state.last_offset() < median);
        idle.filter_map(|(_, known)| known.pin).for_each(|pin| lane.unpin(pin));
    }
}
