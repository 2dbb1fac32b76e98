//! A lane whose records are not what the broker wrote, under checksums that are right.
//!
//! The broker must either report damage or go on to serve. Each input takes the history that some
//! script has left behind, and edits its records.

use std::sync::LazyLock;

use trifurca_engine::Now;
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Error, Journal, JournalConfig, Operation};

use crate::choices::{self, Choices};
use crate::memory;
use crate::rig::{Hearing, START, Stage, furnished_disk};
use crate::target::Property;

const LANE: &str = "lanes/0";

const MEMORY_BYTES: usize = 256 * 1024 * 1024;

/// Most of a record's fields lie within this, and the rest is mostly payload.
const HEAD_BYTES: usize = 96;

pub const EDITED: Property = Property { check, seeds: || choices::scripts(60, 2, 16), words: &[] };

struct History {
    /// With no lane.
    disk: SimDisk,
    records: Vec<Vec<u8>>,
    now: Now,
}

static HISTORIES: LazyLock<Vec<History>> = LazyLock::new(|| {
    let scripts = choices::scripts(16, 200, 24);
    scripts.iter().map(|script| record(script).expect("the disk is sound")).collect()
});

/// What is played after the recovery, so that clients get at what it has found.
static SEQUELS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| choices::scripts(64, 40, 25));

fn lane() -> JournalConfig {
    JournalConfig { directory: LANE.into(), segment_bytes: 1 << 20, cache_bytes: 0 }
}

fn record(script: &[u8]) -> Result<History, Error> {
    let stage = Stage::open(furnished_disk(), 1, START, Hearing::Strict)?;
    let ((mut disk, now), mut records) = (stage.play(script, 1)?.cut_power(), Vec::new());
    Journal::open(&mut disk, lane(), 0, |_, record| {
        records.push(record.to_vec());
        Ok(())
    })?;
    // A power cut may undo a removal, and after one that has not, no other can.
    while !disk.list(LANE)?.is_empty() {
        disk.run(Operation::Remove(LANE.into()))?;
        disk.cut_power([]);
    }
    Ok(History { disk, records, now })
}

fn check(input: &[u8]) {
    let mut choices = Choices::new(input);
    let history = &HISTORIES[choices.below(HISTORIES.len())];
    let (sequel, mut records) = (&SEQUELS[choices.below(SEQUELS.len())], history.records.clone());
    choices::steps(choices.rest()).take(8).for_each(|mut step| edit(&mut records, &mut step));
    match memory::within(MEMORY_BYTES, || serve(history, &records, sequel)) {
        Ok(()) => {}
        Err(Error::Damaged { .. }) if records != history.records => {}
        Err(error) => panic!("{error}"),
    }
}

fn edit(records: &mut Vec<Vec<u8>>, step: &mut Choices<'_>) {
    // By kind first, or the rare kinds would seldom be picked.
    let kind = step.below(16) as u8;
    let of_kind =
        Vec::from_iter((0..records.len()).filter(|&at| records[at].first() == Some(&kind)));
    let Some(&at) = of_kind.get(step.below(of_kind.len())) else {
        return records.push([&[kind, 0, 0, 0, 0], step.rest()].concat());
    };
    let (how, other) = (step.below(12), step.below(records.len()));
    match how {
        0 => _ = records.remove(at),
        1 => records.swap(at, other),
        2 => records.insert(other, records[at].clone()),
        3 => records.truncate(at + 1),
        // Most kinds have the id of their subject there.
        4 if records[at].len().min(records[other].len()) >= 13 => {
            let id = records[other][5..13].to_vec();
            records[at][5..13].copy_from_slice(&id);
        }
        5 => replace_number(&mut records[at], step),
        6 => step.garble(&mut records[at]),
        _ => {
            let record = &mut records[at];
            let tail = record.split_off(record.len().min(HEAD_BYTES));
            step.garble(record);
            record.extend(tail);
        }
    }
}

/// Replaces a run of digits, which keeps a record of JSON well-formed.
fn replace_number(record: &mut Vec<u8>, step: &mut Choices<'_>) {
    let mut runs = Vec::from_iter(record.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    let numbers = Vec::from_iter((0..runs.len()).filter(|&at| runs[at][0].is_ascii_digit()));
    let number = step.number().to_string();
    if let Some(&at) = numbers.get(step.below(numbers.len())) {
        runs[at] = number.as_bytes();
        *record = runs.concat();
    }
}

fn serve(history: &History, records: &[Vec<u8>], sequel: &[u8]) -> Result<(), Error> {
    let mut disk = history.disk.clone();
    let mut journal = Journal::open(&mut disk, lane(), 0, |_, _| Ok(()))?;
    for record in records {
        journal.append(|out| out.extend_from_slice(record));
    }
    while let Some((ticket, operation)) = journal.poll_disk() {
        journal.on_disk(ticket, disk.run(operation)?);
    }
    Stage::open(disk, 1, history.now, Hearing::Deaf)?.play(sequel, 1)?.close().map(drop)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_histories_have_records_of_every_kind() {
        let records = super::HISTORIES.iter().flat_map(|history| &history.records);
        let kinds: BTreeSet<_> = records.map(|record| record[0]).collect();
        assert!((1..=15).all(|kind| kinds.contains(&kind)), "{kinds:?}");
    }

    #[test]
    fn a_record_of_a_namespace_that_never_was_is_damage() {
        let unretained = b"\x0e\xff\xff\xff\xffa/b".to_vec();
        let error = super::serve(&super::HISTORIES[0], &[unretained], &[]).unwrap_err();
        assert!(error.to_string().contains("has never had"), "{error}");
    }
}
