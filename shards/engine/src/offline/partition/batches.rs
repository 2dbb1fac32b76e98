//! The batches in a chunk, also in one that fails its checksum.
//!
//! A batch has a checksum of its own, but that leaves out its offset. An offset is believed only
//! where a second field bears it out, so that a record is lost rather than moved.

use std::ops::Range;

use trifurca_kafka::batch::Batch;
use trifurca_storage::Span;

use crate::store::span_of;

/// A batch among a chunk's contents.
#[derive(Clone, Debug)]
pub struct Part {
    pub bytes: Range<usize>,
    pub span: Span,
    /// The chunk had no record from this offset up to the batch's own.
    pub empty_from: u64,
}

/// Those of an intact chunk, unless it is anything but whole batches in order within `span`.
pub fn whole(contents: &[u8], span: Span) -> Option<Vec<Part>> {
    let (mut parts, mut at, mut next) = (Vec::new(), 0, span.first_offset);
    while at < contents.len() {
        let (batch, _) = Batch::split_first(&contents[at..]).ok()?;
        let part = part(batch, at, span, next);
        if !fits(&part, next, span) {
            return None;
        }
        (at, next) = (part.bytes.end, part.span.end_offset);
        parts.push(part);
    }
    Some(parts).filter(|parts| !parts.is_empty())
}

/// Those that are intact in a damaged chunk. With `has_gaps`, compaction may have left offsets out.
pub fn sift(contents: &[u8], span: Span, has_gaps: bool) -> Vec<Part> {
    let found = candidates(contents, span);
    let is_explained = found.iter().map(|it| it.bytes.len()).sum::<usize>() < contents.len();
    let (mut parts, mut next) = (Vec::<Part>::new(), span.first_offset);
    for (index, candidate) in found.iter().enumerate() {
        let Span { first_offset, end_offset, .. } = candidate.span;
        let before = match index.checked_sub(1).map(|it| &found[it]) {
            Some(it) => (it.bytes.end == candidate.bytes.start).then_some(it.span.end_offset),
            None => (candidate.bytes.start == 0).then_some(span.first_offset),
        };
        let after = match found.get(index + 1) {
            Some(it) => (it.bytes.start == candidate.bytes.end).then_some(it.span.first_offset),
            None => Some(span.end_offset),
        };
        let follows = parts.last().map_or(0, |it| it.bytes.end) == candidate.bytes.start;
        let count = end_offset.wrapping_sub(first_offset);
        let first_offset = if before == Some(first_offset) || after == Some(end_offset) {
            first_offset
        } else if follows && after == next.checked_add(count) {
            // Its offset is what was damaged, and its neighbours leave it one place.
            next
        } else if follows && has_gaps && is_explained {
            first_offset
        } else {
            continue;
        };
        let end_offset = first_offset.wrapping_add(count);
        let part = Part {
            bytes: candidate.bytes.clone(),
            span: Span { first_offset, end_offset, ..candidate.span },
            empty_from: if follows { next } else { first_offset },
        };
        if fits(&part, next, span) {
            next = end_offset;
            parts.push(part);
        }
    }
    parts
}

/// Whatever passes for a batch by its own checksum.
fn candidates(contents: &[u8], span: Span) -> Vec<Part> {
    let (mut found, mut at, mut expected) = (Vec::new(), 0, 0);
    while at < contents.len() {
        match Batch::split_first(&contents[at..]) {
            Ok((batch, _)) if (at == expected || batch.looks_stored()) && batch.is_intact() => {
                found.push(part(batch, at, span, 0));
                at += batch.as_bytes().len();
                expected = at;
            }
            _ => at += 1,
        }
    }
    found
}

fn part(batch: Batch<'_>, at: usize, chunk: Span, empty_from: u64) -> Part {
    let bytes = at..at + batch.as_bytes().len();
    Part { bytes, span: span_of(batch, chunk.stored_at_ms), empty_from }
}

fn fits(Part { span, .. }: &Part, next: u64, chunk: Span) -> bool {
    next <= span.first_offset
        && span.first_offset < span.end_offset
        && span.end_offset <= chunk.end_offset
}

#[cfg(test)]
mod tests {
    use trifurca_kafka::batch::{Builder, set_base_offset};
    use trifurca_model::Offset;

    use super::*;

    #[test]
    fn a_flipped_bit_costs_at_most_its_batch_and_moves_none() {
        let mut contents = Vec::new();
        for first in [100, 102, 104, 106] {
            let (mut builder, at) = (Builder::default(), contents.len());
            (0..2).for_each(|_| builder.push(1, None, Some(b"value"), &[]));
            builder.finish(&mut contents);
            set_base_offset(&mut contents[at..], Offset(first));
        }
        let span =
            Span { first_offset: 100, end_offset: 108, max_timestamp_ms: 1, stored_at_ms: 1 };
        let places =
            |parts: Vec<Part>| Vec::from_iter(parts.into_iter().map(|it| (it.bytes, it.span)));
        let all = places(whole(&contents, span).unwrap());
        for (bit, has_gaps) in (0..8 * contents.len()).flat_map(|bit| [(bit, false), (bit, true)]) {
            let mut damaged = contents.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let kept = places(sift(&damaged, span, has_gaps));
            assert!(kept.iter().all(|part| all.contains(part)), "bit {bit}");
            assert!(
                all.iter().all(|it| kept.contains(it) || it.0.contains(&(bit / 8))),
                "bit {bit}"
            );
        }
    }
}
