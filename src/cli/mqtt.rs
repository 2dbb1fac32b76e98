//! A blocking MQTT 5 client.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use trifurca_model::{Kind, escape_level};
use trifurca_mqtt::MAX_PACKET_BYTES;
use trifurca_mqtt::client::{self, Connect, Packet, Reason, Version};

use super::Exit;
use super::client::{Frames, Target};

pub const V5: Version = Version::V5;

const KEEP_ALIVE_S: u16 = 60;
/// Often enough that a live broker is never silent for so long that it counts as gone.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A delivery can outgrow what was published, when its metadata is translated.
const PACKET_BYTES: usize = 8 * MAX_PACKET_BYTES;

/// A connection that is logged in. Dropping it says goodbye.
#[derive(Debug)]
pub struct Connection<'a> {
    frames: Frames<'a>,
    /// The pings end when this is dropped.
    _pinging: mpsc::Sender<()>,
}

impl<'a> Connection<'a> {
    /// Logs in, to take up to `window` unacknowledged messages.
    pub fn open(target: &'a Target, window: u16) -> Result<Self> {
        target.check_namespace()?;
        let (origin, user) = (&target.origin, target.login_name());
        let terms = Connect {
            user: user.as_deref(),
            password: target.password.as_ref().map(|password| &*password.0),
            clean_start: true,
            keep_alive_s: KEEP_ALIVE_S,
            receive_maximum: window,
            ..Connect::default()
        };
        let mut hello = Vec::new();
        client::connect(V5, &terms, &mut hello)?;
        let mut frames = Frames::open(target)?;
        frames.send(&hello)?;
        let answer =
            read(&mut frames, None).with_context(|| format!("cannot log in to {origin}"))?;
        let Some(Packet::ConnAck(ack)) = answer else {
            let message = format!("{origin} did not answer as an MQTT broker does; check --url");
            return Err(Exit::Unreachable.error(message));
        };
        let checked = check("the broker refused the login", ack.reason, ack.reason_string);
        checked.map_err(|error| match ack.reason {
            Reason::BAD_USER_OR_PASSWORD => target.bad_login(error),
            Reason::NOT_AUTHORIZED if target.password.is_none() => target.bad_login(error),
            _ => error,
        })?;

        // On a thread of their own, they go on while a slow reader blocks standard output.
        let (pinging, stop) = mpsc::channel();
        let (socket, ping) = (frames.socket(), packet(client::pingreq));
        thread::Builder::new().name("ping".to_owned()).spawn(move || {
            while stop.recv_timeout(PING_INTERVAL) == Err(RecvTimeoutError::Timeout)
                && socket.send(&ping).is_ok()
            {}
        })?;
        Ok(Self { frames, _pinging: pinging })
    }

    /// Sends the packet that `encode` writes.
    pub fn send(
        &self,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), client::Error>,
    ) -> Result<()> {
        let mut out = Vec::new();
        encode(&mut out)?;
        self.frames.send(&out)
    }

    pub fn acknowledge(&self, packet_id: u16) -> Result<()> {
        self.frames.send(&packet(|out| client::puback(packet_id, out)))
    }

    /// The next packet, or `None` at `deadline`. A DISCONNECT is an error.
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Packet<'_>>> {
        read(&mut self.frames, deadline)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        // Closing with input unread would reset the connection, and could lose the last acks.
        if self.frames.send(&packet(client::disconnect)).is_ok() {
            self.frames.drain();
        }
    }
}

/// The topic or filter that stands for a destination, such as `$queue/NAME`.
pub fn address(kind: Kind, name: &str) -> String {
    let mut text = format!("${kind}/").into_bytes();
    escape_level(name.as_bytes(), &mut text);
    String::from_utf8(text).expect("an escaped level is UTF-8")
}

/// Fails, saying `what`, if `reason` is an error.
pub fn check(what: &str, reason: Reason, explanation: Option<&str>) -> Result<()> {
    if reason.is_error() { Err(failure(what, reason, explanation)) } else { Ok(()) }
}

fn failure(what: &str, reason: Reason, explanation: Option<&str>) -> Error {
    let why = explanation.map_or_else(|| reason.to_string(), str::to_owned);
    Exit::from(reason).error(format_args!("{what}: {why}"))
}

fn packet(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    encode(&mut out);
    out
}

fn read<'a>(frames: &'a mut Frames<'_>, deadline: Option<Instant>) -> Result<Option<Packet<'a>>> {
    let size = |input: &[u8]| Ok(client::decode(V5, input, PACKET_BYTES)?.map(|(_, size)| size));
    let Some(frame) = frames.next(deadline, size)? else { return Ok(None) };
    match client::decode(V5, frame, PACKET_BYTES)?.expect("the frame is whole").0 {
        Packet::Disconnect(it) => {
            Err(failure("the broker closed the connection", it.reason, it.reason_string))
        }
        packet => Ok(Some(packet)),
    }
}
