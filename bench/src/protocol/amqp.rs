//! Publishing to `amq.topic` and consuming from queues, over AMQP 0-9-1.

use anyhow::{Error, Result, anyhow, bail, ensure};
use trifurca_amqp::client::{self, Event, Handshake, Method};
use trifurca_amqp::codec::Table;
use trifurca_model::QueueSettings;

use super::dial::Dial;
use super::site::Role;
use super::template::{self, Template};
use super::{Client, Connection, Consuming, Publishing};
use crate::load::{Acks, Burst, Deliveries, STAMP_BYTES};
use crate::settings::QueueTerms;

const CHANNEL: u16 = 1;
const EXCHANGE: &str = "amq.topic";
const GUEST: &str = "guest";
const NO_HEARTBEAT: u16 = 0;
/// The smallest frame size that the protocol lets a peer ask for.
const FRAME_BYTES_MIN: u32 = 4096;

/// Whether a queue goes with its connection, and so needs no deleting.
pub fn is_exclusive(terms: QueueTerms) -> bool {
    !terms.durable && !terms.shared_queue
}

/// A connection with its one channel open.
pub struct Channel {
    dial: Dial,
    frame_max: u32,
}

impl Channel {
    pub(super) fn open(role: &Role<'_>) -> Result<Self> {
        let target = role.target;
        let (user, password) =
            target.login.as_ref().map_or((GUEST, GUEST), |login| (&login.user, &login.password));
        let mut handshake = Handshake::new(user, password, &target.vhost, NO_HEARTBEAT);
        let mut dial = Dial::open(&target.address, role.timeout)?;
        dial.out.extend_from_slice(&client::PROTOCOL_HEADER[..]);
        // The server's three steps: start, tune and open-ok.
        let mut is_open = false;
        for _ in 0..3 {
            is_open = answer(&mut dial, "AMQP handshake", |method, out| {
                Ok(handshake.advance(method, out)?)
            })?;
        }
        let frame_max = handshake.frame_max();
        ensure!(is_open, "the broker did not finish the handshake");
        ensure!(frame_max >= FRAME_BYTES_MIN, "the broker's frame size {frame_max} is too small");
        let mut channel = Self { dial, frame_max };
        channel.call("channel.open-ok", |out| client::open_channel(CHANNEL, out))?;
        Ok(channel)
    }

    pub(super) fn consume(
        mut self,
        role: &Role<'_>,
        terms: QueueTerms,
    ) -> Result<Client<dyn Consuming>> {
        let (queue, exclusive) = (&role.name, is_exclusive(terms));
        let settings = QueueSettings { durable: terms.durable, exclusive, auto_delete: false };
        self.call("queue.declare-ok", |out| {
            client::declare_queue(CHANNEL, queue, settings, Table::default(), out);
        })?;
        self.call("queue.bind-ok", |out| {
            client::bind_queue(CHANNEL, queue, EXCHANGE, &role.topic, out);
        })?;
        if terms.prefetch > 0 {
            self.call("basic.qos-ok", |out| client::qos(CHANNEL, terms.prefetch, out))?;
        }
        self.call("basic.consume-ok", |out| {
            client::consume(CHANNEL, queue, "c", !terms.acks, out)
        })?;
        let consumer = Consumer { acks: terms.acks, ..Consumer::default() };
        Ok(self.dial.into_client(role.index, Box::new(consumer)))
    }

    pub(super) fn delete_queues(mut self, queues: impl Iterator<Item = String>) -> Result<()> {
        for queue in queues {
            self.call("queue.delete-ok", |out| client::delete_queue(CHANNEL, &queue, out))?;
        }
        self.call("connection.close-ok", client::close)
    }

    fn call(&mut self, reply: &str, request: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        request(&mut self.dial.out);
        answer(&mut self.dial, reply, |method, _| {
            if method.name() == reply { Ok(()) } else { Err(unexpected(method)) }
        })
    }
}

pub(super) fn publisher(
    role: &Role<'_>,
    confirms: bool,
    persistent: bool,
) -> Result<Client<dyn Publishing>> {
    let mut channel = Channel::open(role)?;
    if confirms {
        channel.call("confirm.select-ok", |out| client::select_confirms(CHANNEL, out))?;
    }
    let properties =
        if persistent { client::PERSISTENT_PROPERTIES } else { client::TRANSIENT_PROPERTIES };
    let (body, mut bytes) = (template::payload(role.payload_bytes), Vec::new());
    client::publish(
        CHANNEL,
        EXCHANGE,
        &role.topic,
        properties,
        &body,
        channel.frame_max,
        &mut bytes,
    );
    Ok(channel.dial.into_client(role.index, Box::new(Publisher(Template::new(bytes)))))
}

struct Publisher(Template);

impl Publishing for Publisher {
    fn publish(&mut self, burst: Burst, out: &mut Vec<u8>) {
        for stamp in burst {
            self.0.write(stamp, out);
        }
    }

    fn receive(&mut self, input: &[u8], acks: &mut Acks<'_>) -> Result<usize> {
        // Tags count from 1, and sequence numbers from 0.
        each_frame(input, |event| match event {
            Event::Method(Method::BasicAck { delivery_tag, multiple: true }) => {
                acks.all_before(delivery_tag)
            }
            Event::Method(Method::BasicAck { delivery_tag, .. }) => {
                acks.one(delivery_tag.wrapping_sub(1))
            }
            Event::Method(method) => Err(unexpected(&method)),
            Event::Header(_) | Event::Body(_) => bail!("the broker sent content to a publisher"),
            Event::Heartbeat => Ok(()),
        })
    }
}

impl Connection for Publisher {
    fn disconnect(&mut self, out: &mut Vec<u8>) {
        client::close(out);
    }
}

#[derive(Default)]
struct Consumer {
    acks: bool,
    /// The latest whole delivery that has not been acknowledged.
    unacknowledged: Option<u64>,
    /// The delivery that is arriving.
    tag: u64,
    body_bytes: usize,
    arrived_bytes: usize,
    head: [u8; STAMP_BYTES],
}

impl Consumer {
    /// A message counts as received when its last body frame is.
    #[inline]
    fn body(&mut self, part: &[u8], deliveries: &mut Deliveries<'_>) -> Result<()> {
        let is_whole = self.arrived_bytes == 0 && part.len() == self.body_bytes;
        if !is_whole {
            self.head.iter_mut().skip(self.arrived_bytes).zip(part).for_each(|(to, by)| *to = *by);
        }
        self.arrived_bytes += part.len();
        if self.arrived_bytes < self.body_bytes {
            return Ok(());
        }
        self.unacknowledged = self.acks.then_some(self.tag);
        deliveries.accept(if is_whole { part } else { &self.head }, self.arrived_bytes)
    }
}

impl Consuming for Consumer {
    fn receive(
        &mut self,
        input: &[u8],
        deliveries: &mut Deliveries<'_>,
        _out: &mut Vec<u8>,
    ) -> Result<usize> {
        each_frame(input, |event| {
            match event {
                Event::Method(Method::BasicDeliver { delivery_tag, .. }) => self.tag = delivery_tag,
                Event::Method(method) => return Err(unexpected(&method)),
                Event::Header(header) => {
                    (self.body_bytes, self.arrived_bytes) = (header.body_bytes as usize, 0);
                }
                Event::Body(part) => self.body(part, deliveries)?,
                Event::Heartbeat => {}
            }
            Ok(())
        })
    }

    fn respond(&mut self, out: &mut Vec<u8>) {
        if let Some(tag) = self.unacknowledged.take() {
            client::ack(CHANNEL, tag, true, out);
        }
    }
}

impl Connection for Consumer {
    fn disconnect(&mut self, out: &mut Vec<u8>) {
        self.respond(out);
        client::close(out);
    }
}

fn answer<T>(
    dial: &mut Dial,
    what: &str,
    mut read: impl FnMut(&Method<'_>, &mut Vec<u8>) -> Result<T>,
) -> Result<T> {
    dial.exchange(what, |input, out| {
        let Some(frame) = client::decode(input)? else { return Ok(None) };
        let Event::Method(method) = frame.event else { bail!("the broker sent no {what}") };
        Ok(Some((read(&method, out)?, frame.consumed)))
    })
}

#[inline(always)]
fn each_frame(input: &[u8], mut handle: impl FnMut(Event<'_>) -> Result<()>) -> Result<usize> {
    let mut rest = input;
    while let Some(frame) = client::decode(rest)? {
        handle(frame.event)?;
        rest = &rest[frame.consumed..];
    }
    Ok(input.len() - rest.len())
}

#[cold]
fn unexpected(method: &Method<'_>) -> Error {
    match *method {
        Method::ConnectionClose { reply_code, reply_text, .. }
        | Method::ChannelClose { reply_code, reply_text, .. } => {
            let text = String::from_utf8_lossy(reply_text);
            anyhow!("the broker sent {}: {reply_code} {text:?}", method.name())
        }
        Method::BasicNack { delivery_tag, .. } => {
            anyhow!("the broker refused publish {delivery_tag} with basic.nack")
        }
        Method::BasicCancel { .. } => anyhow!("the broker cancelled the consumer"),
        _ => anyhow!("the broker sent an unexpected {}", method.name()),
    }
}
