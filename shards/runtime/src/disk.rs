//! Direct file I/O by path, without blocking the thread.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use glommio::io::{DmaFile, OpenOptions};
use glommio::sync::{RwLock, Semaphore};

use crate::Pacer;
use crate::commit_ring::CommitRing;
use crate::descriptors::Wait;
use crate::sys::context;

/// The offset and padded length of every write are multiples of this.
pub const BLOCK_BYTES: usize = 4096;
pub(crate) const OPEN_FILES_MAX: usize = 128;
/// Longer transfers are split, which bounds the aligned buffer that each needs.
const TRANSFER_BYTES_MAX: usize = 4 << 20;
/// A sync waits for the reads that the device has been given before it. So while syncs are
/// frequent, no more than this is being read at once.
const YIELDING_READ_BYTES: usize = 256 << 10;
/// For how long after a sync another is expected.
const SYNC_ECHO: Duration = Duration::from_millis(100);

/// One thread's access to files. Clones share a cache of open files.
///
/// The methods must run inside [`Executor::block_on`](crate::Executor::block_on). Operations in flight
/// together finish in any order. Spell each file's path one way, and do not rename or remove a file
/// that another `Disk` has used: its cache would not know. An operation that finds no free
/// descriptor waits for one.
///
/// An operation that fails for lack of space may be tried again. A sync that fails must not be, so
/// its error is of the kind [`ErrorKind::Other`], unless another try would write all its data anew.
#[derive(Clone, Debug, Default)]
pub struct Disk(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    cache: RefCell<Cache>,
    /// Keeps opening apart from renaming and removing. An overlap would cache a file under a name
    /// that it has lost, and glommio panics if a path vanishes while it is being opened.
    names: RwLock<()>,
    synced_at: Cell<Option<Instant>>,
    /// In bytes, of [`YIELDING_READ_BYTES`].
    read_room: Semaphore,
    commits: OnceCell<Rc<CommitRing>>,
}

impl Default for Shared {
    fn default() -> Self {
        let (cache, names, synced_at, commits) = Default::default();
        Self {
            cache,
            names,
            synced_at,
            commits,
            read_room: Semaphore::new(YIELDING_READ_BYTES as u64),
        }
    }
}

impl Disk {
    /// A disk with no file open.
    pub fn new() -> Self {
        Self::default()
    }

    /// One whose cache holds no more than `open_files`.
    pub fn keeping_open(open_files: usize) -> Self {
        let disk = Self::new();
        disk.0.cache.borrow_mut().capacity = open_files;
        disk
    }

    /// Has synced writes take a faster way. From now on they must run as [`Tasks`](crate::Tasks) of
    /// `pacer`, whose loop alone sees them end.
    pub fn commit_through(&self, pacer: &Pacer) -> io::Result<()> {
        _ = self.0.commits.set(pacer.commit_ring()?);
        Ok(())
    }

    /// Durably creates an empty file, or empties an existing one, along with any missing directories.
    pub async fn create(&self, path: &Path) -> io::Result<()> {
        let owned = path.to_owned();
        blocking(move || create_durably(&owned)).await.map_err(failed("create", path))
    }

    /// Writes `data` and then zeros, `padded_len` bytes in all, to an existing file. With `sync`,
    /// returns once these bytes are durable, and need not copy `data` that is whole, aligned blocks.
    pub async fn write(
        &self,
        path: &Path,
        offset: u64,
        data: &Bytes,
        padded_len: usize,
        sync: bool,
    ) -> io::Result<()> {
        let write = async {
            if !offset.is_multiple_of(BLOCK_BYTES as u64)
                || !padded_len.is_multiple_of(BLOCK_BYTES)
                || data.len() > padded_len
            {
                let message = format!(
                    "{} bytes padded to {padded_len} at offset {offset} are not whole blocks",
                    data.len()
                );
                return Err(io::Error::new(ErrorKind::InvalidInput, message));
            }
            let file = self.open(path).await?;
            let mut done = 0;
            if sync {
                self.0.synced_at.set(Some(Instant::now()));
                done = self.commit(&file, offset, data, padded_len).await?;
            }
            let rest = data.get(done..).unwrap_or_default();
            write_padded(&file, offset + done as u64, rest, padded_len - done).await?;
            Ok((file, sync && (done < padded_len || padded_len == 0)))
        };
        let (file, needs_sync) = write.await.map_err(failed("write", path))?;
        if needs_sync {
            sync_data(&file).await.map_err(failed("sync", path))?;
        }
        Ok(())
    }

    /// Makes every finished write to the file durable.
    pub async fn sync(&self, path: &Path) -> io::Result<()> {
        async { sync_data(&*self.open(path).await?).await }.await.map_err(failed("sync", path))
    }

    /// Makes the names in a directory durable.
    pub async fn sync_directory(&self, dir: &Path) -> io::Result<()> {
        let owned = dir.to_owned();
        blocking(move || sync_directory(&owned)).await.map_err(failed("sync", dir))
    }

    /// Reads `len` bytes at any offset, or fewer if the file ends first.
    pub async fn read(&self, path: &Path, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        async { self.read_range(&*self.open(path).await?, offset, len).await }
            .await
            .map_err(failed("read", path))
    }

    /// Durably renames a file or directory, replacing any file at `to`.
    pub async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let rename = async {
            let _names = self.0.names.write().await?;
            self.close_under(from).await?;
            self.close_under(to).await?;
            let (from, to) = (from.to_owned(), to.to_owned());
            blocking(move || {
                fs::rename(&from, &to)?;
                if parent(&from) != parent(&to) {
                    sync_directory(parent(&to))?;
                }
                sync_directory(parent(&from))
            })
            .await
        };
        rename
            .await
            .map_err(|error| context(error, format_args!("cannot rename {from:?} to {to:?}")))
    }

    /// Removes a file or a whole directory, if it exists. A power cut may bring it back.
    pub async fn remove(&self, path: &Path) -> io::Result<()> {
        let remove = async {
            let _names = self.0.names.write().await?;
            self.close_under(path).await?;
            let path = path.to_owned();
            blocking(move || {
                let is_dir = fs::symlink_metadata(&path)?.is_dir();
                match is_dir {
                    true => Wait::to_open(&path).blocking(|it| fs::remove_dir_all(it)),
                    false => fs::remove_file(&path),
                }
            })
            .await
        };
        unless_missing(remove.await).map(drop).map_err(failed("remove", path))
    }

    /// The names and lengths of what `dir` holds, sorted by name. A directory's length is zero, and
    /// a missing `dir` is empty.
    pub async fn list(&self, dir: &Path) -> io::Result<Vec<(String, u64)>> {
        let owned = dir.to_owned();
        blocking(move || list_directory(&owned)).await.map_err(failed("list", dir))
    }

    /// Closes the cached files. A thread that ends without this leaves their descriptors open,
    /// since glommio closes a dropped file only when its reactor next runs.
    pub async fn close(&self) -> io::Result<()> {
        let files = std::mem::take(&mut self.0.cache.borrow_mut().files);
        for (path, (file, _)) in files {
            file.close_rc().await.map_err(plain).map_err(failed("close", &path))?;
        }
        Ok(())
    }

    /// Closes the cached files at or under `path`, before they lose their names. A file's blocks are
    /// freed by whichever thread lets go of it last, and that can take a fifth of a second.
    async fn close_under(&self, path: &Path) -> io::Result<()> {
        let files = self.0.cache.borrow_mut().take_under(path);
        for file in files {
            file.close_rc().await.map_err(plain)?;
        }
        Ok(())
    }

    /// Makes as much of a write durable as the commit ring takes, and returns how much that is.
    async fn commit(
        &self,
        file: &DmaFile,
        offset: u64,
        data: &Bytes,
        padded_len: usize,
    ) -> io::Result<usize> {
        let Some(ring) = self.0.commits.get().filter(|_| padded_len <= TRANSFER_BYTES_MAX) else {
            return Ok(0);
        };
        ring.write(file.as_raw_fd(), offset, (data, padded_len)).await.unwrap_or(Ok(0))
    }

    async fn read_range(&self, file: &DmaFile, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut data = Vec::with_capacity(len.min(TRANSFER_BYTES_MAX));
        while data.len() < len {
            let must_yield = self.0.synced_at.get().is_some_and(|at| at.elapsed() < SYNC_ECHO);
            let most = if must_yield { YIELDING_READ_BYTES } else { TRANSFER_BYTES_MAX };
            let wanted = (len - data.len()).min(most);
            let _room = match must_yield {
                true => Some(self.0.read_room.acquire_permit(wanted as u64).await?),
                false => None,
            };
            let position = offset + data.len() as u64;
            let skip = (position % BLOCK_BYTES as u64) as usize;
            let aligned_len = (skip + wanted).next_multiple_of(BLOCK_BYTES);
            let blocks =
                file.read_at_aligned(position - skip as u64, aligned_len).await.map_err(plain)?;
            if blocks.len() <= skip {
                break;
            }
            data.extend_from_slice(&blocks[skip..blocks.len().min(skip + wanted)]);
        }
        Ok(data)
    }

    async fn open(&self, path: &Path) -> io::Result<Rc<DmaFile>> {
        if let Some(file) = self.0.cache.borrow_mut().get(path) {
            return Ok(file);
        }
        let _names = self.0.names.read().await?;
        let open = async |path: &Path| {
            OpenOptions::new().read(true).write(true).dma_open(path).await.map_err(plain)
        };
        let file = Rc::new(Wait::to_open(path).run(open).await?);
        self.0.cache.borrow_mut().insert(path, file.clone());
        Ok(file)
    }
}

/// The most recently used files. One that is dropped from here closes when its operations end.
#[derive(Debug)]
struct Cache {
    files: HashMap<PathBuf, (Rc<DmaFile>, u64)>,
    capacity: usize,
    clock: u64,
}

impl Default for Cache {
    fn default() -> Self {
        Self { files: HashMap::new(), capacity: OPEN_FILES_MAX, clock: 0 }
    }
}

impl Cache {
    fn get(&mut self, path: &Path) -> Option<Rc<DmaFile>> {
        let (file, used_at) = self.files.get_mut(path)?;
        self.clock += 1;
        *used_at = self.clock;
        Some(file.clone())
    }

    fn insert(&mut self, path: &Path, file: Rc<DmaFile>) {
        self.clock += 1;
        self.files.insert(path.to_owned(), (file, self.clock));
        if self.files.len() > self.capacity {
            let oldest = self.files.values().map(|(_, used_at)| *used_at).min();
            self.files.retain(|_, (_, used_at)| Some(*used_at) != oldest);
        }
    }

    fn take_under(&mut self, path: &Path) -> Vec<Rc<DmaFile>> {
        let taken = self.files.extract_if(|cached, _| cached.starts_with(path));
        taken.map(|(_, (file, _))| file).collect()
    }
}

async fn write_padded(
    file: &DmaFile,
    offset: u64,
    data: &[u8],
    padded_len: usize,
) -> io::Result<()> {
    let mut done = 0;
    while done < padded_len {
        let mut buffer = file.alloc_dma_buffer((padded_len - done).min(TRANSFER_BYTES_MAX));
        let rest = data.get(done..).unwrap_or_default();
        let data_len = rest.len().min(buffer.len());
        let (head, padding) = buffer.as_bytes_mut().split_at_mut(data_len);
        head.copy_from_slice(&rest[..data_len]);
        padding.fill(0);
        // After a short write the next one either goes on, or fails and says why.
        match file.write_at(buffer, offset + done as u64).await.map_err(plain)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

async fn sync_data(file: &DmaFile) -> io::Result<()> {
    file.fdatasync().await.map_err(plain).map_err(io::Error::other)
}

fn create_durably(path: &Path) -> io::Result<()> {
    let dir = parent(path);
    let missing =
        dir.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).count();
    fs::create_dir_all(dir)?;
    Wait::to_open(path).blocking(|it| File::create(it))?.sync_all().map_err(io::Error::other)?;
    path.ancestors().take(missing + 1).try_for_each(|created| sync_directory(parent(created)))
}

fn list_directory(dir: &Path) -> io::Result<Vec<(String, u64)>> {
    let mut entries = Vec::new();
    for entry in
        unless_missing(Wait::to_open(dir).blocking(|it| fs::read_dir(it)))?.into_iter().flatten()
    {
        let entry = entry?;
        if let Some(metadata) = unless_missing(fs::metadata(entry.path()))? {
            let len = if metadata.is_dir() { 0 } else { metadata.len() };
            entries.push((entry.file_name().to_string_lossy().into_owned(), len));
        }
    }
    entries.sort_unstable();
    Ok(entries)
}

fn sync_directory(dir: &Path) -> io::Result<()> {
    Wait::to_open(dir).blocking(|it| File::open(it))?.sync_all().map_err(io::Error::other)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    glommio::executor().spawn_blocking(work).await
}

/// Strips glommio's own account of the operation, which `failed` would repeat.
fn plain(error: glommio::GlommioError<()>) -> io::Error {
    error.raw_os_error().map_or_else(|| error.into(), io::Error::from_raw_os_error)
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| context(error, format_args!("cannot {verb} {path:?}"))
}
