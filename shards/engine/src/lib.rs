//! The broker without I/O: routing, queues, subscriptions, streams and the catalog.
//!
//! A [`Shard`] is told what has happened (bytes, mesh batches, disk completions, the time) and in
//! each [turn](Shard::end_turn) tells its [`Host`] what to do. It reads no clock and owns no
//! thread, so a test can run several shards in one thread from a seed.
//!
//! | Module | Job |
//! |---|---|
//! | `shard` | connections, client sessions, publishing, and requests that span shards |
//! | `routing` | from a topic to the destinations and shards that want it |
//! | `store` | what a shard keeps: its lanes, and the queues and partitions in them |
//! | `access` | what a user's rules allow |
//! | `books` | each namespace's counters and recent drops |
//! | `catalog` | the namespaces, users and destinations, as every shard knows them and as one shard changes them |
//! | `budget` | how a shard's memory is divided |
//! | `mesh` | what shards say to each other |
//! | [`offline`] | checking and repairing a data directory on which no broker runs |

mod access;
mod books;
mod boot;
mod budget;
mod catalog;
mod config;
mod crossing;
mod host;
mod ids;
mod layout;
mod mesh;
pub mod offline;
mod packed;
mod routing;
mod shard;
mod slots;
mod store;
mod upkeep;
mod verdict;

pub use boot::{Blueprint, open};
pub use budget::MIN_SHARD_MEMORY_BYTES;
pub use config::{Config, Listener, MAX_SHARDS, MqttConfig, Protocols, RING_BATCHES, Sizes};
pub use crossing::properties;
pub use host::{AdminTicket, Departure, DiskTicket, Host, HttpClient, Now, Shortage};
pub use ids::ConnectionId;
pub use mesh::Batch;
// For the micro-benchmarks.
#[doc(hidden)]
pub use routing::{Cache, Trie};
pub use shard::{Migrant, Phase, Shard};
pub use upkeep::Upkeep;

/// A hash map whose order follows from its contents alone, for keys that no client chooses.
type IdMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
