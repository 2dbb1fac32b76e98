//! Which of a partition's offsets are left, and where each is to be had.

use std::collections::BTreeMap;
use std::ops::Range;

use trifurca_storage::{Chunk, Location, Span};

use super::batches::Part;
use crate::offline::runs::Runs;

#[derive(Clone, Debug)]
pub enum Source {
    /// An intact chunk that counts.
    Chunk(Chunk),
    /// A batch in the lane that counts.
    Tail(Location),
    /// An intact chunk that has no record.
    Stray(Chunk),
    /// A batch at these bytes of a chunk's contents.
    Part(Chunk, Range<usize>),
    /// A batch in the lane that a chunk had replaced.
    Lane(Location),
}

#[derive(Debug)]
pub struct Layout {
    start: u64,
    end: u64,
    /// The lane's records leave no way but chunks to state the offsets below this.
    chunked_end: u64,
    /// By their first offset. No two overlap.
    pieces: BTreeMap<u64, (Span, Source)>,
    /// The offsets that a piece has, or that are known to have had no record.
    known: Runs,
}

impl Layout {
    pub fn new(start: u64) -> Self {
        Self {
            start,
            end: start,
            chunked_end: start,
            pieces: BTreeMap::new(),
            known: Runs::default(),
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn chunked_end(&self) -> u64 {
        self.chunked_end
    }

    pub fn reach(&mut self, end: u64) {
        self.end = self.end.max(end);
    }

    pub fn must_chunk(&mut self, end: u64) {
        self.chunked_end = self.chunked_end.max(end);
        self.reach(end);
    }

    /// Takes a piece unless it lies before the start or another has any of its offsets.
    pub fn offer(&mut self, span: Span, source: Source) -> bool {
        let before = self.pieces.range(..span.end_offset).next_back();
        let is_taken = before.is_some_and(|(_, (it, _))| it.end_offset > span.first_offset);
        if is_taken || span.end_offset <= self.start.max(span.first_offset) {
            return false;
        }
        match source {
            Source::Tail(_) => self.reach(span.end_offset),
            _ => self.must_chunk(span.end_offset),
        }
        self.known.insert(span.first_offset..span.end_offset);
        self.pieces.insert(span.first_offset, (span, source));
        true
    }

    pub fn offer_parts(&mut self, chunk: Chunk, parts: Vec<Part>) {
        for Part { bytes, span, empty_from } in parts {
            self.known.insert(empty_from..span.first_offset);
            self.offer(span, Source::Part(chunk, bytes));
        }
    }

    pub fn pieces(&self) -> impl Iterator<Item = &(Span, Source)> {
        self.pieces.values()
    }

    /// The pieces that are whole chunks.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk> {
        self.pieces().filter_map(|(_, source)| match source {
            Source::Chunk(chunk) | Source::Stray(chunk) => Some(*chunk),
            Source::Tail(_) | Source::Part(..) | Source::Lane(_) => None,
        })
    }

    pub fn lost(&self) -> Vec<Range<u64>> {
        self.known.gaps(self.start..self.end)
    }

    /// The first offset that comes from a copy which may be older than the last compaction.
    pub fn first_revived(&self) -> Option<u64> {
        let is_revived = |source: &Source| match source {
            Source::Stray(_) | Source::Lane(_) => true,
            // Only a chunk with no record has no end.
            Source::Part(chunk, _) => chunk.span.end_offset == u64::MAX,
            Source::Chunk(_) | Source::Tail(_) => false,
        };
        self.pieces().find(|(_, source)| is_revived(source)).map(|(span, _)| span.first_offset)
    }
}
