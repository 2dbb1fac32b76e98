//! Opening a journal: finding its end, telling a torn write from damage, and replaying it.
//!
//! | Found | Means | Action |
//! |---|---|---|
//! | A file with no header of its own, past the last commit | prepared, or its first write tore | remove |
//! | The last header's records are intact | a clean end | replay up to its end, and write it again |
//! | The last header's records are broken | torn, so never acknowledged | replay up to the commit before |
//! | Anything broken or missing before the last header | damage to synced data | refuse to open |
//! | The end lies before what the [`Witness`] says | the newest file is lost or cut short | refuse to open |
//! | A file below the floor | given up, and not removed yet | remove |
//! | A first header of another version | a later release's data | refuse to open, untouched |

use std::collections::BTreeMap;

use super::format::{self, HEADER_BYTES, Header, Location, Position, SegmentId};
use super::witness::Witness;
use super::{Journal, JournalConfig, Mode};
use crate::disk::round_up;
use crate::{BLOCK_BYTES, BlockingDisk, Error, FORMAT_VERSION, FileName, Operation};

/// Each start that fails half-way may leave one more empty file past the end, but not this many.
pub const FILES_PAST_THE_END: u32 = 1 << 20;

type Visitor<'a> = dyn FnMut(Location, &[u8]) -> Result<(), String> + 'a;

/// A segment's file, as found.
struct Found {
    len: u64,
    /// The header in its first block. In a recycled file it may be left from the former segment.
    first: Option<Header>,
}

struct Recovery<'a> {
    disk: &'a mut dyn BlockingDisk,
    directory: &'a str,
    files: BTreeMap<SegmentId, Found>,
    /// In order. There is one, unless a repair has added its own.
    witnesses: Vec<Position>,
    salt: u64,
    /// The write of the last commit, if that is whole.
    last_write: Option<Operation>,
    torn: Option<Position>,
}

impl Journal {
    /// Opens or creates a durable journal, and gives every record in it to `replay`, oldest first.
    /// The caller then [holds](Self::hold) those that it needs.
    ///
    /// `entropy` salts a new journal. A problem that `replay` returns is reported as damage.
    pub fn open(
        disk: &mut dyn BlockingDisk,
        config: JournalConfig,
        entropy: u64,
        mut replay: impl FnMut(Location, &[u8]) -> Result<(), String>,
    ) -> Result<Self, Error> {
        let directory = config.directory.clone();
        let mut recovery = Recovery::survey(disk, &directory, entropy)?;
        let (end, floor) = recovery.find_end()?;
        recovery.check_witness(end)?;
        recovery.check_last_file(end)?;
        let chain = recovery.chain(end, floor)?;
        for &segment_end in &chain {
            recovery.replay(segment_end, &mut replay)?;
        }

        let header = recovery.start_segment(end, floor)?;
        let mut journal = Self::new(config, Mode::Durable, header.salt, header.end(), floor);
        (journal.witness, journal.torn) = (recovery.move_witness(header.end())?, recovery.torn);
        journal.segments.insert_written(
            header.start.segment,
            header.end().offset,
            BLOCK_BYTES as u32,
        );
        for Position { segment, offset } in chain {
            let found = recovery.files.remove(&segment).expect("the chain is made of files");
            journal.segments.insert_written(segment, offset, found.len as u32);
        }
        for segment in recovery.files.keys() {
            recovery.disk.run(Operation::Remove(segment.file(&directory)))?;
        }
        Ok(journal)
    }

    /// Whether `directory` has any file of a journal.
    pub fn exists(disk: &mut dyn BlockingDisk, directory: &str) -> Result<bool, Error> {
        let is_own =
            |name: &str| SegmentId::of_file(name).is_some() || Witness::of_file(name).is_some();
        Ok(disk.list(directory)?.iter().any(|(name, _)| is_own(name)))
    }

    /// The file and offset of the broken last commit that [`open`](Self::open) has cut off.
    pub fn torn(&self) -> Option<(FileName, u32)> {
        self.torn.map(|at| (at.segment.file(&self.config.directory), at.offset))
    }
}

impl<'a> Recovery<'a> {
    /// Lists the files, and learns the salt from their first blocks, which hold no user's bytes.
    fn survey(
        disk: &'a mut dyn BlockingDisk,
        directory: &'a str,
        entropy: u64,
    ) -> Result<Self, Error> {
        let entries = disk.list(directory)?;
        let mut witnesses: Vec<_> =
            entries.iter().filter_map(|(name, _)| Witness::of_file(name)).collect();
        witnesses.sort_unstable();
        let mut recovery = Self {
            disk,
            directory,
            files: BTreeMap::new(),
            witnesses,
            salt: entropy,
            last_write: None,
            torn: None,
        };
        let mut salt = None;
        for (name, len) in entries {
            let Some(segment) = SegmentId::of_file(&name) else { continue };
            let first = Header::decode(&recovery.read(segment, BLOCK_BYTES)?);
            if let Some(header) = first {
                if header.version != FORMAT_VERSION {
                    let file = segment.file(directory);
                    return Err(Error::UnknownFormat { file, version: header.version });
                }
                if *salt.get_or_insert(header.salt) != header.salt {
                    return Err(recovery.damage(
                        segment.start(),
                        "it and its neighbours belong to different journals",
                    ));
                }
            }
            recovery.files.insert(segment, Found { len, first });
        }
        // A journal's very first write is one block, so a longer file proves that it was synced.
        let used = recovery.files.iter().find(|(_, found)| found.len > BLOCK_BYTES as u64);
        if let (None, Some((segment, _))) = (salt, used) {
            return Err(recovery.damage(segment.start(), "its first header fails its checksum"));
        }
        recovery.salt = salt.unwrap_or(entropy);
        Ok(recovery)
    }

    /// Where the last whole commit ends, and the floor.
    fn find_end(&mut self) -> Result<(Position, SegmentId), Error> {
        let newest_first: Vec<_> =
            self.files.iter().rev().map(|(&id, found)| (id, found.len)).collect();
        for (segment, len) in newest_first {
            let bytes = self.read(segment, len as usize)?;
            let last = (0..bytes.len()).step_by(BLOCK_BYTES).rev().find_map(|offset| {
                Header::decode_at(&bytes[offset..], self.salt, segment.start().plus(offset))
            });
            if let Some(header) = last {
                let whole = self.each_record(&bytes, &header, &mut |_, _| Ok(())).is_ok();
                self.last_write = whole.then(|| self.write_of(&header, &bytes));
                self.torn = (!whole).then_some(header.start);
                return Ok((if whole { header.end() } else { header.previous_end }, header.floor));
            }
        }
        Ok((Position::default(), SegmentId::FIRST))
    }

    fn check_witness(&self, end: Position) -> Result<(), Error> {
        let Some(&synced) = self.witnesses.last().filter(|&&synced| synced > end) else {
            return Ok(());
        };
        let at = end.max(synced.segment.start());
        Err(match self.files.get(&synced.segment) {
            None => self.damage(at, "the file is missing"),
            Some(found) if found.len < synced.offset.into() => {
                self.damage(at, "the file is cut short")
            }
            Some(_) => self.damage(at, "a commit fails its checksum"),
        })
    }

    /// The journal goes on after its last file, so a stray one could use up its numbers.
    fn check_last_file(&self, end: Position) -> Result<(), Error> {
        match self.files.keys().next_back() {
            Some(last) if last.0.saturating_sub(end.segment.0) > FILES_PAST_THE_END => {
                Err(self.damage(last.start(), "its number is far past the journal's end"))
            }
            _ => Ok(()),
        }
    }

    fn move_witness(&mut self, end: Position) -> Result<Witness, Error> {
        let (directory, to) = (self.directory, Witness::file(self.directory, end));
        self.disk.run(match self.witnesses.pop() {
            Some(old) => Operation::Rename { from: Witness::file(directory, old), to },
            None => Operation::Create(to),
        })?;
        for older in self.witnesses.drain(..) {
            self.disk.run(Operation::Remove(Witness::file(directory, older)))?;
        }
        Ok(Witness::at(end))
    }

    /// The end of each segment from the floor to `end`, oldest first. Each is named by the first
    /// header of the next, so a torn commit that an earlier recovery cut off stays cut off.
    fn chain(&self, mut end: Position, floor: SegmentId) -> Result<Vec<Position>, Error> {
        let mut chain = Vec::new();
        while end.segment >= floor {
            let start = end.segment.start();
            let found = self
                .files
                .get(&end.segment)
                .ok_or_else(|| self.damage(start, "the file is missing"))?;
            let first = found.first.filter(|header| header.start == start);
            chain.push(end);
            end = first
                .ok_or_else(|| self.damage(start, "its first header fails its checksum"))?
                .previous_end;
            if end == start {
                return Err(self.damage(start, "its first commit claims to follow itself"));
            }
        }
        chain.reverse();
        Ok(chain)
    }

    fn replay(&mut self, end: Position, replay: &mut Visitor<'_>) -> Result<(), Error> {
        let len = self.files[&end.segment].len.min(end.offset.into());
        let bytes = self.read(end.segment, len as usize)?;
        let mut at = end.segment.start();
        while at < end {
            let header = bytes
                .get(at.offset as usize..)
                .and_then(|rest| Header::decode_at(rest, self.salt, at))
                .ok_or_else(|| self.damage(at, "a commit's header fails its checksum"))?;
            if header.end() > end {
                return Err(self.damage(at, "a commit goes on past the end of its segment"));
            }
            self.each_record(&bytes, &header, replay)?;
            at = header.end();
        }
        Ok(())
    }

    /// Checks and visits the records of one commit in a segment's `bytes`.
    fn each_record(
        &self,
        bytes: &[u8],
        header: &Header,
        visit: &mut Visitor<'_>,
    ) -> Result<(), Error> {
        let mut start = header.start.plus(HEADER_BYTES);
        let end = start.plus(header.records_len as usize);
        while start < end {
            let body = bytes
                .get(start.offset as usize..end.offset as usize)
                .and_then(|rest| format::check_record(rest, self.salt, start))
                .ok_or_else(|| self.damage(start, "a record fails its checksum"))?;
            let location = Location { start, len: (format::FRAME_BYTES + body.len()) as u32 };
            visit(location, body).map_err(|problem| self.damage(start, problem))?;
            start = location.end();
        }
        Ok(())
    }

    /// Goes on in a new segment, so that no place in the journal is ever written twice. Its first
    /// commit records what recovery has decided, before any file is removed on that decision.
    fn start_segment(&mut self, end: Position, floor: SegmentId) -> Result<Header, Error> {
        // The last commit may be readable and yet not durable. Syncing would not do: after a failed
        // sync the next one succeeds without writing anything. The same bytes cannot tear.
        if let Some(write) = self.last_write.take() {
            self.disk.run(write)?;
        }
        let segment = self.files.keys().next_back().map_or(SegmentId::FIRST, |last| last.next());
        let header = Header::new(self.salt, segment.start(), end, floor);
        let mut data = vec![0; HEADER_BYTES];
        header.encode(&mut data);
        let file = segment.file(self.directory);
        self.disk.run(Operation::Create(file.clone()))?;
        let (data, padded_len) = (data.into(), BLOCK_BYTES);
        self.disk.run(Operation::Write { file, offset: 0, data, padded_len, sync: true })?;
        Ok(header)
    }

    /// What would put a commit in its segment's `bytes` where it is.
    fn write_of(&self, header: &Header, bytes: &[u8]) -> Operation {
        let (offset, len) = (header.start.offset, HEADER_BYTES + header.records_len as usize);
        Operation::Write {
            file: header.start.segment.file(self.directory),
            offset: offset.into(),
            data: bytes[offset as usize..][..len].to_vec().into(),
            padded_len: round_up(len),
            sync: true,
        }
    }

    fn read(&mut self, segment: SegmentId, len: usize) -> Result<Vec<u8>, Error> {
        let read = Operation::Read {
            file: segment.file(self.directory),
            offset: 0,
            len: round_up(len.max(1)),
        };
        Ok(self.disk.run(read)?.into_data())
    }

    fn damage(&self, at: Position, problem: impl ToString) -> Error {
        Error::damaged(at.segment.file(self.directory), at.offset, problem)
    }
}
