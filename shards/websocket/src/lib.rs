//! The server side of WebSocket (RFC 6455) as a stream of bytes, without I/O.
//!
//! MQTT gives the borders of messages no meaning, so none is ever gathered: a payload is passed on
//! as it arrives, and an idle connection holds no buffer.

mod frames;
mod handshake;
mod origins;

pub use frames::{End, Frames};
pub use handshake::{Handshake, answer};
pub use origins::Origins;
