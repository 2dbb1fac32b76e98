//! Turns `basic.publish` and its content frames into a message.
//!
//! A message whose frames lie together in the input is borrowed from there. Any other is
//! assembled in its channel.

use trifurca_model::{Command, Dialect, Guarantee, Message, Metadata, Scratch, Step, limits};

use super::channel::Channel;
use super::confirms::Ticket;
use super::{Shared, arguments};
use crate::address::Exchange;
use crate::codec::{self, BasicProperties, ContentHeader, Frame, FrameKind, Method, PERSISTENT};
use crate::fault::{Code, Fault, Quoted};

/// The most that all channels of a connection may hold of unfinished messages.
const ASSEMBLING_BYTES: usize = 4 * limits::MESSAGE_BYTES;

/// The longest expiration, which is RabbitMQ's: ten years.
const EXPIRATION_MS: u64 = 10 * 365 * 24 * 60 * 60 * 1000;

/// The class and method ids of `basic.publish`.
const PUBLISH: (u16, u16) = (60, 40);

/// What `basic.publish` says of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope<Key> {
    exchange: Exchange,
    key: Key,
    mandatory: bool,
}

impl<'a> Envelope<&'a [u8]> {
    #[inline]
    pub fn new(
        exchange: &[u8],
        key: &'a [u8],
        mandatory: bool,
        immediate: bool,
    ) -> Result<Self, Fault> {
        if immediate {
            let reason = "basic.publish with immediate=true is not supported";
            return Err(Code::NotImplemented.because(reason).in_method(PUBLISH));
        }
        let exchange = Exchange::find(exchange).map_err(|fault| fault.in_method(PUBLISH))?;
        Ok(Self { exchange, key, mandatory })
    }
}

/// What the broker needs from a content header that it has checked.
#[derive(Clone, Copy, Debug)]
struct Checked {
    body_bytes: usize,
    persistent: bool,
    expiry_ms: Option<u64>,
}

impl Checked {
    #[inline(always)]
    fn new(header: ContentHeader<'_>) -> Result<Self, Fault> {
        let refuse = |reason| Code::PreconditionFailed.because(reason).in_method(PUBLISH);
        let properties = BasicProperties::decode(header.properties)?;
        let (size, most) = (
            header.body_bytes.saturating_add(header.properties.len() as u64),
            limits::MESSAGE_BYTES,
        );
        if size > most as u64 {
            return Err(refuse(format!(
                "message size {size} is larger than the limit of {most} bytes"
            )));
        }
        if let Some(headers) = properties.headers {
            arguments::check_headers(headers).map_err(|fault| fault.in_method(PUBLISH))?;
        }
        let expiry_ms = properties.expiration.map(|text| {
            let ms = std::str::from_utf8(text).ok().and_then(|text| text.parse().ok());
            ms.filter(|&ms| ms <= EXPIRATION_MS).ok_or_else(|| {
                refuse(format!("invalid expiration {}: give 0 to {EXPIRATION_MS} ms", Quoted(text)))
            })
        });
        Ok(Self {
            body_bytes: header.body_bytes as usize,
            persistent: properties.delivery_mode == Some(PERSISTENT),
            expiry_ms: expiry_ms.transpose()?,
        })
    }
}

/// A message whose frames come apart.
#[derive(Debug)]
pub(super) struct Assembly {
    envelope: Envelope<Box<[u8]>>,
    header: Option<Checked>,
    properties: Vec<u8>,
    body: Vec<u8>,
}

impl Assembly {
    /// What it counts for in [`Shared::assembling_bytes`].
    pub fn size(&self) -> usize {
        self.properties.len() + self.body.len()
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
        shared: &Shared,
        scratch: &'a mut Scratch,
    ) -> Result<Step<'a>, Fault> {
        match Content::find(&input[method_bytes..], self.number, shared.terms.frame_max) {
            Content::Whole { header, body, size } => {
                let (checked, topic) = (Checked::new(header)?, &mut scratch.topic);
                let command =
                    self.command(envelope, checked, header.properties, body, shared, topic)?;
                Ok(Step { consumed: method_bytes + size, command: Some(command) })
            }
            Content::Arriving => Ok(Step::default()),
            Content::Scattered => {
                let Envelope { exchange, key, mandatory } = envelope;
                self.assembly = Some(Box::new(Assembly {
                    envelope: Envelope { exchange, key: key.into(), mandatory },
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
                (Checked::new(header)?, &mut assembly.properties, header.properties)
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
        assembly.header = Some(header);

        let Some(whole) = self.assembly.take_if(|it| it.body.len() == header.body_bytes) else {
            return Ok(None);
        };
        shared.assembling_bytes -= whole.size();
        let Assembly { envelope: Envelope { exchange, key, mandatory }, properties, body, .. } =
            *whole;
        let Scratch { topic, metadata, payload } = scratch;
        (*metadata, *payload) = (properties, body);
        let envelope = Envelope { exchange, key: &*key, mandatory };
        self.command(envelope, header, metadata, payload, shared, topic).map(Some)
    }

    #[inline(always)]
    fn command<'a>(
        &mut self,
        Envelope { exchange, key, mandatory }: Envelope<&[u8]>,
        header: Checked,
        properties: &'a [u8],
        body: &'a [u8],
        shared: &Shared,
        topic: &'a mut Vec<u8>,
    ) -> Result<Command<'a>, Fault> {
        let confirm = self.confirms.selected;
        let message = Message {
            topic: exchange.topic(key, topic).map_err(|fault| fault.in_method(PUBLISH))?,
            metadata: Metadata { dialect: Dialect::Amqp, bytes: properties },
            payload: Some(body),
            guarantee: if confirm || header.persistent {
                Guarantee::AtLeastOnce
            } else {
                Guarantee::Transient
            },
            expiry_ms: header.expiry_ms,
        };
        if mandatory {
            // With room for the method and the framing around the content.
            let mut frames = Vec::with_capacity(message.size() + body.len() / 256 + 96);
            Method::BasicReturn {
                reply_code: Code::NoRoute as u16,
                reply_text: Code::NoRoute.name().as_bytes(),
                exchange: exchange.name(),
                routing_key: key,
            }
            .write(self.number, &mut frames);
            codec::write_content(
                self.number,
                properties,
                body,
                shared.terms.frame_max,
                &mut frames,
            );
            self.confirms.hold_return(frames);
        }
        let ticket = Ticket { channel: self.number, opening: self.opening, confirm, mandatory };
        Ok(Command::Publish { message, receipt: (confirm || mandatory).then(|| ticket.into()) })
    }
}
