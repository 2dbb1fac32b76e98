//! A partition's own files: checksummed chunks, one after another, under a sparse index.
//!
//! The files say nothing about where they end. A chunk counts once its owner has put its
//! [`Chunk`] in a journal, and whatever lies beyond the last such chunk is written over.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};

use crate::disk::round_up;
use crate::{BlockingDisk, Error, FORMAT_VERSION, FileName, Operation, Output, crc32c};

const MAGIC: [u8; 4] = *b"TRFC";

/// Magic, version, checksum, and the first offset, which is the first thing checksummed.
const HEADER_BYTES: usize = 20;
const CHECKED_FROM: usize = 12;

/// What a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkSpan {
    /// The offset of its first record.
    pub first_offset: u64,
    /// The offset after its last record.
    pub end_offset: u64,
    /// The latest timestamp in it.
    pub max_timestamp_ms: i64,
}

/// A chunk's entry in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// What it holds.
    pub span: ChunkSpan,
    file: u32,
    at: u32,
    /// Without its header.
    len: u32,
}

impl Chunk {
    /// The size of what [`encode`](Self::encode) writes.
    pub const ENCODED_BYTES: usize = 36;

    /// The size of its contents.
    pub fn size(&self) -> usize {
        self.len as usize
    }

    /// Appends the entry to a journal record.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64(self.span.first_offset);
        out.put_u64(self.span.end_offset);
        out.put_i64(self.span.max_timestamp_ms);
        [self.file, self.at, self.len].into_iter().for_each(|field| out.put_u32(field));
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(bytes: &[u8; Self::ENCODED_BYTES]) -> Self {
        let mut fields = &bytes[..];
        let span = ChunkSpan {
            first_offset: fields.get_u64(),
            end_offset: fields.get_u64(),
            max_timestamp_ms: fields.get_i64(),
        };
        Self { span, file: fields.get_u32(), at: fields.get_u32(), len: fields.get_u32() }
    }

    fn padded_len(&self) -> usize {
        round_up(HEADER_BYTES + self.size())
    }

    fn end(&self) -> u32 {
        self.at + self.padded_len() as u32
    }
}

/// Where the writing of a chunk stands.
#[derive(Debug)]
pub enum ChunkProgress {
    /// This must be run next.
    Continue(Operation),
    /// The chunk is synced and in the index. Here it is, with its contents.
    Written(Chunk, Bytes),
}

#[derive(Debug)]
enum Writer {
    Idle,
    Creating(Chunk, Bytes),
    Writing(Chunk, Bytes),
}

/// The chunks of one partition.
#[derive(Debug)]
pub struct ChunkLog {
    directory: FileName,
    file_bytes: u32,
    /// The first `trimmed` no longer count. They are dropped in bulk.
    index: Vec<Chunk>,
    trimmed: usize,
    /// The oldest file that may still be on disk.
    first_file: u32,
    writer: Writer,
}

impl ChunkLog {
    /// An empty log in `directory`, which starts a new file at `file_bytes`.
    pub fn new(directory: FileName, file_bytes: u32) -> Self {
        Self {
            directory,
            file_bytes,
            index: Vec::new(),
            trimmed: 0,
            first_file: 0,
            writer: Writer::Idle,
        }
    }

    /// Changes the size at which it starts a new file.
    pub fn set_file_bytes(&mut self, file_bytes: u32) {
        self.file_bytes = file_bytes;
    }

    /// Adds the next chunk that an earlier run has written.
    pub fn restore(&mut self, chunk: Chunk) {
        self.index.push(chunk);
    }

    /// Checks that the files are long enough for the index, and removes those that an earlier run
    /// has trimmed. Contents are checked as they are read.
    pub fn check_files(&mut self, disk: &mut dyn BlockingDisk) -> Result<(), Error> {
        let Some(first) = self.index.first() else { return Ok(()) };
        self.first_file = first.file;
        let lengths: BTreeMap<_, _> = disk.list(&self.directory)?.into_iter().collect();
        for last in self.index.chunk_by(|a, b| a.file == b.file).filter_map(<[_]>::last) {
            let len = lengths.get(&file_name(last.file)).copied().unwrap_or(0);
            if len < last.end().into() {
                return Err(Error::damaged(
                    self.file(last.file),
                    len,
                    "the file is missing or cut short",
                ));
            }
        }
        for (name, _) in lengths.range(..file_name(self.first_file)) {
            disk.run(Operation::Remove(format!("{}/{name}", self.directory).into()))?;
        }
        Ok(())
    }

    /// Every chunk, by offset.
    pub fn index(&self) -> &[Chunk] {
        &self.index[self.trimmed..]
    }

    /// Drops the oldest chunk from the index, unless it is the only one: that tells where the next
    /// goes. Its file stays until [`remove_below`](Self::remove_below).
    pub fn trim(&mut self) -> Option<Chunk> {
        let &[oldest, _, ..] = self.index() else { return None };
        self.trimmed += 1;
        if self.trimmed > self.index.len() / 2 {
            self.index.drain(..std::mem::take(&mut self.trimmed));
        }
        Some(oldest)
    }

    /// Removes the files before that of `first`, once the owner has durably recorded that the log
    /// starts there, and reads nothing older.
    pub fn remove_below(&mut self, first: &Chunk) -> Vec<Operation> {
        let files = self.first_file..first.file;
        self.first_file = self.first_file.max(first.file);
        files.map(|file| Operation::Remove(self.file(file))).collect()
    }

    /// Whether a chunk is being written.
    pub fn is_writing(&self) -> bool {
        !matches!(self.writer, Writer::Idle)
    }

    /// Starts to write `parts` as the next chunk. The output goes to [`advance`](Self::advance).
    pub fn write<'a>(
        &mut self,
        span: ChunkSpan,
        parts: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Operation {
        assert!(!self.is_writing(), "chunks are written one at a time");
        let len: usize = parts.clone().map(<[u8]>::len).sum();
        let mut bytes = Vec::with_capacity(HEADER_BYTES + len);
        bytes.put_slice(&MAGIC);
        bytes.put_u32(FORMAT_VERSION);
        bytes.put_u32(0);
        bytes.put_u64(span.first_offset);
        parts.for_each(|part| bytes.put_slice(part));
        let crc = crc32c(&bytes[CHECKED_FROM..]);
        bytes[CHECKED_FROM - 4..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());

        let (file, at) = match self.index.last() {
            Some(last) if last.end() < self.file_bytes => (last.file, last.end()),
            Some(last) => (last.file + 1, 0),
            None => (0, 0),
        };
        let chunk = Chunk { span, file, at, len: len as u32 };
        if at > 0 {
            return self.write_contents(chunk, bytes.into());
        }
        self.writer = Writer::Creating(chunk, bytes.into());
        Operation::Create(self.file(chunk.file))
    }

    /// Goes on after the last operation of a [`write`](Self::write) has finished.
    pub fn advance(&mut self) -> ChunkProgress {
        match std::mem::replace(&mut self.writer, Writer::Idle) {
            Writer::Idle => unreachable!("no chunk is being written"),
            Writer::Creating(chunk, bytes) => {
                ChunkProgress::Continue(self.write_contents(chunk, bytes))
            }
            Writer::Writing(chunk, bytes) => {
                self.index.push(chunk);
                ChunkProgress::Written(chunk, bytes.slice(HEADER_BYTES..))
            }
        }
    }

    /// Reads `chunk`. The output goes to [`contents`](Self::contents).
    pub fn read(&self, chunk: &Chunk) -> Operation {
        Operation::Read {
            file: self.file(chunk.file),
            offset: chunk.at.into(),
            len: chunk.padded_len(),
        }
    }

    /// Checks what a [`read`](Self::read) of `chunk` yielded.
    pub fn contents(&self, chunk: &Chunk, output: Output) -> Result<Bytes, Error> {
        let bytes = Bytes::from(output.into_data());
        let end = HEADER_BYTES + chunk.size();
        let intact =
            bytes.get(..end).and_then(|all| all.strip_prefix(&MAGIC)).is_some_and(|mut fields| {
                fields.get_u32() == FORMAT_VERSION
                    && fields.get_u32() == crc32c(fields)
                    && fields.get_u64() == chunk.span.first_offset
            });
        if !intact {
            return Err(Error::damaged(
                self.file(chunk.file),
                chunk.at,
                "a chunk fails its checksum",
            ));
        }
        Ok(bytes.slice(HEADER_BYTES..end))
    }

    fn write_contents(&mut self, chunk: Chunk, data: Bytes) -> Operation {
        self.writer = Writer::Writing(chunk, data.clone());
        let (file, offset) = (self.file(chunk.file), chunk.at.into());
        Operation::Write { file, offset, data, padded_len: chunk.padded_len(), sync: true }
    }

    fn file(&self, number: u32) -> FileName {
        format!("{}/{}", self.directory, file_name(number)).into()
    }
}

fn file_name(number: u32) -> String {
    format!("{number:010}.log")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::SimDisk;

    fn write(log: &mut ChunkLog, disk: &mut SimDisk, offset: u64, contents: &[u8]) -> Chunk {
        let span = ChunkSpan { first_offset: offset, end_offset: offset + 1, max_timestamp_ms: 7 };
        let mut operation = log.write(span, contents.chunks(1000));
        loop {
            disk.run(operation).unwrap();
            match log.advance() {
                ChunkProgress::Continue(next) => operation = next,
                ChunkProgress::Written(chunk, _) => return chunk,
            }
        }
    }

    fn read(log: &ChunkLog, disk: &mut SimDisk, chunk: &Chunk) -> Result<Bytes, Error> {
        log.contents(chunk, disk.run(log.read(chunk)).unwrap())
    }

    #[test]
    fn chunks_come_back_through_an_index_that_was_stored() {
        let (mut disk, mut log) = (SimDisk::new(1), ChunkLog::new("p".into(), 10_000));
        let mut stored = Vec::new();
        (0..5).for_each(|n| write(&mut log, &mut disk, n, &[n as u8; 5000]).encode(&mut stored));
        disk.cut_power([]);

        let mut log = ChunkLog::new("p".into(), 10_000);
        stored.as_chunks().0.iter().for_each(|entry| log.restore(Chunk::decode(entry)));
        log.check_files(&mut disk).unwrap();
        assert_eq!(disk.list("p").unwrap().len(), 3);
        for (n, chunk) in log.index().iter().enumerate() {
            assert_eq!(read(&log, &mut disk, chunk).unwrap(), [n as u8; 5000][..]);
        }
    }

    #[test]
    fn a_file_goes_once_all_its_chunks_are_trimmed() {
        let (mut disk, mut log) = (SimDisk::new(1), ChunkLog::new("p".into(), 10_000));
        let chunks: Vec<_> = (0..5).map(|n| write(&mut log, &mut disk, n, &[0; 5000])).collect();
        assert!(std::iter::from_fn(|| log.trim()).eq(chunks[..4].iter().copied()));
        assert_eq!(log.index(), [chunks[4]]);
        assert_eq!(log.remove_below(&chunks[3]), [Operation::Remove("p/0000000000.log".into())]);

        let mut reopened = ChunkLog::new("p".into(), 10_000);
        reopened.restore(chunks[4]);
        reopened.check_files(&mut disk).unwrap();
        assert_eq!(disk.list("p").unwrap(), [("0000000002.log".into(), 8192)]);
    }

    #[test]
    fn damage_is_reported_with_its_file_and_place() {
        let (mut disk, mut log) = (SimDisk::new(1), ChunkLog::new("p".into(), 1 << 20));
        write(&mut log, &mut disk, 0, b"first");
        let second = write(&mut log, &mut disk, 1, b"second");
        disk.flip_bit("p/0000000000.log", 4096 + HEADER_BYTES);
        let error = read(&log, &mut disk, &second).unwrap_err().to_string();
        assert!(error.starts_with("p/0000000000.log is damaged at byte 4096"), "{error}");

        disk.run(Operation::Remove("p".into())).unwrap();
        assert!(log.check_files(&mut disk).unwrap_err().to_string().contains("missing"));
    }
}
