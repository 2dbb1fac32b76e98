//! The three protocols as a run needs them: set up while blocking, then driven without I/O.

mod amqp;
mod dial;
mod kafka;
mod mqtt;
mod numbering;
mod site;
mod template;

use std::net::TcpStream;

use anyhow::Result;

pub use self::site::Site;
use crate::load::{Acks, Burst, Deliveries};
use crate::target::Protocol;
use crate::tls::Tunnel;

/// What publishers and consumers have in common. Each method appends to `out`.
pub trait Connection: Send {
    /// Called now and then, to show the broker that the client is alive.
    fn keep_alive(&mut self, _now_ns: u64, _out: &mut Vec<u8>) {}

    /// Says goodbye.
    fn disconnect(&mut self, _out: &mut Vec<u8>) {}
}

/// A connection that publishes to one topic.
pub trait Publishing: Connection {
    /// Writes one message for each stamp.
    fn publish(&mut self, burst: Burst, out: &mut Vec<u8>);

    /// Reads the whole frames in `input`, and returns their size.
    fn receive(&mut self, input: &[u8], acks: &mut Acks<'_>) -> Result<usize>;

    /// The protocol's or the broker's limit on unacknowledged messages.
    fn unacknowledged_max(&self) -> u32 {
        u32::MAX
    }
}

/// A connection that consumes one topic.
pub trait Consuming: Connection {
    fn protocol(&self) -> Protocol;

    /// Reads the whole frames in `input`, and returns their size.
    fn receive(
        &mut self,
        input: &[u8],
        deliveries: &mut Deliveries<'_>,
        out: &mut Vec<u8>,
    ) -> Result<usize>;

    /// Writes what is best said once for all the input so far. It is called before any, too.
    fn respond(&mut self, _out: &mut Vec<u8>) {}
}

/// A connection that is ready for the run.
pub struct Client<C: ?Sized> {
    /// Its number among the publishers, or among its protocol's consumers.
    pub index: u16,
    pub stream: TcpStream,
    pub tunnel: Option<Tunnel>,
    /// Input that came after the last answer of the handshake.
    pub unread: Vec<u8>,
    pub codec: Box<C>,
}

/// All the connections of a run.
pub struct Clients {
    pub publishers: Vec<Client<dyn Publishing>>,
    pub consumers: Vec<Client<dyn Consuming>>,
}
