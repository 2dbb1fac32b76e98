//! Describing destinations and the broker: each shard measures its share, and the asker adds them up.

use std::collections::BTreeMap;

use trifurca_model::{
    AdminReply, Definition, Description, DestinationId, ExchangeStats, Kind, NamespaceId, Paged,
    PartitionStats, QueueStats, Reply, ShardId, ShardStatus, Stats, SubscriptionStats,
};

use super::Shard;
use super::tasks::{Requester, Work};
use crate::IdMap;
use crate::catalog::just_deleted;
use crate::ids::PartitionId;
use crate::mesh::{Call, CallId, Measure};

/// What a [`Survey`] shows.
#[derive(Clone, Copy, Debug)]
pub enum Showing {
    One,
    All,
    /// As an operator's page, after which there may be more.
    Page {
        has_more: bool,
    },
}

#[derive(Debug)]
pub struct Survey {
    found: BTreeMap<DestinationId, Description>,
    showing: Showing,
}

impl Survey {
    pub fn add(&mut self, measures: Vec<(DestinationId, Measure)>) {
        for (id, measure) in measures {
            match (self.found.get_mut(&id).map(|found| &mut found.stats), measure) {
                (Some(Stats::Queue(stats)), Measure::Queue(measured)) => *stats = measured,
                (Some(Stats::Subscription(stats)), Measure::Audience(here)) => {
                    stats.consumers += here.consumers;
                    stats.delivered += here.delivered;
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
    pub(super) fn survey(
        &mut self,
        requester: Requester,
        ids: Vec<DestinationId>,
        showing: Showing,
    ) {
        let (mut found, mut questions) = (BTreeMap::new(), BTreeMap::<ShardId, Vec<_>>::new());
        // No protocol shows what is bound, and clients declare a thing before each binding of it.
        let shows_bindings = !matches!(requester, Requester::Connection(_));
        for entry in ids.into_iter().filter_map(|id| self.catalog.get(id)) {
            let stats = match entry.kind() {
                Kind::Queue => Stats::Queue(QueueStats::default()),
                Kind::Subscription => Stats::Subscription(SubscriptionStats::default()),
                Kind::Exchange if !shows_bindings => Stats::Exchange(ExchangeStats::default()),
                Kind::Exchange => Stats::Exchange(ExchangeStats {
                    bindings_from: self.catalog.bindings_from(entry).count() as u64,
                }),
                Kind::ReplayLog => Stats::ReplayLog(PartitionStats::default()),
                Kind::Stream => Stats::Stream(vec![PartitionStats::default(); entry.lanes.len()]),
            };
            let definition = match &entry.definition {
                whole if shows_bindings => whole.clone(),
                Definition { name, settings, .. } => Definition::new(name, settings.clone()),
            };
            found.insert(entry.id, Description { definition, stats });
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
        let is_client = matches!((requester, showing), (Requester::Connection(_), Showing::One));
        let task = self.start(Work::Survey(requester, Survey { found, showing }));
        for (&shard, ids) in questions.iter().filter(|_| is_client) {
            self.call(task, shard, Call::Renew(ids[0]));
        }
        questions.into_iter().for_each(|(shard, ids)| self.call(task, shard, Call::Measure(ids)));
        self.step(task);
    }

    /// Measuring the store takes a look at every queue, so a connection's request goes without.
    pub(super) fn gather_status(&mut self, requester: Requester, namespace: NamespaceId) {
        let statuses = vec![ShardStatus::default(); self.config.shards.into()];
        let with_store = !matches!(requester, Requester::Connection(_));
        let task = self.start(Work::Status(requester, statuses));
        for to in self.outbox.everyone() {
            self.call_for(
                CallId { task, part: to.0.into() },
                to,
                Call::Status(namespace, with_store),
            );
        }
        self.step(task);
    }

    pub(super) fn read_status(&self, namespace: NamespaceId, with_store: bool) -> ShardStatus {
        let mut statuses = IdMap::from_iter([(namespace, self.books[namespace].status)]);
        if with_store {
            self.store.measure(&mut statuses);
        }
        statuses[&namespace]
    }

    pub(super) fn measure(&mut self, ids: &[DestinationId]) -> Vec<(DestinationId, Measure)> {
        let mut measures = Vec::new();
        for entry in ids.iter().filter_map(|&id| self.catalog.get(id)) {
            let id = entry.id;
            match entry.kind() {
                Kind::Queue => {
                    let (queues, mut desk) =
                        self.store.desk(&mut self.outbox, &mut self.books, self.now);
                    queues.catch_up(id, &mut desk);
                    let replay = self.replays.progress(id);
                    measures.extend(
                        queues
                            .stats(id)
                            .map(|it| (id, Measure::Queue(QueueStats { replay, ..it }))),
                    );
                }
                Kind::Subscription => {
                    let consumers = self.audiences.listening_to(id).count() as u64;
                    let delivered =
                        self.books[entry.namespace].deliveries.get(&id).map_or(0, |&it| it);
                    measures
                        .push((id, Measure::Audience(SubscriptionStats { consumers, delivered })));
                }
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
        Survey { mut found, showing }: Survey,
    ) {
        let result = match showing {
            Showing::All => Ok(Reply::Destinations(by_name(found))),
            Showing::Page { has_more } => {
                let items = by_name(found);
                let next = items.last().filter(|_| has_more).map(|it| it.definition.name.clone());
                Ok(Reply::Admin(AdminReply::Destinations(Paged { items, next }).into()))
            }
            Showing::One => {
                found.pop_first().map(|(_, one)| Reply::Destination(one)).ok_or_else(just_deleted)
            }
        };
        self.reply(requester, result);
    }
}

fn by_name(found: BTreeMap<DestinationId, Description>) -> Vec<Description> {
    let mut all: Vec<_> = found.into_values().collect();
    all.sort_by(|a, b| a.definition.name.cmp(&b.definition.name));
    all
}
