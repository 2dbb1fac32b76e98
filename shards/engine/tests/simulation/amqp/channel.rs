//! A connection with one channel, whose messages are known by their numbers.

use trifurca_amqp::client::{self, Event, Handshake, Method};
use trifurca_amqp::codec::{BasicProperties, PERSISTENT, Table, Value};
use trifurca_model::{DELAY_HEADER, DELIVERY_COUNT_HEADER, Settlement};

use crate::Outcome;
use crate::history::{Id, Publisher, identify, payload};
use crate::world::World;

const CHANNEL: u16 = 1;
const FRAME_BYTES: u32 = 4096;
const SHUTTING_DOWN: u16 = 320;

/// How a message is published.
#[derive(Clone, Copy, Debug, Default)]
pub struct Letter {
    pub exchange: &'static str,
    pub key: &'static str,
    pub priority: Option<u8>,
    pub delay_ms: Option<u64>,
    pub expiry_ms: Option<u64>,
    /// The value of the header `label`.
    pub label: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: Id,
    pub queue: String,
    pub key: String,
    pub tag: u64,
    /// How often it has been delivered before.
    pub count: u32,
    /// Its `x-death`, the latest first.
    pub deaths: Vec<Death>,
}

#[derive(Clone, Debug)]
pub struct Death {
    pub queue: String,
    pub reason: String,
    pub count: u32,
}

impl Delivery {
    pub fn number(&self) -> u32 {
        self.id.1
    }

    pub fn times_died(&self) -> u32 {
        self.deaths.iter().map(|death| death.count).sum()
    }
}

pub enum Heard {
    Confirm { tag: u64, multiple: bool, is_taken: bool },
    Delivery(Delivery),
    Committed,
}

pub struct Channel {
    wire: usize,
    handshake: Option<Handshake>,
    /// Goes to the wire once the connection is open.
    out: Vec<u8>,
    /// A delivery whose body is arriving, with that body's size and its start.
    arriving: Option<(Delivery, usize, Vec<u8>)>,
}

impl Channel {
    pub fn dial(world: &mut World) -> Self {
        let wire = world.connect();
        world.wire(wire).to_broker.extend_from_slice(&client::PROTOCOL_HEADER[..]);
        let handshake = Some(Handshake::new("guest", "guest", "/", 0));
        let mut channel = Self { wire, handshake, out: Vec::new(), arriving: None };
        channel.send(Method::ChannelOpen);
        channel
    }

    pub fn hang_up(&self, world: &mut World) {
        world.wire(self.wire).is_hung_up = true;
    }

    pub fn send(&mut self, method: Method<'_>) {
        method.write(CHANNEL, &mut self.out);
    }

    pub fn publish(&mut self, number: u32, letter: &Letter) {
        let headers = [
            letter.delay_ms.map(|ms| (DELAY_HEADER.as_bytes(), Value::Integer(ms as i64))),
            letter.label.map(|label| (&b"label"[..], Value::Text(label.as_bytes()))),
        ];
        let (mut table, mut properties) = (Vec::new(), Vec::new());
        let headers = Table::build(headers.into_iter().flatten(), &mut table);
        let expiration = letter.expiry_ms.map(|ms| ms.to_string());
        BasicProperties {
            headers: Some(headers).filter(|headers| !headers.as_bytes().is_empty()),
            delivery_mode: Some(PERSISTENT),
            priority: letter.priority,
            expiration: expiration.as_deref().map(str::as_bytes),
            ..Default::default()
        }
        .write(&mut properties);
        let (Letter { exchange, key, .. }, body) = (letter, payload((Publisher::Amqp, number)));
        client::publish(CHANNEL, exchange, key, &properties, &body, FRAME_BYTES, &mut self.out);
    }

    /// Each consumer's tag is the name of its queue.
    pub fn consume(&mut self, queues: &[&str], prefetch: u16) {
        client::qos(CHANNEL, prefetch, &mut self.out);
        queues
            .iter()
            .for_each(|queue| client::consume(CHANNEL, queue, queue, false, &mut self.out));
    }

    pub fn settle(&mut self, delivery_tag: u64, settlement: Settlement) {
        self.send(match settlement {
            Settlement::Ack => Method::BasicAck { delivery_tag, multiple: false },
            _ => Method::BasicReject { delivery_tag, requeue: settlement == Settlement::Requeue },
        });
    }

    /// Takes in what the broker has sent, and sends what has been written.
    pub fn exchange(&mut self, world: &mut World) -> Outcome<Vec<Heard>> {
        let (wire, mut heard, mut at) = (world.wire(self.wire), Vec::new(), 0);
        while let Some(frame) = client::decode(&wire.to_client[at..])? {
            at += frame.consumed;
            match (frame.event, &mut self.handshake) {
                (Event::Method(Method::ConnectionClose { reply_code: SHUTTING_DOWN, .. }), _) => {}
                (Event::Method(method), Some(handshake)) => {
                    let is_open = handshake.advance(&method, &mut wire.to_broker)?;
                    self.handshake.take_if(|_| is_open);
                }
                (event, _) => heard.extend(self.hear(event)?),
            }
        }
        wire.to_client.drain(..at);
        if self.handshake.is_none() {
            wire.to_broker.append(&mut self.out);
        }
        Ok(heard)
    }

    fn hear(&mut self, event: Event<'_>) -> Outcome<Option<Heard>> {
        match event {
            Event::Method(method) => return self.hear_method(method),
            Event::Header(header) => {
                let (delivery, size, _) = self.arriving.as_mut().expect("a method comes first");
                let headers =
                    BasicProperties::decode(header.properties)?.headers.unwrap_or_default();
                delivery.count = integer(headers, DELIVERY_COUNT_HEADER).unwrap_or(delivery.count);
                (delivery.deaths, *size) = (deaths(headers), header.body_bytes as usize);
            }
            Event::Body(part) => {
                self.arriving.as_mut().expect("a method comes first").2.extend_from_slice(part);
            }
            Event::Heartbeat => {}
        }
        let whole = self.arriving.take_if(|(_, size, body)| body.len() == *size);
        Ok(whole.map(|(it, _, body)| Heard::Delivery(Delivery { id: identify(&body), ..it })))
    }

    fn hear_method(&mut self, method: Method<'_>) -> Outcome<Option<Heard>> {
        Ok(match method {
            Method::BasicAck { delivery_tag: tag, multiple } => {
                Some(Heard::Confirm { tag, multiple, is_taken: true })
            }
            Method::BasicNack { delivery_tag: tag, multiple, .. } => {
                Some(Heard::Confirm { tag, multiple, is_taken: false })
            }
            Method::BasicDeliver {
                consumer_tag, delivery_tag, redelivered, routing_key, ..
            } => {
                let delivery = Delivery {
                    id: (Publisher::Amqp, 0),
                    queue: text(consumer_tag),
                    key: text(routing_key),
                    tag: delivery_tag,
                    count: redelivered.into(),
                    deaths: Vec::new(),
                };
                self.arriving = Some((delivery, usize::MAX, Vec::new()));
                None
            }
            Method::ChannelClose { reply_text, .. }
            | Method::ConnectionClose { reply_text, .. } => {
                return Err(
                    format!("the broker sent {}: {}", method.name(), text(reply_text)).into()
                );
            }
            _ => (method.name() == "tx.commit-ok").then_some(Heard::Committed),
        })
    }
}

fn deaths(headers: Table<'_>) -> Vec<Death> {
    let Some(Value::Array(entries)) = headers.get("x-death") else { return Vec::new() };
    let death = |entry| {
        let Value::Table(entry) = entry else { return None };
        let (Value::Text(queue), Value::Text(reason)) = (entry.get("queue")?, entry.get("reason")?)
        else {
            return None;
        };
        Some(Death { queue: text(queue), reason: text(reason), count: integer(entry, "count")? })
    };
    entries.values().map(|entry| death(entry).expect("x-death is well formed")).collect()
}

fn integer(table: Table<'_>, name: &str) -> Option<u32> {
    let Value::Integer(value) = table.get(name)? else { return None };
    value.try_into().ok()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
