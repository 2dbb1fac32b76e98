//! The journal on a simulated disk, with recovery's decision table row by row.

use std::collections::VecDeque;

use super::*;
use crate::sim::{Failure, SimDisk};
use crate::{BLOCK_BYTES, BlockingDisk, Error};

const SEGMENT_BYTES: u32 = 32 * 1024;

fn config() -> JournalConfig {
    JournalConfig { directory: "j".into(), segment_bytes: SEGMENT_BYTES, cache_bytes: 8192 }
}

type Records = Vec<(Location, Vec<u8>)>;

fn open(disk: &mut SimDisk) -> Result<(Journal, Records), Error> {
    let mut records = Vec::new();
    let journal = Journal::open(disk, config(), 42, |location, body| {
        records.push((location, body.to_vec()));
        Ok(())
    })?;
    Ok((journal, records))
}

fn bodies(disk: &mut SimDisk) -> Vec<Vec<u8>> {
    open(disk).unwrap().1.into_iter().map(|(_, body)| body).collect()
}

fn run(journal: &mut Journal, disk: &mut SimDisk) {
    while let Some((ticket, operation)) = journal.poll_disk() {
        journal.on_disk(ticket, disk.run(operation).unwrap());
    }
}

fn append(journal: &mut Journal, body: &[u8]) -> Location {
    let location = journal.append(|out| out.extend_from_slice(body));
    journal.hold(location);
    location
}

fn commit(journal: &mut Journal, disk: &mut SimDisk, body: &[u8]) -> Location {
    let location = append(journal, body);
    run(journal, disk);
    location
}

fn read(journal: &mut Journal, disk: &mut SimDisk, location: Location) -> Result<Vec<u8>, Error> {
    loop {
        if let Some(body) = journal.read(location)? {
            return Ok(body.to_vec());
        }
        let (ticket, operation) = journal.poll_disk().expect("a miss asks the disk");
        journal.on_disk(ticket, disk.run(operation).unwrap());
    }
}

fn damage(disk: &mut SimDisk, location: Location) {
    disk.flip_bit(&location.segment().file("j"), location.end().offset as usize - 1);
}

fn fresh() -> (Journal, SimDisk) {
    let mut disk = SimDisk::new(1);
    (open(&mut disk).unwrap().0, disk)
}

#[test]
fn records_appended_during_a_write_share_the_next_one() {
    let (mut journal, mut disk) = fresh();
    let first = append(&mut journal, b"first");
    let (ticket, write) = journal.poll_disk().unwrap();
    let later = [b"a", b"b", b"c"].map(|body| append(&mut journal, body));
    assert_eq!(journal.poll_disk(), None);
    assert!(journal.synced() < first.end());

    journal.on_disk(ticket, disk.run(write).unwrap());
    assert!(first.end() <= journal.synced() && journal.synced() < later[0].end());
    let (ticket, write) = journal.poll_disk().unwrap();
    journal.on_disk(ticket, disk.run(write).unwrap());
    assert!(later[2].end() <= journal.synced());
}

#[test]
fn a_broken_last_commit_is_cut_off_and_stays_cut_off() {
    let (mut journal, mut disk) = fresh();
    commit(&mut journal, &mut disk, b"kept");
    let torn = commit(&mut journal, &mut disk, b"torn");
    damage(&mut disk, torn);
    let (mut journal, _) = open(&mut disk).unwrap();
    commit(&mut journal, &mut disk, b"after");
    damage(&mut disk, torn);
    assert_eq!(bodies(&mut disk), [&b"kept"[..], b"after"]);
}

#[test]
fn a_commit_that_is_replayed_after_its_sync_has_failed_survives_a_power_cut() {
    let mut replayed = 0;
    for seed in 0..20 {
        let mut disk = SimDisk::new(seed);
        let (mut journal, _) = open(&mut disk).unwrap();
        append(&mut journal, &[7; 3000]);
        disk.fail(journal.poll_disk().unwrap().1, Failure::Sync).unwrap_err();
        let found = bodies(&mut disk);
        disk.cut_power([]);
        assert_eq!(bodies(&mut disk), found, "seed {seed}");
        replayed += found.len();
    }
    assert!(replayed > 0);
}

#[test]
fn a_break_before_the_last_commit_is_damage() {
    let (mut journal, mut disk) = fresh();
    let broken = commit(&mut journal, &mut disk, b"acknowledged");
    journal.vouch();
    run(&mut journal, &mut disk);
    damage(&mut disk, broken);
    let error = open(&mut disk).unwrap_err().to_string();
    assert!(error.starts_with("j/0000000001.seg is damaged at byte 4140"), "{error}");
}

#[test]
fn a_broken_header_before_the_last_commit_is_damage() {
    for block in [0, 1] {
        let (mut journal, mut disk) = fresh();
        commit(&mut journal, &mut disk, b"one");
        commit(&mut journal, &mut disk, b"two");
        disk.flip_bit("j/0000000001.seg", block * BLOCK_BYTES + 20);
        assert!(matches!(open(&mut disk), Err(Error::Damaged { .. })));
    }
}

#[test]
fn a_missing_segment_is_damage() {
    let (mut journal, mut disk) = fresh();
    (0..20).for_each(|_| _ = commit(&mut journal, &mut disk, b"record"));
    disk.run(Operation::Remove("j/0000000001.seg".into())).unwrap();
    assert!(open(&mut disk).unwrap_err().to_string().contains("the file is missing"));
}

#[test]
fn a_header_that_no_journal_could_have_written_is_damage_whatever_its_checksum() {
    let edits: [fn(&mut Header); 6] = [
        |it| it.previous_end = it.start,
        |it| it.previous_end.segment = it.start.segment.next(),
        |it| it.previous_end.offset = u32::MAX - 4095,
        |it| it.previous_end.offset -= BLOCK_BYTES as u32,
        |it| it.floor = it.start.segment.next(),
        |it| it.records_len = u32::MAX,
    ];
    for (row, edit) in edits.into_iter().enumerate() {
        let (mut journal, mut disk) = fresh();
        let end = commit(&mut journal, &mut disk, &[1; 5000]).end();
        open(&mut disk).unwrap();

        let end = Position { offset: round_up(end.offset as usize) as u32, ..end };
        let mut header = Header::new(42, end.segment.next().start(), end, SegmentId::FIRST);
        let (file, mut data) = (header.start.segment.file("j"), vec![0; HEADER_BYTES]);
        edit(&mut header);
        header.encode(&mut data);
        let (data, padded_len) = (data.into(), BLOCK_BYTES);
        disk.run(Operation::Write { file, offset: 0, data, padded_len, sync: true }).unwrap();
        assert!(matches!(open(&mut disk), Err(Error::Damaged { .. })), "row {row}");
    }
}

#[test]
fn a_stray_file_that_would_use_up_the_numbers_is_reported() {
    let (_, mut disk) = fresh();
    disk.run(Operation::Create("j/4294967295.seg".into())).unwrap();
    assert!(open(&mut disk).unwrap_err().to_string().starts_with("j/4294967295.seg is damaged"));
}

#[test]
fn a_later_format_is_refused_untouched() {
    let (_, mut disk) = fresh();
    let mut header =
        Header::new(42, SegmentId::FIRST.start(), Position::default(), SegmentId::FIRST);
    header.version += 1;
    let mut data = vec![0; HEADER_BYTES];
    header.encode(&mut data);
    let (file, data) = (SegmentId::FIRST.file("j"), data.into());
    disk.run(Operation::Write { file, offset: 0, data, padded_len: BLOCK_BYTES, sync: true })
        .unwrap();
    let before = disk.list("j").unwrap();
    assert!(matches!(open(&mut disk), Err(Error::UnknownFormat { version: 2, .. })));
    assert_eq!(disk.list("j").unwrap(), before);
}

#[test]
fn a_header_of_another_version_within_a_segment_starts_no_commit() {
    let (mut journal, mut disk) = fresh();
    let end = commit(&mut journal, &mut disk, b"kept").end();
    let end = Position { offset: round_up(end.offset as usize) as u32, ..end };
    let mut header = Header::new(42, end, end, SegmentId::FIRST);
    (header.version, header.records_len) = (header.version + 1, u32::MAX);
    let mut data = vec![0; HEADER_BYTES];
    header.encode(&mut data);
    let (file, offset, data) = (end.segment.file("j"), end.offset.into(), data.into());
    disk.run(Operation::Write { file, offset, data, padded_len: BLOCK_BYTES, sync: true }).unwrap();
    assert_eq!(bodies(&mut disk), [b"kept"]);
}

#[test]
fn a_backlog_is_read_from_disk_and_checked() {
    let (mut journal, mut disk) = fresh();
    let body = |n: usize| vec![n as u8; 1 + n * 37 % 9000];
    let locations: Vec<_> = (0..200).map(|n| commit(&mut journal, &mut disk, &body(n))).collect();
    assert_eq!(journal.read(locations[0]).unwrap(), None);
    for (n, &location) in locations.iter().enumerate() {
        assert_eq!(read(&mut journal, &mut disk, location).unwrap(), body(n));
    }
    damage(&mut disk, locations[3]);
    assert!(matches!(read(&mut journal, &mut disk, locations[3]), Err(Error::Damaged { .. })));
}

#[test]
fn a_scan_finds_every_record_of_a_segment() {
    let (mut journal, mut disk) = fresh();
    let mut expected = Vec::new();
    for n in 0..40 {
        expected.push(append(&mut journal, &vec![n; 1500]));
        if n % 3 == 0 {
            run(&mut journal, &mut disk);
        }
    }
    let segment = journal.oldest_held().unwrap();
    expected.retain(|location| location.segment() == segment);
    let (mut scan, mut found) = (Scan::new(segment), Vec::new());
    loop {
        match journal.scan(&mut scan).unwrap() {
            Scanned::Record(location) => found.push(location),
            Scanned::Pending => {
                let (ticket, operation) = journal.poll_disk().unwrap();
                journal.on_disk(ticket, disk.run(operation).unwrap());
            }
            Scanned::End => break,
        }
    }
    assert_eq!(found, expected);
}

#[test]
fn released_segments_are_recycled_and_their_records_never_return() {
    let (mut journal, mut disk) = fresh();
    for n in 0..1000_u32 {
        let location = commit(&mut journal, &mut disk, &n.to_be_bytes());
        journal.release(location);
        journal.reclaim();
    }
    assert!(disk.used_bytes() <= 5 * SEGMENT_BYTES as usize);
    let numbers: Vec<_> = bodies(&mut disk)
        .iter()
        .map(|body| u32::from_be_bytes(body[..].try_into().unwrap()))
        .collect();
    assert!(numbers.len() < 20);
    assert_eq!(numbers, (1000 - numbers.len() as u32..1000).collect::<Vec<_>>());
}

#[test]
fn a_spilling_journal_touches_the_disk_only_when_its_memory_is_full() {
    let (mut journal, mut disk) =
        (Journal::spill(config(), 4 * SEGMENT_BYTES as usize), SimDisk::new(1));
    for _ in 0..1000 {
        let location = commit(&mut journal, &mut disk, &[1; 1000]);
        journal.release(location);
        journal.reclaim();
    }
    assert_eq!(disk.used_bytes(), 0);

    let kept: Vec<_> =
        (0..1000).map(|n| commit(&mut journal, &mut disk, &[n as u8; 1000])).collect();
    assert!(disk.used_bytes() > 800_000);
    for (n, location) in kept.into_iter().enumerate() {
        assert_eq!(read(&mut journal, &mut disk, location).unwrap(), [n as u8; 1000]);
        journal.release(location);
    }
    journal.reclaim();
    journal.rest();
    run(&mut journal, &mut disk);
    assert_eq!(disk.used_bytes(), 0);
}

/// Numbered records are appended and released in order, and the journal is cut down at random.
#[test]
fn every_synced_record_survives_any_crash() {
    for seed in 0..300 {
        let (mut rng, mut disk) = (fastrand::Rng::with_seed(seed), SimDisk::new(seed));
        let (mut released, mut synced) = (0, 0);
        for _ in 0..8 {
            let (mut journal, records) =
                open(&mut disk).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let mut held: VecDeque<_> = (records.iter())
                .map(|(location, body)| {
                    (u64::from_be_bytes(*body.first_chunk().unwrap()), *location)
                })
                .filter(|&(number, _)| number >= released)
                .collect();
            let mut next = released + held.len() as u64;
            assert!(held.iter().map(|&(number, _)| number).eq(released..next), "seed {seed}");
            assert!(next >= synced, "seed {seed}: a synced record is lost");
            synced = next;
            held.iter().for_each(|&(_, location)| journal.hold(location));

            let mut in_flight = Vec::new();
            for _ in 0..rng.usize(..300) {
                match rng.u8(..4) {
                    0 => {
                        let body = [&next.to_be_bytes()[..], &vec![7; rng.usize(..6000)]].concat();
                        held.push_back((next, append(&mut journal, &body)));
                        next += 1;
                    }
                    1 if released < synced => {
                        journal.release(held.pop_front().unwrap().1);
                        released += 1;
                        journal.reclaim();
                    }
                    2 if !in_flight.is_empty() => {
                        let (ticket, operation) =
                            in_flight.swap_remove(rng.usize(..in_flight.len()));
                        journal.on_disk(ticket, disk.run(operation).unwrap());
                        let durable =
                            held.iter().rfind(|(_, location)| location.end() <= journal.synced());
                        synced = durable.map_or(synced, |&(number, _)| number + 1);
                    }
                    _ => in_flight.extend(journal.poll_disk()),
                }
            }
            let in_flight = in_flight.into_iter().map(|(_, operation)| operation);
            if rng.bool() { disk.cut_power(in_flight) } else { disk.kill(in_flight) }
        }
    }
}

#[test]
fn a_snapshot_keeps_its_files_and_holds_back_the_news_of_later_syncs() {
    let (mut journal, mut disk) = fresh();
    let old = commit(&mut journal, &mut disk, &[1; SEGMENT_BYTES as usize]);
    let (segment, extent) = journal.freeze().segments.remove(0);
    let new = commit(&mut journal, &mut disk, b"new");
    assert!(journal.is_settled() && journal.synced() < new.end());
    journal.thaw();
    assert!(journal.synced() >= new.end());

    let mut is_there_after_reclaiming = |journal: &mut Journal| {
        journal.reclaim();
        run(journal, &mut disk);
        journal.rest();
        run(journal, &mut disk);
        disk.files().iter().any(|(file, _)| *file == extent.file)
    };
    journal.release(old);
    assert!(is_there_after_reclaiming(&mut journal));
    journal.let_go(segment);
    assert!(!is_there_after_reclaiming(&mut journal));
}

#[test]
fn a_frugal_journal_writes_a_small_commit_only_when_hurried() {
    let (mut journal, mut disk) = fresh();
    journal.set_frugal(true);
    let small = commit(&mut journal, &mut disk, b"small");
    assert!(journal.synced() < small.end());
    journal.hurry();
    run(&mut journal, &mut disk);
    assert!(journal.synced() >= small.end());
}
