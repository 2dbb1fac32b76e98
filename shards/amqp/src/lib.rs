//! AMQP 0-9-1 without I/O, with RabbitMQ's extensions and reply codes.
//!
//! [`Session`] is the server side of a connection and [`client`] the other side; both are built
//! on [`codec`]. [`metadata`] carries a message's properties to and from other protocols.

mod address;
pub mod client;
pub mod codec;
mod fault;
pub mod metadata;
mod session;

pub use session::Session;
