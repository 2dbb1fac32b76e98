//! Several shards in one thread, with a disk, mesh, sockets and clock that follow from a seed.

mod faults;
mod logbook;
mod outside;
mod starting;
mod turn;

use std::collections::VecDeque;
use std::net::SocketAddr;

use trifurca_engine::{AdminTicket, Now, Phase, Shard, Shortage, Sizes};
use trifurca_model::{DEFAULT_NAMESPACE, Refusal, Reply, Request};
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Error, Operation};

use self::faults::Health;
pub use self::faults::{Blow, Moment};
use self::outside::Outside;
pub use self::outside::Wire;
use crate::Outcome;
use crate::tally::Case;

/// No run of a broker needs nearly as many. A client that waits for ever ends here.
const MOST_STEPS: u32 = 3_000_000;

/// Small, so that a short run rolls segments, moves records, spills and runs out of credit.
pub const SIZES: Sizes = Sizes {
    memory_bytes: 16 * 1024 * 1024,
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
    leases: 16,
    output_bytes: 64 * 1024,
    turn_input_bytes: 2 * 1024,
    turn_output_bytes: 1024,
    session_backlog_messages: u64::MAX,
    session_backlog_bytes: u64::MAX,
};

/// A ring of the mesh that is held up.
#[derive(Clone, Copy)]
struct Clog {
    from: usize,
    to: usize,
    until_step: u32,
}

/// One run of a broker, from its start to its end.
pub struct World {
    shards: Vec<Shard>,
    outside: Outside,
    pub disk: SimDisk,
    /// The broker's clocks. Clients go by [`client_ms`](Self::client_ms).
    pub now: Now,
    rng: fastrand::Rng,
    /// An operation ends in one of this many steps of its shard.
    disk_slowness: u8,
    health: Health,
    /// The operation that has just failed.
    failed: Option<Operation>,
    steps: u32,
    clog: Option<Clog>,
    /// Each shard hears of it with its next turn.
    shortage: Option<Shortage>,
}

impl World {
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
        self.answer_to(ticket)
    }

    /// Runs the broker until it has answered.
    pub fn answer_to(&mut self, ticket: u64) -> Result<Result<Reply, Refusal>, Error> {
        self.step_until("an answer", |world| world.outside.answers.contains_key(&ticket))?;
        Ok(self.outside.answers.remove(&ticket).unwrap())
    }

    pub fn ask(&mut self, request: Request) -> u64 {
        let shard = self.rng.usize(..self.shards.len());
        self.ask_shard(shard, request)
    }

    /// As [`ask`](Self::ask), and for `steps` one ring from the shard that is asked delivers nothing.
    pub fn ask_slowly(&mut self, request: Request, steps: u32) -> u64 {
        let from = self.clog_ring(steps);
        self.ask_shard(from, request)
    }

    /// Returns the shard that the ring comes from.
    fn clog_ring(&mut self, steps: u32) -> usize {
        let [from, to] = [(); 2].map(|()| self.rng.usize(..self.shards.len()));
        self.clog = (from != to).then_some(Clog { from, to, until_step: self.steps + steps });
        from
    }

    /// For how many more steps that lasts.
    pub fn clogged_steps(&self) -> u32 {
        self.clog.map_or(0, |clog| clog.until_step.saturating_sub(self.steps))
    }

    pub fn has_outlasted_clog(&self) -> bool {
        self.clog.is_some() && self.clogged_steps() == 0
    }

    fn ask_shard(&mut self, shard: usize, request: Request) -> u64 {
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
        let is_failing = matches!(self.health, Health::Failing { .. });
        !is_failing
            && self.shards.iter().zip(&self.outside.around).all(|(shard, around)| {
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

    pub fn set_shortage(&mut self, shortage: Option<Shortage>) {
        if std::mem::replace(&mut self.shortage, shortage) != shortage {
            self.outside.around.iter_mut().for_each(|around| around.wants_turn = true);
            shortage.into_iter().for_each(|_| self.note(Case::Shortage));
        }
    }

    pub fn pass_time(&mut self, ms: u64) {
        self.now.monotonic_ms += ms;
        self.now.wall_ms += ms;
    }

    /// A clock that never goes back, and that no span of the broker's wall clock is longer than.
    pub fn client_ms(&self) -> u64 {
        self.now.wall_ms + self.outside.logbook.set_back_ms
    }

    /// Gives one shard a chance. An error is the end of the broker's process.
    pub fn step(&mut self) -> Result<(), Error> {
        self.steps += 1;
        assert!(self.steps < MOST_STEPS, "a client waits for ever");
        let index = self.rng.usize(..self.shards.len());
        if self.health.lets_run(index)? {
            self.visit(index).or_else(|error| self.on_error(index, error))?;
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

    /// Signals the broker to stop, which reaches one shard at a time.
    pub fn signal(&mut self) -> Result<(), Error> {
        for index in 0..self.shards.len() {
            self.shards[index].stop();
            self.outside.around[index].wants_turn = true;
            (0..self.rng.usize(..10)).try_for_each(|_| self.step())?;
        }
        Ok(())
    }

    /// Signals the broker, and runs it until it has stopped.
    pub fn stop(&mut self) -> Result<(), Error> {
        self.signal()?;
        self.step_until("its stop", |world| world.are_all(Phase::Stopped))
    }

    fn are_all(&self, phase: Phase) -> bool {
        self.shards.iter().all(|shard| shard.phase() == phase)
    }
}
