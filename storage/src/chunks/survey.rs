//! Reading a partition's files whatever has happened to them, and writing files to replace some.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};

use super::format::{self, CHECKED_FROM, HEADER_BYTES};
use super::{Chunk, FileNumber, Place, Span};
use crate::damage::{self, UNREADABLE};
use crate::disk::round_up;
use crate::{BLOCK_BYTES, BlockingDisk, Damage, Draft, FileName};

/// The most that is taken for one chunk whose length no journal tells.
const LONGEST_BYTES: usize = 256 * 1024 * 1024;

/// The files of one partition, as found.
#[derive(Debug)]
pub struct ChunkSurvey {
    directory: FileName,
    lengths: BTreeMap<FileNumber, u64>,
    /// Where the next chunk for a draft goes.
    next: Place,
}

/// A chunk that was found without its record.
#[derive(Debug)]
pub struct Stray {
    /// Its span has the first offset that its header claims, and no end.
    pub chunk: Chunk,
    /// If it is not intact, this reaches to the next chunk.
    pub contents: Bytes,
    /// Whether it passes its checksum.
    pub is_intact: bool,
}

impl ChunkSurvey {
    /// Lists the files in `directory`.
    pub fn take(disk: &mut dyn BlockingDisk, directory: FileName) -> io::Result<Self> {
        let lengths = super::lengths(disk, &directory)?;
        let file = lengths.keys().rfind(|it| it.0 < u32::MAX / 2).map_or(0, |last| last.0 + 1);
        Ok(Self { directory, lengths, next: Place { file: FileNumber(file), at: 0 } })
    }

    /// The files that exist.
    pub fn files(&self) -> impl Iterator<Item = FileNumber> {
        self.lengths.keys().copied()
    }

    /// A file's name below the data directory.
    pub fn name(&self, file: FileNumber) -> FileName {
        file.name(&self.directory)
    }

    /// What is left of the contents of `chunk`, and what is wrong with it if anything is.
    pub fn read(
        &self,
        disk: &mut dyn BlockingDisk,
        chunk: &Chunk,
    ) -> io::Result<(Bytes, Option<Damage>)> {
        let (Place { file, at }, len) = (chunk.place, chunk.padded_len());
        let blame = |problem| Some(self.blame(chunk, problem));
        let Some(&file_len) = self.lengths.get(&file) else {
            return Ok((Bytes::new(), blame("the file is missing")));
        };
        let there = len.min(file_len.saturating_sub(at.into()) as usize);
        let reading = damage::read(disk, &self.name(file), at.into(), there)?;
        let bytes = Bytes::from(reading.bytes);
        let damage = match reading.unreadable {
            Some(at) => {
                Some(Damage::new(self.name(file), at, Some(BLOCK_BYTES as u64), UNREADABLE))
            }
            None if there < len => blame("the file is cut short"),
            None if format::unseal(chunk, &bytes).is_none() => blame("a chunk fails its checksum"),
            None => None,
        };
        let end = bytes.len().min(HEADER_BYTES + chunk.size());
        Ok((bytes.slice(HEADER_BYTES.min(end)..end), damage))
    }

    /// Damage to all of `chunk`.
    pub fn blame(&self, chunk: &Chunk, problem: impl ToString) -> Damage {
        let Place { file, at } = chunk.place;
        Damage::new(self.name(file), at.into(), Some(chunk.padded_len() as u64), problem)
    }

    /// Visits the chunks that lie between the `known` ones, those of the newest file first.
    ///
    /// A chunk does not state its length. It ends with the part at which its checksum is right, and
    /// `part_len` tells the length of a part from its first bytes.
    pub fn strays(
        &self,
        disk: &mut dyn BlockingDisk,
        known: impl Iterator<Item = Chunk>,
        part_len: impl Fn(&[u8]) -> Option<usize>,
        mut visit: impl FnMut(Stray),
    ) -> io::Result<()> {
        let known: BTreeMap<_, _> =
            known.map(|it| ((it.place.file, it.place.at), it.end().at)).collect();
        for (&file, &len) in self.lengths.iter().rev() {
            let (mut at, len) = (0, len.min(u32::MAX.into()) as u32);
            let taken = known.range((file, 0)..=(file, u32::MAX)).map(|(&(_, at), &end)| (at, end));
            for (start, end) in taken.chain([(len, len)]) {
                while at < start.min(len) {
                    let stray = self.stray(disk, file, at..start.min(len), &part_len)?;
                    let size = stray.as_ref().map_or(BLOCK_BYTES, |it| it.chunk.padded_len());
                    at = at.saturating_add(size as u32);
                    stray.into_iter().for_each(&mut visit);
                }
                at = at.max(end);
            }
        }
        Ok(())
    }

    fn stray(
        &self,
        disk: &mut dyn BlockingDisk,
        file: FileNumber,
        room: Range<u32>,
        part_len: &impl Fn(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<Stray>> {
        let (name, most) = (self.name(file), room.len().min(LONGEST_BYTES));
        let (mut bytes, mut is_readable) = (Vec::new(), true);
        let mut load = |bytes: &mut Vec<u8>, len: usize| {
            if bytes.len() < len.min(most) {
                let more = len.max(2 * bytes.len()).min(most) - bytes.len();
                let reading =
                    damage::read(disk, &name, u64::from(room.start) + bytes.len() as u64, more)?;
                is_readable &= reading.unreadable.is_none();
                bytes.extend(reading.bytes);
            }
            io::Result::Ok(bytes.len() >= len)
        };
        load(&mut bytes, BLOCK_BYTES)?;
        let Some((checksum, first_offset)) = format::claims(&bytes) else { return Ok(None) };

        let (mut digest, mut end) = (Digest::new(CrcAlgorithm::Crc32Iscsi), HEADER_BYTES);
        digest.update(&bytes[CHECKED_FROM..end]);
        let is_whole = loop {
            load(&mut bytes, end + BLOCK_BYTES)?;
            let len = part_len(&bytes[end..]).filter(|len| end + len <= most);
            let Some(len) = len else { break false };
            if !load(&mut bytes, end + len)? {
                break false;
            }
            digest.update(&bytes[end..end + len]);
            end += len;
            if digest.finalize() as u32 == checksum {
                break true;
            }
        };
        if !is_whole {
            end = BLOCK_BYTES;
            while load(&mut bytes, end + HEADER_BYTES)? && format::claims(&bytes[end..]).is_none() {
                end += BLOCK_BYTES;
            }
            end = end.min(bytes.len());
        }
        let is_intact = is_whole && is_readable && round_up(end) <= room.len();
        let span =
            Span { first_offset, end_offset: u64::MAX, max_timestamp_ms: -1, stored_at_ms: 0 };
        let (place, len) = (Place { file, at: room.start }, (end - HEADER_BYTES) as u32);
        let contents = Bytes::from(bytes).slice(HEADER_BYTES..end);
        Ok(Some(Stray { chunk: Chunk { span, place, len }, contents, is_intact }))
    }

    /// Has no new file take the number of one that `chunks` are in, though it may be missing.
    pub fn reserve(&mut self, chunks: impl Iterator<Item = Chunk>) {
        let after = chunks.map(|chunk| FileNumber(chunk.place.file.0 + 1));
        self.next.file = after.fold(self.next.file, FileNumber::max);
    }

    /// Has `draft` add a chunk to a new file, and start another once that has `file_bytes`.
    pub fn write(
        &mut self,
        disk: &mut dyn BlockingDisk,
        draft: &mut Draft,
        (span, contents): (Span, &[u8]),
        file_bytes: u32,
    ) -> io::Result<Chunk> {
        if self.next.at >= file_bytes {
            self.next = Place { file: FileNumber(self.next.file.0 + 1), at: 0 };
        }
        let chunk = Chunk { span, place: self.next, len: contents.len() as u32 };
        self.next = chunk.end();
        draft.append(
            disk,
            &self.name(chunk.place.file),
            format::seal(span, [contents].into_iter()),
        )?;
        Ok(chunk)
    }
}
