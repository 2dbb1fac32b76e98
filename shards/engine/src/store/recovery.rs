//! Rebuilding a shard's store from its lanes' journals.
//!
//! A lane moves old records to its new end, so they may come in any order. Replay only gathers
//! the latest word on each thing; the pieces are put together when all have been seen.

use std::collections::{BTreeMap, VecDeque};

use trifurca_model::{DestinationId, NamespaceId, ShardId, Source, Subscribe};
use trifurca_storage::{BlockingDisk, Error, Journal, JournalConfig, Location};

use super::Store;
use super::commits::Commits;
use super::lane::{Lane, LaneSlot, Lanes, Pin};
use super::queue::{Purpose, Queues, ReplayedQueue};
use super::record::{ClientRecord, ClientTerms, Record};
use super::stream::{ReplayedPartition, Streams};
use crate::catalog::Catalog;
use crate::ids::{LaneId, PartitionId};
use crate::{Config, layout};

/// A client session that was found in a lane. Its queue is in the store already.
#[derive(Debug)]
pub struct StoredClient {
    pub id: DestinationId,
    pub namespace: NamespaceId,
    pub lane: LaneId,
    pub terms: (ClientTerms, Pin),
    pub subscriptions: Vec<(Subscribe, Pin)>,
}

#[derive(Default)]
struct ReplayedClient {
    terms: Option<(NamespaceId, ClientTerms, Location)>,
    subscriptions: BTreeMap<Source, (Subscribe, Location)>,
}

#[derive(Default)]
struct Replay {
    queues: BTreeMap<DestinationId, ReplayedQueue>,
    partitions: BTreeMap<PartitionId, ReplayedPartition>,
    clients: BTreeMap<DestinationId, ReplayedClient>,
}

impl Store {
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        (me, config): (ShardId, &Config),
        catalog: &Catalog,
        rng: &mut fastrand::Rng,
    ) -> Result<(Self, Vec<StoredClient>), Error> {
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
            streams: Streams::new(sizes),
            commits: Commits::default(),
            synced: VecDeque::new(),
            is_settling: false,
        };
        catalog.entries().for_each(|entry| store.create(entry));

        let mut clients = Vec::new();
        for lane in catalog.lanes_of(me) {
            let mut replay = Replay::default();
            let journal = Journal::open(
                disk,
                sizes.journal(layout::lane(lane)),
                rng.u64(..),
                |location, record| replay.take(location, record).map_err(|error| error.to_string()),
            )?;
            store.lanes.0.push(Lane::new(journal, sizes.segment_bytes));
            store.restore(disk, lane, replay, &mut clients)?;
        }
        Ok((store, clients))
    }

    /// Takes in what a lane's replay found. What belongs to nothing that exists was deleted.
    fn restore(
        &mut self,
        disk: &mut dyn BlockingDisk,
        lane_id: LaneId,
        replay: Replay,
        clients: &mut Vec<StoredClient>,
    ) -> Result<(), Error> {
        let slot = LaneSlot::of(lane_id, self.shards);
        let lane = &mut self.lanes[slot];
        for (id, client) in replay.clients {
            let Some((namespace, terms, location)) = client.terms else { continue };
            self.queues.create(id, namespace, slot, Purpose::Session);
            let terms = (terms, lane.pin(location));
            let subscriptions =
                client.subscriptions.into_values().map(|(it, at)| (it, lane.pin(at))).collect();
            clients.push(StoredClient { id, namespace, lane: lane_id, terms, subscriptions });
        }
        for (id, queue) in replay.queues {
            self.queues.restore(id, queue, &mut lane.journal);
        }
        for (id, partition) in replay.partitions {
            self.streams.restore(id, partition, lane, disk)?;
        }
        Ok(())
    }
}

impl Replay {
    fn take(&mut self, location: Location, bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
        let (namespace, record) = Record::decode(bytes)?;
        match record {
            Record::Enqueue(enqueue) => {
                for (queue, sequence) in enqueue.places.iter() {
                    self.queues
                        .entry(DestinationId(queue))
                        .or_default()
                        .enqueue(sequence, location);
                }
            }
            Record::Settled { queue, cursor, removed } => {
                self.queues.entry(queue).or_default().settle(cursor, removed);
            }
            Record::Batch { partition, stored_at_ms, max_timestamp_ms, batch } => {
                self.partitions.entry(partition).or_default().batch(
                    location,
                    stored_at_ms,
                    max_timestamp_ms,
                    batch,
                )?;
            }
            Record::Chunk { partition, chunk } => {
                self.partitions.entry(partition).or_default().chunk(location, chunk)
            }
            Record::Producer { partition, producer, state } => {
                self.partitions.entry(partition).or_default().producer(location, producer, state);
            }
            Record::Client(ClientRecord::Terms(id, terms)) => {
                self.clients.entry(id).or_default().terms = Some((namespace, terms, location));
            }
            Record::Client(ClientRecord::Subscribed(id, subscribe)) => {
                let client = self.clients.entry(id).or_default();
                client.subscriptions.insert(subscribe.source.clone(), (subscribe, location));
            }
            Record::Client(ClientRecord::Unsubscribed(id, source)) => {
                self.clients.entry(id).or_default().subscriptions.remove(&source);
            }
            Record::Client(ClientRecord::Ended(id)) => _ = self.clients.remove(&id),
        }
        Ok(())
    }
}
