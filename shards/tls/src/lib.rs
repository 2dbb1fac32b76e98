//! What may come before a connection's protocol: a PROXY header, and TLS. Nothing here does I/O.

mod certificates;
pub mod proxy;
mod tunnel;

pub use certificates::{Chain, ClientAuthorities, Flaw, Pair, provider};
pub use tunnel::{Acceptor, Tunnel};
