//! A disk in memory that loses, from a seed, exactly what a real one may lose in a power cut.

use std::collections::BTreeMap;
use std::io;

use crate::{BLOCK_BYTES, BlockingDisk, FileName, Operation, Output};

/// The unit that a disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

#[derive(Clone, Debug, Default)]
struct File {
    bytes: Vec<u8>,
    synced_len: usize,
    /// What each sector that was written since the last sync held before.
    unsynced: BTreeMap<usize, Vec<u8>>,
}

impl File {
    fn write(&mut self, offset: usize, data: &[u8], padded_len: usize) {
        let end = offset + padded_len;
        self.bytes.resize(self.bytes.len().max(end), 0);
        for at in (offset..end).step_by(SECTOR_BYTES) {
            self.unsynced.entry(at).or_insert_with(|| self.bytes[at..at + SECTOR_BYTES].to_vec());
        }
        self.bytes[offset..end].fill(0);
        self.bytes[offset..offset + data.len()].copy_from_slice(data);
    }

    fn sync(&mut self) {
        self.unsynced.clear();
        self.synced_len = self.bytes.len();
    }

    fn cut_power(&mut self, rng: &mut fastrand::Rng) {
        let survival = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
        for (at, before) in std::mem::take(&mut self.unsynced) {
            if rng.f64() >= survival {
                self.bytes[at..at + SECTOR_BYTES].copy_from_slice(&before);
            }
        }
        if rng.bool() {
            let blocks = rng.usize(self.synced_len / BLOCK_BYTES..=self.bytes.len() / BLOCK_BYTES);
            self.bytes.truncate(blocks * BLOCK_BYTES);
        }
        self.sync();
    }
}

/// A simulated disk.
#[derive(Clone, Debug)]
pub struct SimDisk {
    files: BTreeMap<FileName, File>,
    /// Files that a power cut may bring back.
    removed: BTreeMap<FileName, File>,
    honest: bool,
    rng: fastrand::Rng,
}

impl SimDisk {
    /// An empty disk whose losses follow from `seed`.
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { files: BTreeMap::new(), removed: BTreeMap::new(), honest: true, rng }
    }

    /// Makes a write's sync cover only the writes before it, which is what acknowledging too
    /// early amounts to. It shows that a checker notices.
    pub fn sync_one_write_late(&mut self) {
        self.honest = false;
    }

    /// Ends the process that uses the disk. Each operation `in_flight` may have happened or not,
    /// and a write may have happened without its sync.
    pub fn kill(&mut self, in_flight: impl IntoIterator<Item = Operation>) {
        for mut operation in in_flight {
            if let Operation::Write { sync, .. } = &mut operation {
                *sync = false;
            }
            if self.rng.u8(..4) > 0 && !matches!(operation, Operation::Sync(_)) {
                // Nobody is left to hear of a failure.
                let _ = self.run(operation);
            }
        }
    }

    /// As [`kill`](Self::kill), and any part of what was not synced is lost.
    pub fn cut_power(&mut self, in_flight: impl IntoIterator<Item = Operation>) {
        self.kill(in_flight);
        for (name, file) in std::mem::take(&mut self.removed) {
            if self.rng.u8(..4) == 0 {
                self.files.entry(name).or_insert(file);
            }
        }
        self.files.values_mut().for_each(|file| file.cut_power(&mut self.rng));
    }

    /// Damages the byte at `offset` of `file`.
    pub fn flip_bit(&mut self, file: &str, offset: usize) {
        self.files.get_mut(file).expect("the file exists").bytes[offset] ^= 1;
    }

    /// The length of all files together.
    pub fn used_bytes(&self) -> usize {
        self.files.values().map(|file| file.bytes.len()).sum()
    }

    fn file(&mut self, name: &str) -> io::Result<&mut File> {
        self.files.get_mut(name).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, name))
    }

    fn entries(&self, directory: &str) -> Vec<(String, u64)> {
        let below = self.files.iter().filter_map(|(name, file)| {
            let rest = name.strip_prefix(directory)?.strip_prefix('/')?;
            Some(rest.split_once('/').map_or((rest, file.bytes.len()), |(child, _)| (child, 0)))
        });
        let unique: BTreeMap<_, _> = below.collect();
        unique.into_iter().map(|(name, len)| (name.to_owned(), len as u64)).collect()
    }
}

impl BlockingDisk for SimDisk {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        let aligned = |offset: u64, len: usize| {
            assert!(
                (offset as usize | len).is_multiple_of(BLOCK_BYTES),
                "direct I/O needs whole blocks"
            );
            offset as usize
        };
        match operation {
            Operation::Create(name) => drop(self.files.insert(name, File::default())),
            Operation::Write { file, offset, data, padded_len, sync } => {
                let is_late = !self.honest && offset > 0;
                let file = self.file(&file)?;
                if sync && is_late {
                    file.sync();
                }
                file.write(aligned(offset, padded_len), &data, padded_len);
                if sync && !is_late {
                    file.sync();
                }
            }
            Operation::Sync(file) => self.file(&file)?.sync(),
            Operation::Read { file, offset, len } => {
                let rest = self.file(&file)?.bytes.get(aligned(offset, len)..).unwrap_or_default();
                return Ok(Output::Data(rest[..len.min(rest.len())].to_vec()));
            }
            Operation::Rename { from, to } => {
                let file = std::mem::take(self.file(&from)?);
                self.files.remove(&from);
                self.files.insert(to, file);
            }
            Operation::Remove(path) => {
                let is_below = |name: &FileName, _: &mut File| {
                    name.strip_prefix(&*path)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                self.removed.extend(self.files.extract_if(.., is_below));
            }
            Operation::List(directory) => return Ok(Output::Entries(self.entries(&directory))),
        }
        Ok(Output::Done)
    }
}
