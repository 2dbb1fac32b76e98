//! A partition's own files: checksummed chunks, one after another.
//!
//! The files say nothing about where they end, or which of their chunks still count. A chunk counts
//! from when its owner has put its [`Chunk`] in a journal, and a file goes with its last.

mod format;
mod survey;

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;

use self::format::HEADER_BYTES;
pub use self::format::{Chunk, FileNumber, Place, Span};
pub use self::survey::{ChunkSurvey, Stray};
use crate::{BLOCK_BYTES, BlockingDisk, Error, Extent, FileName, Operation, Output};

/// What a chunk is written for. Each has a file of its own, so that files die whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To follow the newest chunk.
    Append,
    /// To replace older ones.
    Rewrite,
}

/// Where the writing of a chunk stands.
#[derive(Debug)]
pub enum ChunkProgress {
    /// This must be run next.
    Continue(Operation),
    /// The chunk is synced. Here it is, with its contents.
    Written(Chunk, Bytes),
    /// The chunk can no longer be found in its file.
    Wiped(Chunk),
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Idle,
    Creating(Chunk, Bytes),
    Writing(Chunk, Bytes),
    Wiping(Chunk),
}

#[derive(Debug, Default)]
struct Writer {
    /// Where its next chunk goes, unless that starts a file.
    next: Option<Place>,
    stage: Stage,
}

/// The files of one partition.
#[derive(Debug)]
pub struct ChunkFiles {
    directory: FileName,
    /// How many chunks each file has that count or are being written.
    chunks: BTreeMap<FileNumber, u32>,
    /// Where the last synced chunk ends in each file, until that is removed.
    ends: BTreeMap<FileNumber, u32>,
    next_file: FileNumber,
    /// By [`Purpose`].
    writers: [Writer; 2],
}

impl ChunkFiles {
    /// No files yet, in `directory`.
    pub fn new(directory: FileName) -> Self {
        let (chunks, ends, next_file, writers) = Default::default();
        Self { directory, chunks, ends, next_file, writers }
    }

    /// Takes in the `chunks` of an earlier run, oldest first. Checks that their files are long
    /// enough, and removes all others. Contents are checked as they are read.
    pub fn restore<'a>(
        &mut self,
        chunks: impl Iterator<Item = &'a Chunk>,
        disk: &mut dyn BlockingDisk,
    ) -> Result<(), Error> {
        let lengths = lengths(disk, &self.directory)?;
        for chunk in chunks {
            let end = chunk.end();
            let len = lengths.get(&end.file).copied().unwrap_or(0);
            if len < end.at.into() {
                let problem = "the file is missing or cut short";
                return Err(Error::damaged(self.name(end.file), len, problem));
            }
            *self.chunks.entry(end.file).or_default() += 1;
            self.note_synced(chunk);
            self.writers[Purpose::Append as usize].next = Some(end);
        }
        // A chunk that a crash has kept from counting is wiped. Its offsets may go to other
        // records now, and a repair must not take it for a copy of those.
        if let Some(next) = self.writers[Purpose::Append as usize].next
            && lengths[&next.file] > next.at.into()
        {
            disk.run(self.wipe_header(next))?;
        }
        for &file in lengths.keys() {
            let counts = self.chunks.contains_key(&file);
            // After a stray file near the top, the numbers would wrap around to files that count.
            if counts || file.0 < u32::MAX / 2 {
                self.next_file = FileNumber(file.0 + 1);
            }
            if !counts {
                disk.run(self.remove(file))?;
            }
        }
        Ok(())
    }

    /// Whether a chunk is being written.
    pub fn is_writing(&self, purpose: Purpose) -> bool {
        !matches!(self.writers[purpose as usize].stage, Stage::Idle)
    }

    /// Starts to write `parts` as a chunk, in a new file if the last has reached `file_bytes`. The
    /// output goes to [`advance`](Self::advance).
    pub fn write<'a>(
        &mut self,
        purpose: Purpose,
        span: Span,
        parts: impl Iterator<Item = &'a [u8]> + Clone,
        file_bytes: u32,
    ) -> Operation {
        assert!(!self.is_writing(purpose), "chunks are written one at a time");
        let len = parts.clone().map(<[u8]>::len).sum::<usize>() as u32;
        let (writer, bytes) = (&mut self.writers[purpose as usize], format::seal(span, parts));
        let place = writer.next.filter(|next| next.at < file_bytes).unwrap_or_else(|| {
            self.next_file.0 += 1;
            Place { file: FileNumber(self.next_file.0 - 1), at: 0 }
        });
        let chunk = Chunk { span, place, len };
        writer.next = Some(chunk.end());
        *self.chunks.entry(place.file).or_default() += 1;
        if place.at > 0 {
            return self.write_contents(purpose, chunk, bytes);
        }
        writer.stage = Stage::Creating(chunk, bytes);
        Operation::Create(self.name(place.file))
    }

    /// Starts to wipe the chunk that has just been written, so that a repair does not take it for
    /// the records that have its offsets instead. The output goes to [`advance`](Self::advance).
    pub fn wipe(&mut self, purpose: Purpose, chunk: Chunk) -> Operation {
        assert!(!self.is_writing(purpose), "chunks are written one at a time");
        self.writers[purpose as usize].stage = Stage::Wiping(chunk);
        self.wipe_header(chunk.place)
    }

    /// Goes on after the last operation of a [`write`](Self::write) or a [`wipe`](Self::wipe).
    pub fn advance(&mut self, purpose: Purpose) -> ChunkProgress {
        match std::mem::take(&mut self.writers[purpose as usize].stage) {
            Stage::Idle => unreachable!("no chunk is being written"),
            Stage::Creating(chunk, bytes) => {
                ChunkProgress::Continue(self.write_contents(purpose, chunk, bytes))
            }
            Stage::Writing(chunk, bytes) => {
                self.note_synced(&chunk);
                ChunkProgress::Written(
                    chunk,
                    bytes.slice(HEADER_BYTES..HEADER_BYTES + chunk.size()),
                )
            }
            Stage::Wiping(chunk) => ChunkProgress::Wiped(chunk),
        }
    }

    /// Has the next chunk start a file.
    pub fn end_file(&mut self, purpose: Purpose) {
        self.writers[purpose as usize].next = None;
    }

    /// A chunk no longer counts. Its file takes no more, so that it empties in time. Returns the
    /// file if it has.
    pub fn release(&mut self, chunk: &Chunk) -> Option<FileNumber> {
        let file = chunk.place.file;
        for writer in &mut self.writers {
            writer.next.take_if(|next| next.file == file);
        }
        let count = self.chunks.get_mut(&file).expect("a chunk is released once");
        *count -= 1;
        (*count == 0).then(|| {
            self.chunks.remove(&file);
            file
        })
    }

    /// Removes a file. Its owner must have synced that no chunk in it counts, and read none.
    pub fn remove(&mut self, file: FileNumber) -> Operation {
        self.ends.remove(&file);
        Operation::Remove(self.name(file))
    }

    /// What a copy must take, which covers every chunk that counts by the owner's synced records.
    pub fn extents(&self) -> impl Iterator<Item = (FileNumber, Extent)> {
        self.ends
            .iter()
            .map(|(&file, &end)| (file, Extent { file: self.name(file), len: end.into() }))
    }

    /// Reads `chunk`. The output goes to [`contents`](Self::contents).
    pub fn read(&self, chunk: &Chunk) -> Operation {
        let Place { file, at } = chunk.place;
        Operation::Read { file: self.name(file), offset: at.into(), len: chunk.padded_len() }
    }

    /// Checks what a [`read`](Self::read) of `chunk` yielded.
    pub fn contents(&self, chunk: &Chunk, output: Output) -> Result<Bytes, Error> {
        format::unseal(chunk, &output.into_data().into())
            .ok_or_else(|| self.damaged(chunk, "a chunk fails its checksum"))
    }

    /// Damage at the start of `chunk`.
    pub fn damaged(&self, chunk: &Chunk, problem: &str) -> Error {
        Error::damaged(self.name(chunk.place.file), chunk.place.at, problem)
    }

    fn note_synced(&mut self, chunk: &Chunk) {
        let end = self.ends.entry(chunk.place.file).or_default();
        *end = chunk.end().at.max(*end);
    }

    fn write_contents(&mut self, purpose: Purpose, chunk: Chunk, data: Bytes) -> Operation {
        self.writers[purpose as usize].stage = Stage::Writing(chunk, data.clone());
        let (file, offset) = (self.name(chunk.place.file), chunk.place.at.into());
        Operation::Write { file, offset, data, padded_len: chunk.padded_len(), sync: true }
    }

    fn wipe_header(&self, place: Place) -> Operation {
        let (file, offset, data) = (self.name(place.file), place.at.into(), Bytes::new());
        Operation::Write { file, offset, data, padded_len: BLOCK_BYTES, sync: true }
    }

    fn name(&self, file: FileNumber) -> FileName {
        file.name(&self.directory)
    }
}

/// The files in a partition's `directory`, each with its length.
fn lengths(disk: &mut dyn BlockingDisk, directory: &str) -> io::Result<BTreeMap<FileNumber, u64>> {
    let number = |name: &str| name.strip_suffix(".log")?.parse().ok().map(FileNumber);
    let files = disk.list(directory)?.into_iter();
    Ok(files.filter_map(|(name, len)| Some((number(&name)?, len))).collect())
}

#[cfg(test)]
mod tests;
