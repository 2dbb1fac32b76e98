//! Claiming the data directory: it exists, it is of our format and ours alone, and it takes direct I/O.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use trifurca_engine::offline::{self, FORMAT_FILE};
use trifurca_runtime::host::{self, Medium};

use crate::ballast::Ballast;
use crate::offline::PlainDisk;

pub const SALT_KEY_FILE: &str = "logins.key";

/// The mode of a new data directory, which holds messages and the hashes of passwords.
const PRIVATE: u32 = 0o700;

/// A data directory that no other broker can open while this lives.
#[derive(Debug)]
pub struct DataDir {
    path: Arc<Path>,
    ballast: Arc<Ballast>,
    _lock: File,
}

impl DataDir {
    pub fn claim(path: &Path, shards: u16) -> Result<Self> {
        let explain = |error: io::Error| match error.kind() {
            ErrorKind::WouldBlock => anyhow!(
                "the data directory {path:?} is in use by another broker, a check or a repair; stop \
                 that, or choose another directory with --data-dir"
            ),
            _ => anyhow!(
                "cannot write to the data directory {path:?}: {error}; give this user write access \
                 to it, or choose another with --data-dir"
            ),
        };
        let absolute = std::path::absolute(path).map_err(explain)?;
        create_durably(&absolute, PRIVATE).map_err(explain)?;
        let check_format = || {
            let checked = offline::check_format(&mut PlainDisk::read_only(&absolute));
            checked.with_context(|| format!("in the data directory {path:?}"))
        };
        // Another format may have no lock, and this one is not to leave it one.
        let lock_path = absolute.join("lock");
        if !lock_path.exists() {
            check_format()?;
        }
        let lock = File::options().create(true).append(true).open(lock_path).map_err(explain)?;
        super::patiently(ErrorKind::WouldBlock, || Ok(lock.try_lock()?)).map_err(explain)?;
        check_format()?;

        let absolute: Arc<Path> = absolute.into();
        let ballast = Arc::new(Ballast::new(absolute.clone(), shards));
        if ballast.starting(|| host::check_direct_io(&absolute))? == Medium::Memory {
            tracing::warn!(
                "the data directory {path:?} is in memory (tmpfs), so nothing in it survives a reboot"
            );
        }
        let claimed = Self { path: absolute, ballast, _lock: lock };
        claimed.write_once(FORMAT_FILE, offline::format_line).map_err(explain)?;
        Ok(claimed)
    }

    /// Whether `path` is missing or empty, so that it can hold no user.
    pub fn is_new(path: &Path) -> bool {
        match fs::read_dir(path) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }

    /// A secret of this directory's own. With it, an unknown user is given the same salt after a
    /// restart, as a real one is.
    pub fn salt_key(&self) -> io::Result<Vec<u8>> {
        self.write_once(SALT_KEY_FILE, trifurca_logins::generate_password)?;
        fs::read(self.path.join(SALT_KEY_FILE))
    }

    /// Makes a file, whole or not at all, unless it exists.
    fn write_once(&self, name: &str, text: fn() -> String) -> io::Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}.new")));
        if !path.try_exists()? {
            let mut file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(text().as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }

    pub fn ballast(&self) -> Arc<Ballast> {
        self.ballast.clone()
    }

    pub fn path(&self) -> Arc<Path> {
        self.path.clone()
    }
}

/// Syncs the parent of each directory that it creates, or a power cut could lose them all.
fn create_durably(path: &Path, mode: u32) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_durably(parent, 0o777)?;
    DirBuilder::new().recursive(true).mode(mode).create(path)?;
    File::open(parent)?.sync_all()
}
