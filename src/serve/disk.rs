//! Storage's operations, carried out with the runtime's direct I/O.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use trifurca_runtime::{Disk, Executor, Pacer};
use trifurca_storage::{BlockingDisk, Operation, Output};

use crate::ballast::{Ballast, Claimant, is_no_space};

/// How often an operation is tried while the disk has no room for it.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// One thread's access to the data directory.
#[derive(Clone, Debug)]
pub struct Files {
    root: Arc<Path>,
    disk: Disk,
}

impl Files {
    pub fn new(root: Arc<Path>) -> Self {
        Self { root, disk: Disk::new() }
    }

    /// The same, with no more than `open_files` kept open.
    pub fn keeping_open(self, open_files: usize) -> Self {
        Self { disk: Disk::keeping_open(open_files), ..self }
    }

    /// As [`Disk::commit_through`].
    pub fn commit_through(&self, pacer: &Pacer) -> io::Result<()> {
        self.disk.commit_through(pacer)
    }

    pub async fn run(self, operation: Operation) -> io::Result<Output> {
        let (disk, path) = (&self.disk, |name: &str| self.root.join(name));
        match operation {
            Operation::Create(file) => {
                disk.create(&path(&file)).await?;
                // Another shard, or a killed broker, may have made a directory and not synced it.
                for above in Path::new(&*file).ancestors().skip(2) {
                    disk.sync_directory(&self.root.join(above)).await?;
                }
            }
            Operation::Write { file, offset, data, padded_len, sync } => {
                disk.write(&path(&file), offset, &data, padded_len, sync).await?;
            }
            Operation::Sync(file) => disk.sync(&path(&file)).await?,
            Operation::Read { file, offset, len } => {
                return disk.read(&path(&file), offset, len).await.map(Output::Data);
            }
            Operation::Rename { from, to } => disk.rename(&path(&from), &path(&to)).await?,
            Operation::Remove(name) => disk.remove(&path(&name)).await?,
            Operation::List(directory) => {
                return disk.list(&path(&directory)).await.map(Output::Entries);
            }
        }
        Ok(Output::Done)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// As [`run`](Self::run), but it waits for as long as there is no space. To the engine that is
    /// only a slow disk: what a failed try has left is no worse than a torn write.
    pub async fn run_with_room(
        self,
        operation: Operation,
        ballast: Arc<Ballast>,
        claimant: Claimant,
    ) -> io::Result<Output> {
        let bytes =
            if let Operation::Write { padded_len, .. } = operation { padded_len } else { 0 };
        let mut is_first = true;
        loop {
            match self.clone().run(operation.clone()).await {
                Err(error) if is_no_space(&error) => {}
                result => return result,
            }
            // A second failure means that others take the room, so haste would only feed them.
            if !std::mem::take(&mut is_first) {
                trifurca_runtime::sleep(RETRY_INTERVAL).await;
            }
            ballast.give(bytes as u64, claimant);
        }
    }

    pub async fn close(&self) -> io::Result<()> {
        self.disk.close().await
    }

    /// For recovery, which comes before the thread's loop.
    pub fn blocking<'a>(&self, executor: &'a Executor) -> impl BlockingDisk + use<'a> {
        Blocking(self.clone(), executor)
    }
}

struct Blocking<'a>(Files, &'a Executor);

impl BlockingDisk for Blocking<'_> {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        self.1.block_on(self.0.clone().run(operation))
    }
}

/// A disk for a broker's start, which takes the room that it needs from the ballast.
#[derive(Debug)]
pub struct Starting<'a, D>(pub D, pub &'a Ballast);

impl<D: BlockingDisk> BlockingDisk for Starting<'_, D> {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        self.1.starting(|| self.0.run(operation.clone())).map_err(|error| {
            match is_no_space(&error) {
                true => io::Error::new(error.kind(), format!("{error}; free some space")),
                false => error,
            }
        })
    }
}
