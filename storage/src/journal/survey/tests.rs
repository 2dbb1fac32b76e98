//! Surveying and mending journals that are damaged from a seed.

use std::io;
use std::ops::Range;

use super::*;
use crate::sim::SimDisk;
use crate::{Draft, Journal, JournalConfig, Operation, Output};

type Records = Vec<(Location, Vec<u8>)>;

fn open(disk: &mut dyn BlockingDisk) -> Result<(Journal, Records), Error> {
    let config = JournalConfig { directory: "j".into(), segment_bytes: 32 * 1024, cache_bytes: 0 };
    let mut records = Vec::new();
    let journal = Journal::open(disk, config, 42, |location, body| {
        records.push((location, body.to_vec()));
        Ok(())
    })?;
    Ok((journal, records))
}

fn survey(disk: &mut dyn BlockingDisk) -> (Survey, Records, usize) {
    let (mut records, mut holes) = (Vec::new(), 0);
    let survey = Survey::take(disk, "j", |finding| {
        match finding {
            Finding::Record(location, body) => records.push((location, body.to_vec())),
            Finding::Hole(_) => holes += 1,
        }
        Ok(())
    });
    (survey.unwrap(), records, holes)
}

fn run(journal: &mut Journal, disk: &mut SimDisk) {
    while let Some((ticket, operation)) = journal.poll_disk() {
        journal.on_disk(ticket, disk.run(operation).unwrap());
    }
}

fn stop(mut journal: Journal, disk: &mut SimDisk) {
    while !journal.close() {
        run(&mut journal, disk);
    }
}

/// A journal that has had some power cuts and then a clean stop, with all its records.
fn lived(seed: u64) -> (SimDisk, Records) {
    let (mut rng, mut disk) = (fastrand::Rng::with_seed(seed), SimDisk::new(seed));
    for left in (0..rng.u8(1..4)).rev() {
        let (mut journal, _) = open(&mut disk).unwrap();
        for _ in 0..rng.usize(2..15) {
            run(&mut journal, &mut disk);
            for _ in 0..rng.usize(1..6) {
                let len = if rng.u8(..8) == 0 { rng.usize(1..12_000) } else { 24 << rng.u8(..3) };
                journal.append(|out| out.extend((0..len).map(|_| rng.u8(..) & rng.u8(..))));
            }
        }
        if left > 0 {
            disk.cut_power(journal.poll_disk().map(|(_, operation)| operation));
        } else {
            stop(journal, &mut disk);
        }
    }
    let (_, records) = open(&mut disk.clone()).unwrap();
    (disk, records)
}

fn rewrite(disk: &mut SimDisk, file: &FileName, change: impl FnOnce(&mut Vec<u8>)) {
    let mut data = damage::read(disk, file, 0, 1 << 20).unwrap().bytes;
    change(&mut data);
    disk.run(Operation::Create(file.clone())).unwrap();
    let (file, padded_len) = (file.clone(), data.len());
    disk.run(Operation::Write { file, offset: 0, data: data.into(), padded_len, sync: true })
        .unwrap();
}

/// Damages one segment, and returns its bytes that have changed.
fn spoil(
    disk: &mut SimDisk,
    segment: SegmentId,
    near: usize,
    rng: &mut fastrand::Rng,
) -> Vec<usize> {
    let file = segment.file("j");
    let before = damage::read(disk, &file, 0, 1 << 20).unwrap().bytes;
    if rng.u8(..8) == 0 {
        disk.run(Operation::Remove(file)).unwrap();
        return (0..before.len()).collect();
    }
    let mut after = Vec::new();
    rewrite(disk, &file, |bytes| {
        let around = |unit: usize| near / unit * unit..(near / unit + 1) * unit;
        match rng.u8(..6) {
            0 => bytes[near] ^= 1 << rng.u8(..8),
            1 => {
                bytes[near / BLOCK_BYTES * BLOCK_BYTES + rng.usize(..HEADER_BYTES)] ^=
                    1 << rng.u8(..8)
            }
            2 => bytes[around(512)].fill(0),
            3 => rng.fill(&mut bytes[around(BLOCK_BYTES)]),
            4 => rng.fill(&mut bytes[around(16)]),
            _ => bytes.truncate(around(BLOCK_BYTES).start),
        }
        after.clone_from(bytes);
    });
    (0..before.len()).filter(|&at| after.get(at) != Some(&before[at])).collect()
}

fn bytes_of(location: Location) -> Range<usize> {
    location.start.offset as usize..location.end().offset as usize
}

fn bodies(records: &Records) -> Vec<&[u8]> {
    records.iter().map(|(_, body)| &body[..]).collect()
}

fn repair(disk: &mut dyn BlockingDisk, survey: Survey) -> Result<(), Error> {
    let mut draft = Draft::begin(disk)?;
    survey.mend(disk, &mut draft, [b"added".to_vec()], 7)?;
    draft.commit(disk)?;
    Ok(draft.finish(disk)?)
}

#[test]
fn a_survey_of_a_journal_without_damage_finds_what_recovery_does() {
    for seed in 0..100 {
        let (mut disk, _) = lived(seed);
        let (mut journal, _) = open(&mut disk).unwrap();
        journal.append(|out| out.resize(out.len() + 9000, 7));
        disk.cut_power(journal.poll_disk().map(|(_, operation)| operation));
        let (found, records, _) = survey(&mut disk);
        let (journal, recovered) = open(&mut disk).unwrap();
        assert_eq!((&found.damage[..], records), (&[][..], recovered), "seed {seed}");
        assert_eq!(found.torn, journal.torn().map(|(file, at)| (file, at.into())), "seed {seed}");
    }
}

#[test]
fn every_intact_record_is_kept_and_every_lost_one_is_reported() {
    for seed in 0..300 {
        let ((mut disk, all), mut rng) = (lived(seed), fastrand::Rng::with_seed(!seed));
        let (mut intact, mut spoiled) = (all.clone(), Vec::new());
        for _ in 0..rng.u8(1..4) {
            let (target, _) = all[rng.usize(..all.len())];
            if !spoiled.contains(&target.segment()) {
                let changed =
                    spoil(&mut disk, target.segment(), rng.usize(bytes_of(target)), &mut rng);
                let is_hit = |at: Location| changed.iter().any(|byte| bytes_of(at).contains(byte));
                intact.retain(|&(at, _)| at.segment() != target.segment() || !is_hit(at));
                spoiled.push(target.segment());
            }
        }
        let (found, mut records, holes) = survey(&mut disk);
        assert_eq!(found.damage.is_empty(), open(&mut disk.clone()).is_ok(), "seed {seed}");
        assert!(holes > 0 || intact == all, "seed {seed}");
        // If a link is lost, a commit that was torn cannot be told from one that was damaged.
        let kept = records.clone();
        records.retain(|record| all.contains(record) || holes == 0);
        assert!(records == intact, "seed {seed}: {:#?}", found.damage);
        for (lost, _) in all.iter().filter(|record| !intact.contains(record)) {
            let file = lost.segment().file("j");
            let covers = |it: &Damage| match it.bytes {
                Some(len) => {
                    it.file == file
                        && (it.offset..it.offset + len).contains(&lost.start.offset.into())
                }
                None => (&it.file, it.offset) <= (&file, lost.start.offset.into()),
            };
            assert!(found.damage.iter().any(covers), "seed {seed}: {lost:?} {:#?}", found.damage);
        }

        repair(&mut disk, found).unwrap();
        disk.cut_power([]);
        assert_eq!(survey(&mut disk).0.damage, [], "seed {seed}");
        let (_, mended) = open(&mut disk).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(bodies(&mended) == [bodies(&kept), vec![b"added"]].concat(), "seed {seed}");
    }
}

#[test]
fn a_flipped_bit_in_a_header_loses_nothing() {
    let (disk, all) = lived(3);
    let (first, _) = all[0];
    for at in (0..HEADER_BYTES).flat_map(|at| [at, BLOCK_BYTES + at]) {
        let mut disk = disk.clone();
        disk.flip_bit(&first.segment().file("j"), at);
        let (found, records, holes) = survey(&mut disk);
        assert_eq!((found.damage.len(), holes), (1, 0), "byte {at}");
        assert!(records == all, "byte {at}");
    }
}

#[test]
fn a_record_that_its_owner_rejects_is_left_out() {
    let (mut disk, mut all) = lived(5);
    let (rejected, _) = all.remove(1);
    let found = Survey::take(&mut disk, "j", |finding| match finding {
        Finding::Record(at, _) if at == rejected => Err("it makes no sense".into()),
        _ => Ok(()),
    });
    let found = found.unwrap();
    assert_eq!(found.damage, [found.blame(rejected, "it makes no sense")]);
    repair(&mut disk, found).unwrap();
    assert!(bodies(&open(&mut disk).unwrap().1) == [bodies(&all), vec![b"added"]].concat());
}

/// Fails every read of one block with an error code.
struct BadSector(SimDisk, FileName, u64, i32);

impl BlockingDisk for BadSector {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        match &operation {
            Operation::Read { file, offset, len }
                if *file == self.1 && (*offset..offset + *len as u64).contains(&self.2) =>
            {
                Err(io::Error::from_raw_os_error(self.3))
            }
            _ => self.0.run(operation),
        }
    }
}

#[test]
fn a_bad_sector_costs_its_own_records_and_a_denied_read_none() {
    const EIO: i32 = 5;
    const EACCES: i32 = 13;
    let (disk, mut all) = lived(8);
    let (segment, block) = (all[0].0.segment(), BLOCK_BYTES..2 * BLOCK_BYTES);
    let mut disk = BadSector(disk, segment.file("j"), block.start as u64, EACCES);
    assert!(matches!(Survey::take(&mut disk, "j", |_| Ok(())), Err(Error::Io(_))));

    disk.3 = EIO;
    all.retain(|(at, _)| at.segment() != segment || bytes_of(*at).start >= block.end);
    let (found, records, _) = survey(&mut disk);
    assert!(records == all && found.damage.iter().any(|it| it.problem == UNREADABLE));
    repair(&mut disk, found).unwrap();
    assert_eq!(open(&mut disk.0).unwrap().1.len(), all.len() + 1);
}

#[test]
fn the_loss_of_the_newest_segment_is_noticed_also_after_a_crash() {
    for seed in 0..50 {
        let (mut disk, _) = lived(seed);
        let (mut journal, _) = open(&mut disk).unwrap();
        let append = |_| {
            let location = journal.append(|out| out.resize(out.len() + 5000, 1));
            run(&mut journal, &mut disk);
            location
        };
        let newest = (0..=seed % 12).map(append).max_by_key(|it| it.end()).unwrap();
        disk.cut_power([]);
        let file = newest.segment().file("j");
        disk.run(Operation::Remove(file.clone())).unwrap();
        assert_eq!(survey(&mut disk).0.damage.last().unwrap().file, file);
        let error = open(&mut disk).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("{file} is damaged at byte 0: the file is missing")),
            "{error}"
        );
    }
}
