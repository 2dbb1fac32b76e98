//! A publisher for each protocol. Each keeps a window of messages in flight.

use std::collections::VecDeque;

use trifurca_amqp::client as amqp;
use trifurca_amqp::codec::Method;
use trifurca_kafka::batch::{Builder, Compression, Producer};
use trifurca_kafka::client as kafka;
use trifurca_mqtt::client as mqtt;

use crate::START;
use crate::crowd::Client;
use crate::history::{History, Id, Publisher, payload};
use crate::producer::TurnedAway;
use crate::world::Wire;

pub const PRODUCED_STREAM: &str = "t.kafka";
const WINDOW: usize = 20;

#[derive(Default)]
pub struct MqttPublisher {
    in_flight: VecDeque<Id>,
}

impl Client for MqttPublisher {
    fn greet(&mut self, wire: &mut Wire) {
        self.in_flight.clear();
        let terms =
            mqtt::Connect { client_id: "publisher", clean_start: true, ..Default::default() };
        mqtt::connect(mqtt::Version::V5, &terms, &mut wire.to_broker).unwrap();
    }

    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String> {
        while let Some((packet, len)) =
            mqtt::decode(mqtt::Version::V5, &wire.to_client, usize::MAX).unwrap()
        {
            if let mqtt::Packet::PubAck(ack) = packet {
                let id = self.in_flight.pop_front().unwrap();
                assert_eq!((ack.packet_id, ack.reason.is_error()), (id.1 as u16, false));
                history.acknowledge(id);
            }
            wire.to_client.drain(..len);
        }
        Ok(())
    }

    fn act(&mut self, wire: &mut Wire, history: &mut History, _: &mut fastrand::Rng) {
        if self.in_flight.len() < WINDOW {
            let id = history.next_id(Publisher::Mqtt);
            let (qos, packet_id, payload) = (mqtt::QoS::AtLeastOnce, id.1 as u16, &payload(id));
            let publish =
                mqtt::Publish { topic: b"t/mqtt", qos, packet_id, payload, ..Default::default() };
            mqtt::publish(mqtt::Version::V5, &publish, &mut wire.to_broker).unwrap();
            self.in_flight.push_back(id);
        }
    }
}

#[derive(Default)]
pub struct AmqpPublisher {
    handshake: Option<amqp::Handshake>,
    in_flight: VecDeque<Id>,
    confirmed: u64,
}

impl Client for AmqpPublisher {
    fn greet(&mut self, wire: &mut Wire) {
        *self = Self {
            handshake: Some(amqp::Handshake::new("guest", "guest", "/", 0)),
            ..Self::default()
        };
        wire.to_broker.extend_from_slice(&amqp::PROTOCOL_HEADER[..]);
    }

    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String> {
        while let Some(amqp::Received { event, consumed, .. }) =
            amqp::decode(&wire.to_client).unwrap()
        {
            match (event, &mut self.handshake) {
                (amqp::Event::Method(Method::ConnectionClose { reply_code, .. }), _) => {
                    assert_eq!(reply_code, 320)
                }
                (amqp::Event::Method(method), Some(handshake)) => {
                    let is_open = handshake.advance(&method, &mut wire.to_broker).unwrap();
                    if self.handshake.take_if(|_| is_open).is_some() {
                        amqp::open_channel(1, &mut wire.to_broker);
                        amqp::select_confirms(1, &mut wire.to_broker);
                    }
                }
                (amqp::Event::Method(Method::BasicAck { delivery_tag, .. }), None) => {
                    let newly = (delivery_tag
                        - std::mem::replace(&mut self.confirmed, delivery_tag))
                        as usize;
                    self.in_flight.drain(..newly).for_each(|id| history.acknowledge(id));
                }
                _ => {}
            }
            wire.to_client.drain(..consumed);
        }
        Ok(())
    }

    fn act(&mut self, wire: &mut Wire, history: &mut History, _: &mut fastrand::Rng) {
        if self.handshake.is_none() && self.in_flight.len() < WINDOW {
            let id = history.next_id(Publisher::Amqp);
            amqp::publish(
                1,
                "amq.topic",
                "t.amqp",
                &[0, 0],
                &payload(id),
                4096,
                &mut wire.to_broker,
            );
            self.in_flight.push_back(id);
        }
    }
}

pub struct KafkaProducer {
    requests: kafka::Requests,
    /// The batches that are not acknowledged, of which the first `sent` are on this connection.
    batches: VecDeque<(Vec<Id>, Vec<u8>)>,
    sent: usize,
    turned_away: TurnedAway,
    next_sequence: i32,
}

impl KafkaProducer {
    pub fn new() -> Self {
        Self {
            requests: kafka::Requests::new("producer"),
            batches: VecDeque::new(),
            sent: 0,
            turned_away: TurnedAway::default(),
            next_sequence: 0,
        }
    }
}

impl Client for KafkaProducer {
    fn greet(&mut self, _: &mut Wire) {
        (self.sent, self.turned_away) = Default::default();
    }

    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String> {
        while let Some((response, len)) = kafka::Response::split_first(&wire.to_client).unwrap() {
            let result = response.produce().unwrap()[0].result;
            wire.to_client.drain(..len);
            let ended = self.turned_away.ends(result.err(), &mut self.sent);
            let ended: Vec<_> = self.batches.drain(..ended).map(|(ids, _)| ids).collect();
            let Some(ids) = ended.last() else { continue };
            // It is the partition's only producer, so each message's number tells its offset.
            if result.map(|offset| offset.0 + 1) != Ok(ids[0].1.into()) {
                return Err(format!("{:?} was answered with {result:?}", ids[0]));
            }
            ended.into_iter().flatten().for_each(|id| history.acknowledge(id));
        }
        Ok(())
    }

    fn act(&mut self, wire: &mut Wire, history: &mut History, rng: &mut fastrand::Rng) {
        if self.batches.len() < 5 {
            let ids: Vec<_> =
                (0..rng.usize(1..5)).map(|_| history.next_id(Publisher::Kafka)).collect();
            let (mut builder, mut batch) = (Builder::default(), Vec::new());
            ids.iter()
                .for_each(|&id| builder.push(START.wall_ms as i64, None, Some(&payload(id)), &[]));
            let producer = Producer { id: 7, epoch: 0, base_sequence: self.next_sequence };
            builder.finish_with(
                Some(producer),
                if rng.bool() { Compression::None } else { Compression::Snappy },
                &mut batch,
            );
            self.next_sequence += ids.len() as i32;
            self.batches.push_back((ids, batch));
        }
        if let Some((_, batch)) = self.batches.get(self.sent) {
            let part = kafka::ProduceTo { topic: PRODUCED_STREAM, partition: 0, batch };
            self.requests.produce(kafka::Acks::All, &[part], &mut wire.to_broker);
            self.sent += 1;
        }
    }
}
