//! An AMQP client with two channels, which opens one again when the broker has closed it.

mod tables;

use trifurca_amqp::client::{self, Event, PROTOCOL_HEADER};
use trifurca_amqp::codec::{BasicProperties, Method, Table, Value, write_content};

use super::words::{self, PASSWORD, USER};
use super::{Speaker, sometimes_garble};
use crate::choices::Choices;

const FRAME_MAX: u32 = 4096;

const QUEUES: &[&str] =
    &["q", "r", "d", "t", "u", "", "$stream/t", "$subscription/s", "amq.rabbitmq.reply-to"];
const EXCHANGES: &[&str] =
    &["amq.topic", "", "x", "y", "amq.fanout", "amq.headers", "amq.direct", "amq.rabbitmq.trace"];
const KEYS: &[&str] =
    &["a.b", "r", "t", "q", "d", "#", "a.*", "#.b.#", "", "amq.reply-topic.a%2Fb"];
const TYPES: &[&str] = &["topic", "fanout", "headers", "direct", "x-delayed-message"];
const TAGS: &[&str] = &["", "c", ""];

#[derive(Debug, Default)]
pub struct Amqp {
    /// The channels that the broker has closed.
    closed: Vec<u16>,
    /// The channels and tags of the deliveries that it has not settled.
    unsettled: Vec<(u16, u64)>,
}

impl Speaker for Amqp {
    fn greet(choices: &mut Choices<'_>, out: &mut Vec<u8>) -> Self {
        out.extend(PROTOCOL_HEADER);
        let (mut inner, mut outer) = (Vec::new(), Vec::new());
        let capabilities = ["consumer_cancel_notify", "connection.blocked"]
            .map(|name| (name.as_bytes(), Value::Bool(!choices.one_in(4))));
        let capabilities = Value::Table(Table::build(capabilities, &mut inner));
        let client_properties = Table::build([(&b"capabilities"[..], capabilities)], &mut outer);
        let (mechanism, response) = if choices.one_in(4) {
            let pairs = [("LOGIN", USER), ("PASSWORD", PASSWORD)];
            let pairs = pairs.map(|(name, text)| (name.as_bytes(), Value::Text(text.as_bytes())));
            ("AMQPLAIN", Table::build(pairs, &mut inner).as_bytes().to_vec())
        } else {
            ("PLAIN", format!("\0{USER}\0{PASSWORD}").into_bytes())
        };
        let (mechanism, response) = (mechanism.as_bytes(), &response[..]);
        let heartbeat = choices.pick(&[0, 0, 1, 60]);
        Method::ConnectionStartOk { client_properties, mechanism, response, locale: b"en_US" }
            .write(0, out);
        Method::ConnectionTuneOk { channel_max: 0, frame_max: FRAME_MAX, heartbeat }.write(0, out);
        Method::ConnectionOpen { virtual_host: b"/" }.write(0, out);
        [1, 2].into_iter().for_each(|channel| client::open_channel(channel, out));
        match choices.below(4) {
            0 | 1 => client::select_confirms(1, out),
            2 => Method::TxSelect.write(1, out),
            _ => {}
        }
        Self::default()
    }

    fn speak(&mut self, choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        for channel in self.closed.drain(..) {
            Method::ChannelCloseOk.write(channel, out);
            client::open_channel(channel, out);
        }
        let (channel, mut frames) = (choices.pick(&[1, 1, 2]), Vec::new());
        match choices.below(16) {
            0..5 => publish(choices, channel, &mut frames),
            5..8 if !self.unsettled.is_empty() => self.settle(choices, &mut frames),
            5..10 => take(choices, channel, &mut frames),
            10..14 => arrange(choices, channel, &mut frames),
            _ => steer(choices, channel, &mut frames),
        }
        // The first frame is taken apart again, so that its payload can be spoilt.
        let size = u32::from_be_bytes(frames[3..7].try_into().expect("four bytes")) as usize;
        let mut payload = frames[7..7 + size].to_vec();
        sometimes_garble(choices, &mut payload);
        let size_field = (payload.len() as u32).to_be_bytes();
        out.extend([&frames[..3], &size_field, &payload, &frames[7 + size..]].concat());
    }

    fn hear(&mut self, output: &[u8]) -> Option<usize> {
        let received = client::decode(output).expect("the broker writes AMQP")?;
        match received.event {
            Event::Header(header) => {
                BasicProperties::decode(header.properties).expect("a consumer can read them");
            }
            Event::Method(Method::ChannelClose { .. }) => {
                self.closed.push(received.channel);
                self.unsettled.retain(|&(channel, _)| channel != received.channel);
            }
            Event::Method(
                Method::BasicDeliver { delivery_tag, .. } | Method::BasicGetOk { delivery_tag, .. },
            ) => self.unsettled.push((received.channel, delivery_tag)),
            _ => {}
        }
        Some(received.consumed)
    }
}

impl Amqp {
    fn settle(&mut self, choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let (channel, tag) = self.unsettled.remove(choices.below(self.unsettled.len()));
        let delivery_tag = if choices.one_in(12) { choices.number() } else { tag };
        let (multiple, requeue) = (choices.one_in(4), choices.flag());
        match choices.below(3) {
            0 => Method::BasicAck { delivery_tag, multiple },
            1 => Method::BasicNack { delivery_tag, multiple, requeue },
            _ => Method::BasicReject { delivery_tag, requeue },
        }
        .write(channel, out);
    }
}

fn name(choices: &mut Choices<'_>, names: &[&'static str]) -> &'static [u8] {
    choices.usual(names).as_bytes()
}

fn publish(choices: &mut Choices<'_>, channel: u16, out: &mut Vec<u8>) {
    let (exchange, routing_key) = (name(choices, EXCHANGES), name(choices, KEYS));
    let (mandatory, body) = (choices.one_in(4), words::payload(choices));
    Method::BasicPublish { exchange, routing_key, mandatory, immediate: false }.write(channel, out);
    let mut properties = tables::properties(choices);
    sometimes_garble(choices, &mut properties);
    write_content(channel, &properties, &body, FRAME_MAX, out);
}

fn take(choices: &mut Choices<'_>, channel: u16, out: &mut Vec<u8>) {
    let (queue, no_ack) = (name(choices, QUEUES), choices.one_in(4));
    if choices.one_in(3) {
        return Method::BasicGet { queue, no_ack }.write(channel, out);
    }
    let (consumer_tag, exclusive, no_wait) =
        (name(choices, TAGS), choices.one_in(8), choices.one_in(8));
    let entries = tables::entries(choices, tables::OF_CONSUMERS);
    let (no_local, arguments) = (false, tables::table(&entries));
    Method::BasicConsume { queue, consumer_tag, no_local, no_ack, exclusive, no_wait, arguments }
        .write(channel, out);
}

/// Declares, binds or deletes something.
fn arrange(choices: &mut Choices<'_>, channel: u16, out: &mut Vec<u8>) {
    let (kind, queue) = (choices.below(16), name(choices, QUEUES));
    let (exchange, routing_key) = (name(choices, EXCHANGES), name(choices, KEYS));
    let (passive, no_wait, is_strict) = (choices.one_in(8), choices.one_in(8), choices.one_in(4));
    let (durable, auto_delete) = (!choices.one_in(4), choices.one_in(5));
    let of = match kind {
        0..6 => tables::OF_QUEUES,
        6 | 7 => tables::OF_EXCHANGES,
        _ => tables::OF_BINDINGS,
    };
    let (own, entries) = (name(choices, &["x", "y"]), tables::entries(choices, of));
    let (arguments, destination, source) = (tables::table(&entries), own, exchange);
    match kind {
        0..6 => {
            let (queue, exclusive) = (name(choices, &["r", "r", "u", "", "q", "d"]), is_strict);
            Method::QueueDeclare {
                queue,
                passive,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments,
            }
        }
        6 | 7 => Method::ExchangeDeclare {
            exchange: own,
            exchange_type: name(choices, TYPES),
            passive,
            durable,
            auto_delete,
            internal: is_strict,
            no_wait,
            arguments,
        },
        8..11 => Method::QueueBind { queue, exchange, routing_key, no_wait, arguments },
        11 if is_strict => {
            Method::ExchangeUnbind { destination, source, routing_key, no_wait, arguments }
        }
        11 => Method::ExchangeBind { destination, source, routing_key, no_wait, arguments },
        12 => Method::QueueUnbind { queue, exchange, routing_key, arguments },
        13 => Method::QueuePurge { queue, no_wait },
        14 => Method::QueueDelete { queue, if_unused: is_strict, if_empty: passive, no_wait },
        _ => Method::ExchangeDelete { exchange: own, if_unused: is_strict, no_wait },
    }
    .write(channel, out);
}

/// Changes how a channel behaves, or ends it.
fn steer(choices: &mut Choices<'_>, channel: u16, out: &mut Vec<u8>) {
    let (prefetch_count, flag) = (choices.number() as u16, choices.flag());
    let (reply_code, reply_text, class_id, method_id) = (200, &b""[..], 0, 0);
    match choices.below(14) {
        0..3 => Method::TxCommit,
        3 => Method::TxSelect,
        4 => Method::TxRollback,
        5 | 6 => Method::BasicQos { prefetch_size: 0, prefetch_count, global: flag },
        7 => Method::BasicCancel { consumer_tag: b"c", no_wait: flag },
        8 => Method::BasicRecover { requeue: true },
        9 => Method::ConfirmSelect { no_wait: flag },
        10 => Method::ChannelFlow { active: flag },
        11 | 12 => {
            Method::ChannelClose { reply_code, reply_text, class_id, method_id }
                .write(channel, out);
            Method::ChannelOpen
        }
        _ if flag => return client::close(out),
        _ => return client::heartbeat(out),
    }
    .write(channel, out);
}
