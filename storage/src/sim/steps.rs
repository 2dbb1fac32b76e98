//! The system calls that an operation is made of, as the broker's real disk makes them. A crash or
//! a failure may come between any two.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::directory::{Directory, Node};
use super::file::File;
use super::{Sabotage, SimDisk, aligned, missing, split};
use crate::{FileName, Operation};

#[derive(Debug)]
pub enum Step {
    MakeDirectory(String),
    MakeFile(FileName),
    Write(FileName, Range<usize>, Bytes),
    SyncFile(FileName),
    SyncDirectory(String),
    Rename(FileName, FileName),
    Unlink(String),
}

impl SimDisk {
    pub(super) fn steps(&mut self, mut operation: Operation) -> Vec<Step> {
        let mut steps = match self.sabotage {
            Some(Sabotage::AcknowledgeBeforeSync) => self.put_off_sync(&mut operation),
            _ => Vec::new(),
        };
        steps.extend(self.own_steps(operation));
        steps
    }

    /// Takes the sync off a lane's commit, and returns those that the lane still owes. So a power
    /// cut can take only its last commit, which leaves no hole for recovery to find.
    fn put_off_sync(&mut self, operation: &mut Operation) -> Vec<Step> {
        let (file, sync) = match operation {
            Operation::Write { file, sync, .. } => (file, Some(sync)),
            Operation::Create(file) | Operation::Remove(file) => (file, None),
            Operation::Rename { from, .. } => (from, None),
            Operation::Sync(_) | Operation::Read { .. } | Operation::List(_) => return Vec::new(),
        };
        let (path, mut owed) = (split(file).0, Vec::new());
        if let Some(lane) = self.root.below(path).filter(|_| path.starts_with("lanes/")) {
            sync.into_iter().for_each(|sync| *sync = false);
            lane.walk(path, &mut |file, _| owed.push(Step::SyncFile(file.into())));
        }
        owed
    }

    /// Reading takes none, as it changes nothing.
    fn own_steps(&mut self, operation: Operation) -> Vec<Step> {
        match operation {
            Operation::Create(file) => self.steps_to_create(file),
            Operation::Write { file, offset, data, padded_len, sync } => {
                let write = Step::Write(file.clone(), aligned(offset, padded_len), data);
                [write].into_iter().chain(sync.then_some(Step::SyncFile(file))).collect()
            }
            Operation::Sync(file) => vec![Step::SyncFile(file)],
            Operation::Rename { from, to } => {
                let sync = (self.sabotage != Some(Sabotage::SkipSyncOfRename))
                    .then(|| Step::SyncDirectory(split(&to).0.into()));
                [Step::Rename(from, to)].into_iter().chain(sync).collect()
            }
            Operation::Remove(path) => {
                let mut steps = Vec::new();
                if let Some(directory) = self.root.below(&path) {
                    directory.walk(&path, &mut |below, _| steps.push(Step::Unlink(below)));
                }
                steps.push(Step::Unlink(path.to_string()));
                steps
            }
            Operation::Read { .. } | Operation::List(_) => Vec::new(),
        }
    }

    fn steps_to_create(&mut self, file: FileName) -> Vec<Step> {
        // Outermost first, and the data directory itself before them all.
        let above = || [""].into_iter().chain(file.match_indices('/').map(|(at, _)| &file[..at]));
        let absent = above().filter(|path| self.root.below(path).is_none());
        let mut steps: Vec<_> = absent.map(|path| Step::MakeDirectory(path.into())).collect();
        let synced = match self.sabotage {
            Some(Sabotage::SkipSyncOfNewFile) => 0,
            Some(Sabotage::TrustExistingDirectories) => 1 + steps.len(),
            _ => usize::MAX,
        };
        steps.extend([Step::MakeFile(file.clone()), Step::SyncFile(file.clone())]);
        steps.extend(above().rev().take(synced).map(|path| Step::SyncDirectory(path.into())));
        steps
    }

    pub(super) fn take(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::MakeDirectory(path) => self.link(path, Node::Directory(Directory::default()))?,
            Step::MakeFile(path) => self.link(path, Node::File(File::default()))?,
            Step::Write(path, range, data) => self.file(path)?.write(range.clone(), data),
            Step::SyncFile(path) => self.file(path)?.sync(),
            Step::SyncDirectory(path) => self.root.below(path).ok_or_else(|| missing(path))?.sync(),
            Step::Rename(from, to) => {
                let ((directory, old), (same, new)) = (split(from), split(to));
                assert_eq!(directory, same, "a file is renamed within its directory");
                let renamed = self.root.below(directory).and_then(|it| it.rename(old, new));
                renamed.ok_or_else(|| missing(from))?
            }
            Step::Unlink(path) => {
                let (directory, name) = split(path);
                let directory = self.root.below(directory);
                if let Some(directory) = directory.filter(|it| it.entries.contains_key(name)) {
                    directory.set(name, None);
                }
            }
        }
        Ok(())
    }

    /// Does what may get done of a step that does not end well. Only a write is not atomic.
    pub(super) fn take_in_part(&mut self, step: &Step) {
        if let Step::Write(path, range, data) = step
            && let Some(file) = self.root.file(path)
        {
            file.write_in_part(range.clone(), data, &mut self.luck);
        }
    }

    fn link(&mut self, path: &str, node: Node) -> io::Result<()> {
        let (directory, name) = split(path);
        self.root.below(directory).ok_or_else(|| missing(path))?.set(name, Some(node));
        Ok(())
    }
}
