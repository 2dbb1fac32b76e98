//! The crate through its public interface.

mod client;
mod exactly_once;
mod harness;
mod logins;
mod metadata;
mod queues;
mod session;
mod violations;
