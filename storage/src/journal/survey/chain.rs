//! Which segments make up a journal, and where each ends, even if some headers or files are gone.
//!
//! On a journal without damage this decides exactly as recovery does.

use std::collections::BTreeMap;

use super::sift::{Piece, sift};
use super::{Link, Survey};
use crate::disk::round_up;
use crate::journal::format::{Header, Position, SegmentId};
use crate::journal::recovery::FILES_PAST_THE_END;
use crate::journal::witness::Witness;
use crate::{BLOCK_BYTES, BlockingDisk, Damage, Error, FORMAT_VERSION, damage};

/// Far more than a segment can reach with its last commit. The rest of a file is not read.
const LONGEST_BYTES: u64 = 1 << 30;

/// A segment's file, as found.
#[derive(Debug)]
pub struct File {
    pub len: u64,
    /// The header in its first block, if that is intact.
    first: Option<Header>,
    /// What stands there, intact or not.
    claimed: Option<Header>,
    /// Where the first block is that the disk could not read.
    pub unreadable: Option<u64>,
}

impl File {
    fn end(&self, segment: SegmentId) -> Position {
        segment.start().plus(round_up(self.len.min(LONGEST_BYTES) as usize))
    }
}

impl Survey {
    /// Lists the files and reads their first blocks.
    pub(super) fn list(disk: &mut dyn BlockingDisk, directory: &str) -> Result<Self, Error> {
        let mut survey = Self { directory: directory.into(), ..Self::default() };
        for (name, len) in disk.list(directory)? {
            survey.witnesses.extend(Witness::of_file(&name));
            let Some(segment) = SegmentId::of_file(&name) else { continue };
            let file = segment.file(directory);
            let damage::Reading { bytes, unreadable } = damage::read(disk, &file, 0, BLOCK_BYTES)?;
            let (first, claimed) =
                (Header::decode(&bytes), bytes.first_chunk().map(Header::unchecked));
            if let Some(Header { version, .. }) = first.filter(|it| it.version != FORMAT_VERSION) {
                return Err(Error::UnknownFormat { file, version });
            }
            survey.files.insert(segment, File { len, first, claimed, unreadable });
        }
        Ok(survey)
    }

    /// Takes the salt that most files have, and reports the others.
    pub(super) fn learn_salt(&mut self, disk: &mut dyn BlockingDisk) -> Result<(), Error> {
        let mut votes = BTreeMap::<u64, (usize, u64)>::new();
        for (header, len) in self.files.values().filter_map(|file| Some((file.first?, file.len))) {
            let vote = votes.entry(header.salt).or_default();
            *vote = (vote.0 + 1, vote.1 + len);
        }
        self.salt = match votes.into_iter().max_by_key(|&(_, vote)| vote) {
            Some((salt, _)) => salt,
            None => self.salt_of_later_block(disk)?,
        };
        for (&segment, file) in &self.files {
            if file.first.is_some_and(|header| header.salt != self.salt) {
                let (name, problem) = (self.file(segment), "the file belongs to another journal");
                self.damage.push(Damage::new(name, 0, Some(file.len), problem));
            }
        }
        Ok(())
    }

    /// With every first header gone: that of the earliest other, or else what is left of one.
    fn salt_of_later_block(&mut self, disk: &mut dyn BlockingDisk) -> Result<u64, Error> {
        for segment in Vec::from_iter(self.files.keys().copied()) {
            let bytes = self.read(disk, segment)?;
            let mut headers = (0..bytes.len()).step_by(BLOCK_BYTES).filter_map(|at| {
                Header::decode(&bytes[at..]).filter(|it| it.start == segment.start().plus(at))
            });
            if let Some(header) = headers.next() {
                return Ok(header.salt);
            }
        }
        Ok(self.files.values().find_map(|file| file.claimed).map_or(0, |header| header.salt))
    }

    /// Finds the links, from the journal's end back to its floor.
    pub(super) fn find_chain(&mut self, disk: &mut dyn BlockingDisk) -> Result<(), Error> {
        let mut end = self.find_end(disk)?;
        self.horizon = SegmentId(end.segment.0.saturating_add(FILES_PAST_THE_END));
        for (&segment, file) in self.files.iter().filter(|(id, _)| **id > self.horizon) {
            let (name, problem) = (self.file(segment), "its number is far past the journal's end");
            self.damage.push(Damage::new(name, 0, Some(file.len), problem));
        }
        while end.segment >= self.floor {
            let (start, file) = (end.segment.start(), self.files.get(&end.segment));
            let first = file.and_then(|file| file.first);
            let first = first.filter(|it| (it.salt, it.start) == (self.salt, start));
            let claimed = file.and_then(|file| file.claimed).map(|header| header.previous_end);
            let (previous, missing) = match first.filter(|it| it.previous_end < start) {
                Some(header) => (header.previous_end, None),
                None => self.guess_previous(disk, end.segment, claimed)?,
            };
            self.links.push(Link { end, missing, ..Link::default() });
            end = previous;
        }
        self.links.reverse();
        Ok(())
    }

    fn find_end(&mut self, disk: &mut dyn BlockingDisk) -> Result<Position, Error> {
        let witnessed = self.witnesses.iter().max().copied().unwrap_or_default();
        let Some((last, is_whole)) = self.last_commit(disk, SegmentId(u32::MAX))? else {
            // A journal's very first write is one block, so a longer file proves that it was synced.
            let used = self.files.iter().rfind(|(_, file)| file.len > BLOCK_BYTES as u64);
            let used = used.map(|(&segment, file)| file.end(segment));
            self.floor = SegmentId::FIRST;
            return Ok(witnessed.max(used.unwrap_or_default()));
        };
        self.floor = last.floor.max(SegmentId::FIRST);
        if is_whole {
            return Ok(witnessed.max(last.end()));
        }
        if witnessed <= last.start {
            self.torn = Some((self.file(last.start.segment), last.start.offset.into()));
        }
        Ok(witnessed.max(last.previous_end))
    }

    /// The end of what came before `segment`, whose first header cannot say, and from where on
    /// commits may be missing between the two. `claimed` is what that header says now.
    fn guess_previous(
        &mut self,
        disk: &mut dyn BlockingDisk,
        segment: SegmentId,
        claimed: Option<Position>,
    ) -> Result<(Position, Option<Position>), Error> {
        let last =
            self.last_commit(disk, segment)?.filter(|(it, _)| it.start.segment >= self.floor);
        match last {
            // That commit was torn, and an earlier recovery has cut it off.
            Some((last, false)) if claimed == Some(last.previous_end) => {
                return Ok((last.previous_end, None));
            }
            Some((last, _)) if claimed == Some(last.end()) => return Ok((last.end(), None)),
            _ => {}
        }
        // Records may lie behind the last intact header, and in a file that has none.
        let mut earlier =
            self.files.range(last.map_or(self.floor, |(it, _)| it.start.segment)..segment);
        Ok(match earlier.rfind(|(_, file)| file.len > 0) {
            Some((&before, file)) => {
                let end = file.end(before).max(last.map_or(before.start(), |(it, _)| it.end()));
                (end, Some(end))
            }
            None => (Position::default(), (self.floor < segment).then(|| self.floor.start())),
        })
    }

    /// The last intact header in the files below `before`, and whether its records are intact.
    fn last_commit(
        &mut self,
        disk: &mut dyn BlockingDisk,
        before: SegmentId,
    ) -> Result<Option<(Header, bool)>, Error> {
        for segment in Vec::from_iter(self.files.range(..before).rev().map(|(&id, _)| id)) {
            let bytes = self.read(disk, segment)?;
            let last = (0..bytes.len()).step_by(BLOCK_BYTES).rev().find_map(|at| {
                Header::decode_at(&bytes[at..], self.salt, segment.start().plus(at))
            });
            if let Some(header) = last.filter(|it| u64::from(it.records_len) < LONGEST_BYTES) {
                let mut is_whole = true;
                sift(&bytes, self.salt, header.start..header.end(), &mut |piece| {
                    is_whole &= matches!(piece, Piece::Record(..))
                });
                return Ok(Some((header, is_whole)));
            }
        }
        Ok(None)
    }

    /// All of a segment's file, or nothing if that is missing.
    pub(super) fn read(
        &mut self,
        disk: &mut dyn BlockingDisk,
        segment: SegmentId,
    ) -> Result<Vec<u8>, Error> {
        let name = self.file(segment);
        let Some(file) = self.files.get_mut(&segment) else { return Ok(Vec::new()) };
        let reading = damage::read(disk, &name, 0, file.len.min(LONGEST_BYTES) as usize)?;
        file.unreadable = file.unreadable.or(reading.unreadable);
        Ok(reading.bytes)
    }
}
