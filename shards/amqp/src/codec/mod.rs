//! The wire format, for both directions. Decoded values borrow from the input.

mod content;
mod fields;
mod frame;
mod method;
mod table;

pub use content::{BasicProperties, ContentHeader, PERSISTENT, TRANSIENT, write_content};
pub(crate) use content::{fits_a_frame, read_priority};
pub(crate) use fields::{SHORT_STRING_BYTES, shorten};
pub use frame::{Frame, FrameKind, MIN_FRAME_BYTES, PROTOCOL_HEADER, write_heartbeat};
pub use method::Method;
pub use table::{Array, MAX_NESTING, Table, Value};

use trifurca_model::wire::Truncated;

/// Why some bytes are not AMQP 0-9-1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The first byte names no kind of frame.
    #[error("unknown frame type {0}")]
    FrameType(u8),
    /// The frame is larger than was agreed.
    #[error("a frame of {size} bytes is larger than frame_max {frame_max}")]
    FrameTooLarge {
        /// The size that its header claims.
        size: u32,
        /// The limit.
        frame_max: u32,
    },
    /// The last byte is not the end marker.
    #[error("a frame ends with {0:#04x}, not 0xce")]
    FrameEnd(u8),
    /// A field runs past the end of its frame or table.
    #[error("the data ends inside a field")]
    Truncated,
    /// A frame holds more than its fields.
    #[error("bytes follow the last field")]
    Trailing,
    /// These class and method ids name no method.
    #[error("unknown method {0}.{1}")]
    UnknownMethod(u16, u16),
    /// A content header is of a class that has no content.
    #[error("a content header is of class {0}, not basic")]
    ContentClass(u16),
    /// A content header flags a property that does not exist.
    #[error("property flags {0:#06x} name an unknown property")]
    PropertyFlags(u16),
    /// A table or array holds a value of no known type.
    #[error("unknown field type {:?}", char::from(*.0))]
    FieldTag(u8),
    /// Tables and arrays are nested more than [`MAX_NESTING`] deep.
    #[error("tables and arrays are nested more than {MAX_NESTING} deep")]
    TooDeep,
}

impl From<Truncated> for DecodeError {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}
