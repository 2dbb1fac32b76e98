//! The produced batches that wait while a large one is written straight to its partition's files.
//!
//! To everything else they are still on their way. Their producers' credit bounds them.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use trifurca_model::ShardId;

use crate::ids::PartitionId;
use crate::mesh::AppendItem;
use crate::shard::Shard;
use crate::store::{Landing, Way};

/// The most batches that are looked at for one chunk.
const RUN_BATCHES: usize = 64;

#[derive(Debug)]
struct Waiting {
    from: ShardId,
    item: AppendItem,
    batch: Box<[u8]>,
}

/// No line is empty.
#[derive(Debug, Default)]
pub struct AppendLines {
    lines: BTreeMap<PartitionId, VecDeque<Waiting>>,
    has_news: bool,
}

impl AppendLines {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether a line has begun since they were last advanced, or has used up that turn.
    pub fn has_news(&self) -> bool {
        self.has_news
    }
}

impl Shard {
    /// At the partition's owner.
    pub(in crate::shard) fn on_append(&mut self, from: ShardId, item: AppendItem, batch: &[u8]) {
        let AppendLines { lines, has_news } = &mut self.append_lines;
        let is_first = !lines.contains_key(&item.partition);
        if is_first && !self.store.streams.is_large(batch.len()) {
            return self.append(from, &item, batch);
        }
        *has_news |= is_first;
        lines.entry(item.partition).or_default().push_back(Waiting {
            from,
            item,
            batch: batch.into(),
        });
    }

    /// Call it in every turn, since a batch's copies must be in the same commit as its chunk's record.
    pub(in crate::shard) fn advance_append_lines(&mut self) {
        let AppendLines { mut lines, .. } = mem::take(&mut self.append_lines);
        let most_bytes = self.connections.fanned_out_bytes() + self.config.sizes.turn_output_bytes;
        lines.retain(|&id, line| self.advance_line(id, line, most_bytes));
        let has_news = !lines.is_empty() && self.connections.fanned_out_bytes() >= most_bytes;
        self.append_lines = AppendLines { lines, has_news };
    }

    /// A batch has no effect until it leaves its line, so the limits on intake apply here again.
    fn may_leave_line(&self, most_bytes: u64) -> bool {
        self.connections.fanned_out_bytes() < most_bytes && !self.store.is_flooded()
    }

    /// Tells whether any still wait.
    fn advance_line(
        &mut self,
        id: PartitionId,
        line: &mut VecDeque<Waiting>,
        most_bytes: u64,
    ) -> bool {
        let landed = self.store.streams.take_landed(id);
        for (it, at) in line.drain(..landed.len()).zip(landed) {
            self.await_append(it.from, &it.item, &it.batch, Ok(Landing { at, is_retry: false }));
        }
        while !line.is_empty() && self.may_leave_line(most_bytes) {
            let first = line.iter_mut().take(RUN_BATCHES);
            let mut run: Vec<_> =
                first.map(|it| (&mut *it.batch, it.item.max_timestamp_ms)).collect();
            let may_start = !self.is_short_of_space();
            let way = self.store.streams.steer(id, &mut run, may_start, self.now.wall_ms);
            let Way::Lane(count) = way else { break };
            for _ in 0..count {
                let Some(it) = line.pop_front_if(|_| self.may_leave_line(most_bytes)) else {
                    break;
                };
                self.append(it.from, &it.item, &it.batch);
            }
        }
        !line.is_empty()
    }
}
