//! What the world remembers from one run of the broker to the next.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::io;
use std::ops::Range;

use foldhash::quality::FixedState;
use trifurca_storage::sim::{Failure, Loss, SimDisk};
use trifurca_storage::{BlockingDisk, Error, FileName, Operation, Output};

use crate::tally::{Case, Flip, Tally};

/// The size of a commit with no records.
const HEADER_BYTES: usize = 44;

/// The bytes of one commit or chunk, without their padding.
type Extent = (FileName, Range<usize>);

#[derive(Default)]
pub struct Logbook {
    pub tally: Tally,
    /// Of every byte that the broker has sent or written.
    pub digest: u64,
    /// How far the wall clock has been set back in all.
    pub set_back_ms: u64,
    /// Every write that was begun, oldest first.
    written: Vec<Extent>,
    /// By journal: the latest commit that is known to be synced.
    last_commits: BTreeMap<String, Extent>,
}

impl Logbook {
    pub fn absorb(&mut self, value: impl Hash) {
        self.digest = FixedState::default().hash_one((self.digest, value));
    }

    /// Counts what the `old` disk has lost, and forgets what was written to it.
    pub fn for_another_disk(mut self, old: &SimDisk) -> Self {
        Loss::ALL.into_iter().for_each(|loss| self.tally.add(Case::Loss(loss), old.losses(loss)));
        self.written.clear();
        self.last_commits.clear();
        self
    }

    pub fn note_submitted(&mut self, operation: &Operation) {
        if let Operation::Write { file, offset, data, .. } = operation {
            self.absorb((file, offset, data));
        }
        self.written.extend(extent_of(operation));
    }

    /// Runs an operation to its end, or into `failure`.
    pub fn run(
        &mut self,
        disk: &mut SimDisk,
        operation: Operation,
        failure: Option<Failure>,
    ) -> io::Result<Output> {
        if let Some(failure) = failure {
            self.tally.note(Case::Failure(failure));
            return disk.fail(operation, failure);
        }
        if let (Operation::Write { sync: true, .. }, Some(extent)) =
            (&operation, extent_of(&operation))
            && let Some(journal) = journal_of(&extent.0)
        {
            self.last_commits.insert(journal.into(), extent.clone());
        }
        disk.run(operation)
    }

    /// Flips a bit anywhere, or more often where it is likely to matter. Tells whether it could.
    pub fn flip_bit(&mut self, disk: &mut SimDisk, rng: &mut fastrand::Rng) -> bool {
        let files: BTreeMap<_, _> = disk.files().into_iter().filter(|it| it.1 > 0).collect();
        let is_there = |(file, range): &&Extent| files.get(file).is_some_and(|&it| it >= range.end);
        let extents: Vec<_> = self.written.iter().filter(is_there).cloned().collect();
        let target = match rng.u8(..8) {
            0 => rng.choice(&files).map(|(file, &len)| (file.clone(), 0..len)),
            1 => rng.choice(extents).map(|(file, it)| (file, it.start..it.start + HEADER_BYTES)),
            2 | 3 => rng.choice(extents.into_iter().rev().take(8)),
            _ => rng.choice(extents),
        };
        let Some((file, range)) = target else { return false };
        disk.flip_bits(&file, rng.usize(range), 1 << rng.u8(..8));
        true
    }

    /// Undoes the one kind of flip that recovery cannot tell from a torn write: one in a journal's
    /// last commit, where that has records. Any later commit would have vouched for it.
    pub fn excuse_unvouched(&mut self, disk: &mut SimDisk) {
        for (file, range) in self.last_commits.values().filter(|it| it.1.len() > HEADER_BYTES) {
            if disk.mend(file, range.clone()) {
                self.tally.note(Case::Flip(Flip::Unvouched));
            }
        }
    }

    /// Whether `error` is the report of a flip, which is then mended.
    pub fn mend_reported(&mut self, disk: &mut SimDisk, error: &Error) -> bool {
        let Error::Damaged { file, offset, problem } = error else { return false };
        // It must point into the very commit or chunk that is damaged, and not past the damage.
        let offset = *offset as usize;
        let mut named = self.written.iter().filter(|it| it.0 == *file && it.1.contains(&offset));
        if named.any(|(_, range)| disk.mend(file, offset..range.end)) {
            return true;
        }
        // Without its last header, a journal looks for the files that this header has given up.
        let last = journal_of(file).and_then(|journal| self.last_commits.get(journal));
        problem == "the file is missing"
            && last.is_some_and(|(file, range)| disk.mend(file, range.clone()))
    }
}

fn extent_of(operation: &Operation) -> Option<Extent> {
    let Operation::Write { file, offset, data, .. } = operation else { return None };
    (!data.is_empty()).then(|| (file.clone(), *offset as usize..*offset as usize + data.len()))
}

fn journal_of(file: &str) -> Option<&str> {
    Some(file.strip_suffix(".seg")?.rsplit_once('/')?.0)
}
