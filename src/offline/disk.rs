//! Storage's operations on ordinary files, so that they need neither io_uring nor direct I/O.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rustix::fs::OFlags;
use trifurca_storage::{BlockingDisk, Operation, Output, is_medium_error};

#[derive(Debug)]
pub struct PlainDisk {
    root: PathBuf,
    is_writable: bool,
    /// Counts the bytes that are read.
    pub progress: ProgressBar,
}

impl PlainDisk {
    /// It refuses every operation but reading and listing.
    pub fn read_only(root: &Path) -> Self {
        Self { root: root.into(), is_writable: false, progress: ProgressBar::hidden() }
    }

    pub fn writable(root: &Path) -> Self {
        Self { is_writable: true, ..Self::read_only(root) }
    }

    /// Durably writes a file that only the directory's owner can read.
    pub fn save(&self, name: &str, text: &str) -> io::Result<()> {
        let path = self.root.join(name);
        let saved = self.create(&path).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.sync_all()
        });
        saved.map_err(failed("write", &path))
    }

    /// How large the segments and the partitions' files are below `directory`.
    pub fn stored_bytes(&self, directory: &Path) -> u64 {
        let entries = fs::read_dir(self.root.join(directory)).into_iter().flatten().flatten();
        let size = |entry: fs::DirEntry| match (entry.path(), entry.metadata()) {
            (_, Ok(it)) if it.is_dir() => self.stored_bytes(&directory.join(entry.file_name())),
            (path, Ok(it)) if path.extension().is_some_and(|it| it == "seg" || it == "log") => {
                it.len()
            }
            _ => 0,
        };
        entries.map(size).sum()
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        assert!(self.is_writable, "a check writes nothing");
        let parent = path.parent().expect("a file is in a directory");
        fs::create_dir_all(parent)?;
        let file = for_writing().create(true).truncate(true).mode(0o600).open(path)?;
        for made in path.ancestors().take_while(|it| it.starts_with(&self.root)) {
            File::open(made)?.sync_all()?;
        }
        Ok(file)
    }

    fn read(&self, path: &Path, offset: u64, len: usize) -> io::Result<Output> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::with_capacity(len));
        file.seek(SeekFrom::Start(offset))?;
        file.take(len as u64).read_to_end(&mut bytes)?;
        self.progress.inc(bytes.len() as u64);
        Ok(Output::Data(bytes))
    }

    fn change(&self, operation: Operation) -> io::Result<()> {
        assert!(self.is_writable, "a check writes nothing");
        let (verb, name) = match &operation {
            Operation::Create(file) => ("create", file),
            Operation::Write { file, .. } | Operation::Sync(file) => ("write", file),
            Operation::Rename { from, .. } => ("rename", from),
            Operation::Remove(file) => ("remove", file),
            Operation::Read { .. } | Operation::List(_) => unreachable!("it changes nothing"),
        };
        let path = self.root.join(&**name);
        let apply = || match &operation {
            Operation::Create(_) => self.create(&path).map(drop),
            Operation::Write { offset, data, padded_len, sync, .. } => {
                let file = for_writing().open(&path)?;
                file.write_all_at(data, *offset)?;
                file.write_all_at(&vec![0; padded_len - data.len()], offset + data.len() as u64)?;
                if *sync { file.sync_data() } else { Ok(()) }
            }
            Operation::Rename { to, .. } => {
                fs::rename(&path, self.root.join(&**to))?;
                File::open(path.parent().expect("a file is in a directory"))?.sync_all()
            }
            Operation::Remove(_) => match fs::remove_file(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                result => result,
            },
            _ => File::open(&path)?.sync_data(),
        };
        apply().map_err(failed(verb, &path))
    }
}

impl BlockingDisk for PlainDisk {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        match operation {
            Operation::Read { file, offset, len } => {
                let path = self.root.join(&*file);
                // A bad sector is damage, and storage knows one by its code.
                let explain = |error| {
                    if is_medium_error(&error) { error } else { failed("read", &path)(error) }
                };
                self.read(&path, offset, len).map_err(explain)
            }
            Operation::List(directory) => {
                let path = self.root.join(&*directory);
                list(&path).map(Output::Entries).map_err(failed("list", &path))
            }
            change => self.change(change).map(|()| Output::Done),
        }
    }
}

/// A link that has been left in a new file's place must not lead the write elsewhere.
fn for_writing() -> OpenOptions {
    let mut options = File::options();
    options.write(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
    options
}

fn list(directory: &Path) -> io::Result<Vec<(String, u64)>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.file_name().to_string_lossy().into_owned(), fs::metadata(entry.path())?.len()))
    };
    entries.map(entry).collect()
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {path:?}: {error}"))
}
