//! Fetches, seeks and trims at the client's shard: split among the partitions' owners, and joined again.
//!
//! Each owner holds its share of a fetch until that alone is enough. The first to answer, enough
//! in sum, or the deadline makes this shard hurry the others.

use std::collections::BTreeMap;

use trifurca_kafka::batch;
use trifurca_model::{
    Fetch, Fetched, Found, LogError, NamespaceId, Offset, PartitionName, Reply, SeekTo, ShardId,
};

use super::Shard;
use super::guard::{STREAM, Verb};
use super::tasks::{Requester, Work};
use super::timers::Timer;
use crate::ids::{PartitionId, TaskKey};
use crate::mesh::{Answer, Call, CallId, Caller, Control, Read, ReadPart, ReadResult};

/// One owner's parts, each with its place in the request.
type Share<T> = Vec<(usize, PartitionId, T)>;

/// One for each part of a request.
type Results = Vec<Result<ReadResult, LogError>>;

#[derive(Debug)]
enum Shape {
    Fetch { max_bytes: usize, parts_max_bytes: Vec<u32> },
    Seek,
}

#[derive(Debug)]
pub struct Reads {
    shape: Shape,
    results: Results,
    /// The owners that have not been hurried.
    patient: Vec<ShardId>,
    missing_bytes: usize,
}

impl Reads {
    pub fn add(&mut self, results: Vec<(usize, Result<ReadResult, LogError>)>) {
        results.into_iter().for_each(|(place, result)| self.results[place] = result);
    }
}

impl Shard {
    pub(super) fn fetch(&mut self, requester: Requester, namespace: NamespaceId, fetch: Fetch) {
        let may_wait = fetch.max_wait_ms > 0 && !self.lifecycle.is_stopping();
        let min_bytes = if may_wait { fetch.min_bytes as usize } else { 0 };
        let shape = Shape::Fetch {
            max_bytes: (fetch.max_bytes as usize).min(self.connections.budget.fetch_bytes),
            parts_max_bytes: fetch.parts.iter().map(|part| part.max_bytes).collect(),
        };
        let parts = fetch.parts.into_iter().map(|part| {
            (
                part.partition,
                ReadPart::Fetch { offset: part.offset, max_bytes: part.max_bytes as usize },
            )
        });
        let task = self.start_reads(requester, namespace, shape, min_bytes, parts);
        self.timers.set(Timer::Fetch(task), self.now.monotonic_ms + u64::from(fetch.max_wait_ms));
        if let Requester::Connection(id) = requester {
            self.connections[id].last_fetch = Some(task);
        }
        self.step(task);
    }

    pub(super) fn seek(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        parts: Vec<(PartitionName, SeekTo)>,
    ) {
        let parts = parts.into_iter().map(|(name, to)| (name, ReadPart::Seek(to)));
        let task = self.start_reads(requester, namespace, Shape::Seek, 0, parts);
        self.step(task);
    }

    pub(super) fn trim(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        parts: Vec<(PartitionName, Option<Offset>)>,
    ) {
        let asker = (requester, namespace);
        let (results, shares) = self.share_out(asker, Verb::Manage, parts.into_iter());
        let reads = Reads { shape: Shape::Seek, results, patient: Vec::new(), missing_bytes: 0 };
        let task = self.start(Work::Read(requester, reads));
        shares.into_iter().for_each(|(shard, parts)| self.call(task, shard, Call::Trim(parts)));
        self.step(task);
    }

    /// At the partitions' owner.
    pub(super) fn on_trim(&mut self, caller: Caller, parts: Share<Option<Offset>>) {
        let trim = |(place, id, start)| {
            let start = self.store.streams.trim(id, start, &mut self.store.lanes);
            (
                place,
                start.map(|offset| ReadResult::Found(Some(Found { offset, timestamp_ms: None }))),
            )
        };
        let results = parts.into_iter().map(trim).collect();
        self.answer_when_synced(caller, Answer::Read(results));
    }

    /// Ends the wait of `task`, if it is a fetch that still waits.
    pub(super) fn hurry(&mut self, task: TaskKey) {
        if let Some(Work::Read(_, reads)) = self.tasks.get_mut(task).map(|task| &mut task.work) {
            reads
                .patient
                .drain(..)
                .for_each(|to| self.outbox.control(to, Control::Hurry(CallId { task, part: 0 })));
        }
    }

    pub(super) fn on_fetch_grew(&mut self, task: TaskKey, bytes: usize) {
        let Work::Read(_, reads) = &mut self.tasks[task].work else {
            unreachable!("only a fetch grows")
        };
        reads.missing_bytes = reads.missing_bytes.saturating_sub(bytes);
        if reads.missing_bytes == 0 {
            self.hurry(task);
        }
    }

    pub(super) fn finish_reads(&mut self, task: TaskKey, requester: Requester, reads: Reads) {
        self.timers.cancel(Timer::Fetch(task));
        let results = reads.results.into_iter();
        let reply = match reads.shape {
            Shape::Seek => {
                Reply::Found(results.map(|result| result.map(ReadResult::into_found)).collect())
            }
            Shape::Fetch { max_bytes, parts_max_bytes } => {
                let mut parts: Vec<_> =
                    results.map(|result| result.map(ReadResult::into_fetched)).collect();
                // Each owner has had the whole limit, and has let its own first batch exceed it.
                let mut total_bytes = 0;
                for (part, part_max_bytes) in parts.iter_mut().zip(parts_max_bytes) {
                    let Ok(Fetched { batches, .. }) = part else { continue };
                    let room = max_bytes.saturating_sub(total_bytes).min(part_max_bytes as usize);
                    if total_bytes > 0 && batches.len() > room {
                        let whole = batch::split(&batches[..room]).map_while(Result::ok);
                        batches.truncate(whole.map(|batch| batch.as_bytes().len()).sum());
                    }
                    total_bytes += batches.len();
                }
                self.count_fetched(requester, &parts);
                Reply::Fetched(parts)
            }
        };
        self.reply(requester, Ok(reply));
    }

    fn count_fetched(&mut self, requester: Requester, parts: &[Result<Fetched, LogError>]) {
        if let Requester::Connection(id) = requester
            && let Some(connection) = self.connections.get(id)
        {
            let batches = parts
                .iter()
                .flatten()
                .flat_map(|it| batch::split(&it.batches).map_while(Result::ok));
            let records: u64 = batches.map(|batch| u64::from(batch.record_count())).sum();
            self.books[connection.namespace()].status.delivered += records;
        }
    }

    fn start_reads(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        shape: Shape,
        mut min_bytes: usize,
        parts: impl ExactSizeIterator<Item = (PartitionName, ReadPart)>,
    ) -> TaskKey {
        let (results, shares) = self.share_out((requester, namespace), Verb::Consume, parts);
        if shares.values().map(Vec::len).sum::<usize>() < results.len() {
            min_bytes = 0;
        }
        let max_bytes = if let Shape::Fetch { max_bytes, .. } = shape { max_bytes } else { 0 };
        let patient = shares.keys().copied().filter(|_| min_bytes > 0).collect();
        let task = self.start(Work::Read(
            requester,
            Reads { shape, results, patient, missing_bytes: min_bytes },
        ));
        for (shard, parts) in shares {
            self.call(task, shard, Call::Read(Read { parts, min_bytes, max_bytes }));
        }
        task
    }

    /// Sorts `parts` by their owners. The results start as those of the parts that have none.
    fn share_out<T>(
        &mut self,
        (requester, namespace): (Requester, NamespaceId),
        verb: Verb,
        parts: impl ExactSizeIterator<Item = (PartitionName, T)>,
    ) -> (Results, BTreeMap<ShardId, Share<T>>) {
        let mut results = vec![Err(LogError::UnknownPartition); parts.len()];
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for (place, (name, part)) in parts.enumerate() {
            if self.permit(requester, verb, STREAM, &name.stream).is_err() {
                results[place] = Err(LogError::Denied);
            } else if let Ok((partition, shard)) =
                self.find_partition(namespace, &name.stream, name.index)
            {
                shares.entry(shard).or_default().push((place, partition, part));
            }
        }
        (results, shares)
    }
}
