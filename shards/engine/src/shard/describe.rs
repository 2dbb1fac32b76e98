//! Describing destinations and the broker: each shard measures its share, and the asker adds them up.

use std::collections::BTreeMap;

use trifurca_model::{
    Description, DestinationId, ExchangeStats, Kind, PartitionStats, QueueStats, Reply, ShardId,
    ShardStatus, Stats, SubscriptionStats,
};

use super::Shard;
use super::tasks::{Requester, Work};
use crate::catalog::just_deleted;
use crate::ids::PartitionId;
use crate::mesh::{Call, CallId, Measure};

/// What a [`Survey`] is for.
#[derive(Clone, Copy, Debug)]
pub enum Then {
    ShowOne,
    ShowAll,
}

#[derive(Debug)]
pub struct Survey {
    found: BTreeMap<DestinationId, Description>,
    then: Then,
}

impl Survey {
    pub fn add(&mut self, measures: Vec<(DestinationId, Measure)>) {
        for (id, measure) in measures {
            match (self.found.get_mut(&id).map(|found| &mut found.stats), measure) {
                (Some(Stats::Queue(stats)), Measure::Queue(measured)) => *stats = measured,
                (Some(Stats::Subscription(stats)), Measure::Audience(consumers)) => {
                    stats.consumers += consumers
                }
                (Some(Stats::Stream(stats)), Measure::Partition(index, measured)) => {
                    // Its owner may know of partitions that were added after the question.
                    if let Some(stats) = stats.get_mut(index as usize) {
                        *stats = measured
                    }
                }
                (Some(Stats::ReplayLog(stats)), Measure::Partition(_, measured)) => {
                    *stats = measured
                }
                (stats, measure) => unreachable!("{measure:?} was not asked for: {stats:?}"),
            }
        }
    }
}

impl Shard {
    pub(super) fn survey(&mut self, requester: Requester, ids: Vec<DestinationId>, then: Then) {
        let (mut found, mut questions) = (BTreeMap::new(), BTreeMap::<ShardId, Vec<_>>::new());
        for entry in ids.into_iter().filter_map(|id| self.catalog.get(id)) {
            let stats = match entry.kind() {
                Kind::Queue => Stats::Queue(QueueStats::default()),
                Kind::Subscription => Stats::Subscription(SubscriptionStats::default()),
                Kind::Exchange => Stats::Exchange(ExchangeStats {
                    bindings_from: self.catalog.bindings_from(entry).count() as u64,
                }),
                Kind::ReplayLog => Stats::ReplayLog(PartitionStats::default()),
                Kind::Stream => Stats::Stream(vec![PartitionStats::default(); entry.lanes.len()]),
            };
            found.insert(entry.id, Description { definition: entry.definition.clone(), stats });
            let has_part = |&shard: &ShardId| {
                entry.kind() == Kind::Subscription
                    || entry.lanes.iter().any(|lane| lane.shard(self.config.shards) == shard)
            };
            self.outbox
                .everyone()
                .filter(has_part)
                .for_each(|shard| questions.entry(shard).or_default().push(entry.id));
        }
        // A client that asks about a queue, as a declaration does, is using it.
        let is_client = matches!((requester, then), (Requester::Connection(_), Then::ShowOne));
        let task = self.start(Work::Survey(requester, Survey { found, then }));
        for (&shard, ids) in questions.iter().filter(|_| is_client) {
            self.call(task, shard, Call::Renew(ids[0]));
        }
        questions.into_iter().for_each(|(shard, ids)| self.call(task, shard, Call::Measure(ids)));
        self.step(task);
    }

    pub(super) fn gather_status(&mut self, requester: Requester) {
        let statuses = vec![ShardStatus::default(); self.config.shards.into()];
        let task = self.start(Work::Status(requester, statuses));
        for to in self.outbox.everyone() {
            self.call_for(CallId { task, part: to.0.into() }, to, Call::Status);
        }
        self.step(task);
    }

    pub(super) fn read_status(&self) -> ShardStatus {
        self.store.streams.with_discards(ShardStatus {
            connections: self.connections.len() as u64,
            sessions: self.clients.len() as u64,
            sessions_connected: self.clients.connected,
            subscriptions: self.clients.subscriptions,
            shared_subscriptions: self.shares.len() as u64,
            retained: self.store.retained.count(),
            ..self.status
        })
    }

    pub(super) fn measure(&mut self, ids: &[DestinationId]) -> Vec<(DestinationId, Measure)> {
        let mut measures = Vec::new();
        for entry in ids.iter().filter_map(|&id| self.catalog.get(id)) {
            let id = entry.id;
            match entry.kind() {
                Kind::Queue => {
                    let (queues, mut desk) =
                        self.store.desk(&mut self.outbox, &mut self.status, self.now);
                    queues.catch_up(id, &mut desk);
                    let replay = self.replays.progress(id);
                    measures.extend(
                        queues
                            .stats(id)
                            .map(|it| (id, Measure::Queue(QueueStats { replay, ..it }))),
                    );
                }
                Kind::Subscription => measures
                    .push((id, Measure::Audience(self.audiences.listening_to(id).count() as u64))),
                Kind::Exchange => {}
                Kind::Stream | Kind::ReplayLog => {
                    measures.extend((0..entry.lanes.len() as u32).filter_map(|index| {
                        Some((
                            id,
                            Measure::Partition(
                                index,
                                self.store.streams.stats(PartitionId { stream: id, index })?,
                            ),
                        ))
                    }))
                }
            }
        }
        measures
    }

    pub(super) fn finish_survey(
        &mut self,
        requester: Requester,
        Survey { mut found, then }: Survey,
    ) {
        let result = match then {
            Then::ShowAll => {
                let mut all: Vec<_> = found.into_values().collect();
                all.sort_by(|a, b| a.definition.name.cmp(&b.definition.name));
                Ok(Reply::Destinations(all))
            }
            Then::ShowOne => {
                found.pop_first().map(|(_, one)| Reply::Destination(one)).ok_or_else(just_deleted)
            }
        };
        self.reply(requester, result);
    }
}
