//! MQTT 3.1, 3.1.1 and 5, without I/O.
//!
//! [`Session`] is the server side of a connection and [`client`] is the other side's codec.
//! [`metadata`] translates a message's properties for the other protocols.

pub mod client;
mod codec;
pub mod metadata;
mod session;
pub mod terms;

pub use codec::connect::protocol_name;
pub use codec::property::put_subscription_id;
pub use codec::{Error, QoS, Reason, Version};
pub use session::{MAX_PACKET_BYTES, Session, Settings};
