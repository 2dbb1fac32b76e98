//! Writing what is left of a partition, with empty batches where records are lost.
//!
//! Intact chunks stay where they are, unless their file has a damaged one. The lane then gets a
//! record for every chunk, which replaces all that it has said of those offsets.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use trifurca_kafka::batch::{self, Batch};
use trifurca_model::Offset;
use trifurca_storage::{BlockingDisk, Chunk, ChunkSurvey, Draft, Error, Operation, Span, Survey};

use super::Salvage;
use super::layout::Source;
use crate::Sizes;
use crate::store::Marks;
use crate::store::record::{self, Record};

/// Gathers batches into new chunks.
struct Writer<'a> {
    disk: &'a mut dyn BlockingDisk,
    draft: &'a mut Draft,
    files: &'a mut ChunkSurvey,
    span: Option<Span>,
    contents: Vec<u8>,
    /// All that count so far, in order.
    chunks: Vec<Chunk>,
    /// The chunk that was last read.
    read: Option<(Chunk, Bytes)>,
}

impl Salvage {
    /// Has `draft` change the partition's files, and returns the records for its `lane`.
    pub fn rebuild(
        mut self,
        disk: &mut dyn BlockingDisk,
        draft: &mut Draft,
        lane: &Survey,
    ) -> Result<Vec<Vec<u8>>, Error> {
        // The broker appends behind the newest chunk, where no other may lie.
        if let Some(newest) = self.layout.chunks().last()
            && self
                .layout
                .chunks()
                .any(|it| it.place.file == newest.place.file && it.place > newest.place)
        {
            self.bad_files.insert(newest.place.file);
        }
        let (chunks, contents) = Default::default();
        let mut writer = Writer {
            disk,
            draft,
            files: &mut self.files,
            span: None,
            contents,
            chunks,
            read: None,
        };
        let (mut next, mut tail_gaps) = (self.marks.start.0, Vec::new());
        let (chunked_end, mut unsynced) = (self.layout.chunked_end(), BTreeSet::new());
        let mut fill = |writer: &mut Writer<'_>, gap: Range<u64>| {
            tail_gaps.extend(batch::gap(gap.start.max(chunked_end)..gap.end));
            batch::gap(gap.start..gap.end.min(chunked_end)).try_for_each(|it| writer.push_gap(&it))
        };
        for &(span, ref source) in self.layout.pieces() {
            fill(&mut writer, next..span.first_offset)?;
            next = span.end_offset;
            match source {
                Source::Tail(_) if span.first_offset >= chunked_end => {}
                Source::Chunk(chunk) | Source::Stray(chunk)
                    if !self.bad_files.contains(&chunk.place.file) =>
                {
                    writer.flush()?;
                    writer.chunks.push(*chunk);
                    unsynced.extend(matches!(source, Source::Stray(_)).then_some(chunk.place.file));
                }
                _ => writer.copy(span, source, lane)?,
            }
        }
        fill(&mut writer, next..self.layout.end())?;
        writer.flush()?;

        let chunks = writer.chunks;
        for file in unsynced {
            disk.run(Operation::Sync(self.files.name(file)))?;
        }
        // The broker would remove these.
        let used: BTreeSet<_> = chunks.iter().map(|chunk| chunk.place.file).collect();
        let unused = self.files.files().filter(|file| !used.contains(file));
        unused.for_each(|file| draft.set_aside(self.files.name(file)));

        let clean_end =
            self.marks.clean_end.min(Offset(self.layout.first_revived().unwrap_or(u64::MAX)));
        let (name, marks) = (self.setting.name, Marks { clean_end, ..self.marks });
        let chunks = chunks.iter().map(|it| written(|out| record::write_chunk(out, name, it)));
        let gaps = tail_gaps.iter().map(|it| written(|out| record::write_batch(out, name, 0, it)));
        Ok([written(|out| record::write_marks(out, name, marks))]
            .into_iter()
            .chain(chunks)
            .chain(gaps)
            .collect())
    }
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

impl Writer<'_> {
    /// Whatever is read a second time is checked a second time.
    fn copy(&mut self, span: Span, source: &Source, lane: &Survey) -> Result<(), Error> {
        match source {
            Source::Chunk(chunk) | Source::Stray(chunk) => {
                let (contents, damage) = self.files.read(self.disk, chunk)?;
                damage.map_or(Ok(()), |it| Err(Error::Unsteady { file: it.file }))?;
                self.push(span, &contents)
            }
            Source::Part(chunk, bytes) => {
                if self.read.as_ref().is_none_or(|(read, _)| read != chunk) {
                    self.read = Some((*chunk, self.files.read(self.disk, chunk)?.0));
                }
                let found =
                    self.read.as_ref().and_then(|(_, contents)| contents.get(bytes.clone()));
                let intact =
                    found.filter(|it| Batch::split_first(it).is_ok_and(|it| it.0.is_intact()));
                let file = self.files.name(chunk.place.file);
                let mut batch = intact.ok_or(Error::Unsteady { file })?.to_vec();
                batch::set_base_offset(&mut batch, Offset(span.first_offset));
                self.push(span, &batch)
            }
            Source::Tail(at) | Source::Lane(at) => {
                match Record::decode(&lane.record(self.disk, *at)?) {
                    Ok((_, Record::Batch { batch, .. })) => self.push(span, batch),
                    _ => unreachable!("it has the checksum of the batch that was found there"),
                }
            }
        }
    }

    /// A gap was never stored, so it keeps no retention waiting.
    fn push_gap(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.push(crate::store::span_of(crate::store::whole_batch(bytes), 0), bytes)
    }

    fn push(&mut self, span: Span, batches: &[u8]) -> Result<(), Error> {
        self.span = Some(self.span.map_or(span, |before| before.join(span)));
        self.contents.extend_from_slice(batches);
        if self.contents.len() >= Sizes::default().chunk_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Some(span) = self.span.take() else { return Ok(()) };
        let file_bytes = Sizes::default().partition_file_bytes;
        self.chunks.push(self.files.write(
            self.disk,
            self.draft,
            (span, &self.contents),
            file_bytes,
        )?);
        self.contents.clear();
        Ok(())
    }
}
