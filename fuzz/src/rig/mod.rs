//! The real engine and storage, in one thread and with nothing left to chance.
//!
//! The simulation in the engine's tests varies the timing around well-behaved clients. Here the
//! timing is plain, and it is the clients that vary.

mod bystander;
mod client;
mod furniture;
mod host;
mod operator;
mod stage;

use std::mem;
use std::net::SocketAddr;

use trifurca_engine::{AdminTicket, Config, Listener, Now, Phase, Shard, Sizes};
use trifurca_model::{Refusal, Reply, Request};
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Error};

pub use self::client::{UPGRADE, frame};
pub use self::furniture::furnished_disk;
use self::host::{Inbox, Inflow, Outside, Wire, WireId};
pub use self::stage::{Hearing, Stage};

pub const START: Now = Now { monotonic_ms: 0, wall_ms: 1 << 40 };

/// A broker that is still busy after so many rounds is going round in circles.
const ROUNDS: usize = 100_000;

/// The listeners, in their order.
#[derive(Clone, Copy, Debug)]
enum Door {
    Plain,
    Proxied,
    Bystanders,
}

fn config(shards: u16) -> Config {
    // Small, so that a few messages roll segments, fill chunks, spill and run out of credit.
    let sizes = Sizes {
        segment_bytes: 32 * 1024,
        cache_bytes: 16 * 1024,
        spill_memory_bytes: 4 * 1024,
        chunk_bytes: 1024,
        tails_bytes: 4 * 1024,
        partition_file_bytes: 16 * 1024,
        compaction_keys: 4,
        credit_bytes: 8 * 1024,
        mesh_bytes: 2 * 1024,
        consumer_bytes: 2 * 1024,
        output_bytes: 8 * 1024,
        turn_input_bytes: 2 * 1024,
        turn_output_bytes: 2 * 1024,
        session_backlog_messages: 8,
        ..Sizes::default()
    };
    let of = |namespace: &str| Listener {
        is_local: true,
        namespace: Some(namespace.into()),
        ..Listener::default()
    };
    let listeners = [
        of(trifurca_model::DEFAULT_NAMESPACE),
        Listener { expects_proxy: true, ..of(trifurca_model::DEFAULT_NAMESPACE) },
        Listener { allows_anonymous: true, ..of(bystander::NAMESPACE) },
    ];
    let (kafka, mqtt) = Default::default();
    Config { shards, seed: 1, sizes, kafka, mqtt, listeners: listeners.into() }
}

/// One run of a broker. Its methods fail only if it finds damage on its disk.
#[derive(Debug)]
struct Broker {
    shards: Vec<Shard>,
    outside: Outside,
    disk: SimDisk,
    now: Now,
    requests: u64,
}

impl Broker {
    fn start(mut disk: SimDisk, shards: u16, now: Now) -> Result<Self, Error> {
        let blueprints = trifurca_engine::open(&mut disk, config(shards))?;
        let inboxes = blueprints.iter().map(|_| Inbox { wants_turn: true, ..Inbox::default() });
        let outside = Outside { inboxes: inboxes.collect(), ..Outside::default() };
        let recover = |blueprint| Shard::recover(blueprint, &mut disk, now);
        let shards = blueprints.into_iter().map(recover).collect::<Result<_, _>>()?;
        let mut broker = Self { shards, outside, disk, now, requests: 0 };
        broker.reach(Phase::Running)?;
        Ok(broker)
    }

    fn connect(&mut self, door: Door) -> WireId {
        let (id, address) = (self.outside.wires.len(), SocketAddr::from(([127, 0, 0, 1], 1)));
        let index = id % self.shards.len();
        self.shards[index].begin_turn(self.now);
        let connection = self.shards[index].on_accepted(door as u16, address, address);
        self.outside.inboxes[index].wires.insert(connection, WireId(id));
        self.outside.wires.push(Wire::default());
        WireId(id)
    }

    fn wire(&mut self, id: WireId) -> &mut Wire {
        &mut self.outside.wires[id.0]
    }

    /// Makes a request of the admin API, and returns its ticket.
    fn ask(&mut self, namespace: &str, request: Request) -> u64 {
        self.requests += 1;
        let index = self.requests as usize % self.shards.len();
        self.outside.inboxes[index].wants_turn = true;
        self.shards[index].begin_turn(self.now);
        self.shards[index].on_admin(AdminTicket(self.requests), namespace, request);
        self.requests
    }

    fn answer(&mut self, ticket: u64) -> Option<Result<Reply, Refusal>> {
        self.outside.answers.remove(&ticket)
    }

    fn tell_all(&mut self, tell: impl Fn(&mut Shard)) {
        self.shards.iter_mut().for_each(tell);
        self.outside.inboxes.iter_mut().for_each(|inbox| inbox.wants_turn = true);
    }

    fn pass_time(&mut self, ms: u64) {
        self.now.monotonic_ms += ms;
        self.now.wall_ms += ms;
    }

    /// Runs until nothing more would happen unless a client speaks or time passes.
    fn settle(&mut self) -> Result<(), Error> {
        for _ in 0..ROUNDS {
            if !self.round()? {
                return Ok(());
            }
        }
        panic!("the broker does not come to rest");
    }

    /// Gives a turn to each shard that has a reason for one, and tells whether any had.
    fn round(&mut self) -> Result<bool, Error> {
        (0..self.shards.len()).try_fold(false, |was_busy, index| Ok(self.turn(index)? | was_busy))
    }

    fn turn(&mut self, index: usize) -> Result<bool, Error> {
        let Outside { inboxes, wires, .. } = &mut self.outside;
        let (shard, inbox) = (&mut self.shards[index], &mut inboxes[index]);
        if shard.phase() == Phase::Stopped {
            return Ok(false);
        }
        shard.begin_turn(self.now);
        let mut is_awake = inbox.wants_turn
            || shard.deadline_ms() <= self.now.monotonic_ms
            || !(inbox.migrants.is_empty() && inbox.findings.is_empty())
            || !inbox.disk_work.is_empty();
        for (migrant, wire) in inbox.migrants.drain(..) {
            inbox.wires.insert(shard.adopt(migrant), wire);
        }
        for (&connection, id) in &inbox.wires {
            let wire = &mut wires[id.0];
            match wire.inflow {
                Inflow::Open if !wire.to_broker.is_empty() => {
                    shard.on_received(connection, &mem::take(&mut wire.to_broker));
                }
                Inflow::Open if !wire.is_hung_up => continue,
                Inflow::Open | Inflow::Detaching => {
                    wire.inflow = Inflow::Ended;
                    shard.on_input_end(connection);
                }
                Inflow::Paused | Inflow::Ended | Inflow::Closed => continue,
            }
            is_awake = true;
        }
        for (connection, _, buffer) in inbox.sent.extract_if(.., |it| !wires[it.1.0].is_stalled) {
            shard.on_sent(connection, buffer);
            is_awake = true;
        }
        for (connection, finding) in inbox.findings.drain(..) {
            shard.on_finding(connection, finding);
        }
        for (ticket, operation) in inbox.disk_work.drain(..) {
            shard.on_disk(ticket, self.disk.run(operation)?)?;
        }
        while !inbox.batches.is_empty() && !shard.is_behind() {
            let (from, batch) = inbox.batches.remove(0);
            shard.on_batch(from, batch);
            is_awake = true;
        }
        if is_awake {
            self.outside.current = index;
            self.outside.inboxes[index].wants_turn = shard.end_turn(&mut self.outside)?;
        }
        Ok(is_awake)
    }

    fn reach(&mut self, phase: Phase) -> Result<(), Error> {
        self.settle()?;
        let is_there = self.shards.iter().all(|shard| shard.phase() == phase);
        assert!(is_there, "the broker is stuck on its way to {phase:?}: {:?}", self.shards);
        Ok(())
    }

    /// Stops the broker as a signal would.
    fn stop(mut self) -> Result<SimDisk, Error> {
        self.tell_all(Shard::stop);
        self.reach(Phase::Stopped)?;
        Ok(self.disk)
    }

    fn cut_power(mut self) -> SimDisk {
        let work = self.outside.inboxes.into_iter().flat_map(|inbox| inbox.disk_work);
        self.disk.cut_power(work.map(|(_, operation)| operation));
        self.disk
    }
}
