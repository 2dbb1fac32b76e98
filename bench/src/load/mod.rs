//! Driving open connections from pinned threads, and measuring what comes back.

mod agenda;
mod audience;
mod board;
mod pause;
mod progress;
mod publisher;
mod schedule;
mod sequence;
mod stamp;
mod tally;
mod window;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Result, ensure};
use trifurca_runtime::{DEFAULT_SPIN, Thread};

pub use self::audience::Deliveries;
use self::board::{Board, Clock};
use self::pause::pause;
use self::progress::{Goal, Progress};
pub use self::stamp::{Burst, STAMP_BYTES, Stamp};
pub use self::tally::{Counts, Tally};
pub use self::window::Acks;
use self::worker::{Assignment, Worker};
use crate::placement::Placement;
use crate::protocol::Clients;
use crate::settings::Settings;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// How a run's connections are driven.
pub struct Load<'a> {
    pub settings: &'a Settings,
    pub placement: &'a Placement,
    pub timeout: Duration,
    /// Wait for the user between a backlog's fill and its drain.
    pub pauses: bool,
    /// Poll for a moment before sleeping.
    pub spins: bool,
    pub interrupted: &'a AtomicBool,
}

impl Load<'_> {
    /// Runs the load to its end, or fails early if it is interrupted.
    pub fn drive(&self, clients: Clients) -> Result<Tally> {
        let settings = self.settings;
        let board = Arc::new(Board::new(self.placement.generator.len(), settings.publishers));
        let (start, goal) = (|| Clock::start(settings), Goal::of_run(settings));
        let Some(messages) = settings.messages.filter(|_| settings.backlog) else {
            return self.phase(clients, &board, start, goal);
        };

        let publishers = Clients { publishers: clients.publishers, consumers: Vec::new() };
        let mut tally = self.phase(publishers, &board, start, Goal::Published(messages))?;
        if self.pauses {
            pause("the queues are full; press Enter to drain them", self.interrupted)?;
        }

        let consumers = Clients { publishers: Vec::new(), consumers: clients.consumers };
        let resume = || board.clock.wait().resume();
        tally.absorb(self.phase(consumers, &Arc::new(board.for_drain()), resume, goal)?);
        Ok(tally)
    }

    /// Drives `clients` until they are done, by a clock that starts when every thread is ready.
    fn phase(
        &self,
        clients: Clients,
        board: &Arc<Board>,
        start: impl FnOnce() -> Clock,
        goal: Goal,
    ) -> Result<Tally> {
        let (preparing, all_ready) = mpsc::channel::<()>();
        let threads: Vec<_> = self
            .assign(clients)
            .into_iter()
            .zip(&self.placement.generator)
            .map(|(assignment, &cpu)| spawn(assignment, cpu, board.clone(), preparing.clone()))
            .collect();
        drop(preparing);
        // Nothing is ever sent: this returns when every thread has dropped its sender.
        let _ = all_ready.recv();

        let mut progress = Progress::new(*board.clock.get_or_init(start), goal);
        // Threads finish together, so one that has stopped while others publish has failed.
        while threads.iter().all(|thread| thread.as_ref().is_ok_and(|it| !it.is_finished()))
            && !self.interrupted.load(Ordering::Relaxed)
        {
            progress.update(board);
            std::thread::sleep(WATCH_INTERVAL);
        }
        board.abort();

        let join = |thread: Result<Thread<_>>| {
            thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        let tallies: Vec<Result<Tally>> = threads.into_iter().map(join).collect();
        let mut total = Tally::default();
        for tally in tallies {
            total.absorb(tally?);
        }
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(total)
    }

    /// Deals the connections out in turn. The consumers of a shared queue stay together, because
    /// finding a loss or a duplicate takes all of them.
    fn assign(&self, clients: Clients) -> Vec<Assignment> {
        let Self { settings, placement, timeout, .. } = *self;
        let threads = placement.generator.len();
        let mut assignments: Vec<_> = (0..threads)
            .map(|thread| Assignment {
                thread,
                settings: settings.clone(),
                timeout,
                spin: if self.spins { DEFAULT_SPIN } else { Duration::ZERO },
                publishers: Vec::new(),
                consumers: Vec::new(),
            })
            .collect();
        for client in clients.publishers {
            assignments[usize::from(client.index) % threads].publishers.push(client);
        }
        for (turn, client) in clients.consumers.into_iter().enumerate() {
            let key =
                if settings.shares_queues() { turn % usize::from(settings.topics) } else { turn };
            assignments[key % threads].consumers.push(client);
        }
        assignments
    }
}

fn spawn(
    assignment: Assignment,
    cpu: usize,
    board: Arc<Board>,
    preparing: mpsc::Sender<()>,
) -> Result<Thread<Result<Tally>>> {
    let name = format!("bench-{}", assignment.thread);
    Ok(trifurca_runtime::spawn(&name, Some(cpu), move |executor| {
        let worker = Worker::new(assignment, board.clone())?;
        drop(preparing);
        executor.block_on(worker.run(*board.clock.wait()))
    })?)
}
