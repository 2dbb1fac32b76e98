//! The client's side of a connection, for any broker from Apache Kafka 2.4 on.
//!
//! Each request has one fixed version that Kafka 4 still serves, so nothing is negotiated.
//! [`Requests`] appends frames to a buffer; [`Response::split_first`] takes them off the input,
//! in the same order.

mod requests;
mod responses;

pub use requests::{Acks, FetchFrom, FetchLimits, ProduceTo, Requests, SeekIn};
pub use responses::{
    Broker, Cluster, FetchedRecords, PartitionInfo, PartitionResult, Response, TopicInfo,
};
