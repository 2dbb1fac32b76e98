//! The flags of `trifurca serve`, and what follows from them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tracing::level_filters::LevelFilter;
use trifurca_engine::MAX_SHARDS;
use trifurca_runtime::{DEFAULT_SPIN, allowed_cpus, parse_cpus};

use super::kafka::KafkaOptions;
use super::listeners::parse_address;
use super::logging::LogFormat;
use super::mqtt::{MqttOptions, parse_origin};
use super::tls::TlsOptions;
use crate::units;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// An address to serve every protocol on; may be repeated. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4110", value_parser = parse_address)]
    pub listen: Vec<SocketAddr>,
    /// Where messages and the catalog are kept; created if it is missing
    #[arg(long, value_name = "DIR", default_value = "trifurca-data")]
    pub data_dir: PathBuf,
    /// Pause publishers while less than this is free on the data directory's file system
    /// [default: 1GiB, or a tenth of the file system if that is less]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    pub disk_reserve: Option<u64>,
    /// The memory for buffers, caches and what clients have not finished sending or reading
    /// [default: half of the host's or the container's, and at least 512MiB per shard]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    pub memory: Option<u64>,
    /// How many shards to run [default: one per CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_SHARDS)))]
    shards: Option<u16>,
    /// The CPUs to run on, such as 0,2-5 [default: all that are allowed]
    #[arg(long, value_name = "LIST")]
    cpus: Option<String>,
    /// How long a shard polls for more work before it sleeps; it never does if shards outnumber CPUs
    #[arg(long, value_name = "MICROSECONDS", default_value_t = DEFAULT_SPIN.as_micros() as u32)]
    spin_us: u32,
    /// Create the user `admin` with the password in this file, or in TRIFURCA_ADMIN_PASSWORD, if
    /// the broker has never had a user
    #[arg(long, value_name = "FILE")]
    pub admin_password_file: Option<PathBuf>,
    /// Let anyone who reaches a listener publish and consume without a login
    #[arg(long)]
    pub allow_anonymous: bool,
    /// Let web pages from this origin use the API and the WebSocket, or from any with *; may be
    /// repeated
    #[arg(long, value_name = "ORIGIN", value_parser = parse_origin)]
    pub(super) allow_origin: Vec<String>,
    /// How much to log: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub(super) log_level: LevelFilter,
    /// How to write each line of the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
    #[command(flatten)]
    pub(super) tls: TlsOptions,
    #[command(flatten)]
    pub(super) mqtt: MqttOptions,
    #[command(flatten)]
    pub(super) kafka: KafkaOptions,
}

/// Where the shards run.
#[derive(Debug)]
pub struct Placement {
    pub shards: u16,
    pub cpus: Vec<usize>,
    pub spin: Duration,
}

impl Options {
    pub fn placement(&self) -> Result<Placement> {
        let allowed = allowed_cpus()?;
        let cpus = match &self.cpus {
            Some(list) => parse_cpus(list, &allowed)?,
            None => allowed,
        };
        let shards = self.shards.unwrap_or(cpus.len().min(MAX_SHARDS.into()) as u16);
        // A shard that spins on a shared core takes the time from the one that has work.
        let spin_us = if usize::from(shards) > cpus.len() { 0 } else { self.spin_us };
        Ok(Placement { shards, cpus, spin: Duration::from_micros(spin_us.into()) })
    }
}
