//! What may come before a connection's protocol: a PROXY header, and TLS. Nothing here does I/O.

pub mod proxy;
mod tunnel;

pub use tunnel::{Acceptor, Tunnel};
