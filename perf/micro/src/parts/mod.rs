//! One part of the broker at a time, in nanoseconds per operation.

pub mod amqp;
pub mod cache;
pub mod journal;
pub mod kafka;
pub mod mesh;
pub mod mqtt;
mod session;
pub mod trie;

/// The topic of device `index`, of which a site has a hundred.
fn device_topic(index: usize) -> String {
    format!("site/{}/device/{}/temperature", index / 100, index % 100)
}
