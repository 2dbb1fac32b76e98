//! Produced batches: to the partition's owner, which appends each and publishes its records onward.

mod lines;
mod onward;

use trifurca_kafka::batch;
use trifurca_model::{
    Append, Appended, DropReason, Guarantee, Kind, LogError, NamespaceId, Outcome, ShardId,
};

pub use self::lines::AppendLines;
use super::Shard;
use super::connection::Throttle;
use super::ledger::Payer;
use super::tasks::Work;
use crate::books::Spot;
use crate::ids::{ConnectionId, PartitionId, TaskKey};
use crate::mesh::{AppendClaim, AppendItem, Call, Item};
use crate::store::{BatchName, Cargo, Landing, Onward, whole_batch};

/// A batch that waits for its sync, and for those of its copies.
#[derive(Debug)]
pub struct Appending {
    from: ShardId,
    claim: AppendClaim,
    result: Result<Appended, LogError>,
    /// If it is a retry: the first try, whose outcome is its own.
    original: Option<BatchName>,
}

impl Appending {
    /// Takes the outcome of its copies.
    pub fn note(&mut self, outcome: Outcome) {
        if outcome == Outcome::Rejected {
            self.result = Err(LogError::QueueFull);
        }
    }
}

impl Shard {
    /// The partition that a client names, and the shard that owns it.
    pub(super) fn find_partition(
        &self,
        namespace: NamespaceId,
        stream: &str,
        index: u32,
    ) -> Result<(PartitionId, ShardId), LogError> {
        let entry = self.catalog.named(namespace, Kind::Stream, stream);
        let entry = entry
            .filter(|entry| (index as usize) < entry.lanes.len())
            .ok_or(LogError::UnknownPartition)?;
        Ok((PartitionId { stream: entry.id, index }, self.catalog.shard_of(entry, index)))
    }

    pub(super) fn produce(
        &mut self,
        id: ConnectionId,
        namespace: NamespaceId,
        appends: Vec<Append<'_>>,
    ) {
        let mut throttle = None;
        for append in appends {
            let Append {
                stream, batch, inflated_bytes, max_timestamp_ms, guarantee, receipt, ..
            } = append;
            let (partition, shard) = match self.admit(id, &append) {
                Ok(found) => found,
                Err(error) => {
                    self.connections.appended(id, receipt, Err(error));
                    continue;
                }
            };
            // What its records would cost as messages of their own, each with its topic.
            let records = whole_batch(batch).record_count() as usize;
            let cost = batch.len().max(inflated_bytes as usize) + records * stream.len();
            self.connections.count_fan_out(cost);
            self.books[namespace].status.published += records as u64;
            self.turn_messages += records as u64;
            throttle = self.spend(namespace, records as u32, batch.len()).or(throttle);
            let credit_bytes = self.ledger.charge(shard, cost);
            let claim = AppendClaim { connection: id, receipt, credit_bytes };
            let out = self.outbox.batch(shard);
            let batch = out.attach(|out| out.extend_from_slice(batch));
            out.items.push_back(Item::Append(Box::new(AppendItem {
                claim,
                partition,
                batch,
                max_timestamp_ms,
                retains: append.retains,
                guarantee,
            })));
            if self.is_short_of_space() && guarantee == Guarantee::AtMostOnce {
                throttle = Some(Throttle::Space);
            } else if !self.ledger.has_credit(shard) {
                throttle = self.unless_modest(id, cost, Some(Throttle::Credit(shard))).or(throttle);
            } else if self.store.is_flooded() {
                throttle = Some(Throttle::Disk);
            }
        }
        if let Some(throttle) = throttle {
            self.connections.throttle(id, throttle);
        }
    }

    /// Finds the partition for a batch, and checks the batch against its stream's settings.
    fn admit(
        &mut self,
        id: ConnectionId,
        append: &Append<'_>,
    ) -> Result<(PartitionId, ShardId), LogError> {
        let namespace = self.connections[id].namespace();
        self.judge_produce(id, append.stream)?;
        let (partition, shard) = self.find_partition(namespace, append.stream, append.partition)?;
        let settings = self.catalog.get(partition.stream).and_then(|entry| entry.as_stream());
        let settings = settings.expect("it was found as a stream");
        if settings.max_batch_bytes.is_some_and(|most| append.batch.len() > most as usize) {
            return Err(LogError::BatchTooLarge);
        }
        if settings.cleanup.compacts() && !append.is_keyed {
            return Err(LogError::MissingKey);
        }
        if settings.allow_publish_to {
            self.check_named_topics(id, whole_batch(append.batch))?;
        }
        let book = &mut self.books[namespace];
        if book.is_full {
            book.status.over_quota += u64::from(whole_batch(append.batch).record_count());
            let run = (DropReason::OverQuota, Spot(partition.stream.0));
            if !book.drops.absorb(run, None, self.now.wall_ms) {
                let words = (format!("stream {:?}", append.stream), "a batch was rejected".into());
                book.drops.start(run, None, self.now.wall_ms, words);
            }
            return Err(LogError::OverQuota);
        }
        Ok((partition, shard))
    }

    /// Appends a batch through its partition's lane.
    fn append(&mut self, from: ShardId, item: &AppendItem, batch: &[u8]) {
        let landing = if self.find_space(item.guarantee, batch.len()) {
            self.store.append(item.partition, batch, item.max_timestamp_ms, self.now.wall_ms)
        } else {
            self.store.streams.turn_away(item.partition, batch)
        };
        self.await_append(from, item, batch, landing);
    }

    /// Has a batch answered once it and its copies are synced.
    fn await_append(
        &mut self,
        from: ShardId,
        item: &AppendItem,
        batch: &[u8],
        landing: Result<Landing, LogError>,
    ) {
        let original = landing.ok().filter(|it| it.is_retry).and_then(|Landing { at, .. }| {
            Some(BatchName {
                offset: at.offset,
                ..BatchName::of(item.partition, whole_batch(batch))?
            })
        });
        let result = landing.map(|landing| landing.at);
        let task =
            self.start(Work::Append(Appending { from, claim: item.claim, result, original }));
        if let Ok(landing) = landing {
            self.await_sync(task);
            self.send_copies(task, item, batch, landing);
        }
        self.step(task);
    }

    /// Whether a batch may be stored. A producer that gets no answers cannot be told to try again,
    /// so it is paused instead, and its last request is stored while the grace lasts.
    fn find_space(&mut self, guarantee: Guarantee, bytes: usize) -> bool {
        if !self.is_short_of_space() {
            return true;
        }
        let rest = self.grace_bytes.checked_sub(bytes).filter(|_| !guarantee.is_assured());
        rest.inspect(|&rest| self.grace_bytes = rest).is_some()
    }

    /// Has `task` wait until every destination of the batch's records has synced them.
    fn send_copies(&mut self, task: TaskKey, item: &AppendItem, batch: &[u8], landing: Landing) {
        let is_exact =
            whole_batch(batch).producer().is_some() && item.guarantee == Guarantee::AtLeastOnce;
        let cargo = if landing.is_retry {
            // The first try's copies may still be on their way.
            Cargo::Nothing
        } else {
            let Some(outlet) = self.outlet_of(item) else {
                return;
            };
            let records = whole_batch(batch).record_count();
            let stamp = self.stamp(outlet.namespace, item.guarantee, records);
            if !is_exact {
                let published = self.publish_records(
                    (&outlet, stamp, whole_batch(batch)),
                    item.guarantee,
                    None,
                    Payer::Append(task),
                );
                self.tasks[task].waiting += published.verdict.syncs;
                return self.await_busy_peers(task);
            }
            let mut batch = Box::<[u8]>::from(batch);
            batch::set_base_offset(&mut batch, landing.at.offset);
            Cargo::Batch(Onward { outlet, stamp, partition: item.partition.index, batch })
        };
        self.tasks[task].waiting += 1;
        let slot = self.store.streams.slot_of(item.partition);
        self.store.forwards.push(slot, cargo, Some(task), &mut self.store.lanes);
    }

    /// The producer cannot be paused from here. Instead its credit stays out until the peers that
    /// are behind have caught up.
    fn await_busy_peers(&mut self, task: TaskKey) {
        for peer in self.outbox.peers() {
            if self.outbox.waiting_bytes(peer) >= self.config.sizes.mesh_bytes {
                self.call(task, peer, Call::Ping);
            }
        }
    }

    /// A shard has synced one of the records that were published onward, or has refused it.
    pub(super) fn on_copy_stored(&mut self, task: TaskKey, outcome: Outcome) {
        if let Work::Append(appending) = &mut self.tasks[task].work {
            appending.note(outcome);
        }
        self.step(task);
    }

    pub(super) fn finish_append(&mut self, mut appending: Appending) {
        if appending.original.is_some_and(|name| self.store.streams.was_refused(name)) {
            appending.note(Outcome::Rejected);
        }
        let Appending { from, claim, result, .. } = appending;
        self.outbox.push(from, Item::Appended { claim, result });
    }

    /// Back at the producer's shard.
    pub(super) fn on_appended(
        &mut self,
        from: ShardId,
        claim: AppendClaim,
        result: Result<Appended, LogError>,
    ) {
        self.ledger.refund(from, claim.credit_bytes);
        self.connections.appended(claim.connection, claim.receipt, result);
    }
}
