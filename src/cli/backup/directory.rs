//! Unpacking a backup into a directory that gets its name only when it is whole, synced and checked.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tar::{Archive, EntryType};
use trifurca_engine::offline::{FORMAT_FILE, UNFINISHED_BACKUP, format_line};

use super::copy;
use crate::cli::{Exit, output};
use crate::offline;

/// The most of a version file that is held in memory.
const VERSION_BYTES: u64 = 4096;

/// A directory that is being filled. Dropping it unfinished removes it.
#[derive(Debug)]
pub struct Draft {
    path: PathBuf,
    target: PathBuf,
    /// Those whose entries are still to be synced.
    directories: BTreeSet<PathBuf>,
    /// The version file, which is written last.
    version: Vec<u8>,
    is_finished: bool,
}

impl Draft {
    pub fn create(target: &Path) -> Result<Self> {
        let target = std::path::absolute(target)?;
        let Some(name) = target.file_name().filter(|_| target.symlink_metadata().is_err()) else {
            let message = format!("{target:?} exists; name a directory for the backup to create");
            return Err(Exit::Conflict.error(message));
        };
        let path = target.with_file_name(OsString::from_iter([name, ".partial".as_ref()]));
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Exit::Conflict.error(format_args!(
                    "{path:?} exists, so a backup is running or was killed; wait, or remove it"
                )));
            }
            created => created.with_context(|| format!("cannot create {path:?}"))?,
        }
        let (directories, version) = (BTreeSet::new(), UNFINISHED_BACKUP.into());
        let mut draft = Self { path, target, directories, version, is_finished: false };
        draft.write(FORMAT_FILE.as_ref(), &mut UNFINISHED_BACKUP.as_bytes())?;
        draft.sync_directories()?;
        Ok(draft)
    }

    pub fn unpack(&mut self, archive: impl Read) -> Result<()> {
        for entry in Archive::new(archive).entries()? {
            let mut entry = entry.context("cannot read the archive")?;
            let name = entry.path()?.into_owned();
            let is_inside = name.components().all(|it| matches!(it, Component::Normal(_)));
            match entry.header().entry_type() {
                EntryType::Directory => {}
                EntryType::Regular if name == Path::new(FORMAT_FILE) => {
                    self.version.clear();
                    entry.take(VERSION_BYTES).read_to_end(&mut self.version)?;
                }
                EntryType::Regular if is_inside => self.write(&name, &mut entry)?,
                _ => bail!("the archive has {name:?}, which is no file of a data directory"),
            }
        }
        ensure!(self.version != UNFINISHED_BACKUP.as_bytes(), "the archive lacks its last file");
        Ok(())
    }

    /// Checks the copy, and gives it its name. One that is damaged is kept under another.
    pub fn finish(mut self) -> Result<()> {
        self.sync_directories()?;
        let version = std::mem::take(&mut self.version);
        self.write(FORMAT_FILE.as_ref(), &mut &version[..])?;
        if version != format_line().as_bytes() {
            output::note("the copy is not checked, as the broker is of another release");
        } else if !offline::examine(&self.path)?.is_intact() {
            let endings = (2..).map(|number| format!("damaged-{number}"));
            let names = ["damaged".into()].into_iter().chain(endings);
            let mut paths = names.map(|ending| self.path.with_extension(ending));
            let damaged =
                paths.find(|it| it.symlink_metadata().is_err()).expect("some name is free");
            self.rename(&damaged)?;
            return Err(Exit::Damaged.error(format_args!(
                "the copy is damaged, and so may the broker's data be; it is kept as {damaged:?}, \
                 for `trifurca check` and `trifurca repair`"
            )));
        }
        self.rename(&self.target.clone())
    }

    fn rename(&mut self, to: &Path) -> Result<()> {
        fs::rename(&self.path, to)
            .with_context(|| format!("cannot rename {:?} to {to:?}", self.path))?;
        self.is_finished = true;
        sync_directory(to.parent().expect("it has a name"))
    }

    fn write(&mut self, name: &Path, contents: &mut impl Read) -> Result<()> {
        let path = self.path.join(name);
        self.directories.extend(name.ancestors().skip(1).map(|above| self.path.join(above)));
        let mut write = || -> io::Result<()> {
            let directory = path.parent().expect("it is inside");
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            let mut file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
            copy(contents, &mut file)?;
            file.sync_all()
        };
        write().with_context(|| format!("cannot write {path:?}"))
    }

    fn sync_directories(&mut self) -> Result<()> {
        std::mem::take(&mut self.directories).iter().try_for_each(|it| sync_directory(it))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Whatever stays has its name to show that it is partial.
        if !self.is_finished {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

fn sync_directory(path: &Path) -> Result<()> {
    File::open(path).and_then(|it| it.sync_all()).with_context(|| format!("cannot sync {path:?}"))
}

#[cfg(test)]
mod tests {
    use tar::{Builder, Header};

    use super::*;

    /// The names go in unchecked, as another program's might.
    fn archive(entries: &[(&str, EntryType)]) -> Vec<u8> {
        let mut builder = Builder::new(Vec::new());
        for &(name, kind) in entries {
            let mut header = Header::new_ustar();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(1);
            header.set_cksum();
            builder.append(&header, &b"1"[..]).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn an_archive_that_is_not_a_whole_backup_leaves_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let outside = scratch.path().join("outside");
        for (name, kind, problem) in [
            ("../outside", EntryType::Regular, "no file of a data directory"),
            (outside.to_str().unwrap(), EntryType::Regular, "no file of a data directory"),
            ("lanes", EntryType::Symlink, "no file of a data directory"),
            ("lanes/0/1.seg", EntryType::Regular, "lacks its last file"),
        ] {
            let mut draft = Draft::create(&scratch.path().join("copy")).unwrap();
            let error = draft.unpack(&archive(&[(name, kind)])[..]).unwrap_err();
            assert!(error.to_string().contains(problem), "{error}");
            drop(draft);
            assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
        }
    }
}
