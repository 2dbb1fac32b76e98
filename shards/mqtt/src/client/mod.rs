//! The client side of the codec, for talking to any broker at QoS 0 and 1.
//!
//! Each encoder appends one packet to `out`, or nothing if it fails. [`decode()`] borrows from its
//! input. [`crate::metadata`] makes and reads a message's properties.

mod decode;
mod encode;

pub use decode::{ConnAck, Packet, SubAck, decode};
pub use encode::{
    Connect, connect, disconnect, pingreq, puback, publish, subscribe, subscribe_with, unsubscribe,
    user_property,
};

pub use crate::codec::ack::{Disconnect, PubAck};
pub use crate::codec::publish::Publish;
pub use crate::codec::{Error, QoS, Reason, Version};
