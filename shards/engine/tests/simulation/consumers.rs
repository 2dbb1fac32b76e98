//! Consumers of queues, of a persistent session and of streams.

use std::collections::BTreeSet;

use trifurca_kafka::client as kafka;
use trifurca_model::Offset;
use trifurca_mqtt::client as mqtt;

use crate::Outcome;
use crate::crowd::Client;
use crate::history::{History, Id, identify};
use crate::world::{Wire, World};

const VERSION: mqtt::Version = mqtt::Version::V5;

/// An MQTT client with a persistent session and one subscription. It acknowledges out of order.
pub struct Subscriber {
    name: &'static str,
    filter: &'static str,
    qos: mqtt::QoS,
    is_subscribed: bool,
    /// It leaves the first message of each connection unacknowledged, to keep old data alive.
    pub is_hoarding: bool,
    unacknowledged: Vec<(u16, Id)>,
    /// What it has had on this connection.
    recent: BTreeSet<Id>,
    /// What it has had at QoS 1 and has never acknowledged, which must come again.
    pub owed: BTreeSet<Id>,
    acknowledged: BTreeSet<Id>,
}

impl Subscriber {
    pub fn new(name: &'static str, filter: &'static str, qos: mqtt::QoS) -> Self {
        Self {
            name,
            filter,
            qos,
            is_subscribed: false,
            is_hoarding: false,
            unacknowledged: Vec::new(),
            recent: BTreeSet::new(),
            owed: BTreeSet::new(),
            acknowledged: BTreeSet::new(),
        }
    }

    /// Connects only until its subscription is acknowledged.
    pub fn subscribe(&mut self, world: &mut World, history: &mut History) -> Outcome {
        let wire = world.connect();
        self.greet(world.wire(wire));
        while !self.is_subscribed {
            world.step()?;
            self.listen(world.wire(wire), history)?;
        }
        world.wire(wire).is_hung_up = true;
        Ok(())
    }
}

impl Client for Subscriber {
    fn greet(&mut self, wire: &mut Wire) {
        self.unacknowledged.clear();
        self.recent.clear();
        let terms = mqtt::Connect {
            client_id: self.name,
            session_expiry_s: 86_400,
            receive_maximum: 16,
            ..Default::default()
        };
        mqtt::connect(VERSION, &terms, &mut wire.to_broker).unwrap();
        if !self.is_subscribed {
            mqtt::subscribe(VERSION, 1, &[(self.filter, self.qos)], &mut wire.to_broker).unwrap();
        }
    }

    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String> {
        while let Some((packet, len)) = mqtt::decode(VERSION, &wire.to_client, usize::MAX).unwrap()
        {
            match packet {
                mqtt::Packet::ConnAck(ack) if self.is_subscribed && !ack.session_present => {
                    return Err(format!("the session of {} is lost", self.name));
                }
                mqtt::Packet::SubAck(ack) => self.is_subscribed = ack.codes == [self.qos as u8],
                mqtt::Packet::Publish(publish) => {
                    history.receive(self.name, publish.payload);
                    let id = identify(publish.payload);
                    ensure!(
                        self.recent.insert(id),
                        "{} has {id:?} twice on one connection",
                        self.name
                    );
                    if publish.qos == mqtt::QoS::AtLeastOnce {
                        self.unacknowledged.push((publish.packet_id, id));
                        self.owed.extend((!self.acknowledged.contains(&id)).then_some(id));
                    }
                }
                _ => {}
            }
            wire.to_client.drain(..len);
        }
        Ok(())
    }

    fn act(&mut self, wire: &mut Wire, _: &mut History, rng: &mut fastrand::Rng) {
        let kept = usize::from(self.is_hoarding);
        while self.unacknowledged.len() > kept && rng.u8(..8) > 0 {
            let chosen = if rng.bool() { kept } else { rng.usize(kept..self.unacknowledged.len()) };
            let (packet_id, id) = self.unacknowledged.remove(chosen);
            mqtt::puback(packet_id, &mut wire.to_broker);
            self.owed.remove(&id);
            self.acknowledged.insert(id);
        }
    }
}

/// A Kafka client that reads every partition of a stream from its start, on each connection.
pub struct Reader {
    stream: &'static str,
    requests: kafka::Requests,
    offsets: Vec<Offset>,
    is_fetching: bool,
    /// Its last fetch has left nothing to read.
    is_at_end: bool,
}

impl Reader {
    pub fn new(stream: &'static str, partitions: usize) -> Self {
        let (requests, offsets) = (kafka::Requests::new("reader"), vec![Offset(0); partitions]);
        Self { stream, requests, offsets, is_fetching: false, is_at_end: false }
    }

    /// Reads the whole stream, which must reach as far as any reader has ever come.
    pub fn read_to_end(
        &mut self,
        world: &mut World,
        history: &mut History,
        rng: &mut fastrand::Rng,
    ) -> Outcome {
        let wire = world.connect();
        self.greet(world.wire(wire));
        while !self.is_at_end {
            self.act(world.wire(wire), history, rng);
            world.pass_time(1);
            world.step()?;
            self.listen(world.wire(wire), history)?;
        }
        for (partition, end) in self.offsets.iter().enumerate() {
            let name = format!("{}#{partition}", self.stream);
            if history.count(&name) > end.0 as usize {
                return Err(
                    format!("{name} ends at {end}, but more was read from it before").into()
                );
            }
        }
        Ok(())
    }
}

impl Client for Reader {
    fn greet(&mut self, _: &mut Wire) {
        self.offsets.fill(Offset(0));
        (self.is_fetching, self.is_at_end) = (false, false);
    }

    fn listen(&mut self, wire: &mut Wire, history: &mut History) -> Result<(), String> {
        let Some((response, len)) = kafka::Response::split_first(&wire.to_client).unwrap() else {
            return Ok(());
        };
        (self.is_fetching, self.is_at_end) = (false, true);
        for part in response.fetch().unwrap().unwrap() {
            let (name, next) = (
                format!("{}#{}", self.stream, part.partition),
                &mut self.offsets[part.partition as usize],
            );
            let fetched = part.result.map_err(|error| format!("{name} answers {error}"))?;
            for batch in fetched.batches() {
                for record in batch.unwrap().records(&mut Vec::new()).unwrap().map(Result::unwrap) {
                    if record.offset != *next
                        || !history.read(&name, next.0 as usize, record.value.unwrap())
                    {
                        return Err(format!("offset {next} of {name} has moved"));
                    }
                    next.0 += 1;
                }
            }
            self.is_at_end &= *next == fetched.end_offset;
        }
        wire.to_client.drain(..len);
        Ok(())
    }

    fn act(&mut self, wire: &mut Wire, _: &mut History, rng: &mut fastrand::Rng) {
        if !std::mem::replace(&mut self.is_fetching, true) {
            let (min_bytes, max_bytes) = (rng.u32(..2000), rng.u32(..40_000));
            let limits = kafka::FetchLimits {
                max_wait_ms: 100,
                min_bytes,
                max_bytes,
                partition_max_bytes: 20_000,
            };
            let from =
                |(partition, &offset)| kafka::FetchFrom { topic: self.stream, partition, offset };
            let parts: Vec<_> = (0..).zip(&self.offsets).map(from).collect();
            self.requests.fetch(limits, &parts, &mut wire.to_broker);
        }
    }
}
