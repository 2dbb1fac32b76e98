//! Compaction: which partition is next, and stepping through its pass. A shard runs one at a time.

mod keys;
mod pass;
mod rewriting;

use std::collections::{BTreeSet, VecDeque};

use trifurca_model::Offset;

use self::keys::Hasher;
use self::pass::{Pace, Pass};
use super::Streams;
use super::partition::Partition;
use crate::ids::PartitionId;
use crate::store::lane::Lanes;

/// A partition rests between passes for its lag or for this, whichever is less. Else one that is
/// small and busy would be rewritten every second.
const REST_MS: u64 = 60_000;

#[derive(Debug)]
pub struct Compactor {
    hasher: Hasher,
    /// The partitions that wait for a pass or are having one, in order and as a set.
    line: VecDeque<PartitionId>,
    listed: BTreeSet<PartitionId>,
    /// That of the first in line.
    pass: Option<Pass>,
    /// Its last step did not end in a wait.
    pub is_busy: bool,
    is_paused: bool,
}

impl Compactor {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        let (line, listed) = Default::default();
        Self {
            hasher: Hasher::new(rng),
            line,
            listed,
            pass: None,
            is_busy: false,
            is_paused: false,
        }
    }

    /// Puts a partition in line if it is due, and notes when it last was there.
    pub fn consider(
        &mut self,
        id: PartitionId,
        partition: &Partition,
        last_ms: &mut u64,
        now_ms: u64,
    ) {
        let rest_ms = partition.settings.compaction_lag_ms().min(REST_MS);
        if self.listed.contains(&id) {
            *last_ms = now_ms;
        } else if now_ms.abs_diff(*last_ms) >= rest_ms && due_until(partition, now_ms).is_some() {
            self.listed.insert(id);
            self.line.push_back(id);
            *last_ms = now_ms;
        }
    }
}

/// The end of the records that are old enough to be compacted, if a pass is worth its while.
fn due_until(partition: &Partition, now_ms: u64) -> Option<Offset> {
    let (settings, marks) = (&partition.settings, partition.marks());
    if !settings.cleanup.compacts() {
        return None;
    }
    let has_waited = |since_ms: u64, ms: u64| now_ms.saturating_sub(since_ms) >= ms;
    let dirty = partition.pieces_from(marks.clean_end);
    let ripe = dirty
        .clone()
        .take_while(|(it, _)| has_waited(it.stored_at_ms, settings.compaction_lag_ms()));
    let (end, ripe_bytes) = (ripe.clone())
        .fold((marks.clean_end, 0), |(_, bytes), (span, size)| {
            (Offset(span.end_offset), bytes + size as u64)
        });
    let clean_bytes = partition.bytes() - dirty.map(|(_, size)| size as u64).sum::<u64>();

    let is_dirty = ripe_bytes > 0
        && ripe_bytes as f64 >= settings.min_dirty_ratio * (ripe_bytes + clean_bytes) as f64;
    let is_overdue = (ripe.take(1).zip(settings.max_compaction_lag_ms))
        .any(|((oldest, _), lag_ms)| has_waited(oldest.stored_at_ms, lag_ms));
    (is_dirty || is_overdue || marks.has_old_tombstones(now_ms)).then_some(end)
}

impl Streams {
    pub fn is_in_pass(&self) -> bool {
        self.compactor.pass.is_some()
    }

    /// A pass writes up to a whole file before it frees one, which a full disk has no room for.
    pub(in crate::store) fn pause_compaction(&mut self, is_paused: bool) {
        self.compactor.is_paused = is_paused;
    }

    /// Takes a step, and tells whether the next needs no waiting.
    pub(super) fn compact(&mut self, lanes: &mut Lanes, now_ms: u64) -> bool {
        let Some(&id) = self.compactor.line.front().filter(|_| !self.compactor.is_paused) else {
            return false;
        };
        let Compactor { hasher, pass, .. } = &mut self.compactor;
        let partition = self.partitions.get_mut(&id).filter(|it| it.settings.cleanup.compacts());
        let pace = partition.and_then(|partition| {
            if pass.is_none() {
                let end = due_until(partition, now_ms)?;
                *pass = Some(Pass::new((id, partition), end, *hasher, self.sizes.compaction_keys));
            }
            let lane = &mut lanes[partition.slot];
            let removed =
                &mut self.discards.entry(partition.namespace()).or_default().by_compaction;
            Some(pass.as_mut()?.step(partition, &mut self.shelf, lane, removed, now_ms))
        });
        match pace.unwrap_or(Pace::Done) {
            Pace::Busy => return true,
            Pace::Waiting => {}
            Pace::WaitingForTail(end) => self.start_chunk(id, 1, end),
            Pace::Done => {
                self.compactor.pass = None;
                self.compactor.listed.remove(&id);
                self.compactor.line.pop_front();
                return !self.compactor.line.is_empty();
            }
        }
        false
    }
}
