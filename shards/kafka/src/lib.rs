//! Kafka's wire protocol, without I/O.
//!
//! [`Session`] is the broker's side of a connection and [`client`] the other side. [`batch`] reads
//! and writes record batches, which is also how streams are stored.

mod api;
pub mod batch;
pub mod client;
mod cluster;
mod codec;
mod configs;
mod error_code;
pub mod limits;
pub mod metadata;
mod rejection;
mod responses;
mod sasl;
mod session;
mod varint;

pub use cluster::Cluster;
pub use codec::DecodeError;
pub use error_code::ErrorCode;
pub use session::Session;
