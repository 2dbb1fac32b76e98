//! The crate through its public interface.

mod client;
mod harness;
mod metadata;
mod session;
mod violations;
