//! A file: what reads see of it, and where the medium holds something else.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use super::{Loss, Luck};
use crate::BLOCK_BYTES;

/// The unit in which a disk's cache writes back.
const SECTOR_BYTES: usize = 512;

/// Copying these is many times as quick as `fill` or `resize` in a build that is not optimised.
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// By offset: what the medium has in a sector.
type Sectors = BTreeMap<usize, Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub struct File {
    /// As they were written, without the flips.
    bytes: Vec<u8>,
    synced_len: usize,
    /// Those written since the last sync.
    unsynced: Sectors,
    /// Those that a failed sync has given up on. Reads see the new bytes, but no sync writes them.
    abandoned: Sectors,
    /// By offset: the bits that read wrong, until they are written over.
    pub flips: BTreeMap<usize, u8>,
}

impl File {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        let range = offset.min(self.len())..offset.saturating_add(len).min(self.len());
        let mut data = self.bytes[range.clone()].to_vec();
        self.flips.range(range).for_each(|(at, bits)| data[at - offset] ^= bits);
        data
    }

    /// Fills `range` with `data`, and then zeros.
    pub fn write(&mut self, range: Range<usize>, data: &[u8]) {
        self.grow_to(range.end);
        for at in range.clone().step_by(SECTOR_BYTES) {
            self.unsynced.entry(at).or_insert_with(|| {
                self.abandoned.remove(&at).unwrap_or(self.bytes[at..at + SECTOR_BYTES].to_vec())
            });
        }
        self.overwrite(range, data);
    }

    /// A write and a sync that nothing comes between, so that the old bytes need not be kept.
    pub fn write_and_sync(&mut self, range: Range<usize>, data: &[u8]) {
        self.grow_to(range.end);
        self.abandoned.retain(|at, _| !range.contains(at));
        self.overwrite(range, data);
        self.sync();
    }

    /// A write that gets only some of its sectors out.
    pub fn write_in_part(&mut self, range: Range<usize>, data: &[u8], luck: &mut Luck) {
        let blocks = luck.rng.usize(..=range.len() / BLOCK_BYTES);
        self.grow_to(range.start + blocks * BLOCK_BYTES);
        let is_patchy = luck.rng.bool();
        for done in (0..blocks * BLOCK_BYTES).step_by(SECTOR_BYTES) {
            if !is_patchy || luck.rng.bool() {
                let (at, rest) = (range.start + done, data.get(done..).unwrap_or_default());
                self.write(at..at + SECTOR_BYTES, &rest[..rest.len().min(SECTOR_BYTES)]);
            }
        }
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
        self.synced_len = self.len();
    }

    /// The sectors that it does not write are dropped at once, or else at the next power cut.
    pub fn fail_sync(&mut self, luck: &mut Luck) {
        let (success, is_deceptive) = ([0.0, 0.0, 0.5][luck.rng.usize(..3)], luck.rng.u8(..4) > 0);
        for (at, old) in mem::take(&mut self.unsynced) {
            match luck.rng.f64() < success {
                true => {}
                false if is_deceptive => _ = self.abandoned.insert(at, old),
                false => self.bytes[at..at + SECTOR_BYTES].copy_from_slice(&old),
            }
        }
    }

    pub fn cut_power(&mut self, luck: &mut Luck) {
        for (at, old) in mem::take(&mut self.abandoned) {
            if self.restore(at, &old) {
                luck.note(Loss::AbandonedSector);
            }
        }
        if !self.unsynced.is_empty() {
            self.lose_sectors(luck);
        }
        if self.synced_len < self.len() && luck.rng.bool() {
            let blocks = luck.rng.usize(self.synced_len / BLOCK_BYTES..self.len() / BLOCK_BYTES);
            self.bytes.truncate(blocks * BLOCK_BYTES);
            self.flips.retain(|&at, _| at < self.bytes.len());
            luck.note(Loss::Length);
        }
        self.sync();
    }

    fn lose_sectors(&mut self, luck: &mut Luck) {
        let (survival, mut has_gap) = ([0.0, 0.5, 0.9, 1.0][luck.rng.usize(..4)], false);
        for (at, old) in mem::take(&mut self.unsynced) {
            if self.bytes[at..at + SECTOR_BYTES] == old {
                continue;
            }
            if luck.rng.f64() < survival {
                if has_gap {
                    luck.note(Loss::ReorderedSector);
                }
                continue;
            }
            let border = luck.rng.usize(1..SECTOR_BYTES);
            let (lost, loss) = match luck.rng.u8(..8) {
                0 => (0..border, Loss::TornSector),
                1 => (border..SECTOR_BYTES, Loss::TornSector),
                _ => (0..SECTOR_BYTES, Loss::DroppedSector),
            };
            if self.restore(at + lost.start, &old[lost]) {
                luck.note(loss);
                has_gap = true;
            }
        }
    }

    /// Tells whether that has changed anything.
    fn restore(&mut self, at: usize, old: &[u8]) -> bool {
        let bytes = &mut self.bytes[at..at + old.len()];
        let differs = bytes != old;
        bytes.copy_from_slice(old);
        differs
    }

    fn overwrite(&mut self, range: Range<usize>, data: &[u8]) {
        self.flips.retain(|at, _| !range.contains(at));
        let (head, padding) = self.bytes[range].split_at_mut(data.len());
        head.copy_from_slice(data);
        padding.chunks_mut(BLOCK_BYTES).for_each(|it| it.copy_from_slice(&ZEROS[..it.len()]));
    }

    fn grow_to(&mut self, len: usize) {
        while self.len() < len {
            self.bytes.extend_from_slice(&ZEROS);
        }
    }
}
