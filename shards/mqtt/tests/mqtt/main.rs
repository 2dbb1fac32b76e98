//! The crate through its public interface.

mod client;
mod harness;
mod metadata;
mod queues;
mod session;
mod violations;
