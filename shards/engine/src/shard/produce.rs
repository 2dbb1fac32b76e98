//! Produced batches: to the partition's owner, which appends each and publishes its records onward.
//!
//! Publishing from there keeps the copies in the partition's order, and makes none of a batch that
//! is refused. A retry is published again, although the partition keeps it once: after a crash
//! the first try's copies may be missing, and its acknowledgement must cover them.

use std::mem;

use trifurca_model::{
    Append, Appended, Kind, LogError, NamespaceId, Outcome, Settings, ShardId, dotted,
};

use super::Shard;
use super::connection::Throttle;
use super::ledger::Payer;
use super::tasks::Work;
use crate::crossing;
use crate::ids::{ConnectionId, PartitionId, TaskKey};
use crate::mesh::{AppendClaim, AppendItem, Call, Item, Origin};
use crate::routing::Target;
use crate::store::whole_batch;

/// A batch that waits for its sync, and for those of its copies.
#[derive(Debug)]
pub struct Appending {
    from: ShardId,
    claim: AppendClaim,
    result: Result<Appended, LogError>,
}

impl Shard {
    pub(super) fn finish_append(&mut self, Appending { from, claim, result }: Appending) {
        self.outbox.push(from, Item::Appended { claim, result });
    }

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
        for Append {
            stream,
            partition,
            batch,
            inflated_bytes,
            max_timestamp_ms,
            guarantee,
            receipt,
            ..
        } in appends
        {
            let (partition, shard) = match self.find_partition(namespace, stream, partition) {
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
            let credit_bytes = self.ledger.charge(shard, cost);
            let claim = AppendClaim { connection: id, receipt, credit_bytes };
            let out = self.outbox.batch(shard);
            let batch = out.attach(|out| out.extend_from_slice(batch));
            out.items.push_back(Item::Append(Box::new(AppendItem {
                claim,
                partition,
                batch,
                max_timestamp_ms,
                guarantee,
            })));
            if self.is_short_of_space() {
                throttle = Some(Throttle::Space);
            } else if !self.ledger.has_credit(shard) {
                throttle = Some(Throttle::Credit(shard));
            } else if self.store.is_flooded() {
                throttle = Some(Throttle::Disk);
            }
        }
        if let Some(throttle) = throttle {
            self.connections.throttle(id, throttle);
        }
    }

    /// At the partition's owner.
    pub(super) fn on_append(&mut self, from: ShardId, item: &AppendItem, batch: &[u8]) {
        let result = self
            .store
            .append(item.partition, batch, item.max_timestamp_ms, self.now.wall_ms)
            .map(|offset| Appended { offset, ..Appended::default() });
        let task = self.start(Work::Append(Appending { from, claim: item.claim, result }));
        if result.is_ok() {
            self.await_sync(task);
            self.publish_onward(task, item, batch);
        }
        self.step(task);
    }

    /// A shard has synced one of the records that were published onward, or has refused it.
    pub(super) fn on_copy_stored(&mut self, task: TaskKey, outcome: Outcome) {
        if let (Work::Append(Appending { result, .. }), Outcome::Rejected) =
            (&mut self.tasks[task].work, outcome)
        {
            *result = Err(LogError::QueueFull);
        }
        self.step(task);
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

    /// Unpacks the batch only if something besides its own stream wants the records.
    fn publish_onward(&mut self, task: TaskKey, item: &AppendItem, batch: &[u8]) {
        let entry = self.catalog.get(item.partition.stream).expect("the batch was appended");
        if !matches!(&entry.definition.settings, Settings::Stream(stream) if stream.publish_onward)
        {
            return;
        }
        let (namespace, stream) = (entry.namespace, entry.id);
        let mut scratch = mem::take(&mut self.scratch);
        let topic = dotted::key_to_topic(entry.definition.name.as_bytes(), &mut scratch.topic)
            .expect("a stream's name spells a topic");
        let route = self.router.route(&self.catalog, namespace, topic);
        if !route.peers.is_empty()
            || route.targets.iter().any(|&target| target != Target::Stream(stream))
            || self.is_logged(namespace, item.guarantee)
        {
            for record in
                whole_batch(batch).records(&mut scratch.payload).expect("the batch was checked")
            {
                let record = record.expect("the batch was checked");
                let message =
                    crossing::message_of(&record, topic, item.guarantee, &mut scratch.metadata);
                let origin = Origin { stream: Some(stream), ..self.origin(namespace, &message) };
                let published = self.publish(origin, &message, None, Payer::Append(task));
                self.tasks[task].waiting += u32::from(published.verdict.syncs);
            }
            // The producer cannot be paused from here. Instead its credit stays out until a peer
            // that is behind has caught up.
            for peer in self.outbox.peers() {
                if self.outbox.waiting_bytes(peer) >= self.config.sizes.mesh_bytes {
                    self.call(task, peer, Call::Ping);
                }
            }
        }
        self.restore_scratch(scratch);
    }
}
