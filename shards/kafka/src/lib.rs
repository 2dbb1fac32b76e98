//! Kafka's wire protocol, without I/O.

pub mod batch;
pub mod metadata;
mod varint;
