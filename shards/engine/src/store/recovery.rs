//! Rebuilding a shard's store from its lanes' journals.
//!
//! A lane moves old records to its new end, so they may come in any order. Reading only gathers
//! the latest word on each thing; the pieces are put together when all have been seen.

use std::collections::{BTreeMap, VecDeque};

use trifurca_model::{DestinationId, NamespaceId, ShardId};
use trifurca_storage::{BlockingDisk, Error, Journal, JournalConfig, Location};

use super::clients::{RecoveredClients, StoredClient, StoredShare};
use super::commits::Commits;
use super::forwards::{Forwards, RecoveredForwards};
use super::groups::{RecoveredGroups, StoredGroups};
use super::lane::{Lane, LaneSlot, Lanes, Pin};
use super::queue::{Queues, RecoveredQueue};
use super::record::Record;
use super::retained::{RecoveredRetained, Retained};
use super::stream::{RecoveredPartition, Streams};
use super::{Plan, Store};
use crate::catalog::Catalog;
use crate::ids::{IdSource, LaneId, PartitionId};
use crate::slots::Slot;
use crate::{Config, boot, layout, packed};

/// What the lanes hold that is not the store's own.
#[derive(Debug, Default)]
pub struct Leftovers {
    pub clients: Vec<StoredClient>,
    pub shares: Vec<StoredShare>,
    /// The slots that have retained messages.
    pub retained: BTreeMap<Slot, LaneId>,
    pub groups: StoredGroups,
    pub replays: Vec<(DestinationId, Plan, Pin)>,
}

#[derive(Default)]
struct Found {
    /// The first that the catalog has not given out.
    next_namespace: NamespaceId,
    queues: BTreeMap<DestinationId, RecoveredQueue>,
    partitions: BTreeMap<PartitionId, RecoveredPartition>,
    clients: RecoveredClients,
    retained: RecoveredRetained,
    groups: RecoveredGroups,
    forwards: RecoveredForwards,
    replays: BTreeMap<DestinationId, (Plan, Location)>,
}

impl Store {
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        (me, config): (ShardId, &Config),
        catalog: &Catalog,
        rng: &mut fastrand::Rng,
    ) -> Result<(Self, Leftovers), Error> {
        let sizes = config.sizes;
        // A spilled segment is freed whole, so smaller ones keep less dead data in memory.
        let spill_config = JournalConfig {
            segment_bytes: sizes.segment_bytes / 4,
            ..sizes.journal(layout::spill(me))
        };
        let spill = Journal::spill(spill_config, sizes.spill_memory_bytes);
        let mut store = Self {
            me,
            shards: config.shards,
            flood_bytes: 4 * sizes.credit_bytes,
            lanes: Lanes(vec![Lane::new(spill, sizes.segment_bytes)]),
            queues: Queues::new(sizes),
            streams: Streams::new(sizes, rng),
            retained: Retained::default(),
            forwards: Forwards::new(
                IdSource::new(catalog.epoch(), ShardId(0), 1),
                sizes.credit_bytes / 4,
            ),
            commits: Commits::default(),
            synced: VecDeque::new(),
            is_settling: false,
        };
        catalog.entries().for_each(|entry| store.create(entry));

        let mut leftovers = Leftovers::default();
        for lane in catalog.lanes_of(me) {
            let mut found = Found { next_namespace: catalog.tenants.next_id(), ..Found::default() };
            let journal = Journal::open(
                disk,
                sizes.journal(layout::lane(lane)),
                rng.u64(..),
                |location, record| found.take(location, record).map_err(|error| error.to_string()),
            )?;
            boot::warn_if_torn(&journal);
            store.lanes.0.push(Lane::new(journal, sizes.segment_bytes));
            store.restore(disk, lane, found, &mut leftovers)?;
        }
        Ok((store, leftovers))
    }

    /// Takes in what was found in a lane. What belongs to nothing that exists was deleted.
    fn restore(
        &mut self,
        disk: &mut dyn BlockingDisk,
        lane_id: LaneId,
        mut found: Found,
        leftovers: &mut Leftovers,
    ) -> Result<(), Error> {
        let slot = LaneSlot::of(lane_id, self.shards);
        let lane = &mut self.lanes[slot];
        for share in found.clients.take_shares(lane_id, lane) {
            self.queues.create(share.queue, (share.namespace, &share.share.to_string()), slot);
            leftovers.shares.push(share);
        }
        for client in found.clients.finish(lane_id, lane) {
            if found.queues.contains_key(&client.id) {
                self.queues.create(client.id, (client.namespace, &client.terms.0.client_id), slot);
            }
            leftovers.clients.push(client);
        }
        self.retained.restore(found.retained, (slot, lane), |topic| {
            leftovers.retained.insert(Slot::of_topic(topic), lane_id);
        });
        found.groups.finish(lane_id, lane, &mut leftovers.groups);
        for (id, queue) in found.queues {
            self.queues.restore(id, queue, &mut lane.journal);
        }
        for (id, (plan, location)) in found.replays {
            if self.queues.contains(id) {
                leftovers.replays.push((id, plan, lane.pin(location)));
            }
        }
        self.forwards.restore(lane_id, found.forwards, lane);
        for (id, partition) in found.partitions {
            self.streams.restore(id, partition, lane, disk)?;
        }
        Ok(())
    }
}

impl Found {
    fn take(&mut self, location: Location, bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
        let (namespace, record) = Record::decode(bytes)?;
        record.check()?;
        super::record::check_namespace(namespace, self.next_namespace)?;
        match record {
            Record::Enqueue(enqueue) => {
                let message = packed::unpack(enqueue.message)?;
                for (queue, sequence) in enqueue.places.iter() {
                    self.queues
                        .entry(DestinationId(queue))
                        .or_default()
                        .enqueue(sequence, location, &message);
                }
            }
            Record::Settled(settled) => {
                self.queues.entry(settled.queue).or_default().settle(&settled)
            }
            Record::Forward(number, forward) => self.forwards.forward(number, forward, location),
            Record::Forwarded(number) => self.forwards.forwarded(number),
            Record::Received(lane, received) => self.forwards.received(lane, received, location),
            Record::Replay(queue, []) => _ = self.replays.remove(&queue),
            Record::Replay(queue, json) => {
                _ = self.replays.insert(queue, (serde_json::from_slice(json)?, location))
            }
            Record::Marks(partition, marks) => {
                self.partitions.entry(partition).or_default().marks(location, marks)
            }
            Record::Batch { partition, stored_at_ms, batch } => self
                .partitions
                .entry(partition)
                .or_default()
                .batch(location, stored_at_ms, batch)?,
            Record::Chunk { partition, chunk } => {
                self.partitions.entry(partition).or_default().chunk(location, chunk)
            }
            Record::Producer { partition, producer, state } => {
                self.partitions.entry(partition).or_default().producer(location, producer, state);
            }
            Record::Client(record) => self.clients.take(namespace, location, record),
            Record::Will(session, will) => self.clients.will(session, location, will),
            Record::Retained(record) => self.retained.take(namespace, location, record),
            Record::Group(body) => self.groups.take(namespace, location, body)?,
        }
        Ok(())
    }
}
