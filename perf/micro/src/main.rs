//! Benchmarks of the broker's parts and of its routing, without sockets or a disk.
//!
//! `docs/profiling.md` says what each figure covers.

mod footprint;
mod parts;
mod rig;
mod routing;
mod sample;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use trifurca_runtime::{allowed_cpus, pin_current_thread};

const PAYLOAD_BYTES: usize = 64;

/// Benchmarks Trifurca's parts and its routing, without sockets or a disk.
#[derive(Debug, Parser)]
struct Args {
    /// What to run; by default, all
    #[arg(value_name = "NAME")]
    benchmarks: Vec<Benchmark>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// A session decoding and delivering a publish
    Mqtt,
    /// The same for AMQP 0-9-1
    Amqp,
    /// Validating a produced batch, in each compression
    Kafka,
    /// Matching a topic against filters with wildcards
    Trie,
    /// Looking up a route
    Cache,
    /// The rings between two threads
    Mesh,
    /// Appending records and sealing commits
    Journal,
    /// Whole shards: one against two, and crossing deliveries against local ones
    Routing,
    /// The mesh's memory and an idle turn, with 64 shards
    Footprint,
}

impl Benchmark {
    fn run(self, cpus: &[usize]) -> Result<()> {
        let two_cpus = || {
            ensure!(cpus.len() >= 2, "it needs two CPUs, and may only use {cpus:?}");
            Ok([cpus[0], cpus[1]])
        };
        match self {
            Self::Mqtt => parts::mqtt::run(),
            Self::Amqp => parts::amqp::run(),
            Self::Kafka => parts::kafka::run(),
            Self::Trie => parts::trie::run(),
            Self::Cache => parts::cache::run(),
            Self::Mesh => parts::mesh::run(two_cpus()?[1]),
            Self::Journal => parts::journal::run(),
            Self::Routing => routing::run(two_cpus()?),
            Self::Footprint => footprint::run(),
        }
    }
}

fn main() -> Result<()> {
    let Args { benchmarks } = Args::parse();
    if cfg!(debug_assertions) {
        eprintln!("warning: without --release, only the counts mean anything");
    }
    let cpus = allowed_cpus()?;
    pin_current_thread(&cpus[..1])?;
    for benchmark in if benchmarks.is_empty() { Benchmark::value_variants() } else { &benchmarks } {
        println!("{benchmark:?}");
        benchmark.run(&cpus)?;
    }
    Ok(())
}
