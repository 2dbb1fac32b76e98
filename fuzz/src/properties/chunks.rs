//! A partition's files after damage: a chunk is read as it was written, or reported.

use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Chunk, ChunkFiles, ChunkProgress, Error, Purpose, Span};

use super::journal::{pick_file, replace_file};
use crate::choices::{self, Choices};
use crate::target::Property;

const DIRECTORY: &str = "p";

/// Each step of an input damages a file.
pub const DAMAGED: Property = Property { check, seeds: || choices::scripts(10, 2, 12), words: &[] };

fn contents(offset: u64) -> Vec<u8> {
    vec![offset as u8; [1, 4076, 4077, 100][offset as usize % 4]]
}

fn write(disk: &mut SimDisk, files: &mut ChunkFiles, offset: u64) -> Chunk {
    let (first_offset, end_offset) = (offset, offset + 1);
    let span = Span { first_offset, end_offset, max_timestamp_ms: 0, stored_at_ms: 0 };
    let mut operation = files.write(Purpose::Append, span, contents(offset).chunks(1000), 10_000);
    loop {
        disk.run(operation).expect("the disk is sound");
        match files.advance(Purpose::Append) {
            ChunkProgress::Continue(next) => operation = next,
            ChunkProgress::Written(chunk, _) | ChunkProgress::Wiped(chunk) => return chunk,
        }
    }
}

fn damage(disk: &mut SimDisk, step: &mut Choices<'_>) {
    let (mut name, mut bytes) = pick_file(disk, DIRECTORY, step);
    let mut tail = bytes.split_off(step.below(bytes.len() / 4096) * 4096);
    match step.below(4) {
        0 => name = format!("{DIRECTORY}/{:010}.log", step.number()),
        1 => step.garble(&mut tail),
        _ => {
            let rest = tail.split_off(tail.len().min(24));
            step.garble(&mut tail);
            tail.extend(rest);
        }
    }
    replace_file(disk, &name, [bytes, tail].concat());
}

fn check(input: &[u8]) {
    let (mut disk, mut files) = (SimDisk::new(1), ChunkFiles::new(DIRECTORY.into()));
    let chunks = Vec::from_iter((0..6).map(|offset| write(&mut disk, &mut files, offset)));
    choices::steps(input).take(4).for_each(|mut step| damage(&mut disk, &mut step));

    let mut files = ChunkFiles::new(DIRECTORY.into());
    let check_report = |error| assert!(matches!(error, Error::Damaged { .. }), "{error}");
    if let Err(error) = files.restore(chunks.iter(), &mut disk) {
        return check_report(error);
    }
    let added = [6, 7, 8, 9].map(|offset| write(&mut disk, &mut files, offset));
    for chunk in chunks.iter().chain(&added) {
        match files.contents(chunk, disk.run(files.read(chunk)).expect("its file is there")) {
            Ok(read) => assert_eq!(read, contents(chunk.span.first_offset)),
            Err(error) => check_report(error),
        }
    }
}
