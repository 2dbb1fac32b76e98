//! Whole shards on pinned threads: how routing scales, and what it costs a delivery to cross.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Result, ensure};
use trifurca_runtime::pin_current_thread;

use crate::rig::{Flow, Node, Rig};
use crate::sample::{self, Spread};

/// Each shard has so many publishers, and as many subscribers.
const PAIRS: usize = 16;

/// So many fit one of the runtime's receive buffers.
const BURST_MESSAGES: usize = 64;

/// What each publisher sends in one sample.
const BURSTS: usize = if cfg!(debug_assertions) { 20 } else { 400 };

/// Many short ones, as a host's speed may change within a second.
const SAMPLES: usize = 41;

/// A shard that has had nothing to do for this long gives up on the messages that it lacks.
const PATIENCE: Duration = Duration::from_secs(5);

const LEAST_SCALING: f64 = 1.6;
const MOST_CROSSING_COST: f64 = 1.3;

struct Layout {
    label: &'static str,
    shards: u16,
    /// How many of a shard's publishers have their subscriber on the next shard.
    crossing_pairs: usize,
}

const LAYOUTS: [Layout; 4] = [
    Layout { label: "one shard", shards: 1, crossing_pairs: 0 },
    Layout { label: "two shards, none crossing", shards: 2, crossing_pairs: 0 },
    Layout { label: "two shards, half crossing", shards: 2, crossing_pairs: PAIRS / 2 },
    Layout { label: "two shards, all crossing", shards: 2, crossing_pairs: PAIRS },
];

impl Layout {
    fn start(&self) -> Result<Rig> {
        let shards = usize::from(self.shards);
        let flow = |index| {
            let (from, is_crossing) = (index / PAIRS, index % PAIRS < self.crossing_pairs);
            let to = (from + usize::from(is_crossing)) % shards;
            Flow { from, to, subscribers: 1, burst_messages: BURST_MESSAGES }
        };
        Rig::start(self.shards, &Vec::from_iter((0..shards * PAIRS).map(flow)))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    deliveries_per_s: f64,
    /// For each delivery, the time that shards have spent in turns with work.
    busy_ns: f64,
}

pub fn run(cpus: [usize; 2]) -> Result<()> {
    let mut rigs = LAYOUTS.iter().map(Layout::start).collect::<Result<Vec<_>>>()?;
    // The layouts take turns, so that a ratio compares samples which were close in time. The first
    // round is the warm-up.
    let mut rounds = [[Sample::default(); LAYOUTS.len()]; 1 + SAMPLES];
    for round in &mut rounds {
        for (sample, rig) in round.iter_mut().zip(&mut rigs) {
            *sample = measure(rig, cpus)?;
        }
    }
    let rounds = &rounds[1..];

    for (index, Layout { label, .. }) in LAYOUTS.iter().enumerate() {
        let rate = Spread::of(rounds.iter().map(|round| round[index].deliveries_per_s / 1e6));
        let cost = Spread::of(rounds.iter().map(|round| round[index].busy_ns));
        sample::print(label, format_args!("{rate} million deliveries/s, {cost:.1} ns of CPU each"));
    }
    let scaling = Spread::of(
        rounds.iter().map(|[one, _, half, _]| half.deliveries_per_s / one.deliveries_per_s),
    );
    let cost = Spread::of(rounds.iter().map(|[_, none, _, all]| all.busy_ns / none.busy_ns));
    let verdict = |is_met| if is_met { "met" } else { "missed" };
    let (scales, is_cheap) = (scaling.median >= LEAST_SCALING, cost.median <= MOST_CROSSING_COST);
    sample::print(
        "rate, half crossing against one shard",
        format_args!("{scaling}, goal of at least {LEAST_SCALING} {}", verdict(scales)),
    );
    sample::print(
        "CPU, all crossing against none",
        format_args!("{cost}, goal of at most {MOST_CROSSING_COST} {}", verdict(is_cheap)),
    );
    Ok(())
}

fn measure(rig: &mut Rig, cpus: [usize; 2]) -> Result<Sample> {
    rig.order(BURSTS);
    let shards = rig.nodes.len();
    let (start, unfinished) = (Barrier::new(shards), AtomicUsize::new(shards));
    let times: Vec<Times> = thread::scope(|scope| {
        let (start, unfinished) = (&start, &unfinished);
        let threads = Vec::from_iter(rig.nodes.iter_mut().zip(cpus).map(|(node, cpu)| {
            scope.spawn(move || {
                let pinned = pin_current_thread(&[cpu]);
                start.wait();
                pinned?;
                drive(node, unfinished)
            })
        }));
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|it| it.unwrap_or_else(|it| panic::resume_unwind(it))).collect::<Result<_>>()
    })?;
    let deliveries = (shards * PAIRS * BURSTS * BURST_MESSAGES) as f64;
    let elapsed = times.iter().map(|it| it.elapsed).max().unwrap_or_default();
    let busy: Duration = times.iter().map(|it| it.busy).sum();
    Ok(Sample {
        deliveries_per_s: deliveries / elapsed.as_secs_f64(),
        busy_ns: busy.as_nanos() as f64 / deliveries,
    })
}

struct Times {
    elapsed: Duration,
    /// In turns with work, and so without the subscribers' checks.
    busy: Duration,
}

/// Takes turns until every shard is done, as one that is done may still hold messages for a peer.
fn drive(node: &mut Node, unfinished: &AtomicUsize) -> Result<Times> {
    let began_at = Instant::now();
    let (mut worked_at, mut busy, mut is_done) = (began_at, Duration::ZERO, false);
    while unfinished.load(Ordering::Relaxed) > 0 {
        let turn_began_at = Instant::now();
        if node.turn()? {
            worked_at = Instant::now();
            busy += worked_at - turn_began_at;
            node.take_deliveries()?;
        } else if !is_done && node.is_done() {
            is_done = true;
            unfinished.fetch_sub(1, Ordering::Relaxed);
        } else {
            ensure!(turn_began_at - worked_at < PATIENCE, "messages are missing");
        }
    }
    Ok(Times { elapsed: began_at.elapsed(), busy })
}
