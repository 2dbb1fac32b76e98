//! The client side of a connection to any AMQP 0-9-1 broker, without I/O.
//!
//! Send [`PROTOCOL_HEADER`], then give each method that [`decode`] finds to
//! [`Handshake::advance`] until the connection is open. The functions here append the usual
//! requests; any other is a [`Method::write`].

use trifurca_model::Password;

use crate::codec::{
    self, ContentHeader, DecodeError, Frame, FrameKind, PERSISTENT, TRANSIENT, Table, Value,
};
pub use crate::codec::{BasicProperties, Method, PROTOCOL_HEADER, write_heartbeat as heartbeat};

/// The largest frame that this client agrees to.
pub const FRAME_MAX: u32 = 128 * 1024;

/// Encoded properties that say only that the message is persistent.
pub const PERSISTENT_PROPERTIES: &[u8] = &[0x10, 0, PERSISTENT];

/// Encoded properties that say only that the message is transient.
pub const TRANSIENT_PROPERTIES: &[u8] = &[0x10, 0, TRANSIENT];

/// What a frame from the server holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event<'a> {
    /// A method. Content follows `basic.deliver`, `basic.get-ok` and `basic.return`.
    Method(Method<'a>),
    /// The start of content. Bodies follow until they add up to its size, so none if that is 0.
    Header(ContentHeader<'a>),
    /// Part of a body.
    Body(&'a [u8]),
    /// A sign of life.
    Heartbeat,
}

/// One frame from the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Received<'a> {
    /// Its channel.
    pub channel: u16,
    /// What it holds.
    pub event: Event<'a>,
    /// How many bytes of the input it took.
    pub consumed: usize,
}

/// Reads the frame at the start of `input`, or `None` if it has not all arrived.
#[inline]
pub fn decode(input: &[u8]) -> Result<Option<Received<'_>>, DecodeError> {
    let Some(frame) = Frame::decode(input, FRAME_MAX)? else { return Ok(None) };
    let event = match frame.kind {
        FrameKind::Method => Event::Method(Method::decode(frame.payload)?),
        FrameKind::Header => Event::Header(ContentHeader::decode(frame.payload)?),
        FrameKind::Body => Event::Body(frame.payload),
        FrameKind::Heartbeat => Event::Heartbeat,
    };
    Ok(Some(Received { channel: frame.channel, event, consumed: frame.size() }))
}

/// Why a connection did not open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    /// The server closed it, with this reply code and text.
    #[error("the server refused the connection: {0} {1:?}")]
    Refused(u16, String),
    /// The server sent a method that has no place in a handshake.
    #[error("the server sent {0} during the handshake")]
    Unexpected(&'static str),
}

/// Logs in with PLAIN and opens a virtual host.
#[derive(Clone, Debug)]
pub struct Handshake {
    response: Password,
    virtual_host: String,
    heartbeat_s: u16,
    frame_max: u32,
}

impl Handshake {
    /// A `heartbeat_s` of zero turns heartbeats off.
    pub fn new(user: &str, password: &str, virtual_host: &str, heartbeat_s: u16) -> Self {
        let response = Password(format!("\0{user}\0{password}").into_bytes());
        Self { response, virtual_host: virtual_host.into(), heartbeat_s, frame_max: FRAME_MAX }
    }

    /// Answers one of the server's methods, and tells whether the connection is open.
    pub fn advance(
        &mut self,
        method: &Method<'_>,
        out: &mut Vec<u8>,
    ) -> Result<bool, HandshakeError> {
        match *method {
            Method::ConnectionStart { .. } => self.write_start_ok(out),
            Method::ConnectionTune { channel_max, frame_max, .. } => {
                self.frame_max = if frame_max == 0 { FRAME_MAX } else { frame_max.min(FRAME_MAX) };
                let (frame_max, heartbeat) = (self.frame_max, self.heartbeat_s);
                Method::ConnectionTuneOk { channel_max, frame_max, heartbeat }.write(0, out);
                Method::ConnectionOpen { virtual_host: self.virtual_host.as_bytes() }.write(0, out);
            }
            Method::ConnectionOpenOk => return Ok(true),
            Method::ConnectionClose { reply_code, reply_text, .. } => {
                let text = String::from_utf8_lossy(reply_text).into_owned();
                return Err(HandshakeError::Refused(reply_code, text));
            }
            _ => return Err(HandshakeError::Unexpected(method.name())),
        }
        Ok(false)
    }

    /// The frame size that was agreed, for [`publish`].
    pub fn frame_max(&self) -> u32 {
        self.frame_max
    }

    fn write_start_ok(&self, out: &mut Vec<u8>) {
        let (mut inner, mut outer) = (Vec::new(), Vec::new());
        let capabilities = ["authentication_failure_close", "basic.nack", "consumer_cancel_notify"]
            .map(|name| (name.as_bytes(), Value::Bool(true)));
        let properties = [
            (&b"product"[..], Value::Text(b"Trifurca")),
            (b"capabilities", Value::Table(Table::build(capabilities, &mut inner))),
        ];
        Method::ConnectionStartOk {
            client_properties: Table::build(properties, &mut outer),
            mechanism: b"PLAIN",
            response: &self.response.0,
            locale: b"en_US",
        }
        .write(0, out);
    }
}

/// Appends `channel.open`.
pub fn open_channel(channel: u16, out: &mut Vec<u8>) {
    Method::ChannelOpen.write(channel, out);
}

/// Appends `queue.declare`. An empty name asks the server for one.
pub fn declare_queue(
    channel: u16,
    queue: &str,
    settings: trifurca_model::QueueSettings,
    arguments: Table<'_>,
    out: &mut Vec<u8>,
) {
    Method::QueueDeclare {
        queue: queue.as_bytes(),
        passive: false,
        durable: settings.durable,
        exclusive: settings.exclusive,
        auto_delete: settings.auto_delete,
        no_wait: false,
        arguments,
    }
    .write(channel, out);
}

/// Appends `queue.bind`.
pub fn bind_queue(channel: u16, queue: &str, exchange: &str, key: &str, out: &mut Vec<u8>) {
    Method::QueueBind {
        queue: queue.as_bytes(),
        exchange: exchange.as_bytes(),
        routing_key: key.as_bytes(),
        no_wait: false,
        arguments: Table::default(),
    }
    .write(channel, out);
}

/// Appends `queue.purge`.
pub fn purge_queue(channel: u16, queue: &str, out: &mut Vec<u8>) {
    Method::QueuePurge { queue: queue.as_bytes(), no_wait: false }.write(channel, out);
}

/// Appends an unconditional `queue.delete`.
pub fn delete_queue(channel: u16, queue: &str, out: &mut Vec<u8>) {
    let queue = queue.as_bytes();
    Method::QueueDelete { queue, if_unused: false, if_empty: false, no_wait: false }
        .write(channel, out);
}

/// Appends `confirm.select`.
pub fn select_confirms(channel: u16, out: &mut Vec<u8>) {
    Method::ConfirmSelect { no_wait: false }.write(channel, out);
}

/// Appends `basic.qos`, for each consumer that the channel starts afterwards.
pub fn qos(channel: u16, prefetch_count: u16, out: &mut Vec<u8>) {
    Method::BasicQos { prefetch_size: 0, prefetch_count, global: false }.write(channel, out);
}

/// Appends `basic.consume`. An empty tag asks the server for one.
pub fn consume(channel: u16, queue: &str, tag: &str, no_ack: bool, out: &mut Vec<u8>) {
    Method::BasicConsume {
        queue: queue.as_bytes(),
        consumer_tag: tag.as_bytes(),
        no_local: false,
        no_ack,
        exclusive: false,
        no_wait: false,
        arguments: Table::default(),
    }
    .write(channel, out);
}

/// Appends `basic.publish` with its content. `properties` are as [`BasicProperties::write`]
/// encodes them.
#[inline]
pub fn publish(
    channel: u16,
    exchange: &str,
    key: &str,
    properties: &[u8],
    body: &[u8],
    frame_max: u32,
    out: &mut Vec<u8>,
) {
    let (exchange, routing_key) = (exchange.as_bytes(), key.as_bytes());
    Method::BasicPublish { exchange, routing_key, mandatory: false, immediate: false }
        .write(channel, out);
    codec::write_content(channel, properties, body, frame_max, out);
}

/// Appends `basic.ack`.
#[inline]
pub fn ack(channel: u16, delivery_tag: u64, multiple: bool, out: &mut Vec<u8>) {
    Method::BasicAck { delivery_tag, multiple }.write(channel, out);
}

/// Appends a `connection.close` that reports no error.
pub fn close(out: &mut Vec<u8>) {
    Method::ConnectionClose { reply_code: 200, reply_text: b"OK", class_id: 0, method_id: 0 }
        .write(0, out);
}
