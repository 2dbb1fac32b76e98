//! Replacing files of a data directory all at once or not at all, and keeping the originals.
//!
//! New files are written beside the old as `NAME.new`, which nothing else looks at. Then a plan of
//! renames is synced, and from there on the change is certain: no broker starts until the plan has
//! been carried out, and carrying it out again does no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use bytes::Bytes;

use crate::disk::round_up;
use crate::{BlockingDisk, Error, FileName, Operation, crc32c};

/// Has a directory for each repair, by its number.
const REPAIRS: &str = "repairs";
const PLAN: &str = "plan";
const DONE: &str = "done";

/// The changes of one repair.
#[derive(Debug)]
pub struct Draft {
    number: u32,
    originals: BTreeSet<FileName>,
    /// Each with its length so far.
    additions: BTreeMap<FileName, u64>,
}

impl Draft {
    /// Starts one. Nothing counts before [`commit`](Self::commit).
    pub fn begin(disk: &mut dyn BlockingDisk) -> Result<Self, Error> {
        Self::refuse_unfinished(disk)?;
        Ok(Self::numbered(latest_with(disk, DONE)?.map_or(1, |(number, _)| number + 1)))
    }

    /// Fails while a committed one has not been finished, as the directory is half changed then.
    pub fn refuse_unfinished(disk: &mut dyn BlockingDisk) -> Result<(), Error> {
        latest_with(disk, PLAN)?.map_or(Ok(()), |_| Err(Error::UnfinishedRepair))
    }

    /// Before a broker starts: as [`refuse_unfinished`](Self::refuse_unfinished), and no power cut
    /// can make the latest one unfinished again.
    pub fn close(disk: &mut dyn BlockingDisk) -> Result<(), Error> {
        Self::refuse_unfinished(disk)?;
        if let Some((number, _)) = latest_with(disk, DONE)? {
            sync_directory(disk, &Self::numbered(number).directory())?;
        }
        Ok(())
    }

    /// The one that is committed and not finished, if any.
    pub fn unfinished(disk: &mut dyn BlockingDisk) -> Result<Option<Self>, Error> {
        let Some((number, len)) = latest_with(disk, PLAN)? else { return Ok(None) };
        let mut draft = Self::numbered(number);
        let file = draft.own(PLAN);
        let read = Operation::Read { file: file.clone(), offset: 0, len: round_up(len as usize) };
        let bytes = disk.run(read)?.into_data();
        let text = str::from_utf8(&bytes).unwrap_or_default().trim_end_matches('\0');
        let checked = text.split_once('\n').filter(|(sum, steps)| *sum == checksum(steps));
        let (_, steps) =
            checked.ok_or_else(|| Error::damaged(file, 0_u64, "it fails its checksum"))?;
        for (verb, file) in steps.lines().filter_map(|line| line.split_once(' ')) {
            if file.split('/').any(|it| matches!(it, "" | "..")) {
                return Err(Error::damaged(draft.own(PLAN), 0_u64, "it names a file elsewhere"));
            }
            match verb {
                "aside" => draft.set_aside(file.into()),
                _ => _ = draft.additions.insert(file.into(), 0),
            }
        }
        Ok(Some(draft))
    }

    /// Its own directory, which may take other files about it.
    pub fn directory(&self) -> String {
        format!("{REPAIRS}/{}", self.number)
    }

    /// The names under which the originals are kept.
    pub fn kept(&self) -> impl Iterator<Item = FileName> {
        self.originals.iter().map(|file| self.kept_name(file))
    }

    /// Has an existing file give up its name.
    pub fn set_aside(&mut self, file: FileName) {
        self.originals.insert(file);
    }

    /// Adds `data`, and zeros to the end of its block, to what will be `file`. A file of that name
    /// must be [set aside](Self::set_aside).
    pub(crate) fn append(
        &mut self,
        disk: &mut dyn BlockingDisk,
        file: &FileName,
        data: Bytes,
    ) -> io::Result<()> {
        if !self.additions.contains_key(file) {
            disk.run(Operation::Create(new_name(file)))?;
        }
        let (len, padded_len) =
            (self.additions.entry(file.clone()).or_default(), round_up(data.len()));
        if padded_len > 0 {
            let (file, offset) = (new_name(file), *len);
            disk.run(Operation::Write { file, offset, data, padded_len, sync: false })?;
        }
        *len += padded_len as u64;
        Ok(())
    }

    /// Removes the new files of one that is not committed.
    pub fn abandon(self, disk: &mut dyn BlockingDisk) -> io::Result<()> {
        self.additions.keys().try_for_each(|it| disk.run(Operation::Remove(new_name(it))).map(drop))
    }

    /// Makes it certain.
    pub fn commit(&self, disk: &mut dyn BlockingDisk) -> io::Result<()> {
        for file in self.additions.keys() {
            disk.run(Operation::Sync(new_name(file)))?;
        }
        for kept in self.kept() {
            let (directory, name) = kept.rsplit_once('/').expect("every file is in a directory");
            if disk.list(directory)?.iter().any(|(taken, _)| taken == name) {
                let advice = format!("{kept} is left from an earlier repair; move it elsewhere");
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, advice));
            }
        }
        let asides = self.originals.iter().map(|file| format!("aside {file}\n"));
        let steps: String =
            asides.chain(self.additions.keys().map(|file| format!("add {file}\n"))).collect();
        let data = Bytes::from(format!("{}\n{steps}", checksum(&steps)));
        let (file, padded_len) = (new_name(&self.own(PLAN)), round_up(data.len()));
        disk.run(Operation::Create(file.clone()))?;
        disk.run(Operation::Write { file: file.clone(), offset: 0, data, padded_len, sync: true })?;
        disk.run(Operation::Rename { from: file, to: self.own(PLAN) }).map(drop)
    }

    /// Carries out what is left of a committed one.
    pub fn finish(&self, disk: &mut dyn BlockingDisk) -> io::Result<()> {
        let files = self.originals.iter().chain(self.additions.keys());
        let directories: BTreeSet<_> =
            files.filter_map(|file| Some(file.rsplit_once('/')?.0)).collect();
        let mut present = BTreeSet::<FileName>::new();
        for directory in [&*self.directory()].into_iter().chain(directories) {
            sync_directory(disk, directory)?;
            let names = disk.list(directory)?.into_iter();
            present.extend(names.map(|(name, _)| format!("{directory}/{name}").into()));
        }
        for (from, to) in self.originals.iter().map(|file| (file.clone(), self.kept_name(file))) {
            // Once the original has moved, its name may be the new file's.
            let is_replaced =
                self.additions.contains_key(&from) && !present.contains(&new_name(&from));
            if present.contains(&from) && !present.contains(&to) && !is_replaced {
                disk.run(Operation::Rename { from, to })?;
            }
        }
        for (from, to) in self.additions.keys().map(|file| (new_name(file), file.clone())) {
            if present.contains(&from) {
                disk.run(Operation::Rename { from, to })?;
            }
        }
        disk.run(Operation::Rename { from: self.own(PLAN), to: self.own(DONE) }).map(drop)
    }

    fn numbered(number: u32) -> Self {
        Self { number, originals: BTreeSet::new(), additions: BTreeMap::new() }
    }

    fn own(&self, name: &str) -> FileName {
        format!("{}/{name}", self.directory()).into()
    }

    fn kept_name(&self, file: &str) -> FileName {
        format!("{file}.damaged-{}", self.number).into()
    }
}

/// A killed run may have renamed a file and not synced its directory. Creating a file there does.
fn sync_directory(disk: &mut dyn BlockingDisk, directory: &str) -> io::Result<()> {
    let scratch = new_name(&format!("{directory}/sync"));
    disk.run(Operation::Create(scratch.clone()))?;
    disk.run(Operation::Remove(scratch)).map(drop)
}

fn new_name(file: &str) -> FileName {
    format!("{file}.new").into()
}

fn checksum(steps: &str) -> String {
    format!("{:08x}", crc32c(steps.as_bytes()))
}

/// The highest number of a repair that has `file`, with the length of that.
fn latest_with(disk: &mut dyn BlockingDisk, file: &str) -> io::Result<Option<(u32, u64)>> {
    let mut latest = None;
    for number in disk.list(REPAIRS)?.into_iter().filter_map(|(name, _)| name.parse::<u32>().ok()) {
        let mut files = disk.list(&format!("{REPAIRS}/{number}"))?.into_iter();
        latest = latest.max(files.find(|(name, _)| name == file).map(|(_, len)| (number, len)));
    }
    Ok(latest)
}
