//! A disk in memory that loses, fails and rots, from a seed, in the ways that a real one may.
//!
//! It promises no more than POSIX does: a file's bytes are durable once the file is synced, and
//! its name once its directory is, and that directory's name in turn.

mod directory;
mod faults;
mod file;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use self::directory::{Directory, Node};
pub use self::faults::{Failure, Loss, Sabotage};
use self::file::File;
use self::steps::Step;
use crate::{BLOCK_BYTES, BlockingDisk, FileName, Operation, Output};

/// Decides what is lost, and keeps count of it.
#[derive(Clone, Debug)]
struct Luck {
    rng: fastrand::Rng,
    losses: BTreeMap<Loss, usize>,
}

impl Luck {
    fn note(&mut self, loss: Loss) {
        *self.losses.entry(loss).or_default() += 1;
    }
}

/// A simulated disk.
#[derive(Clone, Debug)]
pub struct SimDisk {
    root: Directory,
    sabotage: Option<Sabotage>,
    luck: Luck,
}

impl SimDisk {
    /// An empty disk whose losses follow from `seed`.
    pub fn new(seed: u64) -> Self {
        let luck = Luck { rng: fastrand::Rng::with_seed(seed), losses: BTreeMap::new() };
        Self { root: Directory::default(), sabotage: None, luck }
    }

    /// Has it make a mistake from now on, to show that a checker notices.
    pub fn sabotage(&mut self, sabotage: Sabotage) {
        self.sabotage = Some(sabotage);
    }

    /// Ends the process that uses the disk. Each operation `in_flight` has got any part of its way.
    pub fn kill(&mut self, in_flight: impl IntoIterator<Item = Operation>) {
        for operation in in_flight {
            let steps = self.steps(operation);
            let (taken, rest) = steps.split_at(self.luck.rng.usize(..=steps.len()));
            // Nobody is left to hear of a failure.
            if taken.iter().all(|step| self.take(step).is_ok()) {
                rest.iter().take(1).for_each(|step| self.take_in_part(step));
            }
        }
    }

    /// As [`kill`](Self::kill), and any part of what was not synced is lost.
    pub fn cut_power(&mut self, in_flight: impl IntoIterator<Item = Operation>) {
        self.kill(in_flight);
        self.root.cut_power(&mut self.luck);
    }

    /// Runs `operation` into a failure that [can befall](Failure::can_befall) it. The error is of
    /// the kind [`Other`](io::ErrorKind::Other), which the disk yields in no other case.
    pub fn fail(&mut self, operation: Operation, failure: Failure) -> io::Result<Output> {
        assert!(failure.can_befall(&operation), "{failure:?} cannot befall {operation:?}");
        let steps = self.steps(operation);
        let failing = match failure {
            Failure::Read => None,
            Failure::Write => steps.iter().position(|step| matches!(step, Step::Write(..))),
            Failure::Sync => steps.iter().position(|step| matches!(step, Step::SyncFile(_))),
            Failure::Naming => Some(self.luck.rng.usize(..steps.len())),
        };
        if let Some(failing) = failing {
            steps[..failing].iter().try_for_each(|step| self.take(step))?;
            match &steps[failing] {
                Step::SyncFile(path) => {
                    self.root.file(path).ok_or_else(|| missing(path))?.fail_sync(&mut self.luck)
                }
                step => self.take_in_part(step),
            }
        }
        match (failure, self.sabotage) {
            (Failure::Sync, Some(Sabotage::IgnoreFailedSync)) => Ok(Output::Done),
            _ => Err(io::Error::other(format!("the disk has failed: {failure:?}"))),
        }
    }

    /// Damages the byte at `offset` of `file`.
    pub fn flip_bit(&mut self, file: &str, offset: usize) {
        self.flip_bits(file, offset, 1);
    }

    /// Inverts the `bits` of the byte at `offset` of `file`, until that is written over.
    pub fn flip_bits(&mut self, file: &str, offset: usize, bits: u8) {
        let file = self.root.file(file).filter(|file| offset < file.len());
        let flips = &mut file.expect("the byte exists").flips;
        *flips.entry(offset).or_default() ^= bits;
        flips.retain(|_, bits| *bits != 0);
    }

    /// The offsets of the bytes in `file` that read wrong.
    pub fn flipped(&mut self, file: &str) -> Vec<usize> {
        self.root.file(file).map_or_else(Vec::new, |file| file.flips.keys().copied().collect())
    }

    /// Undoes the flips in a `range` of `file`, as a good copy would. Tells whether there were any.
    pub fn mend(&mut self, file: &str, range: Range<usize>) -> bool {
        self.root.file(file).is_some_and(|it| it.flips.extract_if(range, |_, _| true).count() > 0)
    }

    /// Every file, with its length.
    pub fn files(&self) -> Vec<(FileName, usize)> {
        let mut files = Vec::new();
        self.root.walk("", &mut |path, node| {
            if let Node::File(file) = node {
                files.push((path.into(), file.len()));
            }
        });
        files
    }

    /// The length of all files together.
    pub fn used_bytes(&self) -> usize {
        self.root.used_bytes()
    }

    /// How often power cuts have caused `loss`.
    pub fn losses(&self, loss: Loss) -> usize {
        self.luck.losses.get(&loss).copied().unwrap_or(0)
    }

    fn file(&mut self, path: &str) -> io::Result<&mut File> {
        self.root.file(path).ok_or_else(|| missing(path))
    }
}

impl BlockingDisk for SimDisk {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        match operation {
            Operation::Read { file, offset, len } => {
                let start = aligned(offset, len).start;
                return Ok(Output::Data(self.file(&file)?.read(start, len)));
            }
            Operation::List(directory) => {
                let entries = self.root.below(&directory).into_iter().flat_map(|it| &it.entries);
                let entry = |(name, node): (&String, &Node)| match node {
                    Node::File(file) => (name.clone(), file.len() as u64),
                    Node::Directory(_) => (name.clone(), 0),
                };
                return Ok(Output::Entries(entries.map(entry).collect()));
            }
            Operation::Write { file, offset, data, padded_len, sync: true }
                if self.sabotage != Some(Sabotage::AcknowledgeBeforeSync) =>
            {
                self.file(&file)?.write_and_sync(aligned(offset, padded_len), &data)
            }
            other => self.steps(other).iter().try_for_each(|step| self.take(step))?,
        }
        Ok(Output::Done)
    }
}

fn aligned(offset: u64, len: usize) -> Range<usize> {
    let start = offset as usize;
    assert!((start | len).is_multiple_of(BLOCK_BYTES), "direct I/O needs whole blocks");
    start..start + len
}

/// A path's directory and its last name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn missing(path: &str) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("{path} does not exist"))
}
