//! Checking a partition's chunks against its lane, and gathering what is left if they do not agree.
//!
//! An offset that its own chunk or batch no longer has is looked for in this order: among the intact
//! batches of the damaged chunk, in chunks whose record is lost, and in batches that the lane has
//! not reclaimed yet.

mod batches;
mod layout;
mod rebuild;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error as StdError;

use trifurca_kafka::batch::{self, Batch};
use trifurca_model::NamespaceId;
use trifurca_storage::{
    BlockingDisk, Chunk, ChunkSurvey, Error, FileNumber, Location, Span, Stray, Survey,
};

use self::layout::{Layout, Source};
use super::report::{Consequence, Report, Subject};
use crate::ids::PartitionId;
use crate::store::Marks;
use crate::store::span_of;

/// A reader's position that lies further beyond the end is taken for a mistake of that reader.
const FURTHEST_LEAP: u64 = 1 << 32;

/// What a lane says of a partition, by the same rules as recovery, but without the batches' bytes.
#[derive(Debug, Default)]
pub struct Claims {
    pub namespace: NamespaceId,
    /// These two are by their last offset.
    chunks: BTreeMap<u64, (Location, Chunk)>,
    batches: BTreeMap<u64, (Location, Span)>,
    marks: Marks,
}

impl Claims {
    pub fn batch(
        &mut self,
        at: Location,
        stored_at_ms: u64,
        bytes: &[u8],
    ) -> Result<(), Box<dyn StdError>> {
        let span = span_of(Batch::split_first(bytes)?.0, stored_at_ms);
        self.batches.insert(last_offset(span)?, (at, span));
        Ok(())
    }

    pub fn chunk(&mut self, at: Location, chunk: Chunk) -> Result<(), Box<dyn StdError>> {
        let (span, last) = (chunk.span, last_offset(chunk.span)?);
        self.batches = self.batches.split_off(&span.end_offset);
        self.chunks.extract_if(span.first_offset..span.end_offset, |_, _| true).for_each(drop);
        self.chunks.insert(last, (at, chunk));
        Ok(())
    }

    pub fn marks(&mut self, marks: Marks) {
        self.chunks = self.chunks.split_off(&marks.start.0);
        self.batches = self.batches.split_off(&marks.start.0);
        self.marks = marks;
    }
}

fn last_offset(span: Span) -> Result<u64, &'static str> {
    (span.first_offset < span.end_offset).then(|| span.end_offset - 1).ok_or("it has no offsets")
}

/// What else is known of a partition that is to be examined.
#[derive(Debug)]
pub struct Setting {
    pub name: (NamespaceId, PartitionId),
    pub subject: Subject,
    pub compacts: bool,
    /// Records of it may be lost, so it may reach further than its lane says.
    pub is_in_doubt: bool,
    /// Offsets that it is known to have reached.
    pub reached: Vec<u64>,
    /// The offsets that damaged batches seem to have had.
    pub guessed: Vec<std::ops::Range<u64>>,
    pub now_ms: u64,
}

/// A partition that is damaged or in doubt, with all that is left of it.
#[derive(Debug)]
pub struct Salvage {
    setting: Setting,
    files: ChunkSurvey,
    /// Those with a damaged chunk.
    bad_files: BTreeSet<FileNumber>,
    marks: Marks,
    layout: Layout,
    /// Where the lane has it end.
    claimed_end: u64,
    is_damaged: bool,
}

impl Salvage {
    /// Reads every chunk that counts. Returns nothing if all is well.
    pub fn examine(
        disk: &mut dyn BlockingDisk,
        setting: Setting,
        (mut claims, lane): (Claims, &Survey),
        report: &mut Report,
    ) -> Result<Option<Self>, Error> {
        // As in recovery, what lies before the start does not count.
        claims.marks(claims.marks);
        let mut files = ChunkSurvey::take(disk, crate::layout::partition(setting.name.1))?;
        files.reserve(claims.chunks.values().map(|&(_, chunk)| chunk));
        let (marks, start) = (claims.marks, claims.marks.start.0);
        let (bad_files, layout) = (BTreeSet::new(), Layout::new(start));
        let mut it = Self {
            setting,
            files,
            bad_files,
            marks,
            layout,
            claimed_end: start,
            is_damaged: false,
        };

        let chunks = claims.chunks.values().map(|&(at, chunk)| (at, chunk.span));
        for (at, Span { first_offset, end_offset, .. }) in
            chunks.chain(claims.batches.values().copied())
        {
            let end = it.claimed_end;
            if first_offset != end && (first_offset > end || end != start) {
                let (index, of) = (it.setting.name.1.index, &it.setting.subject);
                let problem = format!(
                    "partition {index} of {of} goes on at offset {first_offset}, not {end}"
                );
                // Otherwise it only follows from a hole, which is reported where it is.
                if !it.setting.is_in_doubt {
                    report.add(lane.blame(at, problem), None);
                }
                it.is_damaged = true;
            }
            it.claimed_end = end_offset;
        }
        it.read_chunks(disk, claims, report)?;
        Ok((it.is_damaged || it.setting.is_in_doubt).then_some(it))
    }

    /// Of claims that overlap, the later counts. The earlier is from a commit that was torn.
    fn read_chunks(
        &mut self,
        disk: &mut dyn BlockingDisk,
        claims: Claims,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (mut counted, mut parts) = (Vec::new(), Vec::new());
        for &(at, chunk) in claims.chunks.values() {
            let (contents, damage) = self.files.read(disk, &chunk)?;
            let malformed =
                || self.files.blame(&chunk, "a chunk has other batches than its record says");
            let end_offset =
                || Some(batches::whole(&contents, chunk.span)?.last()?.span.end_offset);
            match damage.or_else(|| (end_offset() != Some(chunk.span.end_offset)).then(malformed)) {
                None => {
                    counted.push((at, chunk.span, Source::Chunk(chunk)));
                    report.totals.chunks += 1;
                }
                Some(damage) => {
                    let (index, of) = (self.setting.name.1.index, &self.setting.subject);
                    report.add(damage, Some(format!("records of partition {index} of {of}")));
                    self.is_damaged = true;
                    self.bad_files.insert(chunk.place.file);
                    parts
                        .push((chunk, batches::sift(&contents, chunk.span, self.setting.compacts)));
                }
            }
            self.layout.must_chunk(chunk.span.end_offset);
        }
        counted.extend(claims.batches.into_values().map(|(at, span)| (at, span, Source::Tail(at))));
        counted.sort_by_key(|(at, ..)| std::cmp::Reverse(at.end()));
        for (_, span, source) in counted {
            if !self.layout.offer(span, source) {
                self.layout.must_chunk(span.end_offset);
            }
        }
        for (chunk, parts) in parts {
            self.layout.offer_parts(chunk, parts);
        }
        Ok(())
    }

    /// Takes what it lacks from chunks that have no record, and settles where it ends.
    pub fn search_files(&mut self, disk: &mut dyn BlockingDisk) -> Result<(), Error> {
        let Self { files, layout, setting, .. } = self;
        let known = Vec::from_iter(layout.chunks());
        let (mut broken, stored_at_ms) = (Vec::new(), setting.now_ms);
        files.strays(
            disk,
            known.into_iter(),
            batch::claimed_len,
            |Stray { chunk, contents, is_intact }| {
                let span = Span { stored_at_ms, ..chunk.span };
                let Some(parts) = batches::whole(&contents, span).filter(|_| is_intact) else {
                    return broken.push((chunk, batches::sift(&contents, span, setting.compacts)));
                };
                let own =
                    parts.iter().map(|part| part.span).reduce(Span::join).expect("it has a batch");
                let mut whole = chunk;
                whole.span = Span { first_offset: span.first_offset, ..own };
                if !layout.offer(whole.span, Source::Stray(whole)) {
                    layout.offer_parts(chunk, parts);
                }
            },
        )?;
        broken.into_iter().for_each(|(chunk, parts)| layout.offer_parts(chunk, parts));

        if setting.is_in_doubt {
            let reached = setting.reached.iter().copied().chain([self.marks.clean_end.0]);
            let near =
                reached.filter(|offset| offset.saturating_sub(layout.end()) <= FURTHEST_LEAP);
            layout.reach(near.max().unwrap_or_default());
            setting.guessed.sort_by_key(|offsets| offsets.start);
            for offsets in &setting.guessed {
                if (offsets.start..offsets.end).contains(&layout.end()) {
                    layout.reach(offsets.end);
                }
            }
        }
        Ok(())
    }

    pub fn has_gaps(&self) -> bool {
        !self.layout.lost().is_empty()
    }

    /// Offers a batch that its lane still has, though a chunk has replaced it.
    pub fn offer_batch(&mut self, at: Location, span: Span) {
        self.layout.offer(span, Source::Lane(at));
    }

    /// Whether a repair has to change it.
    pub fn is_changed(&self) -> bool {
        self.is_damaged || self.layout.end() != self.claimed_end
    }

    pub fn consequences(&self, found: &mut Vec<Consequence>) {
        let Setting { name: (_, id), subject, is_in_doubt, guessed, .. } = &self.setting;
        let (partition, end) = (id.index, self.layout.end());
        found.extend(self.layout.lost().into_iter().map(|offsets| Consequence::RecordsLost {
            of: subject.clone(),
            partition,
            first: offsets.start,
            last: offsets.end - 1,
            may_be_trimmed: *is_in_doubt
                && guessed.is_empty()
                && offsets.start == self.marks.start.0,
        }));
        if *is_in_doubt {
            found.push(Consequence::EndUncertain { of: subject.clone(), partition, end });
        }
        if self.setting.compacts && self.layout.first_revived().is_some() {
            found.push(Consequence::Uncompacted { of: subject.clone(), partition });
        }
    }
}
