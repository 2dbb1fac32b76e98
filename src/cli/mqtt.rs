//! A blocking MQTT 5 client.

use std::io::Write;
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use trifurca_model::{DEFAULT_NAMESPACE, Kind, escape_level};
use trifurca_mqtt::MAX_PACKET_BYTES;
use trifurca_mqtt::client::{self, Connect, Packet, Reason, Version};
use ureq::http::Method;

use super::socket::{self, Frames, LOST};
use super::target::Client;

pub const V5: Version = Version::V5;

const USER: &str = "trifurca";
const KEEP_ALIVE_S: u16 = 60;
/// Well under [`socket::ANSWER_TIME`], so that a live broker is never silent for that long.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A delivery can outgrow what was published, when its metadata is translated.
const PACKET_BYTES: usize = 8 * MAX_PACKET_BYTES;

/// A connection that is logged in. Dropping it says goodbye.
#[derive(Debug)]
pub struct Connection {
    frames: Frames,
    writer: Writer,
    /// The pings end when this is dropped.
    _pinging: mpsc::Sender<()>,
}

#[derive(Clone, Debug)]
struct Writer(Arc<Mutex<TcpStream>>);

impl Writer {
    fn send(&self, encode: impl FnOnce(&mut Vec<u8>) -> Result<(), client::Error>) -> Result<()> {
        let mut out = Vec::new();
        encode(&mut out)?;
        self.0.lock().expect("writing does not panic").write_all(&out).context(LOST)
    }

    fn send_plain(&self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.send(|out| {
            encode(out);
            Ok(())
        })
    }
}

impl Connection {
    /// Logs in to the client's namespace, to take up to `window` unacknowledged messages.
    pub fn open(client: &Client, window: u16) -> Result<Self> {
        let user = login(client)?;
        let stream = socket::connect(&client.url)?;
        let mut frames = Frames::new(&stream)?;
        let writer = Writer(Arc::new(Mutex::new(stream)));
        let terms = Connect {
            user: user.as_deref(),
            clean_start: true,
            keep_alive_s: KEEP_ALIVE_S,
            receive_maximum: window,
            ..Connect::default()
        };
        writer.send(|out| client::connect(V5, &terms, out))?;
        match read(&mut frames, None).with_context(|| format!("cannot log in to {}", client.url))? {
            Some(Packet::ConnAck(ack)) => {
                check("the broker refused the login", ack.reason, ack.reason_string)?;
            }
            _ => bail!("{} did not answer as an MQTT broker does; check --url", client.url),
        }

        // On a thread of their own, they go on while a slow reader blocks standard output.
        let (pinging, stop) = mpsc::channel();
        let pinger = writer.clone();
        thread::Builder::new().name("ping".to_owned()).spawn(move || {
            while stop.recv_timeout(PING_INTERVAL) == Err(RecvTimeoutError::Timeout)
                && pinger.send_plain(client::pingreq).is_ok()
            {}
        })?;
        Ok(Self { frames, writer, _pinging: pinging })
    }

    /// Sends the packet that `encode` writes.
    pub fn send(
        &self,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), client::Error>,
    ) -> Result<()> {
        self.writer.send(encode)
    }

    pub fn acknowledge(&self, packet_id: u16) -> Result<()> {
        self.writer.send_plain(|out| client::puback(packet_id, out))
    }

    /// The next packet, or `None` at `deadline`. A DISCONNECT is an error.
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Packet<'_>>> {
        read(&mut self.frames, deadline)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Closing with input unread would reset the connection, and could lose the last acks.
        if self.writer.send_plain(client::disconnect).is_ok() {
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

fn failure(what: &str, reason: Reason, explanation: Option<&str>) -> anyhow::Error {
    anyhow!("{what}: {}", explanation.map_or_else(|| reason.to_string(), str::to_owned))
}

fn login(client: &Client) -> Result<Option<String>> {
    if client.namespace == DEFAULT_NAMESPACE {
        return Ok(None);
    }
    // The broker takes an unknown prefix for part of a user's name in the default namespace.
    client.call::<serde::de::IgnoredAny>(Method::GET, &client.collection(Kind::Subscription))?;
    Ok(Some(format!("{}:{USER}", client.namespace)))
}

fn read(frames: &mut Frames, deadline: Option<Instant>) -> Result<Option<Packet<'_>>> {
    let size = |input: &[u8]| Ok(client::decode(V5, input, PACKET_BYTES)?.map(|(_, size)| size));
    let Some(frame) = frames.next(deadline, size)? else { return Ok(None) };
    match client::decode(V5, frame, PACKET_BYTES)?.expect("the frame is whole").0 {
        Packet::Disconnect(it) => {
            Err(failure("the broker closed the connection", it.reason, it.reason_string))
        }
        packet => Ok(Some(packet)),
    }
}
