//! The messages that a reader has unpacked from one batch, and not yet delivered.

use std::collections::VecDeque;
use std::ops::Range;

use trifurca_model::{Dialect, Message, Offset, RecordFilter};

use super::feed::Feed;
use crate::crossing::{self, Provenance};
use crate::packed;

/// A large batch is unpacked in parts, and inflated anew for each, so that a reader which stalls
/// never holds all of it. A part grows until it is one of this many, or [`PART_GROWTH`] times its
/// usual size.
const PARTS_PER_BATCH: usize = 8;
const PART_GROWTH: usize = 16;

#[derive(Debug)]
pub struct Stage {
    dialect: Dialect,
    own_topic: Box<[u8]>,
    filter: Option<RecordFilter>,
    /// That of all its messages.
    partition: u32,
    messages: VecDeque<(Offset, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Stage {
    pub fn new(dialect: Dialect, stream: &str, filter: Option<RecordFilter>) -> Self {
        let (own_topic, messages, bytes) =
            (crossing::own_topic(stream), VecDeque::new(), Vec::new());
        Self { dialect, own_topic, filter, partition: 0, messages, bytes }
    }

    /// The next message, with its partition and offset.
    pub fn front(&self) -> Option<(u32, Offset, Message<'_>)> {
        let (offset, span) = self.messages.front()?;
        let message = packed::unpack(&self.bytes[span.clone()]).expect("it was packed here");
        Some((self.partition, *offset, message))
    }

    pub fn first_in(&self, partition: u32) -> Option<Offset> {
        self.messages.front().filter(|_| self.partition == partition).map(|&(offset, _)| offset)
    }

    pub fn pop(&mut self) {
        self.messages.pop_front();
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity() + self.messages.capacity() * size_of::<(Offset, Range<usize>)>()
    }

    /// Gives up its messages, and returns the partition and offset of the first.
    pub fn clear(&mut self) -> Option<(u32, Offset)> {
        let first = self.messages.front().map(|&(offset, _)| (self.partition, offset));
        (self.messages, self.bytes) = Default::default();
        first
    }

    /// Unpacks the feed's next batch, or about `part_bytes` of it, when no message is left. Returns
    /// its partition and the work in bytes, or `None` if the feed has no batch.
    pub fn refill(
        &mut self,
        feed: &mut Feed,
        key_level: Option<u16>,
        part_bytes: usize,
    ) -> Option<(u32, usize)> {
        let Some((partition, from, batch)) = feed.peek() else {
            // A reader that waits for records keeps no buffer.
            self.clear();
            return None;
        };
        self.partition = partition;
        self.bytes.clear();
        let (mut inflated, mut metadata) = (Vec::new(), Vec::new());
        let records = batch.records(&mut inflated).expect("the batch was checked").flatten();
        let part_records = batch.record_count() as usize / PARTS_PER_BATCH;
        let provenance =
            Provenance { is_routed: batch.is_routed(), own_topic: &self.own_topic, key_level };

        let mut rest = None;
        for record in records.filter(|record| record.offset >= from) {
            let growth = if self.messages.len() < part_records { PART_GROWTH } else { 1 };
            if self.bytes.len() >= growth * part_bytes {
                rest = Some(record.offset);
                break;
            }
            if self.filter.as_ref().is_none_or(|filter| crossing::passes(&record, filter)) {
                let start = self.bytes.len();
                let message =
                    crossing::message_for(self.dialect, &record, provenance, &mut metadata);
                packed::pack(&message, &mut self.bytes);
                self.messages.push_back((record.offset, start..self.bytes.len()));
            }
        }
        let work_bytes = batch.as_bytes().len() + inflated.len();
        feed.advance(rest);
        Some((partition, work_bytes))
    }
}
