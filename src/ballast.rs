//! A file that holds room for the writes by which the broker gets out of a full disk.
//!
//! A write that finds no space cuts off what it needs and tries again. It takes no more, since
//! whatever has filled the disk may take the rest.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::fs::FallocateFlags;
use tokio::sync::Notify;

const FILE: &str = "ballast";
const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;

/// What is left for the catalog, so that destinations can be deleted, and as much again for a start.
const LAST_BYTES: u64 = 256 * KIB;

/// The least that is cut off at once.
const SLICE_BYTES: u64 = 64 * KIB;

/// What a shard may have taken from publishers, the same as chunks, and a segment to copy.
const SHARD_BYTES: u64 = 48 * MIB;

/// Data up to this size gets no ballast of its own: the journals would not give it back anyway.
const SMALL_BYTES: u64 = 32 * MIB;

/// A data directory with more entries than this is not measured further, and counts as large.
const MEASURED_ENTRIES: usize = 2000;

/// The disk counts as full until nothing has failed for this long, and this much more can be had.
const CALM_TIME: Duration = Duration::from_secs(1);
const MARGIN_BYTES: u64 = MIB;

/// Who needs room. Each may have what the one before must leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claimant {
    Messages,
    Catalog,
    Start,
}

#[derive(Debug, Default)]
struct State {
    /// What a start writes, which is the catalog and a little for each lane.
    start_bytes: u64,
    failed_at: Option<Instant>,
    /// When a write was last left to wait.
    denied_at: Option<Instant>,
}

#[derive(Debug)]
pub struct Ballast {
    directory: Arc<Path>,
    path: PathBuf,
    shards: u64,
    /// It is held while the file's length changes.
    state: Mutex<State>,
    is_disk_full: AtomicBool,
    filled: Notify,
}

/// Whether an operation has failed for lack of space. A failed sync never says so.
pub fn is_no_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl Ballast {
    /// It touches no file yet.
    pub fn new(directory: Arc<Path>, shards: u16) -> Self {
        let (state, is_disk_full, filled) = Default::default();
        let (path, shards) = (directory.join(FILE), shards.into());
        Self { directory, path, shards, state, is_disk_full, filled }
    }

    /// Whether a write has found no space, and the disk has not recovered since.
    #[inline]
    pub fn is_disk_full(&self) -> bool {
        self.is_disk_full.load(Ordering::Relaxed)
    }

    /// Waits until that turns true.
    pub async fn disk_filled(&self) {
        self.filled.notified().await;
    }

    /// Whether a write waits for room that only others can make.
    pub fn is_spent(&self) -> bool {
        self.state().denied_at.is_some_and(|at| at.elapsed() < CALM_TIME)
    }

    /// The room that it holds.
    pub fn bytes(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |it| it.len())
    }

    /// Makes room for a write of `bytes` that has failed, and tells whether it had any.
    pub fn give(&self, bytes: u64, claimant: Claimant) -> bool {
        let mut state = self.state();
        state.failed_at = Some(Instant::now());
        if !self.is_disk_full.swap(true, Ordering::Relaxed) {
            self.filled.notify_one();
        }
        let kept_bytes = match claimant {
            Claimant::Messages => state.start_bytes + LAST_BYTES,
            Claimant::Catalog => state.start_bytes,
            Claimant::Start => 0,
        };
        let len = self.bytes();
        let rest = len.saturating_sub(bytes.max(SLICE_BYTES)).max(kept_bytes);
        let has_given = rest < len && self.open().and_then(|file| file.set_len(rest)).is_ok();
        if !has_given {
            state.denied_at = state.failed_at;
        }
        has_given
    }

    /// Runs one of a start's writes, with what room it needs.
    pub fn starting<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match write() {
                Err(error) if is_no_space(&error) && self.give(0, Claimant::Start) => {}
                result => return result,
            }
        }
    }

    /// Brings it to the size that suits the data, as far as `free_bytes` allow.
    pub fn tend(&self, free_bytes: u64, total_bytes: u64) -> io::Result<()> {
        let start_bytes = LAST_BYTES + measure(&self.directory.join("catalog"), u64::MAX, &mut 0);
        let most_bytes = (self.shards * SHARD_BYTES).min(total_bytes / 4);
        let data_bytes = measure(&self.directory, SMALL_BYTES + most_bytes, &mut 0);
        let wanted = (start_bytes + LAST_BYTES).next_multiple_of(LAST_BYTES)
            + data_bytes.saturating_sub(SMALL_BYTES).min(most_bytes) / MIB * MIB;

        let mut state = self.state();
        state.start_bytes = start_bytes;
        // A copy of the directory may have made it sparse, and then it holds no room.
        if fs::metadata(&self.path).is_ok_and(|it| it.blocks() * 512 < it.len() / 2) {
            self.open()?.set_len(0)?;
        }
        let len = self.bytes();
        let affordable = (len + free_bytes).saturating_sub(MARGIN_BYTES).max(len);
        let is_calm = state.failed_at.is_some_and(|at| at.elapsed() > CALM_TIME);
        // The free space says nothing of a quota, so only an allocation shows that there is room.
        if is_calm && wanted <= affordable && self.resize(wanted + MARGIN_BYTES)? {
            state.failed_at = None;
            self.is_disk_full.store(false, Ordering::Relaxed);
        }
        self.resize(wanted.min(affordable)).map(drop)
    }

    /// Tells whether there was room.
    fn resize(&self, len: u64) -> io::Result<bool> {
        let resized = match self.bytes() {
            old if old == len => Ok(()),
            old if old > len => self.open()?.set_len(len),
            old => self.open().and_then(|file| {
                Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), old, len - old)?)
            }),
        };
        match resized {
            Err(error) if is_no_space(&error) => Ok(false),
            // There is no ballast on such a file system, and only a write can tell that it is full.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(true),
            other => other.map(|()| true),
        }
    }

    fn open(&self) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).mode(0o600).open(&self.path)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds the ballast")
    }
}

/// The size of what is below `directory`, but for the ballast. It stops at `enough_bytes`.
fn measure(directory: &Path, enough_bytes: u64, entries: &mut usize) -> u64 {
    let mut bytes = 0;
    // The shards remove files meanwhile.
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        *entries += 1;
        bytes += match entry.metadata() {
            _ if entry.file_name() == FILE => 0,
            Ok(it) if it.is_dir() => measure(&entry.path(), enough_bytes - bytes, entries),
            found => found.map_or(0, |it| it.len()),
        };
        if bytes >= enough_bytes || (*entries > MEASURED_ENTRIES && enough_bytes < u64::MAX) {
            return enough_bytes;
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLENTY: u64 = 1 << 40;

    fn ballast_beside(data_bytes: u64) -> (Ballast, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        File::create(directory.path().join("sparse")).unwrap().set_len(data_bytes).unwrap();
        (Ballast::new(directory.path().into(), 1), directory)
    }

    #[test]
    fn it_grows_with_the_data_within_the_file_systems_means() {
        for (data_mib, free_bytes, total_bytes, expected) in [
            (0, PLENTY, PLENTY, 512 * KIB),
            (34, PLENTY, PLENTY, 512 * KIB + 2 * MIB),
            (900, PLENTY, 12 * MIB, 512 * KIB + 3 * MIB),
            (900, 5 * MIB, PLENTY, 4 * MIB),
        ] {
            let (ballast, _directory) = ballast_beside(data_mib * MIB);
            ballast.tend(free_bytes, total_bytes).unwrap();
            assert_eq!(ballast.bytes(), expected);
        }
    }

    #[test]
    fn a_sparse_one_is_made_anew() {
        let (ballast, _directory) = ballast_beside(0);
        ballast.open().unwrap().set_len(512 * KIB).unwrap();
        ballast.tend(PLENTY, PLENTY).unwrap();
        assert!(fs::metadata(&ballast.path).unwrap().blocks() * 512 >= 512 * KIB);
    }

    #[test]
    fn messages_leave_room_for_the_catalog_and_that_for_a_start() {
        let (ballast, _directory) = ballast_beside(34 * MIB);
        ballast.tend(PLENTY, PLENTY).unwrap();
        assert!(!ballast.is_disk_full());
        for (claimant, left) in
            [(Claimant::Messages, 512 * KIB), (Claimant::Catalog, 256 * KIB), (Claimant::Start, 0)]
        {
            assert!(ballast.give(PLENTY, claimant));
            assert!(!ballast.give(1, claimant));
            assert_eq!(ballast.bytes(), left);
        }
        assert!(ballast.is_disk_full() && ballast.is_spent());
    }
}
