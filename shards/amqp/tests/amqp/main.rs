//! Drives the session as the engine does, with frames that pika encoded.

mod behaviour;
mod deaths;
mod errors;
mod extensions;
mod logins;
mod metadata;
mod transactions;

use trifurca_amqp::client::{self, Event, Method};
use trifurca_amqp::codec::{Array, BasicProperties, Table, Value};
use trifurca_model::{Session as _, *};

/// The frames of these names in `pika_frames.txt`, joined.
fn pika(names: &str) -> Vec<u8> {
    let hex = |name| {
        let mut rows =
            include_str!("pika_frames.txt").lines().filter_map(|row| row.split_once(' '));
        rows.find(|row| row.0 == name).expect(name).1
    };
    let hex: String = names.split_whitespace().map(hex).collect();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn events(mut bytes: &[u8]) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    while !bytes.is_empty() {
        let received = client::decode(bytes).unwrap().unwrap();
        events.push(received.event);
        bytes = &bytes[received.consumed..];
    }
    events
}

fn frame(channel: u16, method: Method<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    method.write(channel, &mut out);
    out
}

/// Encodes `entries` over `buffer`.
fn table<'a>(entries: &[(&str, Value<'_>)], buffer: &'a mut Vec<u8>) -> Table<'a> {
    Table::build(entries.iter().map(|&(name, value)| (name.as_bytes(), value)), buffer)
}

/// Encoded properties that have only these headers.
fn with_headers(entries: &[(&str, Value<'_>)]) -> Vec<u8> {
    let (mut buffer, mut out) = (Vec::new(), Vec::new());
    let headers = Some(table(entries, &mut buffer));
    BasicProperties { headers, ..Default::default() }.write(&mut out);
    out
}

fn headers(properties: &[u8]) -> Table<'_> {
    BasicProperties::decode(properties).unwrap().headers.unwrap()
}

fn publish(exchange: &str, properties: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    client::publish(1, exchange, "k", properties, b"x", 4096, &mut out);
    out
}

fn declare(queue: &str, arguments: &[(&str, Value<'_>)]) -> Vec<u8> {
    let (mut buffer, mut out) = (Vec::new(), Vec::new());
    let arguments = table(arguments, &mut buffer);
    client::declare_queue(1, queue, QueueSettings::default(), arguments, &mut out);
    out
}

/// A `basic.consume` with the tag `t`.
fn consume(queue: &str, no_ack: bool, arguments: &[(&str, Value<'_>)]) -> Vec<u8> {
    frame(
        1,
        Method::BasicConsume {
            queue: queue.as_bytes(),
            consumer_tag: b"t",
            no_local: false,
            no_ack,
            exclusive: false,
            no_wait: false,
            arguments: table(arguments, &mut Vec::new()),
        },
    )
}

fn lease(sequence: u64) -> Lease {
    let (queue, consumer) = (DestinationId(1), ConsumerId(1));
    Lease { queue, sequence: Offset(sequence), consumer, shard: ShardId(0) }
}

fn message<'a>(topic: &'a str, body: &'a [u8]) -> Message<'a> {
    Message {
        topic: Topic::parse(topic.as_bytes()).unwrap(),
        metadata: Metadata { dialect: Dialect::Mqtt, bytes: &[] },
        payload: Some(body),
        guarantee: Guarantee::AtLeastOnce,
        expiry_ms: None,
        retain: false,
    }
}

/// A command that owns its bytes.
#[derive(Debug, PartialEq)]
enum Did {
    Publish(OwnedMessage, Option<Receipt>),
    PublishCopies(Publication),
    Probe(String),
    Ask(Request),
    Settle(Lease, Settlement),
    Window(ConsumerId, u32),
    Warn(String),
    Close,
}

#[derive(Default)]
struct Rig {
    session: trifurca_amqp::Session,
    input: Vec<u8>,
    out: Vec<u8>,
}

impl Rig {
    /// Logged in with a `frame_max` of 4096, and channel 1 open.
    fn open() -> Self {
        let mut rig = Self::default();
        rig.feed(&client::PROTOCOL_HEADER).unwrap();
        rig.send("start-ok tune-ok open channel.open");
        rig.reply(Ok(Reply::Done));
        rig.out.clear();
        rig
    }

    /// With consumer `t` on queue `q`.
    fn consuming() -> Self {
        let mut rig = Self::open();
        rig.send("consume");
        rig.reply(Ok(Reply::Done));
        rig.wrote("consume-ok");
        rig
    }

    /// Runs until the session is idle or awaits a reply.
    fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Did>, Violation> {
        self.input.extend_from_slice(bytes);
        let (mut did, mut scratch) = (Vec::new(), Scratch::default());
        while !matches!(did.last(), Some(Did::Ask(_))) {
            let Step { consumed, command } =
                self.session.receive(&self.input, &mut scratch, &mut self.out)?;
            if consumed == 0 && command.is_none() {
                break;
            }
            did.extend(command.map(|command| match command {
                Command::Publish { message, receipt } => Did::Publish((&message).into(), receipt),
                Command::PublishCopies(publication, _) => Did::PublishCopies(*publication),
                Command::Probe(topic) => Did::Probe(topic.to_string()),
                Command::Request(request) => Did::Ask(*request),
                Command::Settle(lease, how) => Did::Settle(lease, how),
                Command::SetWindow(id, window) => Did::Window(id, window),
                Command::Warn(text) => Did::Warn(text),
                Command::Close { .. } => Did::Close,
                other => panic!("AMQP has no use for {other:?}"),
            }));
            self.input.drain(..consumed);
        }
        Ok(did)
    }

    fn send(&mut self, names: &str) -> Vec<Did> {
        self.feed(&pika(names)).unwrap()
    }

    fn reply(&mut self, reply: Result<Reply, Refusal>) -> Vec<Did> {
        self.session.reply(reply, &mut self.out).unwrap();
        self.feed(&[]).unwrap()
    }

    fn deliver(&mut self, message: Message<'_>, lease: Option<Lease>) -> bool {
        let delivery =
            Delivery { consumer: ConsumerId(1), message, lease, delivery_count: 0, age_ms: 0 };
        self.session.deliver(&delivery, &mut self.out)
    }

    fn deliver_leases(&mut self, count: u64) {
        for sequence in 1..=count {
            assert!(self.deliver(message("$queue/q", b"x"), Some(lease(sequence))));
        }
        self.out.clear();
    }

    fn resolve(&mut self, publishes: Vec<Did>, outcome: Outcome) {
        for did in publishes {
            let Did::Publish(_, Some(receipt)) = did else { panic!("{did:?}") };
            self.session.published(receipt, outcome, &mut self.out).unwrap();
        }
    }

    #[track_caller]
    fn wrote(&mut self, names: &str) {
        self.session.flush(&mut self.out);
        let expected = pika(names);
        assert_eq!(self.out, expected, "{:?} is not {:?}", events(&self.out), events(&expected));
        self.out.clear();
    }

    /// The code and text of the close that was written last.
    #[track_caller]
    fn closed_with(&self) -> (u16, String) {
        match events(&self.out).last() {
            Some(Event::Method(
                Method::ChannelClose { reply_code, reply_text, .. }
                | Method::ConnectionClose { reply_code, reply_text, .. },
            )) => (*reply_code, String::from_utf8_lossy(reply_text).into_owned()),
            other => panic!("{other:?} is not a close"),
        }
    }
}

/// What the end of a channel asks, if it has consumer 1 and these leases.
fn channel_ended(sequences: &[u64]) -> Did {
    let requeue = sequences.iter().copied().map(lease).collect();
    Did::Ask(Request::Cancel { consumers: vec![ConsumerId(1)], requeue })
}
