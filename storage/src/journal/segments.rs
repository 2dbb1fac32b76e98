//! A journal's segments: how much of each is still wanted, and the life of its file.

use std::collections::{BTreeMap, VecDeque};

use super::format::{Location, SegmentId};
use super::{JournalTicket, Ticket};
use crate::{FileName, Operation};

/// How many retired files are kept to be written over.
const SPARES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum File {
    #[default]
    Absent,
    /// Being created or renamed; it will have this length.
    Preparing(u32),
    /// Its blocks up to this length exist, so a write there changes no metadata.
    Ready(u32),
}

#[derive(Debug)]
pub struct Segment {
    pub name: FileName,
    file: File,
    /// Where its last sealed commit ends.
    pub sealed_len: u32,
    /// Where its last written commit ends.
    pub written_len: u32,
    /// Reads and writes in flight, and snapshots, which keep the file from being retired.
    pub in_flight: u32,
    /// Counts a record once for each holder.
    held_bytes: u64,
}

impl Segment {
    /// The length of its file, once there is one to write to.
    pub fn file_len(&mut self) -> Option<&mut u32> {
        match &mut self.file {
            File::Ready(len) => Some(len),
            File::Absent | File::Preparing(_) => None,
        }
    }

    pub fn is_held(&self) -> bool {
        self.held_bytes > 0
    }

    fn is_busy(&self) -> bool {
        self.in_flight > 0 || matches!(self.file, File::Preparing(_))
    }
}

/// How the space of a journal's full segments is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// By records that are held.
    pub live_bytes: u64,
    /// By everything else, padding included.
    pub dead_bytes: u64,
}

#[derive(Debug)]
pub struct Segments {
    directory: FileName,
    table: BTreeMap<SegmentId, Segment>,
    /// Files of retired segments, with their lengths.
    spares: Vec<(FileName, u32)>,
    /// Directory operations that have not been handed out yet.
    operations: VecDeque<(JournalTicket, Operation)>,
}

impl Segments {
    pub fn new(directory: FileName) -> Self {
        Self { directory, table: BTreeMap::new(), spares: Vec::new(), operations: VecDeque::new() }
    }

    /// The segment `id`, which starts empty and without a file.
    pub fn open(&mut self, id: SegmentId) -> &mut Segment {
        self.table.entry(id).or_insert_with(|| Segment {
            name: id.file(&self.directory),
            file: File::Absent,
            sealed_len: 0,
            written_len: 0,
            in_flight: 0,
            held_bytes: 0,
        })
    }

    /// Adds a segment that recovery found.
    pub fn insert_written(&mut self, id: SegmentId, len: u32, file_len: u32) {
        let segment = self.open(id);
        (segment.file, segment.sealed_len, segment.written_len) = (File::Ready(file_len), len, len);
    }

    pub fn get(&mut self, id: SegmentId) -> &mut Segment {
        self.table.get_mut(&id).expect("a segment outlives the locations in it")
    }

    pub fn range(
        &self,
        from: SegmentId,
        to: SegmentId,
    ) -> impl Iterator<Item = (SegmentId, &Segment)> {
        self.table.range(from..to).map(|(&id, segment)| (id, segment))
    }

    pub fn hold(&mut self, location: Location) {
        self.get(location.segment()).held_bytes += u64::from(location.len);
    }

    /// Tells whether that was the segment's last held record.
    pub fn release(&mut self, location: Location) -> bool {
        let segment = self.get(location.segment());
        segment.held_bytes -= u64::from(location.len);
        !segment.is_held()
    }

    pub fn usage(&self, from: SegmentId, to: SegmentId) -> Usage {
        self.range(from, to).fold(Usage::default(), |sum, (_, segment)| {
            let live = segment.held_bytes.min(segment.sealed_len.into());
            Usage {
                live_bytes: sum.live_bytes + live,
                dead_bytes: sum.dead_bytes + u64::from(segment.sealed_len) - live,
            }
        })
    }

    /// Sees to it that `id` gets a file, a spare one if possible.
    pub fn prepare(&mut self, id: SegmentId) {
        if self.open(id).file != File::Absent {
            return;
        }
        let to = self.get(id).name.clone();
        let (operation, len) = match self.spares.pop() {
            Some((from, len)) => (Operation::Rename { from, to }, len),
            None => (Operation::Create(to), 0),
        };
        self.get(id).file = File::Preparing(len);
        self.operations.push_back((JournalTicket(Ticket::Prepare(id)), operation));
    }

    pub fn prepared(&mut self, id: SegmentId) {
        let segment = self.get(id);
        let File::Preparing(len) = segment.file else { unreachable!("nobody prepared {id}") };
        segment.file = File::Ready(len);
    }

    /// Retires the segments below `before` that nothing holds or uses, and lists them. A file of
    /// `spare_len` bytes is worth keeping as a spare, but not one that a huge commit has blown up.
    pub fn retire(&mut self, before: SegmentId, spare_len: u32) -> Vec<SegmentId> {
        let unused = |_: &_, segment: &mut Segment| !segment.is_held() && !segment.is_busy();
        let retired: Vec<_> = self.table.extract_if(..before, unused).collect();
        for (_, Segment { name, file, .. }) in &retired {
            match *file {
                File::Ready(len) if len / spare_len == 1 && self.spares.len() < SPARES => {
                    self.spares.push((name.clone(), len));
                }
                File::Ready(_) => self.remove_file(name.clone()),
                File::Absent | File::Preparing(_) => {}
            }
        }
        retired.into_iter().map(|(id, _)| id).collect()
    }

    pub fn remove_spares(&mut self) {
        while let Some((name, _)) = self.spares.pop() {
            self.remove_file(name);
        }
    }

    fn remove_file(&mut self, name: FileName) {
        self.operations.push_back((JournalTicket(Ticket::Remove), Operation::Remove(name)));
    }

    pub fn poll_disk(&mut self) -> Option<(JournalTicket, Operation)> {
        self.operations.pop_front()
    }
}
