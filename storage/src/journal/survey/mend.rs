//! Making a surveyed journal whole again.
//!
//! Only the damaged segments are written anew. Each gets its intact records and then empty commits
//! up to its old end, which the next segment names. So a repair needs room for what is damaged,
//! and not for the whole journal.

use super::sift::{Piece, sift};
use super::{Link, Survey};
use crate::journal::format::{self, FRAME_BYTES, HEADER_BYTES, Header, Position, SegmentId};
use crate::journal::witness::Witness;
use crate::{BLOCK_BYTES, BlockingDisk, Draft, Error, Operation};

/// A commit of added records ends once it has this size.
const COMMIT_BYTES: usize = 1024 * 1024;

/// A segment that is being made in memory.
struct Builder {
    bytes: Vec<u8>,
    /// That of the commit which is open.
    header: Header,
}

impl Builder {
    fn new(header: Header) -> Self {
        Self { bytes: vec![0; HEADER_BYTES], header }
    }

    fn push(&mut self, body: &[u8]) {
        let (at, Header { salt, start, .. }) = (self.bytes.len(), self.header);
        self.bytes.extend_from_slice(&[0; FRAME_BYTES]);
        self.bytes.extend_from_slice(body);
        format::frame_record(&mut self.bytes[at..], salt, start.segment.start().plus(at));
        self.header.records_len += (FRAME_BYTES + body.len()) as u32;
    }

    fn seal(&mut self) {
        let end = self.header.end();
        self.header.encode(&mut self.bytes[self.header.start.offset as usize..]);
        self.bytes.resize(end.offset as usize + HEADER_BYTES, 0);
        self.header = Header::new(self.header.salt, end, end, self.header.floor);
    }

    /// Ends the open commit, and adds empty ones while the segment is shorter than `len`.
    fn finish(mut self, len: u32) -> Vec<u8> {
        self.seal();
        while self.header.start.offset < len {
            self.seal();
        }
        self.bytes.truncate(self.header.start.offset as usize);
        self.bytes
    }
}

impl Survey {
    /// Gives up all that the journal holds, so that [`mend`](Self::mend) starts it anew.
    pub fn clear(&mut self) {
        self.links.clear();
    }

    /// Has `draft` leave the journal with its intact records, and with `additions` after them.
    /// `entropy` salts it if nothing of its own salt is left.
    pub fn mend(
        mut self,
        disk: &mut dyn BlockingDisk,
        draft: &mut Draft,
        additions: impl IntoIterator<Item = Vec<u8>>,
        entropy: u64,
    ) -> Result<(), Error> {
        let links = std::mem::take(&mut self.links);
        let named = self.witnesses.iter().chain(links.last().map(|link| &link.end));
        let own = self.files.range(..=self.horizon).map(|(&id, _)| id);
        let newest = named.map(|end| end.segment).chain(own).max();
        let segment = newest.map_or(SegmentId::FIRST, SegmentId::next);
        let floor = links.first().map_or(segment, |link| link.end.segment);
        let has_salt = self.salt != 0 || links.iter().any(|link| !link.is_damaged);
        let salt = if has_salt { self.salt } else { entropy };

        let mut previous_end = Position::default();
        for link in &links {
            if link.is_damaged {
                let start = link.end.segment.start();
                self.rewrite(disk, draft, link, Header::new(salt, start, previous_end, floor))?;
            }
            previous_end = link.end;
        }
        if let Some(last) = links.last().filter(|link| !link.is_damaged) {
            self.make_durable(disk, last.end)?;
        }
        for &id in self.files.keys() {
            let link = links.binary_search_by_key(&id, |link| link.end.segment);
            // A file that is no link may hold what a damaged header has cut off.
            if link.map_or(!self.damage.is_empty() || links.is_empty(), |at| links[at].is_damaged) {
                draft.set_aside(self.file(id));
            }
        }

        let mut builder = Builder::new(Header::new(salt, segment.start(), previous_end, floor));
        for record in additions {
            builder.push(&record);
            if builder.header.records_len as usize >= COMMIT_BYTES {
                builder.seal();
            }
        }
        let bytes = builder.finish(0);
        let witness = Witness::file(&self.directory, segment.start().plus(bytes.len()));
        draft.append(disk, &self.file(segment), bytes.into())?;
        // Only the latest witness counts, and recovery removes the others.
        Ok(draft.append(disk, &witness, Default::default())?)
    }

    fn rewrite(
        &mut self,
        disk: &mut dyn BlockingDisk,
        draft: &mut Draft,
        link: &Link,
        header: Header,
    ) -> Result<(), Error> {
        let (old, mut builder) = (self.read(disk, link.end.segment)?, Builder::new(header));
        let mut found = 0;
        sift(&old, self.salt, header.start..link.end, &mut |piece| match piece {
            Piece::Record(location, body) if !link.rejects(location) => {
                builder.push(body);
                found += 1;
            }
            Piece::Record(..) | Piece::Hole(..) | Piece::Header(_) => {}
        });
        let file = self.file(link.end.segment);
        if found != link.records {
            return Err(Error::Unsteady { file });
        }
        Ok(draft.append(disk, &file, builder.finish(link.end.offset).into())?)
    }

    /// The commit before `end` may be readable and yet not on the disk, after a killed process or a
    /// failed sync. The segment that is about to follow says that it is.
    fn make_durable(&mut self, disk: &mut dyn BlockingDisk, end: Position) -> Result<(), Error> {
        let file = self.file(end.segment);
        let read = Operation::Read { file: file.clone(), offset: 0, len: end.offset as usize };
        let mut bytes = disk.run(read)?.into_data();
        let is_header = |&at: &usize| {
            Header::decode_at(&bytes[at..], self.salt, end.segment.start().plus(at)).is_some()
        };
        let last = (0..bytes.len()).step_by(BLOCK_BYTES).rfind(is_header);
        let at = last.ok_or_else(|| Error::Unsteady { file: file.clone() })?;
        let (data, padded_len) = (bytes.split_off(at).into(), end.offset as usize - at);
        disk.run(Operation::Write { file, offset: at as u64, data, padded_len, sync: true })?;
        Ok(())
    }
}
