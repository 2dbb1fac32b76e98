//! Chunk files on a simulated disk.

use super::*;
use crate::sim::SimDisk;

struct Fixture {
    disk: SimDisk,
    files: ChunkFiles,
}

impl Fixture {
    fn new() -> Self {
        Self { disk: SimDisk::new(1), files: ChunkFiles::new("p".into()) }
    }

    /// Two of these fill a file.
    fn write(&mut self, purpose: Purpose, offset: u64) -> Chunk {
        let span = Span {
            first_offset: offset,
            end_offset: offset + 1,
            max_timestamp_ms: 7,
            stored_at_ms: 8,
        };
        let contents = [offset as u8; 5000];
        let mut operation = self.files.write(purpose, span, contents.chunks(1000), 10_000);
        loop {
            self.disk.run(operation).unwrap();
            match self.files.advance(purpose) {
                ChunkProgress::Continue(next) => operation = next,
                ChunkProgress::Written(chunk, _) | ChunkProgress::Wiped(chunk) => return chunk,
            }
        }
    }

    fn append(&mut self, count: u64) -> Vec<Chunk> {
        (0..count).map(|offset| self.write(Purpose::Append, offset)).collect()
    }

    fn read(&mut self, chunk: &Chunk) -> Result<Bytes, Error> {
        self.files.contents(chunk, self.disk.run(self.files.read(chunk)).unwrap())
    }

    fn reopen(&mut self, chunks: &[Chunk]) -> Result<(), Error> {
        self.files = ChunkFiles::new("p".into());
        self.files.restore(chunks.iter(), &mut self.disk)
    }
}

#[test]
fn chunks_come_back_through_entries_that_were_stored() {
    let (mut fixture, mut stored) = (Fixture::new(), Vec::new());
    let written = fixture.append(5);
    written.iter().for_each(|chunk| chunk.encode(&mut stored));
    fixture.disk.cut_power([]);

    let chunks: Vec<_> = stored.as_chunks().0.iter().map(Chunk::decode).collect();
    assert_eq!(chunks, written);
    fixture.reopen(&chunks).unwrap();
    assert_eq!(fixture.write(Purpose::Append, 5).place, chunks[4].end());
    assert_eq!(fixture.disk.list("p").unwrap().len(), 3);
    for (n, chunk) in chunks.iter().enumerate() {
        assert_eq!(fixture.read(chunk).unwrap(), [n as u8; 5000][..]);
    }
}

#[test]
fn a_file_is_free_with_its_last_chunk_and_takes_no_more_after_its_first() {
    let mut fixture = Fixture::new();
    let chunks = fixture.append(3);
    let freed: Vec<_> = chunks.iter().map(|chunk| fixture.files.release(chunk)).collect();
    assert_eq!(freed, [None, Some(FileNumber(0)), Some(FileNumber(1))]);
    assert_eq!(fixture.write(Purpose::Append, 3).place.file, FileNumber(2));
}

#[test]
fn a_wiped_chunk_is_not_found_as_a_stray() {
    let mut fixture = Fixture::new();
    let chunks = fixture.append(2);
    fixture.disk.run(fixture.files.wipe(Purpose::Append, chunks[1])).unwrap();
    assert!(matches!(fixture.files.advance(Purpose::Append), ChunkProgress::Wiped(_)));
    fixture.disk.cut_power([]);

    let (survey, mut found) = (ChunkSurvey::take(&mut fixture.disk, "p".into()).unwrap(), vec![]);
    let visit = |stray: Stray| found.push(stray.chunk.place);
    survey.strays(&mut fixture.disk, [].into_iter(), |_| Some(1000), visit).unwrap();
    assert_eq!(found, [chunks[0].place]);
}

#[test]
fn rewritten_chunks_share_no_file_with_appended_ones() {
    let mut fixture = Fixture::new();
    let purposes = [Purpose::Append, Purpose::Rewrite, Purpose::Append, Purpose::Rewrite];
    assert_eq!(purposes.map(|purpose| fixture.write(purpose, 0).place.file.0), [0, 1, 0, 1]);
}

#[test]
fn reopening_removes_the_files_that_nothing_counts_in_and_does_not_use_their_numbers() {
    let mut fixture = Fixture::new();
    let chunks = fixture.append(5);
    fixture.reopen(&chunks[3..4]).unwrap();
    assert_eq!(fixture.disk.list("p").unwrap(), [("0000000001.log".into(), 16_384)]);
    assert_eq!(fixture.write(Purpose::Append, 4).place.file, FileNumber(3));
}

#[test]
fn a_stray_file_with_the_highest_number_is_not_followed() {
    let mut fixture = Fixture::new();
    let chunks = fixture.append(2);
    fixture.disk.run(Operation::Create("p/4294967295.log".into())).unwrap();
    fixture.reopen(&chunks).unwrap();
    assert_eq!(fixture.write(Purpose::Append, 2).place.file, FileNumber(1));
}

#[test]
fn damage_is_reported_with_its_file_and_place() {
    let mut fixture = Fixture::new();
    let chunks = fixture.append(2);
    fixture.disk.flip_bit("p/0000000000.log", 8192 + HEADER_BYTES);
    let error = fixture.read(&chunks[1]).unwrap_err().to_string();
    assert!(error.starts_with("p/0000000000.log is damaged at byte 8192"), "{error}");

    fixture.disk.run(Operation::Remove("p".into())).unwrap();
    assert!(fixture.reopen(&chunks).unwrap_err().to_string().contains("missing"));
}
