//! Running many seeds, on every core.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use trifurca_storage::sim::{Sabotage, SimDisk};

use crate::stage::Account;
use crate::stories::story_of;
use crate::tally::Tally;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// A campaign is given up after this many.
const MOST_FAILURES: usize = 10;

/// Tells the story that `seed` picks. A failure says how to see it again.
pub fn run_seed(seed: u64, sabotage: Option<Sabotage>) -> Result<Account, String> {
    let ((name, tell), mut disk) = (story_of(seed), SimDisk::new(seed));
    sabotage.into_iter().for_each(|sabotage| disk.sabotage(sabotage));
    let told = catch_unwind(|| tell(name, seed, disk).map_err(|error| error.to_string()));
    let told = told.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(format!("a panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default()))
    });
    told.map_err(|why| {
        format!("seed {seed} ({name}): {why:.2000}\n  replay: tests/simulate {seed}")
    })
}

pub struct Campaign {
    pub tally: Tally,
    /// Of every seed's, whichever order they end in.
    pub digest: u64,
    pub failures: Vec<String>,
}

impl Campaign {
    pub fn new() -> Self {
        Self { tally: Tally::of_all_faults(), digest: 0, failures: Vec::new() }
    }

    pub fn run(&mut self, seeds: Range<u64>) {
        let (total, left) = (seeds.end - seeds.start, Mutex::new(seeds));
        let next = || left.lock().unwrap().next();
        thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                let sender = sender.clone();
                scope.spawn(move || {
                    std::iter::from_fn(next).try_for_each(|it| sender.send(run_seed(it, None)).ok())
                });
            }
            drop(sender);
            self.gather(results, total);
        });
    }

    fn gather(&mut self, results: mpsc::Receiver<Result<Account, String>>, total: u64) {
        let (started_at, mut report_after) = (Instant::now(), PROGRESS_INTERVAL);
        for (done, result) in (1..).zip(results) {
            match result {
                Ok(Account { tally, digest }) => {
                    self.tally.merge(tally);
                    self.digest = self.digest.wrapping_add(digest);
                }
                Err(failure) => {
                    eprintln!("{failure}");
                    self.failures.push(failure);
                }
            }
            if self.failures.len() >= MOST_FAILURES {
                return;
            }
            let elapsed = started_at.elapsed();
            if elapsed >= report_after {
                report_after = elapsed + PROGRESS_INTERVAL;
                let left_s = elapsed.as_secs() * (total - done) / done;
                let failed = self.failures.len();
                eprintln!("{done} of {total} seeds, {failed} failed, about {left_s} s to go");
            }
        }
    }
}
