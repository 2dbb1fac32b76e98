//! Driving open connections from pinned threads, and measuring what comes back.

mod audience;
mod board;
mod link;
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

use anyhow::Result;
use trifurca_runtime::{DEFAULT_SPIN, Thread};

pub use self::audience::Deliveries;
use self::board::{Board, Clock};
use self::progress::Progress;
pub use self::stamp::{Burst, STAMP_BYTES, Stamp};
pub use self::tally::{Counts, Tally};
pub use self::window::Acks;
use self::worker::{Assignment, Worker};
use crate::placement::Placement;
use crate::protocol::Clients;
use crate::settings::Settings;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// Runs the load to its end. If `interrupted` is set it stops early, and the tally means nothing.
pub fn drive(
    settings: &Settings,
    clients: Clients,
    placement: &Placement,
    timeout: Duration,
    interrupted: &AtomicBool,
) -> Result<Tally> {
    let board = Arc::new(Board::new(placement.generator.len(), settings.publishers));
    let (preparing, all_ready) = mpsc::channel::<()>();
    let threads: Vec<_> = assign(settings, clients, placement, timeout)
        .into_iter()
        .zip(&placement.generator)
        .map(|(assignment, &cpu)| spawn(assignment, cpu, board.clone(), preparing.clone()))
        .collect();
    drop(preparing);
    // Nothing is ever sent: this returns when every thread has dropped its sender.
    let _ = all_ready.recv();

    let mut progress = Progress::new(*board.clock.get_or_init(|| Clock::start(settings)));
    // Threads finish together, so one that has stopped while others publish has failed.
    while threads.iter().all(|thread| thread.as_ref().is_ok_and(|it| !it.is_finished()))
        && !interrupted.load(Ordering::Relaxed)
    {
        progress.update(&board);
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
    Ok(total)
}

/// Deals the connections out in turn. The consumers of a shared queue stay together, because
/// finding a loss or a duplicate takes all of them.
fn assign(
    settings: &Settings,
    clients: Clients,
    placement: &Placement,
    timeout: Duration,
) -> Vec<Assignment> {
    let threads = placement.generator.len();
    let mut assignments: Vec<_> = (0..threads)
        .map(|thread| Assignment {
            thread,
            settings: *settings,
            timeout,
            spin: if placement.overlaps() { Duration::ZERO } else { DEFAULT_SPIN },
            publishers: Vec::new(),
            consumers: Vec::new(),
        })
        .collect();
    for client in clients.publishers {
        assignments[usize::from(client.index) % threads].publishers.push(client);
    }
    for client in clients.consumers {
        let key =
            if settings.shares_queues() { client.index % settings.topics } else { client.index };
        assignments[usize::from(key) % threads].consumers.push(client);
    }
    assignments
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
