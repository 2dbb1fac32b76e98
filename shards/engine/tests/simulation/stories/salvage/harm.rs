//! Damaging a data directory from a seed, and repairing it through crashes.

use std::io;

use trifurca_engine::offline::{self, Options, Report};
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BLOCK_BYTES, BlockingDisk, Draft, Error, FileName, Operation, Output};

use crate::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Bit,
    ZeroedSector,
    GarbledBlock,
    Truncation,
    LostFile,
    LostDirectory,
}

impl Harm {
    pub fn draw(rng: &mut fastrand::Rng) -> Self {
        use Harm::*;
        let all = [Bit, Bit, Bit, ZeroedSector, GarbledBlock, Truncation, LostFile, LostDirectory];
        all[rng.usize(..all.len())]
    }

    /// Hits a byte that is not padding, in a file below `top`. Returns the place, if there is any.
    pub fn befall(
        self,
        disk: &mut SimDisk,
        top: &str,
        rng: &mut fastrand::Rng,
    ) -> Outcome<Option<(FileName, usize)>> {
        let files =
            disk.files().into_iter().filter(|(file, len)| file.starts_with(top) && *len > 0);
        let Some((file, len)) = rng.choice(Vec::from_iter(files)) else { return Ok(None) };
        let mut bytes = read(disk, &file, len)?;
        let used = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
        let Some(at) = rng.choice(used) else { return Ok(None) };
        let around = |unit: usize| at / unit * unit..len.min((at / unit + 1) * unit);
        match self {
            Self::Bit => bytes[at] ^= 1 << rng.u8(..8),
            Self::ZeroedSector => bytes[around(512)].fill(0),
            Self::GarbledBlock => rng.fill(&mut bytes[around(BLOCK_BYTES)]),
            Self::Truncation => bytes.truncate(around(BLOCK_BYTES).start),
            Self::LostFile | Self::LostDirectory => {
                let directory = file.rsplit_once('/').filter(|_| self == Self::LostDirectory);
                let path = directory.map_or(file.clone(), |(directory, _)| directory.into());
                disk.run(Operation::Remove(path.clone()))?;
                // Creating a file syncs its directory, so no power cut brings the other back.
                let beside: FileName = format!("{path}.gone").into();
                disk.run(Operation::Create(beside.clone()))?;
                disk.run(Operation::Remove(beside))?;
                return Ok(Some((file, at)));
            }
        }
        let (padded_len, data) = (bytes.len().next_multiple_of(BLOCK_BYTES), bytes.into());
        disk.run(Operation::Create(file.clone()))?;
        disk.run(Operation::Write { file: file.clone(), offset: 0, data, padded_len, sync: true })?;
        Ok(Some((file, at)))
    }
}

fn read(disk: &mut SimDisk, file: &FileName, len: usize) -> Outcome<Vec<u8>> {
    let (file, len) = (file.clone(), len.next_multiple_of(BLOCK_BYTES));
    let Output::Data(bytes) = disk.run(Operation::Read { file, offset: 0, len })? else {
        unreachable!()
    };
    Ok(bytes)
}

/// A disk that lets some changes through, and then has its process killed or its power cut.
struct Doomed<'a> {
    disk: &'a mut SimDisk,
    changes: usize,
    cuts_power: bool,
}

impl BlockingDisk for Doomed<'_> {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        let is_change = !matches!(operation, Operation::Read { .. } | Operation::List(_));
        if let Some(left) = self.changes.checked_sub(is_change.into()) {
            self.changes = left;
            return self.disk.run(operation);
        }
        if self.cuts_power {
            self.disk.cut_power([operation])
        } else {
            self.disk.kill([operation])
        }
        Err(io::ErrorKind::Interrupted.into())
    }
}

/// It fails if it so much as tries to write.
pub fn check(disk: &mut SimDisk) -> Result<Report, Error> {
    let mut disk = Doomed { disk, changes: 0, cuts_power: false };
    Ok(offline::examine(&mut disk, &Options::default())?.report)
}

/// Repairs as the command does, again after each crash, and returns how many crashes there were.
///
/// No crash may leave anything but the damaged directory, one that is refused, or the repaired one.
pub fn repair(disk: &mut SimDisk, report: &Report, rng: &mut fastrand::Rng) -> Outcome<usize> {
    let mut originals = Vec::new();
    for (file, len) in disk.files().into_iter().filter(|(file, _)| !file.starts_with("repairs")) {
        originals.push((read(disk, &file, len)?, file));
    }
    let mut crashes = 0;
    loop {
        let changes = if rng.u8(..3) == 0 { usize::MAX } else { rng.usize(..30) };
        match attempt(&mut Doomed { disk, changes, cuts_power: rng.bool() }, rng.u64(..)) {
            Ok(()) => break,
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::Interrupted => crashes += 1,
            Err(error) => return Err(error.into()),
        }
        match check(disk) {
            Err(Error::UnfinishedRepair) => {}
            // Its last rename may not be durable yet. A broker's start sees to that in this way.
            Ok(now) if now.is_intact() => break Draft::close(disk)?,
            now => {
                let (now, was) = (format!("{:?}", now?), format!("{report:?}"));
                ensure!(now == was, "a crash has changed the findings to {now}");
            }
        }
    }
    let files = disk.files();
    for (bytes, file) in originals {
        let is_kept = |(name, _): &&(FileName, _)| {
            name.strip_prefix(&*file).is_some_and(|it| it.starts_with(".damaged"))
        };
        let (name, len) = files
            .iter()
            .find(is_kept)
            .or(files.iter().find(|it| it.0 == file))
            .ok_or(format!("{file} is gone"))?;
        ensure!(read(disk, name, *len)? == bytes, "{name} is not what {file} was");
    }
    Ok(crashes)
}

fn attempt(disk: &mut dyn BlockingDisk, seed: u64) -> Result<(), Error> {
    if let Some(draft) = Draft::unfinished(disk)? {
        return Ok(draft.finish(disk)?);
    }
    let (examination, mut draft) =
        (offline::examine(disk, &Options::default())?, Draft::begin(disk)?);
    examination.repair(disk, &mut draft, seed)?;
    draft.commit(disk)?;
    Ok(draft.finish(disk)?)
}
