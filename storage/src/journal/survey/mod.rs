//! Reading a journal to its end whatever has happened to it, and without changing it.
//!
//! Recovery stops at the first damage. A survey lists all of it, finds every record that is still
//! intact, and can then mend the journal. It has one segment in memory at a time.

mod chain;
mod mend;
mod sift;
mod sums;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::chain::File;
use self::sift::{Piece, sift};
use super::format::{self, FRAME_BYTES, HEADER_BYTES, Location, Position, SegmentId};
use crate::damage::{self, UNREADABLE};
use crate::{BLOCK_BYTES, BlockingDisk, Damage, Error, FileName};

/// What a survey comes across, in the journal's order.
#[derive(Clone, Copy, Debug)]
pub enum Finding<'a> {
    /// An intact record, with its body.
    Record(Location, &'a [u8]),
    /// Records are lost here, or may be.
    Hole(Hole<'a>),
}

/// A stretch of a journal in which no record is intact.
#[derive(Clone, Copy, Debug)]
pub struct Hole<'a> {
    /// Its place in [`Survey::damage`].
    pub damage: usize,
    /// How much it may have held.
    pub reach: Reach,
    /// What stands where its first record's body was. It is good for a guess, and nothing more.
    pub remains: &'a [u8],
}

/// How much a [`Hole`] may have held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Exactly one record.
    Record,
    /// Some records of one commit.
    Commit,
    /// Any number of commits.
    Unknown,
}

/// A segment that counts.
#[derive(Debug, Default)]
struct Link {
    end: Position,
    /// Commits may be missing from here up to its start.
    missing: Option<Position>,
    is_damaged: bool,
    /// How many of its records are intact.
    records: u64,
    /// The records that pass their checksums and make no sense to their owner.
    rejected: Vec<Location>,
}

impl Link {
    fn rejects(&self, location: Location) -> bool {
        self.rejected.binary_search_by_key(&location.start, |it| it.start).is_ok()
    }
}

/// What a journal's directory holds.
#[derive(Debug, Default)]
pub struct Survey {
    directory: FileName,
    files: BTreeMap<SegmentId, File>,
    witnesses: Vec<Position>,
    salt: u64,
    floor: SegmentId,
    /// A file with a higher number is a stray.
    horizon: SegmentId,
    /// Oldest first.
    links: Vec<Link>,
    /// All that is wrong with it.
    pub damage: Vec<Damage>,
    /// The file and offset of a last commit that a crash has torn, which is no damage.
    pub torn: Option<(FileName, u64)>,
}

type Visitor<'a> = dyn FnMut(Finding<'_>) -> Result<(), String> + 'a;

impl Survey {
    /// Reads the journal in `directory`. A record that `visit` has a problem with is damage, and is
    /// visited once more as a hole.
    pub fn take(
        disk: &mut dyn BlockingDisk,
        directory: &str,
        mut visit: impl FnMut(Finding<'_>) -> Result<(), String>,
    ) -> Result<Self, Error> {
        let mut survey = Self::list(disk, directory)?;
        survey.learn_salt(disk)?;
        survey.find_chain(disk)?;
        let mut links = std::mem::take(&mut survey.links);
        for link in &mut links {
            let damage_before = survey.damage.len();
            survey.walk(disk, link, &mut visit)?;
            link.is_damaged = survey.damage.len() > damage_before
                || survey.files.get(&link.end.segment).is_some_and(|it| it.unreadable.is_some());
        }
        survey.links = links;
        for (&segment, file) in &survey.files {
            let damage =
                |at| Damage::new(survey.file(segment), at, Some(BLOCK_BYTES as u64), UNREADABLE);
            survey.damage.extend(file.unreadable.map(damage));
        }
        Ok(survey)
    }

    /// Fails if the journal in `directory` is of another format. It reads a block of each file.
    pub fn check_version(disk: &mut dyn BlockingDisk, directory: &str) -> Result<(), Error> {
        Self::list(disk, directory).map(drop)
    }

    /// Whether nothing shows that a commit was ever synced here.
    pub fn is_blank(&self) -> bool {
        self.links.is_empty()
    }

    /// How many records are intact.
    pub fn records(&self) -> u64 {
        self.links.iter().map(|link| link.records).sum()
    }

    /// How many segment numbers lie below the oldest that counts.
    pub fn reclaimed_segments(&self) -> u32 {
        self.floor.0 - SegmentId::FIRST.0
    }

    /// The body of a record that was visited.
    pub fn record(
        &self,
        disk: &mut dyn BlockingDisk,
        location: Location,
    ) -> Result<Vec<u8>, Error> {
        let (file, offset) = (self.file(location.segment()), location.start.offset as usize);
        let skipped = offset % BLOCK_BYTES;
        let bytes =
            damage::read(disk, &file, (offset - skipped) as u64, skipped + location.size())?.bytes;
        let body =
            bytes.get(skipped..).and_then(|it| format::check_record(it, self.salt, location.start));
        body.map(<[u8]>::to_vec).ok_or(Error::Unsteady { file })
    }

    /// The damage that it is for a record to be at odds with others.
    pub fn blame(&self, location: Location, problem: impl ToString) -> Damage {
        let (offset, bytes) = (location.start.offset.into(), Some(location.len.into()));
        Damage::new(self.file(location.segment()), offset, bytes, problem)
    }

    fn walk(
        &mut self,
        disk: &mut dyn BlockingDisk,
        link: &mut Link,
        visit: &mut Visitor<'_>,
    ) -> Result<(), Error> {
        let (segment, file) = (link.end.segment, self.file(link.end.segment));
        if let Some(from) = link.missing {
            let problem = format!("commits or files may be missing from here up to {file}");
            let damage = Damage::new(self.file(from.segment), from.offset.into(), None, problem);
            self.hole(damage, Reach::Unknown, &[], visit);
        }
        let (bytes, exists) = (self.read(disk, segment)?, self.files.contains_key(&segment));
        // A next segment says how far this one reached, but a witness only how far at the least.
        let open_end = self.witnesses.contains(&link.end).then_some(link.end.offset as usize);
        let damage = |at: usize, len: usize, problem: &str| {
            Damage::new(file.clone(), at as u64, Some(len as u64), problem)
        };
        sift(&bytes, self.salt, segment.start()..link.end, &mut |piece| match piece {
            Piece::Record(location, body) => match visit(Finding::Record(location, body)) {
                Ok(()) => link.records += 1,
                Err(problem) => {
                    link.rejected.push(location);
                    self.hole(self.blame(location, problem), Reach::Record, body, visit);
                }
            },
            Piece::Header(at) => {
                let problem = "a commit's header fails its checksum, but its records are all there";
                self.damage.push(damage(at, HEADER_BYTES, problem));
            }
            Piece::Hole(range, reach, remains) => {
                let problem = match reach {
                    _ if !exists => "the file is missing",
                    _ if range.end > bytes.len() => "the file is cut short",
                    Reach::Record => "a record fails its checksum",
                    Reach::Commit => "records fail their checksums",
                    Reach::Unknown => "neither a commit's header nor a record is intact here",
                };
                let mut damage = damage(range.start, range.len(), problem);
                damage.bytes.take_if(|_| reach == Reach::Unknown && open_end == Some(range.end));
                self.hole(damage, reach, remains.get(FRAME_BYTES..).unwrap_or_default(), visit);
            }
        });
        Ok(())
    }

    fn hole(&mut self, damage: Damage, reach: Reach, remains: &[u8], visit: &mut Visitor<'_>) {
        // There is nothing more that could be done about a hole.
        let _ = visit(Finding::Hole(Hole { damage: self.damage.len(), reach, remains }));
        self.damage.push(damage);
    }

    fn file(&self, segment: SegmentId) -> FileName {
        segment.file(&self.directory)
    }
}
