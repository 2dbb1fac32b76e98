//! One shard: its state, and the order of things in a turn.
//!
//! A turn starts with [`Shard::begin_turn`]. The host then reports what has happened through the
//! `on_*` methods, which parse, route and append at once. [`Shard::end_turn`] does the rest in
//! bulk: one send per touched socket, one batch per peer, one commit per lane.

mod admin;
mod backup;
mod calls;
mod chores;
mod clients;
mod connection;
mod consumers;
mod deletion;
mod describe;
mod fan_out;
mod fetch;
mod filters;
mod forwarding;
mod groups;
mod guard;
mod inbox;
mod ledger;
mod lifecycle;
mod lookup;
mod position;
mod produce;
mod publish;
mod quotas;
mod readers;
mod replay;
mod requests;
mod retained;
mod sys;
mod tailoring;
mod tasks;
mod throttle;
mod timers;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use slotmap::SlotMap;
use trifurca_model::{Inquiry, NamespaceId, Refusal, Reply, Scratch, ShardId, ShardMetrics};
use trifurca_storage::{BlockingDisk, Error, Output};
use trifurca_tls::Acceptor;

pub(crate) use self::backup::BackupCall;
use self::backup::Backups;
use self::chores::Chore;
pub(crate) use self::clients::Membership;
use self::clients::{Clients, Shares, Unreleased};
pub use self::connection::Migrant;
use self::connection::{Connections, LastDelivery, Throttle};
use self::consumers::Audiences;
pub(crate) use self::groups::GroupCall;
use self::groups::Groups;
use self::ledger::Ledger;
use self::lifecycle::Lifecycle;
pub use self::lifecycle::Phase;
use self::produce::AppendLines;
use self::quotas::Keeper;
use self::readers::Readers;
use self::replay::Replays;
use self::retained::Backfills;
pub(crate) use self::retained::{Page, Query};
use self::sys::Counters;
use self::tasks::Task;
use self::timers::{Timer, Timers};
use crate::books::Books;
use crate::catalog::{Catalog, Writer};
use crate::crossing::Translator;
use crate::host::{AdminTicket, DiskTicket, DiskUser, Host, Now, Shortage};
use crate::ids::{ConnectionId, IdSource, Pass, Stamp, TaskKey};
use crate::mesh::{Batch, Control, Item, Outbox};
use crate::routing::Router;
use crate::slots::Slots;
use crate::store::{Store, Waiter};
use crate::{Blueprint, Config};

const TICK_MS: u64 = 1000;

/// Everything that runs on one core, but for the I/O.
pub struct Shard {
    me: ShardId,
    config: Config,
    now: Now,
    lifecycle: Lifecycle,
    rng: fastrand::Rng,
    ids: IdSource,
    /// That of the last message to enter here.
    stamp: Stamp,
    timers: Timers,
    books: Books,
    quotas: Keeper,
    /// Without its namespaces, which are in the books.
    metrics: ShardMetrics,
    /// How many messages have entered here since the last turn was timed.
    turn_messages: u64,
    tls: Option<Acceptor>,
    counters: BTreeMap<NamespaceId, Counters>,

    catalog: Catalog,
    writer: Option<Writer>,
    router: Router,
    slots: Slots,
    store: Store,
    disk_operations: usize,
    shortage: Option<Shortage>,
    /// What producers that get no answers may still store during the shortage.
    grace_bytes: usize,

    connections: Connections,
    next_pass: Pass,
    clients: Clients,
    unreleased: Unreleased,
    shares: Shares,
    backfills: Backfills,
    groups: Groups,
    audiences: Audiences,
    append_lines: AppendLines,
    readers: Readers,
    scratch: Scratch,
    /// For what one receive from a WebSocket holds.
    unframed: Vec<u8>,
    /// Likewise from a TLS connection.
    decrypted: Vec<u8>,
    translator: Translator,
    last_delivery: LastDelivery,

    outbox: Outbox,
    /// By sender: the batches that wait for the next turn, or for the catalog to catch up.
    inbox: Vec<VecDeque<Batch>>,
    /// The fan-out that other shards' batches have caused in this turn.
    inbox_output_bytes: u64,
    ledger: Ledger,
    tasks: SlotMap<TaskKey, Task>,
    chores: Vec<Chore>,
    replays: Replays,
    backups: Backups,
    /// Why the last forward was to be the last for now.
    forwards_throttle: Option<Throttle>,
    inquiries: Vec<(ConnectionId, Inquiry)>,
    admin_answers: Vec<(AdminTicket, Result<Reply, Refusal>)>,
}

impl Shard {
    /// Rebuilds a shard from its lanes on `disk`. It takes clients once it is [`Phase::Running`].
    pub fn recover(
        blueprint: Blueprint,
        disk: &mut dyn BlockingDisk,
        now: Now,
    ) -> Result<Self, Error> {
        let Blueprint { me, config, catalog, writer, mut rng } = blueprint;
        let (store, leftovers) = Store::recover(disk, (me, &config), &catalog, &mut rng)?;
        let mut shard = Self {
            me,
            now,
            lifecycle: Lifecycle::new(config.shards),
            rng,
            ids: IdSource::new(catalog.epoch(), me, config.shards),
            stamp: Stamp::default(),
            timers: Timers::default(),
            books: Books::default(),
            quotas: Keeper::default(),
            turn_messages: 0,
            metrics: ShardMetrics::default(),
            tls: None,
            counters: BTreeMap::new(),
            catalog,
            writer,
            router: Router::new(me, config.seed),
            slots: Slots::new(config.shards),
            store,
            disk_operations: 0,
            shortage: None,
            grace_bytes: 0,
            connections: Connections::new(config.sizes),
            next_pass: Pass::FIRST,
            clients: Clients::new(config.seed),
            unreleased: Unreleased::default(),
            shares: Shares::default(),
            backfills: Backfills::default(),
            groups: Groups::default(),
            audiences: Audiences::default(),
            append_lines: AppendLines::default(),
            readers: Readers::default(),
            scratch: Scratch::default(),
            unframed: Vec::new(),
            decrypted: Vec::new(),
            translator: Translator::default(),
            last_delivery: LastDelivery::default(),
            outbox: Outbox::new(me, config.shards, &config.sizes),
            inbox: (0..config.shards).map(|_| VecDeque::new()).collect(),
            inbox_output_bytes: 0,
            ledger: Ledger::new(&config),
            tasks: SlotMap::with_key(),
            chores: Vec::new(),
            replays: Replays::default(),
            backups: Backups::default(),
            forwards_throttle: None,
            inquiries: Vec::new(),
            admin_answers: Vec::new(),
            config,
        };
        shard.install_catalog();
        leftovers
            .replays
            .into_iter()
            .for_each(|(queue, plan, pin)| shard.resume_replay(queue, plan, pin));
        let mut slots = leftovers.retained;
        slots.extend(shard.restore_clients(leftovers.clients));
        slots.extend(shard.restore_shares(leftovers.shares));
        slots.extend(shard.restore_groups(leftovers.groups));
        for to in shard.outbox.everyone() {
            shard.outbox.control(to, Control::Hello(slots.clone().into_iter().collect()));
        }
        shard.timers.set(Timer::Tick, now.monotonic_ms + TICK_MS);
        Ok(shard)
    }

    /// Starts a turn.
    pub fn begin_turn(&mut self, now: Now) {
        self.now = now;
        self.inbox_output_bytes = 0;
        self.connections.begin_turn();
        self.readers.begin_turn();
    }

    /// Has the connections that come from now on use these certificates.
    pub fn set_tls(&mut self, acceptor: Acceptor) {
        self.tls = Some(acceptor);
    }

    /// Frees the buffers that it keeps for reuse. Call it between turns, while there is little to do.
    ///
    /// Each grows to the most that it has ever held, so together they would creep up for hours.
    pub fn rest(&mut self) {
        self.outbox.rest();
        self.connections.rest();
        self.store.streams.rest();
        (self.scratch, self.translator, self.unframed, self.decrypted) = Default::default();
    }

    /// Takes the length of the turn that has just ended, if it had work.
    pub fn note_turn(&mut self, busy_ns: u64) {
        self.metrics.turns += 1;
        self.metrics.busy_ns += busy_ns;
        self.metrics.routing.record(busy_ns, std::mem::take(&mut self.turn_messages));
    }

    /// Takes the time that a lane's write and sync have taken.
    pub fn note_commit(&mut self, duration_ns: u64) {
        self.metrics.commits.record(duration_ns, 1);
    }

    /// Takes the output of a disk operation. An operation that fails must end the process, unless
    /// it can be tried again until it succeeds.
    pub fn on_disk(&mut self, ticket: DiskTicket, output: Output) -> Result<(), Error> {
        self.disk_operations -= 1;
        match ticket.0 {
            DiskUser::Catalog(ticket) => {
                self.writer
                    .as_mut()
                    .expect("only the writer has the catalog's journal")
                    .journal()
                    .on_disk(ticket, output);
            }
            DiskUser::Lane(slot, ticket) => self.store.on_lane_disk(slot, ticket, output),
            DiskUser::Backup(id) => self.on_backup_read(id, output),
            DiskUser::Partition(id, step) => {
                let Store { streams, lanes, commits, .. } = &mut self.store;
                streams.on_disk(id, step, output, lanes, commits)?
            }
        }
        Ok(())
    }

    /// Ends a turn, and tells whether the next has work even if nothing happens meanwhile.
    pub fn end_turn(&mut self, host: &mut impl Host) -> Result<bool, Error> {
        self.run_timers();
        self.work_through_inbox();
        self.advance_handshakes();
        self.feed_due_connections();
        self.shed_input();
        self.send_forwards();
        self.start_rounds();
        self.talk_to_self();

        self.save_bookmarks();
        self.record_unreleased();
        self.store.close_turn(self.now.wall_ms);
        while let Some(waiter) = self.store.poll_synced() {
            match waiter {
                Waiter::Publishes(to, outcome, count) => {
                    self.outbox.push(to, Item::Stored { count, outcome })
                }
                Waiter::Task(task) => self.step(task),
                Waiter::Output => self.connections.send_held(self.now.monotonic_ms),
                Waiter::Partition(..) => {
                    unreachable!("the store sees to its partitions itself")
                }
            }
        }
        self.advance_append_lines();
        self.announce_rulings();
        let mut is_busy = self.do_chores()? | self.advance_replays()?;
        // Ahead of the queues too, or one with a backlog would take all of a window that they share.
        self.serve_readers();
        if self.phase() < Phase::Syncing {
            self.store.serve(&mut self.outbox, &mut self.books, self.now)?;
        }
        self.delete_abandoned();
        let jobs = (self.chores.len(), self.replays.events());
        self.talk_to_self();
        self.serve_readers();
        // A chore or a replay may have been given something to do, after its step.
        is_busy |= self.finish_forwards() || jobs != (self.chores.len(), self.replays.events());
        self.advance_lifecycle();

        self.record_unreleased();
        self.connections.flush(
            host,
            &mut self.outbox,
            &mut self.store.commits,
            self.now.monotonic_ms,
        );
        self.report_crowding();
        is_busy |= self.flush_mesh(host);
        self.release_throttled();
        self.connections.admit_claims();
        for (id, inquiry) in self.inquiries.drain(..) {
            host.verify(id, inquiry);
        }
        self.admin_answers.drain(..).for_each(|(ticket, result)| host.answer(ticket, result));
        is_busy |= self.flush_disk(host)?;
        Ok(is_busy
            || self.has_forwards_due()
            || self.append_lines.has_news()
            || self.connections.has_due()
            || self.readers.has_due()
            || (self.store.can_serve_more(&self.outbox) && self.phase() < Phase::Syncing)
            || self.backfills.has_due()
            || self.outbox.waiting_bytes(self.me) > 0
            || self.writer.as_ref().is_some_and(Writer::has_ruling)
            || (self.is_behind() && !self.store.is_flooded()))
    }

    /// When the next turn must come at the latest, on the clock of [`Now::monotonic_ms`].
    pub fn deadline_ms(&self) -> u64 {
        let timer_ms = self.timers.next_deadline_ms().expect("the tick is always set");
        let alarm_ms = self.store.queues.next_alarm_ms().filter(|_| self.phase() < Phase::Syncing);
        timer_ms.min(alarm_ms.unwrap_or(u64::MAX))
    }

    fn run_timers(&mut self) {
        while let Some(timer) = self.timers.pop_due(self.now.monotonic_ms) {
            match timer {
                Timer::Liveness(connection) => self.check_liveness(connection),
                Timer::SetAside(connection) => self.review_set_aside(connection),
                // The other shards may have stopped listening. The next run sees to these.
                Timer::Will(_) | Timer::Expiry(_) | Timer::Counters
                    if self.lifecycle.is_stopping() => {}
                Timer::Counters => self.gather_counters(),
                Timer::Will(client) => self.publish_will(client),
                Timer::Expiry(client) => self.end_client(client),
                Timer::Fetch(task) => self.hurry(task),
                Timer::Group(timer) => self.on_group_timer(timer),
                Timer::Grant(namespace) => self.use_grant(namespace),
                Timer::Tick => {
                    self.measure_quotas();
                    // Until then, a replay on another shard may not have said what it still needs.
                    if self.phase() > Phase::Starting {
                        self.store.tick(self.now.wall_ms);
                    }
                    self.review_claims();
                    self.review_readers();
                    self.review_output();
                    self.backfills.wake_all();
                    self.sweep_session_queues();
                    self.sweep_backups();
                    self.writer.iter_mut().for_each(|writer| writer.journal().vouch());
                    self.timers.set(Timer::Tick, self.now.monotonic_ms + TICK_MS);
                }
            }
        }
    }

    /// Tells whether the next turn has work for it.
    fn flush_mesh(&mut self, host: &mut impl Host) -> bool {
        let mut has_reported = false;
        for to in self.outbox.peers() {
            let Some(mut batch) = self.outbox.take(to) else { continue };
            batch.catalog_version = self.catalog.version();
            match host.send_batch(to, batch) {
                Ok(()) => has_reported |= self.lifecycle.note_sent(to),
                Err(batch) => self.outbox.put_back(to, batch),
            }
        }
        has_reported
    }

    fn flush_disk(&mut self, host: &mut impl Host) -> Result<bool, Error> {
        let mut submit = |ticket, operation| {
            self.disk_operations += 1;
            host.submit(ticket, operation);
        };
        if let Some(writer) = &mut self.writer {
            while let Some((ticket, operation)) = writer.journal().poll_disk() {
                submit(DiskTicket(DiskUser::Catalog(ticket)), operation);
            }
        }
        for (id, read) in self.backups.reads.drain(..) {
            submit(DiskTicket(DiskUser::Backup(id)), read);
        }
        self.store.flush(self.now.wall_ms, submit)
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard")
            .field("me", &self.me)
            .field("phase", &self.phase())
            .finish_non_exhaustive()
    }
}
