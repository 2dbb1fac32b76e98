//! Frames: a type, a channel, a sized payload and an end marker.

use super::DecodeError;
use super::fields::write_sized;

/// What a client sends first.
pub const PROTOCOL_HEADER: [u8; 8] = *b"AMQP\x00\x00\x09\x01";

/// The smallest `frame_max` that may be agreed.
pub const MIN_FRAME_BYTES: u32 = 4096;

const HEAD_BYTES: usize = 7;
const END: u8 = 0xce;

/// What a frame adds to its payload.
pub(super) const OVERHEAD_BYTES: usize = HEAD_BYTES + 1;

/// What a frame's payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A [`Method`](super::Method).
    Method = 1,
    /// A [`ContentHeader`](super::ContentHeader).
    Header = 2,
    /// Part of a message's body.
    Body = 3,
    /// Nothing.
    Heartbeat = 8,
}

/// One frame, with its payload still encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// What the payload is.
    pub kind: FrameKind,
    /// Zero is the connection itself.
    pub channel: u16,
    /// What lies between the head and the end marker.
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Reads the frame at the start of `input`, or `None` if it has not all arrived.
    ///
    /// Some clients leave a frame's overhead out when they count to `frame_max`, so, as in
    /// RabbitMQ, the payload alone may be that large.
    #[inline]
    pub fn decode(input: &'a [u8], frame_max: u32) -> Result<Option<Self>, DecodeError> {
        let Some((&[kind, high, low, ref size @ ..], rest)) =
            input.split_first_chunk::<HEAD_BYTES>()
        else {
            return Ok(None);
        };
        let kind = match kind {
            1 => FrameKind::Method,
            2 => FrameKind::Header,
            3 => FrameKind::Body,
            8 => FrameKind::Heartbeat,
            other => return Err(DecodeError::FrameType(other)),
        };
        let size = u32::from_be_bytes(*size);
        if size > frame_max {
            return Err(DecodeError::FrameTooLarge { size, frame_max });
        }
        match rest.split_at_checked(size as usize) {
            Some((payload, [END, ..])) => {
                Ok(Some(Self { kind, channel: u16::from_be_bytes([high, low]), payload }))
            }
            Some((_, &[other, ..])) => Err(DecodeError::FrameEnd(other)),
            _ => Ok(None),
        }
    }

    /// How many bytes it takes on the wire.
    #[inline]
    pub fn size(&self) -> usize {
        self.payload.len() + OVERHEAD_BYTES
    }
}

/// Appends a frame around what `payload` appends.
#[inline(always)]
pub(super) fn write_frame(
    kind: FrameKind,
    channel: u16,
    out: &mut Vec<u8>,
    payload: impl FnOnce(&mut Vec<u8>),
) {
    let [high, low] = channel.to_be_bytes();
    out.extend_from_slice(&[kind as u8, high, low]);
    write_sized(out, payload);
    out.push(END);
}

/// Appends a heartbeat.
pub fn write_heartbeat(out: &mut Vec<u8>) {
    write_frame(FrameKind::Heartbeat, 0, out, |_| {});
}
