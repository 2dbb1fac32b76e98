//! Finds the content frames of a `basic.publish`.
//!
//! A message whose frames lie together in the input is borrowed from there. Any other is
//! assembled in its channel.

use trifurca_model::{Command, Footprint, Scratch, Step, limits};

use super::Shared;
use super::channel::Channel;
use super::publish::{Checked, Envelope};
use crate::codec::{ContentHeader, Frame, FrameKind};
use crate::fault::{Code, Fault};

/// The most that all channels of a connection may hold of unfinished messages.
const ASSEMBLING_BYTES: usize = 4 * limits::MESSAGE_BYTES;

/// Input of up to this size is not taken for the start of more.
const SMALL_PUBLISH_BYTES: usize = 16 * 1024;

/// A message whose frames come apart.
#[derive(Debug)]
pub(super) struct Assembly {
    envelope: Envelope<Box<[u8]>>,
    header: Option<Checked>,
    properties: Vec<u8>,
    body: Vec<u8>,
}

impl Assembly {
    /// Takes it out of the connection's counts.
    pub fn forget(&self, shared: &mut Shared) {
        shared.assembling_bytes -= self.properties.len() + self.body.len();
        shared.announced_bytes -= self.header.map_or(0, |it| it.body_bytes - self.body.len());
    }
}

/// What a connection needs for its unfinished messages and its open transactions.
pub(super) fn footprint(shared: &Shared, input: &[u8]) -> Footprint {
    // A large publish waits in the input for its content, and later frames come one at a time.
    let is_large = shared.announced_bytes > 0 || input.len() > SMALL_PUBLISH_BYTES;
    Footprint {
        frame_bytes: if is_large { 2 * shared.terms.frame_max as usize } else { 0 }
            .max(input.len()),
        held_bytes: shared.assembling_bytes + shared.uncommitted_bytes,
        announced_bytes: shared.announced_bytes.min(ASSEMBLING_BYTES),
    }
}

/// What follows a `basic.publish` in the input.
enum Content<'a> {
    /// All of its content, in `size` bytes.
    Whole { header: ContentHeader<'a>, body: &'a [u8], size: usize },
    /// Too little to tell. Waiting for at most two frames saves copying each message that
    /// straddles two reads.
    Arriving,
    /// Something else, such as the first of several body frames.
    Scattered,
}

impl<'a> Content<'a> {
    #[inline]
    fn find(input: &'a [u8], channel: u16, frame_max: u32) -> Self {
        let next = |input, kind| match Frame::decode(input, frame_max) {
            Ok(Some(frame)) if frame.kind == kind && frame.channel == channel => Ok(frame),
            Ok(None) => Err(Self::Arriving),
            _ => Err(Self::Scattered),
        };
        let first = match next(input, FrameKind::Header) {
            Ok(frame) => frame,
            Err(other) => return other,
        };
        match ContentHeader::decode(first.payload) {
            Ok(header) if header.body_bytes == 0 => {
                Self::Whole { header, body: &[], size: first.size() }
            }
            Ok(header) if header.body_bytes <= frame_max.into() => {
                match next(&input[first.size()..], FrameKind::Body) {
                    Ok(frame) if frame.payload.len() as u64 == header.body_bytes => Self::Whole {
                        header,
                        body: frame.payload,
                        size: first.size() + frame.size(),
                    },
                    Ok(_) => Self::Scattered,
                    Err(other) => other,
                }
            }
            _ => Self::Scattered,
        }
    }
}

impl Channel {
    /// Handles the `basic.publish` that takes the first `method_bytes` of `input`.
    #[inline(always)]
    pub fn publish<'a>(
        &mut self,
        envelope: Envelope<&[u8]>,
        input: &'a [u8],
        method_bytes: usize,
        shared: &mut Shared,
        scratch: &'a mut Scratch,
    ) -> Result<Step<'a>, Fault> {
        match Content::find(&input[method_bytes..], self.number, shared.terms.frame_max) {
            Content::Whole { header, body, size } => {
                let (checked, topic) =
                    (Checked::new(header, &shared.terms.peer)?, &mut scratch.topic);
                let command =
                    self.command(envelope, checked, header.properties, body, shared, topic)?;
                Ok(Step { consumed: method_bytes + size, command: Some(command) })
            }
            Content::Arriving => Ok(Step::default()),
            Content::Scattered => {
                let Envelope { exchange, key, mandatory } = envelope;
                self.assembly = Some(Box::new(Assembly {
                    envelope: Envelope { exchange: exchange.into(), key: key.into(), mandatory },
                    header: None,
                    properties: Vec::new(),
                    body: Vec::new(),
                }));
                Ok(Step { consumed: method_bytes, command: None })
            }
        }
    }

    /// Adds `frame` to the message that is being assembled, and publishes it once it is whole.
    pub fn assemble<'a>(
        &mut self,
        frame: Frame<'_>,
        shared: &mut Shared,
        scratch: &'a mut Scratch,
    ) -> Result<Option<Command<'a>>, Fault> {
        let unexpected = |expected: &str| {
            let Frame { kind, channel, .. } = frame;
            Code::UnexpectedFrame
                .because(format!("expected {expected} on channel {channel}, got a {kind:?} frame"))
        };
        let assembly = self.assembly.as_mut().ok_or_else(|| unexpected("a method"))?;
        let (header, buffer, part) = match (assembly.header, frame.kind) {
            (None, FrameKind::Header) => {
                let header = ContentHeader::decode(frame.payload)?;
                (
                    Checked::new(header, &shared.terms.peer)?,
                    &mut assembly.properties,
                    header.properties,
                )
            }
            (None, _) => return Err(unexpected("a content header")),
            (Some(header), FrameKind::Body) => {
                if assembly.body.len() + frame.payload.len() > header.body_bytes {
                    let reason = format!(
                        "a body is longer than the {} bytes in its header",
                        header.body_bytes
                    );
                    return Err(Code::FrameError.because(reason));
                }
                (header, &mut assembly.body, frame.payload)
            }
            (Some(_), _) => return Err(unexpected("a content body")),
        };
        if shared.assembling_bytes + part.len() > ASSEMBLING_BYTES {
            let reason = format!("unfinished messages hold more than {ASSEMBLING_BYTES} bytes");
            return Err(Code::ResourceError.because(reason));
        }
        shared.assembling_bytes += part.len();
        buffer.extend_from_slice(part);
        match assembly.header.replace(header) {
            None => shared.announced_bytes += header.body_bytes,
            Some(_) => shared.announced_bytes -= part.len(),
        }

        let Some(whole) = self.assembly.take_if(|it| it.body.len() == header.body_bytes) else {
            return Ok(None);
        };
        whole.forget(shared);
        let Assembly { envelope: Envelope { exchange, key, mandatory }, properties, body, .. } =
            *whole;
        let Scratch { topic, metadata, payload } = scratch;
        (*metadata, *payload) = (properties, body);
        let envelope = Envelope { exchange: &*exchange, key: &*key, mandatory };
        self.command(envelope, header, metadata, payload, shared, topic).map(Some)
    }
}
