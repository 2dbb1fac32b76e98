//! A journal with a real history, and then damage: recovery gives an unbroken run of the records
//! that were written, or says where the damage is.

use std::collections::VecDeque;

use trifurca_storage::sim::SimDisk;
use trifurca_storage::{
    BLOCK_BYTES, BlockingDisk, Error, Journal, JournalConfig, Location, Operation, Output,
};

use crate::choices::{self, Choices};
use crate::memory;
use crate::target::Property;

const DIRECTORY: &str = "j";

/// A commit's header without its checksum, as `docs/storage.md` lays it out.
const HEADER_BYTES: usize = 40;

/// The first step of an input is the history, and each other does some damage.
pub const DAMAGED: Property = Property {
    check: |input| check(input, damage),
    seeds: || choices::scripts(30, 2, 60),
    words: &[],
};

/// Likewise, but a changed header gets the checksum that goes with it.
pub const FORGED: Property = Property {
    check: |input| check(input, forge),
    seeds: || choices::scripts(30, 2, 60),
    words: &[],
};

/// How much the damage so far may hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    /// No record may be missing unless damage is reported.
    Evident,
    /// The file that vouches for the end is gone, so the journal may seem to end earlier.
    HidesTheEnd,
    /// A header is believed, so the records may be any of those written, in their order.
    Forgery,
}

#[derive(Debug)]
struct History {
    disk: SimDisk,
    /// By number, which each record starts with.
    records: Vec<Vec<u8>>,
    /// The records before this one were given up.
    released: usize,
}

type Records = Vec<(Location, Vec<u8>)>;

fn open(disk: &mut SimDisk) -> Result<(Journal, Records), Error> {
    let config =
        JournalConfig { directory: DIRECTORY.into(), segment_bytes: 16_384, cache_bytes: 0 };
    let mut found = Vec::new();
    let journal = Journal::open(disk, config, 42, |location, body| {
        found.push((location, body.to_vec()));
        Ok(())
    })?;
    Ok((journal, found))
}

fn sync(journal: &mut Journal, disk: &mut SimDisk) {
    while let Some((ticket, operation)) = journal.poll_disk() {
        journal.on_disk(ticket, disk.run(operation).expect("the disk is sound"));
    }
}

fn number_of(record: &[u8]) -> usize {
    record.first().copied().expect("no empty record was written").into()
}

/// Appends, commits, reclaims and reopens, and ends as a journal does that is stopped.
fn write(mut choices: Choices<'_>) -> History {
    let (mut disk, mut records, mut released) = (SimDisk::new(1), Vec::new(), 0);
    let (mut journal, mut held) = (open(&mut disk).expect("the disk is new").0, VecDeque::new());
    for &action in choices.rest().iter().take(100) {
        match action % 16 {
            0..7 => {
                let len = [1, 30, 4044, 4045, 5000, 200, 20_000, 9][usize::from(action / 32)];
                records.push(vec![records.len() as u8; len]);
                let location = journal.append(|out| out.extend(&records[records.len() - 1]));
                journal.hold(location);
                held.push_back(location);
            }
            7..11 => sync(&mut journal, &mut disk),
            11..15 => {
                sync(&mut journal, &mut disk);
                for location in held.drain(..held.len().min(usize::from(action / 64))) {
                    journal.release(location);
                    released += 1;
                }
                journal.reclaim();
            }
            _ => {
                sync(&mut journal, &mut disk);
                journal = open(&mut disk).expect("the disk is sound").0;
                held.iter().for_each(|&location| journal.hold(location));
            }
        }
    }
    while !journal.close() {
        sync(&mut journal, &mut disk);
    }
    History { disk, records, released }
}

/// The name and the bytes of one of the files in `directory`, of which there must be some.
pub fn pick_file(disk: &mut SimDisk, directory: &str, step: &mut Choices<'_>) -> (String, Vec<u8>) {
    let files = disk.list(directory).expect("the disk is sound");
    let (name, len) = &files[step.below(files.len())];
    let file = format!("{directory}/{name}");
    match disk.run(Operation::Read { file: file.as_str().into(), offset: 0, len: *len as usize }) {
        Ok(Output::Data(bytes)) => (file, bytes),
        other => panic!("a read has given {other:?}"),
    }
}

pub fn replace_file(disk: &mut SimDisk, name: &str, bytes: Vec<u8>) {
    let (file, padded_len) = (name.into(), bytes.len().next_multiple_of(BLOCK_BYTES));
    let write = Operation::Write { file, offset: 0, data: bytes.into(), padded_len, sync: true };
    disk.run(Operation::Create(name.into())).and(disk.run(write)).expect("the disk is sound");
}

/// Does to one file what disks and people do.
fn damage(disk: &mut SimDisk, step: &mut Choices<'_>) -> Harm {
    let (kind, (mut name, mut bytes)) = (step.below(8), pick_file(disk, DIRECTORY, step));
    let block = step.below(bytes.len() / BLOCK_BYTES) * BLOCK_BYTES;
    let (rest, within) = (&mut bytes[block..], if step.flag() { BLOCK_BYTES } else { 64 });
    match kind {
        _ if rest.is_empty() => {}
        0..3 => rest[step.below(within)] ^= 1 << step.below(8),
        3 => rest[step.below(within) / 512 * 512..][..512].fill(step.pick(&[0, 0xff])),
        4 => bytes.truncate(block),
        // A write that went astray.
        5 => {
            let other = pick_file(disk, DIRECTORY, step).1;
            let mut blocks = other.chunks(BLOCK_BYTES).skip(step.below(other.len() / BLOCK_BYTES));
            blocks.next().into_iter().for_each(|it| rest[..BLOCK_BYTES].copy_from_slice(it));
        }
        // A copy under another name, which may be that of another file.
        6 => name = format!("{DIRECTORY}/{:010}.seg", step.number()),
        _ if disk.list(DIRECTORY).is_ok_and(|files| files.len() > 1) => {
            disk.run(Operation::Remove(name.as_str().into())).expect("the disk is sound");
            return if name.ends_with(".end") { Harm::HidesTheEnd } else { Harm::Evident };
        }
        _ => {}
    }
    replace_file(disk, &name, bytes);
    Harm::Evident
}

/// Changes one field of a commit's header.
fn forge(disk: &mut SimDisk, step: &mut Choices<'_>) -> Harm {
    let (name, mut bytes) = pick_file(disk, DIRECTORY, step);
    let mut commits =
        Vec::from_iter(bytes.chunks_mut(BLOCK_BYTES).filter(|it| it.starts_with(b"TRFJ")));
    let index = step.below(commits.len());
    if let Some(commit) = commits.get_mut(index) {
        let (fields, _) = commit[4..HEADER_BYTES].as_chunks_mut();
        let (at, other) = (step.below(fields.len()), step.below(fields.len()));
        let (old, other) = (u32::from_be_bytes(fields[at]), u32::from_be_bytes(fields[other]));
        let (number, block) = (step.number() as u32, BLOCK_BYTES as u32);
        let near = [1, block].map(|by| [old.wrapping_add(by), old.wrapping_sub(by)]);
        fields[at] = step.pick(&[&[number, other], near.as_flattened()].concat()).to_be_bytes();
        let crc = crc_fast::crc32_iscsi(&commit[..HEADER_BYTES]);
        commit[HEADER_BYTES..][..4].copy_from_slice(&crc.to_be_bytes());
    }
    replace_file(disk, &name, bytes);
    Harm::Forgery
}

fn check(input: &[u8], spoil: fn(&mut SimDisk, &mut Choices<'_>) -> Harm) {
    let mut steps = choices::steps(input);
    let History { mut disk, records, released } = write(steps.next().expect("a split has a piece"));
    let harms = Vec::from_iter(steps.take(4).map(|mut step| spoil(&mut disk, &mut step)));
    let harm = harms.iter().copied().max();

    let limit_bytes = 1024 * 1024 + 4 * disk.used_bytes();
    let (mut journal, found) = match memory::within(limit_bytes, || open(&mut disk)) {
        Ok(opened) => opened,
        Err(Error::Damaged { file, .. }) if harm.is_some() => {
            return assert!(file.starts_with(DIRECTORY), "the damage is not in {file}");
        }
        Err(Error::UnknownFormat { .. }) if harm == Some(Harm::Forgery) => return,
        Err(error) => panic!("{error}"),
    };
    let numbers = Vec::from_iter(found.iter().map(|(_, record)| number_of(record)));
    assert!(found.iter().all(|(_, record)| records.get(number_of(record)) == Some(record)));
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    if harm < Some(Harm::Forgery) {
        let wanted = Vec::from_iter(numbers.iter().copied().filter(|&number| number >= released));
        let end =
            if harm == Some(Harm::HidesTheEnd) { released + wanted.len() } else { records.len() };
        assert_eq!(wanted, Vec::from_iter(released..end), "after {harms:?}");
    }

    // What recovery has decided stays decided, and the journal goes on from there.
    found.iter().for_each(|&(location, _)| journal.hold(location));
    let next = journal.append(|out| out.push(u8::MAX));
    sync(&mut journal, &mut disk);
    let again = open(&mut disk).expect("it has opened before").1;
    assert!(again == [found, vec![(next, vec![u8::MAX])]].concat(), "after {harms:?}");
}
