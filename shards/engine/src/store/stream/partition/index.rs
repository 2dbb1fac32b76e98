//! A partition's sparse index: its chunks by offset and by time.

use std::collections::VecDeque;

use trifurca_model::Offset;
use trifurca_storage::Chunk;

use crate::store::lane::Pin;

#[derive(Debug)]
struct Entry {
    chunk: Chunk,
    /// The chunk's record in the lane.
    pin: Pin,
    /// No timestamp up to here is later. Unlike the chunks' own, these are in order.
    latest_so_far_ms: i64,
}

#[derive(Debug, Default)]
pub struct Index {
    entries: VecDeque<Entry>,
    bytes: u64,
}

impl Index {
    /// The size of all its chunks.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn first(&self) -> Option<&Chunk> {
        self.entries.front().map(|entry| &entry.chunk)
    }

    /// The chunks from the one that holds `offset` on.
    pub fn from(&self, offset: Offset) -> impl Iterator<Item = &Chunk> + Clone {
        self.entries.range(self.place_of(offset.0)..).map(|entry| &entry.chunk)
    }

    /// The first chunk from the one that holds `offset` on with a timestamp of `time_ms` or later.
    pub fn since(&self, offset: Offset, time_ms: i64) -> Option<&Chunk> {
        let first = self.entries.partition_point(|entry| entry.latest_so_far_ms < time_ms);
        let mut chunks =
            self.entries.range(first.max(self.place_of(offset.0))..).map(|it| &it.chunk);
        chunks.find(|chunk| chunk.span.max_timestamp_ms >= time_ms)
    }

    /// Adds a chunk in place of those that its offsets cover, and returns them.
    pub fn insert(&mut self, chunk: Chunk, pin: Pin) -> Vec<(Chunk, Pin)> {
        let (first, end) =
            (self.place_of(chunk.span.first_offset), self.place_of(chunk.span.end_offset));
        // A rewritten chunk has no later timestamp than those that it replaces.
        let before = end.checked_sub(1).map(|last| self.entries[last].latest_so_far_ms);
        let latest_so_far_ms = match before {
            Some(before) if first < end => before,
            _ => chunk.span.max_timestamp_ms.max(before.unwrap_or(i64::MIN)),
        };
        let replaced: Vec<_> =
            self.entries.drain(first..end).map(|it| (it.chunk, it.pin)).collect();
        self.bytes -= replaced.iter().map(|(chunk, _)| chunk.size() as u64).sum::<u64>();
        self.bytes += chunk.size() as u64;
        self.entries.insert(first, Entry { chunk, pin, latest_so_far_ms });
        replaced
    }

    pub fn pop_first(&mut self) -> Option<(Chunk, Pin)> {
        let Entry { chunk, pin, .. } = self.entries.pop_front()?;
        self.bytes -= chunk.size() as u64;
        Some((chunk, pin))
    }

    pub fn into_pins(self) -> impl Iterator<Item = Pin> {
        self.entries.into_iter().map(|entry| entry.pin)
    }

    /// How many chunks end at or before `offset`.
    fn place_of(&self, offset: u64) -> usize {
        self.entries.partition_point(|entry| entry.chunk.span.end_offset <= offset)
    }
}
