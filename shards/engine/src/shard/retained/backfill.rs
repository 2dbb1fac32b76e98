//! Bringing a session the retained messages of its new filters, as fast as its client takes them.
//!
//! A retained message goes from its publisher's shard both to the shard that keeps it and to the
//! subscriber's, so a page may be older or newer than what has been delivered live. Each page
//! therefore takes a round of three stages:
//!
//! 1. Every shard makes sure that what it has published has arrived. Then no page is older than a
//!    live message from before the round, or than one that was published without the new filter.
//! 2. The shards that keep any of it answer with their pages.
//! 3. Every shard is pinged. Then no live message that is still to come is older than a page.
//!
//! A topic that was delivered live during the round is left out of its pages.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use trifurca_model::{Filter, Reply, ShardId, Source, Topic};

use super::{Page, Query};
use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::mesh::{Call, CallId};
use crate::shard::Shard;
use crate::shard::tasks::Work;
use crate::slots::Slot;
use crate::store::Counts;
use crate::{IdMap, packed};

/// The most rounds that a shard has open, each with at most a page from every shard.
const ROUNDS: usize = 64;

/// The most filters in one query.
const FILTERS: usize = 256;

/// No round starts while this many messages wait in the session's queue.
const QUEUED_MESSAGES: u64 = 1024;

#[derive(Debug, Default)]
enum State {
    /// It waits for its client to read, or to come back.
    #[default]
    Resting,
    Due,
    /// With the topics whose retained message has been delivered live meanwhile.
    InRound(BTreeSet<Box<[u8]>>),
}

#[derive(Debug, Default)]
struct Backfill {
    state: State,
    /// The shards that have more for the filters that are being served.
    queries: Vec<(ShardId, Query)>,
    waiting: BTreeSet<Filter>,
    /// The answer to subscribing. It is kept back for the first page, so that a client that has it
    /// finds a small set whole, ahead of anything published later.
    reply: Option<(ConnectionId, Reply)>,
}

#[derive(Debug, Default)]
pub struct Backfills {
    table: IdMap<ClientKey, Backfill>,
    /// Those with a reply to give, which go first, and the others. One that is not due any more is
    /// passed over.
    due: [VecDeque<ClientKey>; 2],
    rounds: usize,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Draining,
    Reading,
    Confirming,
}

#[derive(Debug)]
pub struct Round {
    client: ClientKey,
    stage: Stage,
    reply: Option<(ConnectionId, Reply)>,
    pub pages: Vec<(ShardId, Page)>,
}

impl Backfills {
    pub fn has_due(&self) -> bool {
        self.due.iter().any(|due| !due.is_empty()) && self.rounds < ROUNDS
    }

    /// A session may have room now.
    #[inline]
    pub fn wake(&mut self, key: Option<ClientKey>) {
        if let Some(key) = key.filter(|_| !self.table.is_empty())
            && let Some(Backfill { state: state @ State::Resting, reply, .. }) =
                self.table.get_mut(&key)
        {
            *state = State::Due;
            self.due[usize::from(reply.is_none())].push_back(key);
        }
    }

    /// Room may come with no send to show for it: on the disk, or when a queue discards.
    pub fn wake_all(&mut self) {
        self.table
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| self.wake(Some(it)));
    }

    /// A session is being given a message that replaces a retained one.
    pub fn note_live(&mut self, key: ClientKey, topic: Topic<'_>) {
        if let Some(Backfill { state: State::InRound(overtaken), .. }) = self.table.get_mut(&key) {
            overtaken.insert(topic.as_bytes().into());
        }
    }

    pub fn cancel(&mut self, key: ClientKey, filter: &Filter) {
        self.table.entry(key).and_modify(|backfill| _ = backfill.waiting.remove(filter));
    }

    pub fn forget(&mut self, key: ClientKey) {
        self.table.remove(&key);
    }
}

impl Shard {
    /// Gives a connection its `reply`, and then what is retained for `filters`.
    pub(in crate::shard) fn backfill(
        &mut self,
        (id, key): (ConnectionId, ClientKey),
        filters: Vec<Filter>,
        reply: Reply,
    ) {
        if filters.is_empty() {
            return self.reply_to_connection(id, Ok(reply));
        }
        let backfill = self.backfills.table.entry(key).or_default();
        backfill.waiting.extend(filters);
        backfill.reply = Some((id, reply));
        if let State::Due = backfill.state {
            backfill.state = State::Resting;
        }
        self.backfills.wake(Some(key));
    }

    pub(in crate::shard) fn start_rounds(&mut self) {
        while self.backfills.has_due() {
            let key =
                self.backfills.due.iter_mut().find_map(VecDeque::pop_front).expect("one is due");
            let Some(backfill @ Backfill { state: State::Due, .. }) =
                self.backfills.table.get_mut(&key)
            else {
                continue;
            };
            backfill.state = State::Resting;
            let reply = backfill.reply.take();
            if self.lifecycle.is_stopping()
                || self.store.is_flooded()
                || !self.has_room_for_page(key)
            {
                reply.into_iter().for_each(|(id, reply)| self.reply_to_connection(id, Ok(reply)));
                continue;
            }
            self.open_round(key);
            let round = Round { client: key, stage: Stage::Draining, reply, pages: Vec::new() };
            let task = self.start(Work::Backfill(round));
            self.outbox.peers().for_each(|to| self.call(task, to, Call::Drain));
            self.step(task);
        }
    }

    pub(in crate::shard) fn finish_stage_of(&mut self, mut round: Round) {
        let (key, has_found) = (round.client, round.pages.iter().any(|it| !it.1.found.is_empty()));
        round.stage = match round.stage {
            _ if !self.backfills.table.contains_key(&key) => return self.backfills.rounds -= 1,
            Stage::Draining => Stage::Reading,
            Stage::Reading if has_found => Stage::Confirming,
            Stage::Reading | Stage::Confirming => return self.finish_round(round),
        };
        let (stage, task) = (round.stage, self.start(Work::Backfill(round)));
        match stage {
            Stage::Reading => self.ask_for_pages(task, key),
            _ => self.await_peers(task),
        }
        self.step(task);
    }

    fn has_room_for_page(&self, key: ClientKey) -> bool {
        let (client, sizes) = (&self.clients[key], self.config.sizes);
        let has_room = |counts: Counts| {
            counts.ready < QUEUED_MESSAGES
                && counts.ready_bytes < sizes.consumer_bytes.into()
                && counts.stored_bytes < sizes.session_backlog_bytes
                && (!self.is_short_of_space() || counts.ready + counts.leased == 0)
        };
        client.connection.is_some_and(|id| self.connections.is_greeted_with_room(id))
            && self.store.queues.counts(client.id).is_none_or(has_room)
    }

    /// Picks a round's filters, which have to be in force before it drains.
    fn open_round(&mut self, key: ClientKey) {
        self.backfills.rounds += 1;
        let backfill = self.backfills.table.get_mut(&key).expect("it was due");
        backfill.state = State::InRound(BTreeSet::new());
        if backfill.queries.is_empty() {
            let filters: Arc<[_]> =
                std::iter::from_fn(|| backfill.waiting.pop_first()).take(FILTERS).collect();
            let keeper = |filter: &Filter| {
                let topic =
                    filter.is_literal().then(|| Topic::from_checked(filter.as_str().as_bytes()))?;
                Some(self.slots.shard_of(Slot::of_topic(topic)))
            };
            let keepers: Option<BTreeSet<_>> = filters.iter().map(keeper).collect();
            let query = Query::new(self.clients[key].namespace, filters);
            let shards = keepers.unwrap_or_else(|| self.outbox.everyone().collect());
            backfill.queries.extend(shards.into_iter().map(|shard| (shard, query.clone())));
        }
    }

    fn ask_for_pages(&mut self, task: TaskKey, key: ClientKey) {
        for (shard, query) in self.backfills.table[&key].queries.clone() {
            self.call_for(CallId { task, part: shard.0.into() }, shard, Call::Retained(query));
        }
    }

    fn finish_round(&mut self, Round { client: key, reply, pages, .. }: Round) {
        self.backfills.rounds -= 1;
        reply.into_iter().for_each(|(id, reply)| self.reply_to_connection(id, Ok(reply)));
        // That may have ended the connection, or the session.
        let Some(backfill) = self.backfills.table.get_mut(&key) else { return };
        let State::InRound(overtaken) = mem::take(&mut backfill.state) else {
            unreachable!("it was in one")
        };
        // A page that cannot be sent is read again.
        if !self.clients[key].connection.is_some_and(|id| self.connections[id].is_greeted) {
            return;
        }
        let mut queries = Vec::new();
        for (shard, Page { found, query }) in pages {
            for (filter, stored_at_ms, message) in found {
                let message = packed::unpack(&message).expect("a shard packed it");
                let source = Source::Filter(query.filters[filter].clone());
                if let Some(subscription) = self.clients[key].subscriptions.get(&source)
                    && !overtaken.contains(message.topic.as_bytes())
                    && self.clients[key].may_receive(&self.catalog.tenants, message.topic)
                {
                    self.deliver_retained(key, subscription.options, message, stored_at_ms);
                }
            }
            queries.extend((!query.is_done()).then_some((shard, query)));
        }
        let backfill = self.backfills.table.get_mut(&key).expect("its session is there");
        backfill.queries = queries;
        if backfill.queries.is_empty() && backfill.waiting.is_empty() && backfill.reply.is_none() {
            self.backfills.forget(key);
        }
        self.backfills.wake(Some(key));
    }
}
