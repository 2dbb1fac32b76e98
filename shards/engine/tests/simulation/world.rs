//! Several shards in one thread, with a disk, mesh, sockets and clock that follow from a seed.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;

use trifurca_engine::{
    AdminTicket, Batch, Config, ConnectionId, Departure, DiskTicket, Host, Listener, Migrant, Now,
    Phase, Shard, Sizes,
};
use trifurca_model::{DEFAULT_NAMESPACE, Inquiry, Refusal, Reply, Request, ShardId};
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Error, Operation, Output};

use crate::Outcome;

const RING_BATCHES: usize = 2;

/// Small, so that a short run rolls segments, moves records, spills and runs out of credit.
pub const SIZES: Sizes = Sizes {
    segment_bytes: 64 * 1024,
    cache_bytes: 16 * 1024,
    spill_memory_bytes: 8 * 1024,
    chunk_bytes: 6 * 1024,
    tails_bytes: 8 * 1024,
    partition_file_bytes: 32 * 1024,
    compaction_keys: 20,
    credit_bytes: 8 * 1024,
    mesh_bytes: 2 * 1024,
    consumer_bytes: 2 * 1024,
    output_bytes: 64 * 1024,
    turn_input_bytes: 2 * 1024,
    turn_output_bytes: 1024,
    session_backlog_messages: u64::MAX,
    session_backlog_bytes: u64::MAX,
};

/// A connection, from its client's side.
#[derive(Debug, Default)]
pub struct Wire {
    pub to_broker: Vec<u8>,
    pub to_client: Vec<u8>,
    pub is_hung_up: bool,
    is_paused: bool,
    is_detaching: bool,
    has_input_ended: bool,
}

/// What lies around one shard.
#[derive(Default)]
struct Surroundings {
    wires: BTreeMap<ConnectionId, usize>,
    sent: Vec<(ConnectionId, Vec<u8>)>,
    /// By sender.
    rings: Vec<VecDeque<Batch>>,
    migrants: VecDeque<(Migrant, usize)>,
    disk_work: Vec<(DiskTicket, Operation)>,
    /// The engine has said that it has more to do, or something has come for it.
    wants_turn: bool,
}

/// One run of a broker, from its start to its end.
pub struct World {
    shards: Vec<Shard>,
    outside: Outside,
    pub disk: SimDisk,
    pub now: Now,
    rng: fastrand::Rng,
}

#[derive(Default)]
struct Outside {
    /// The shard whose turn it is.
    current: usize,
    around: Vec<Surroundings>,
    wires: Vec<Wire>,
    answers: BTreeMap<u64, Result<Reply, Refusal>>,
    tickets: u64,
}

/// A disk that loses its power after some operations.
struct Doomed<'a>(&'a mut SimDisk, usize);

impl BlockingDisk for Doomed<'_> {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        if let Some(left) = self.1.checked_sub(1) {
            self.1 = left;
            return self.0.run(operation);
        }
        self.0.cut_power([operation]);
        Err(io::ErrorKind::Interrupted.into())
    }
}

fn recover(disk: &mut dyn BlockingDisk, config: Config, now: Now) -> Result<Vec<Shard>, Error> {
    let blueprints = trifurca_engine::open(disk, config)?;
    blueprints.into_iter().map(|blueprint| Shard::recover(blueprint, disk, now)).collect()
}

impl World {
    /// Starts a broker on `disk`, sometimes only after the power has failed during a recovery.
    pub fn start(
        mut disk: SimDisk,
        (shards, sizes): (u16, Sizes),
        now: Now,
        mut rng: fastrand::Rng,
    ) -> Result<Self, Error> {
        let config = |seed| {
            let (kafka, mqtt) = Default::default();
            let listeners = [Listener { is_local: true, ..Default::default() }].into();
            Config { shards, seed, sizes, kafka, mqtt, listeners }
        };
        while rng.u8(..3) == 0 {
            match recover(&mut Doomed(&mut disk, rng.usize(..60)), config(rng.u64(..)), now) {
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::Interrupted => {}
                other => drop(other?),
            }
        }
        let rings = || (0..shards).map(|_| VecDeque::new()).collect();
        let around = (0..shards).map(|_| Surroundings {
            rings: rings(),
            wants_turn: true,
            ..Default::default()
        });
        let outside = Outside { around: around.collect(), ..Default::default() };
        let mut world =
            Self { shards: recover(&mut disk, config(rng.u64(..)), now)?, outside, disk, now, rng };
        world.step_until("the start", |world| world.are_all(Phase::Running))?;
        Ok(world)
    }

    pub fn connect(&mut self) -> usize {
        let (shard, address) =
            (self.rng.usize(..self.shards.len()), SocketAddr::from(([127, 0, 0, 1], 1)));
        self.shards[shard].begin_turn(self.now);
        let connection = self.shards[shard].on_accepted(0, address, address);
        self.outside.around[shard].wires.insert(connection, self.outside.wires.len());
        self.outside.wires.push(Wire::default());
        self.outside.wires.len() - 1
    }

    pub fn wire(&mut self, index: usize) -> &mut Wire {
        &mut self.outside.wires[index]
    }

    /// Makes a request of the admin API, and runs the broker until it is answered.
    pub fn admin(&mut self, request: Request) -> Result<Result<Reply, Refusal>, Error> {
        let ticket = self.ask(request);
        self.step_until("an answer", |world| world.outside.answers.contains_key(&ticket))?;
        Ok(self.outside.answers.remove(&ticket).unwrap())
    }

    pub fn ask(&mut self, request: Request) -> u64 {
        let shard = self.rng.usize(..self.shards.len());
        self.outside.tickets += 1;
        self.outside.around[shard].wants_turn = true;
        self.shards[shard].on_admin(AdminTicket(self.outside.tickets), DEFAULT_NAMESPACE, request);
        self.outside.tickets
    }

    pub fn take_answer(&mut self, ticket: u64) -> Option<Result<Reply, Refusal>> {
        self.outside.answers.remove(&ticket)
    }

    /// Whether nothing more would happen until a client speaks or time passes.
    pub fn is_idle(&self) -> bool {
        self.shards.iter().zip(&self.outside.around).all(|(shard, around)| {
            let is_busy = |wire: &Wire| !wire.to_broker.is_empty() || wire.is_detaching;
            !around.wants_turn
                && shard.deadline_ms() > self.now.monotonic_ms
                && around.disk_work.is_empty()
                && around.sent.is_empty()
                && around.rings.iter().all(VecDeque::is_empty)
                && around.migrants.is_empty()
                && !around.wires.values().any(|&wire| is_busy(&self.outside.wires[wire]))
        })
    }

    /// With nothing left to keep, little more than each journal's last segment may stay.
    pub fn check_space_comes_back(&mut self) -> Outcome {
        for _ in 0..20_000 {
            if self.disk.used_bytes() <= 12 * SIZES.segment_bytes as usize {
                return Ok(());
            }
            self.pass_time(2);
            self.step()?;
        }
        Err(format!("{} bytes are still in use", self.disk.used_bytes()).into())
    }

    /// The size of the files in the directories below `top`.
    pub fn used_bytes(&mut self, top: &str) -> u64 {
        let directories = self.disk.list(top).unwrap().into_iter();
        let files =
            directories.flat_map(|(name, _)| self.disk.list(&format!("{top}/{name}")).unwrap());
        files.map(|(_, len)| len).sum()
    }

    pub fn pass_time(&mut self, ms: u64) {
        self.now.monotonic_ms += ms;
        self.now.wall_ms += ms;
    }

    /// Lets some things happen to one shard, which takes a turn if anything did. It gets no turn
    /// for free, so a wake-up that the engine forgets to ask for shows as a stall.
    pub fn step(&mut self) -> Result<(), Error> {
        let (index, rng) = (self.rng.usize(..self.shards.len()), &mut self.rng);
        let (shard, here) = (&mut self.shards[index], &mut self.outside.around[index]);
        if shard.phase() == Phase::Stopped {
            return Ok(());
        }
        shard.begin_turn(self.now);
        let mut is_awake = here.wants_turn || shard.deadline_ms() <= self.now.monotonic_ms;

        for (&connection, &wire) in &here.wires {
            let wire = &mut self.outside.wires[wire];
            if wire.has_input_ended || rng.bool() {
                continue;
            }
            let has_stopped = wire.is_paused || (wire.is_detaching && rng.bool());
            if !wire.to_broker.is_empty() && !has_stopped {
                let len = if rng.bool() {
                    wire.to_broker.len()
                } else {
                    rng.usize(1..=wire.to_broker.len())
                };
                shard.on_received(connection, wire.to_broker.drain(..len).as_slice());
                is_awake = true;
            } else if wire.is_detaching || (wire.is_hung_up && wire.to_broker.is_empty()) {
                wire.has_input_ended = true;
                shard.on_input_end(connection);
                is_awake = true;
            }
        }
        for (connection, buffer) in here.sent.extract_if(.., |_| rng.bool()) {
            shard.on_sent(connection, buffer);
            is_awake = true;
        }
        while let Some((migrant, wire)) = here.migrants.pop_front_if(|_| rng.bool()) {
            here.wires.insert(shard.adopt(migrant), wire);
            is_awake = true;
        }
        // The disk is slow next to the mesh, and finishes its operations in any order.
        while !here.disk_work.is_empty() && rng.u8(..3) == 0 {
            let (ticket, operation) = here.disk_work.swap_remove(rng.usize(..here.disk_work.len()));
            shard.on_disk(ticket, self.disk.run(operation)?)?;
            is_awake = true;
        }
        for from in 0..self.outside.around.len() {
            while let Some(batch) = self.outside.around[index].rings[from]
                .pop_front_if(|_| !shard.is_behind() && rng.bool())
            {
                let was_full = self.outside.around[index].rings[from].len() + 1 == RING_BATCHES;
                self.outside.around[from].wants_turn |= was_full;
                shard.on_batch(ShardId(from as u16), batch);
                is_awake = true;
            }
        }

        if is_awake {
            self.outside.current = index;
            self.outside.around[index].wants_turn = shard.end_turn(&mut self.outside)?;
        }
        Ok(())
    }

    pub fn step_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<(), Error> {
        for _ in 0..100_000 {
            if is_done(self) {
                return Ok(());
            }
            self.step()?;
        }
        panic!("the broker has stalled before {what}");
    }

    /// Stops the broker as a signal would, one shard at a time.
    pub fn stop(&mut self) -> Result<(), Error> {
        for index in 0..self.shards.len() {
            self.shards[index].stop();
            self.outside.around[index].wants_turn = true;
            (0..self.rng.usize(..10)).try_for_each(|_| self.step())?;
        }
        self.step_until("its stop", |world| world.are_all(Phase::Stopped))
    }

    /// Ends the run at this very moment.
    pub fn end(mut self, cut_power: bool) -> SimDisk {
        let work = self.outside.around.into_iter().flat_map(|around| around.disk_work);
        let in_flight = work.map(|(_, operation)| operation);
        if cut_power {
            self.disk.cut_power(in_flight)
        } else {
            self.disk.kill(in_flight)
        }
        self.disk
    }

    fn are_all(&self, phase: Phase) -> bool {
        self.shards.iter().all(|shard| shard.phase() == phase)
    }
}

impl Outside {
    fn here(&mut self) -> &mut Surroundings {
        &mut self.around[self.current]
    }

    fn wire(&mut self, connection: ConnectionId) -> &mut Wire {
        let index = self.here().wires[&connection];
        &mut self.wires[index]
    }
}

impl Host for Outside {
    fn send(&mut self, connection: ConnectionId, bytes: Vec<u8>) {
        self.wire(connection).to_client.extend_from_slice(&bytes);
        self.here().sent.push((connection, bytes));
    }

    fn set_receiving(&mut self, connection: ConnectionId, receiving: bool) {
        self.wire(connection).is_paused = !receiving;
    }

    fn close(&mut self, connection: ConnectionId) {
        self.here().wires.remove(&connection);
    }

    fn detach(&mut self, connection: ConnectionId) {
        self.wire(connection).is_detaching = true;
    }

    fn hand_over(&mut self, connection: ConnectionId, departure: Departure) {
        let Departure::Shard(to, migrant) = departure else { panic!("no client here speaks HTTP") };
        let wire = self.wire(connection);
        (wire.is_detaching, wire.has_input_ended, wire.is_paused) = (false, false, false);
        let wire = self.here().wires.remove(&connection).unwrap();
        self.around[to.index()].migrants.push_back((migrant, wire));
    }

    fn send_batch(&mut self, to: ShardId, batch: Batch) -> Result<(), Batch> {
        let ring = &mut self.around[to.index()].rings[self.current];
        if ring.len() == RING_BATCHES {
            return Err(batch);
        }
        ring.push_back(batch);
        Ok(())
    }

    fn submit(&mut self, ticket: DiskTicket, operation: Operation) {
        self.here().disk_work.push((ticket, operation));
    }

    fn verify(&mut self, _: ConnectionId, _: Inquiry) {
        panic!("no client here has a password");
    }

    fn answer(&mut self, ticket: AdminTicket, result: Result<Reply, Refusal>) {
        self.answers.insert(ticket.0, result);
    }
}
