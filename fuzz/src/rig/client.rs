//! A speaker on a connection, perhaps behind a PROXY header or in a WebSocket.

use std::mem;

use super::host::{Wire, WireId};
use super::{Broker, Door};
use crate::choices::Choices;
use crate::speakers::{Amqp, Kafka, Mqtt, Speaker};

/// The example of RFC 6455, for MQTT.
pub const UPGRADE: &str = "GET /mqtt HTTP/1.1\r\nHost: localhost:4110\r\nUpgrade: websocket\r\n\
    Connection: keep-alive, Upgrade\r\nOrigin: http://localhost:4110\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Protocol: mqtt\r\n\
    Sec-WebSocket-Version: 13\r\n\r\n";

const PROXY: &str = "PROXY TCP4 192.0.2.1 192.0.2.2 1000 4110\r\n";

/// Appends a WebSocket frame as a client writes it.
pub fn frame(first: u8, payload: &[u8], out: &mut Vec<u8>) {
    const MASK: [u8; 4] = [1, 2, 4, 8];
    out.push(first);
    match payload.len() {
        len @ ..126 => out.push(0x80 | len as u8),
        len @ ..0x10000 => out.extend([0xfe].into_iter().chain((len as u16).to_be_bytes())),
        len => out.extend([0xff].into_iter().chain((len as u64).to_be_bytes())),
    }
    out.extend(MASK);
    out.extend(payload.iter().zip(MASK.iter().cycle()).map(|(byte, mask)| byte ^ mask));
}

pub(super) struct Client {
    pub wire: WireId,
    speaker: Box<dyn Speaker>,
    is_websocket: bool,
    /// It has sent nothing but what its speaker has said, so the speaker can judge the answers.
    pub is_listening: bool,
    /// The end of its last request, which it has kept back.
    unsent: Vec<u8>,
}

impl Client {
    /// The seat of a client decides its protocol, so that a script has all three.
    pub fn connect(broker: &mut Broker, seat: usize, choices: &mut Choices<'_>) -> Self {
        let (is_proxied, is_websocket) =
            (choices.one_in(8), seat.is_multiple_of(3) && choices.one_in(8));
        let mut greeting = Vec::new();
        let speaker: Box<dyn Speaker> = match seat % 3 {
            0 => Box::new(Mqtt::greet(choices, &mut greeting)),
            1 => Box::new(Amqp::greet(choices, &mut greeting)),
            _ => Box::new(Kafka::greet(choices, &mut greeting)),
        };
        let id = broker.connect(if is_proxied { Door::Proxied } else { Door::Plain });
        let wire = broker.wire(id);
        wire.to_broker.extend(if is_proxied { PROXY } else { "" }.bytes());
        wire.to_broker.extend(if is_websocket { UPGRADE } else { "" }.bytes());
        let (is_listening, unsent) = (!is_websocket, Vec::new());
        let mut client = Self { wire: id, speaker, is_websocket, is_listening, unsent };
        client.send(&greeting, wire);
        client
    }

    /// Sends a request, or now and then all but its end, which goes ahead of the next.
    pub fn speak(&mut self, choices: &mut Choices<'_>, wire: &mut Wire) {
        let (mut bytes, mut request) = (mem::take(&mut self.unsent), Vec::new());
        let kept_bytes = if choices.one_in(12) { choices.below(200) } else { 0 };
        self.speaker.speak(choices, &mut request);
        self.unsent = request.split_off(request.len().saturating_sub(kept_bytes));
        bytes.extend(request);
        self.send(&bytes, wire);
    }

    pub fn listen(&mut self, wire: &mut Wire) {
        if self.is_listening {
            self.speaker.hear_all(&mut wire.to_client);
        } else {
            wire.to_client.clear();
        }
    }

    fn send(&mut self, bytes: &[u8], wire: &mut Wire) {
        if self.is_websocket {
            frame(0x82, bytes, &mut wire.to_broker);
        } else {
            wire.to_broker.extend_from_slice(bytes);
        }
    }
}
