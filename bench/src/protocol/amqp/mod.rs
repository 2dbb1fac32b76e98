//! Publishing to `amq.topic` and consuming from queues, over AMQP 0-9-1.

mod consumer;
mod publisher;
mod queues;

use anyhow::{Error, Result, anyhow, bail, ensure};
use trifurca_amqp::client::{self, Event, Handshake, Method};

pub use self::publisher::publisher;
use super::dial::Dial;
use super::site::Role;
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
        let mut dial = Dial::open(&target.address, role.connector, role.timeout)?;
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

    fn call(&mut self, reply: &str, request: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        request(&mut self.dial.out);
        answer(&mut self.dial, reply, |method, _| {
            if method.name() == reply { Ok(()) } else { Err(unexpected(method)) }
        })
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
