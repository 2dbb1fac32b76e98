//! What the engine is started with.

use std::sync::Arc;

use trifurca_kafka::Cluster;
use trifurca_storage::{FileName, JournalConfig};
use trifurca_websocket::Origins;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The most shards in one broker.
pub const MAX_SHARDS: u16 = 256;

/// How many batches one ring of the mesh holds.
pub const RING_BATCHES: usize = 8;

/// The same for every shard of a broker.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many shards there are, from 1 to [`MAX_SHARDS`].
    pub shards: u16,
    /// The source of all randomness: hash seeds, salts and generated names.
    pub seed: u64,
    /// The bounds on buffers and files.
    pub sizes: Sizes,
    /// What Kafka clients are told, and what their topics and groups get.
    pub kafka: Arc<Cluster>,
    /// What MQTT clients get.
    pub mqtt: Arc<MqttConfig>,
    /// The terms of each listener, which is known by its place here.
    pub listeners: Arc<[Listener]>,
}

/// The terms on which one address takes clients.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listener {
    /// Only this host can reach it, so it takes any login until the first user is created.
    pub is_local: bool,
    /// It takes clients with no login, and any login until the first user is created.
    pub allows_anonymous: bool,
    /// The one namespace that it serves.
    pub namespace: Option<String>,
    /// What it speaks.
    pub protocols: Protocols,
    /// Each connection starts with a PROXY header.
    pub expects_proxy: bool,
    /// It refuses whatever is not TLS.
    pub requires_tls: bool,
}

/// A choice of protocols. By default, all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocols {
    /// Over TCP and over WebSocket.
    pub mqtt: bool,
    /// AMQP 0-9-1.
    pub amqp: bool,
    /// Kafka's protocol.
    pub kafka: bool,
    /// The API, the console and the metrics.
    pub http: bool,
}

impl Default for Protocols {
    fn default() -> Self {
        Self { mqtt: true, amqp: true, kafka: true, http: true }
    }
}

/// What can be set about MQTT.
#[derive(Debug, Default)]
pub struct MqttConfig {
    /// The terms of each connection.
    pub session: trifurca_mqtt::Settings,
    /// The web pages that may open a WebSocket.
    pub origins: Origins,
    /// How often the counters under `$SYS` are published, if at all.
    pub sys_interval_ms: Option<u64>,
}

/// The bounds on buffers and files. None of them is part of the stored format.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The shard's share of the memory budget. [`within`](Self::within) fits the rest to it.
    pub memory_bytes: usize,
    /// A journal segment.
    pub segment_bytes: u32,
    /// A journal's cache, and a shard's cache of chunks.
    pub cache_bytes: usize,
    /// What a shard's queues keep in memory of messages that need no sync, before they spill.
    pub spill_memory_bytes: usize,
    /// How much a partition gathers in its lane before that moves to its own files.
    pub chunk_bytes: usize,
    /// The same for all partitions of a shard together.
    pub tails_bytes: usize,
    /// One of a partition's files.
    pub partition_file_bytes: u32,
    /// The most keys that one pass of compaction learns.
    pub compaction_keys: usize,
    /// What all publishers may have on its way to one shard's disk.
    pub credit_bytes: usize,
    /// What may wait for room in one ring of the mesh before publishers to it pause.
    pub mesh_bytes: usize,
    /// The most that a queue may send to a consumer ahead of its socket.
    pub consumer_bytes: u32,
    /// From so many unacknowledged deliveries of a shard's queues on, consumers share them equally.
    pub leases: u64,
    /// What may wait for a subscriber before its at-most-once messages are dropped.
    pub output_bytes: usize,
    /// The input that one connection may have handled in one turn.
    pub turn_input_bytes: usize,
    /// The deliveries and records that one connection, or all peers, may cause in one turn.
    pub turn_output_bytes: u64,
    /// The most messages that wait for one client session, or in one shared subscription.
    pub session_backlog_messages: u64,
    /// The most bytes that wait likewise.
    pub session_backlog_bytes: u64,
}

impl Sizes {
    pub(crate) fn journal(&self, directory: FileName) -> JournalConfig {
        JournalConfig {
            directory,
            segment_bytes: self.segment_bytes,
            cache_bytes: self.cache_bytes,
        }
    }
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            memory_bytes: 2048 * MIB,
            segment_bytes: 16 * MIB as u32,
            cache_bytes: 16 * MIB,
            spill_memory_bytes: 32 * MIB,
            chunk_bytes: MIB,
            tails_bytes: 32 * MIB,
            partition_file_bytes: 256 * MIB as u32,
            // As many as fit a hash table of 2^20 slots, which takes 25 MiB.
            compaction_keys: 900_000,
            credit_bytes: 16 * MIB,
            mesh_bytes: MIB,
            consumer_bytes: 512 * KIB as u32,
            leases: 1 << 20,
            output_bytes: 8 * MIB,
            turn_input_bytes: 256 * KIB,
            turn_output_bytes: 4 * MIB as u64,
            session_backlog_messages: 1_000_000,
            session_backlog_bytes: 1024 * MIB as u64,
        }
    }
}
