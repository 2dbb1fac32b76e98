//! A persistent MQTT session misses no record of a stream. It resumes no later than the first that
//! it has not acknowledged, and no earlier than where it was at its last answered request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trifurca_model::{Request, StreamSettings};
use trifurca_mqtt::client::{self as mqtt, Packet, Publish, QoS};
use trifurca_mqtt::terms::{STREAM_OFFSET, STREAM_PARTITION};

use crate::Outcome;
use crate::amqp::{Letter, Sender};
use crate::history::identify;
use crate::stage::{Coverage, Stage, Story};

const VERSION: mqtt::Version = mqtt::Version::V5;
const KEYS: [&str; 8] = ["t.a", "t.b", "t.c", "t.d", "t.e", "t.f", "t.g", "t.h"];

/// A record's partition and offset.
type Place = (u32, u64);
/// An offset for each partition.
type Positions = BTreeMap<u32, u64>;

/// What the client knows of one connection.
#[derive(Default)]
struct Visit {
    wire: usize,
    is_open: bool,
    /// With their packet identifiers.
    unacked: Vec<(Place, u16)>,
    /// After the last delivery.
    next: Positions,
    /// Where it was when it made the request that is still open.
    syncing: Option<Positions>,
}

#[derive(Default)]
pub struct Readers {
    sender: Sender,
    first_partitions: u32,
    partitions: u32,
    visit: Visit,
    /// The first message that was sent after a SUBACK. The subscription starts at the stream's end.
    first_owed: Option<u32>,
    /// Each record's number.
    seen: BTreeMap<Place, u32>,
    /// Those that no connection has acknowledged.
    open: BTreeSet<Place>,
    synced: Positions,
    resumed_at_open: usize,
    resumed_at_synced: usize,
}

impl Story for Readers {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        // The last is about to need a second page of its bookmark.
        let partitions = stage.pick(&[1, 3, 15]);
        stage.create("log", StreamSettings { partitions, ..Default::default() }, &["t/+"])?;
        Ok(Self { first_partitions: partitions, partitions, ..Self::default() })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.sender.connect(&mut stage.world);
        self.dial(stage);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        match stage.rng.u16(..1000) {
            0 => {
                self.partitions += 1;
                let to = StreamSettings { partitions: self.partitions, ..Default::default() };
                let (name, from) = ("log".into(), Arc::default());
                stage.world.ask(Request::AlterStream { name, from, to: to.into() });
            }
            1..4 if self.visit.is_open => {
                stage.world.wire(self.visit.wire).is_hung_up = true;
                self.dial(stage);
            }
            4..30 if self.visit.syncing.is_none() => {
                let mut positions = self.visit.next.clone();
                // Backwards, so that each partition is left with its lowest.
                positions.extend(self.visit.unacked.iter().rev().map(|&(place, _)| place));
                self.visit.syncing = Some(positions);
                let out = &mut stage.world.wire(self.visit.wire).to_broker;
                mqtt::unsubscribe(VERSION, 2, &["nothing"], out).unwrap();
            }
            30..130 => {
                let key = stage.pick(&KEYS);
                let letter = Letter { exchange: "amq.topic", key, ..Letter::default() };
                self.sender.offer(&stage.world, letter);
            }
            130..400 if !self.visit.unacked.is_empty() => {
                let chosen = stage.rng.usize(..self.visit.unacked.len());
                self.acknowledge(stage, chosen);
            }
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        let input = std::mem::take(&mut stage.world.wire(self.visit.wire).to_client);
        let mut rest = &input[..];
        while let Some((packet, len)) = mqtt::decode(VERSION, rest, usize::MAX)? {
            match packet {
                Packet::ConnAck(ack) => {
                    ensure!(ack.session_present || self.first_owed.is_none(), "a session is lost");
                    self.visit.is_open = true;
                }
                Packet::SubAck(ack) => {
                    ensure!(ack.codes == [QoS::AtLeastOnce as u8], "refused: {ack:?}");
                    self.first_owed.get_or_insert(self.sender.all().count() as u32);
                }
                Packet::UnsubAck(_) => self.synced.extend(self.visit.syncing.take().unwrap()),
                Packet::Publish(publish) => self.receive(&publish)?,
                _ => {}
            }
            rest = &rest[len..];
        }
        stage.world.wire(self.visit.wire).to_client = rest.into();
        self.sender.listen(&mut stage.world)
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.connect(stage)?;
        loop {
            stage.settle()?;
            self.listen(stage)?;
            if self.visit.unacked.is_empty() {
                break;
            }
            (0..self.visit.unacked.len()).for_each(|_| self.acknowledge(stage, 0));
        }
        ensure!(self.open.is_empty(), "{:?} never came again", self.open);
        let first_owed = self.first_owed.ok_or("no SUBACK has come")?;
        let seen: BTreeSet<_> = self.seen.values().collect();
        let mut owed = stage.read_stream("log")?.into_iter().chain(self.sender.confirmed());
        let missed = owed.find(|number| *number >= first_owed && !seen.contains(number));
        ensure!(missed.is_none(), "{missed:?} was never delivered");
        Ok([
            ("resumed at an unacknowledged record", self.resumed_at_open),
            ("resumed at a synced position", self.resumed_at_synced),
            ("from added partitions", self.seen.range((self.first_partitions, 0)..).count()),
            ("from a second page", self.seen.range((16, 0)..).count()),
        ]
        .into())
    }
}

impl Readers {
    fn dial(&mut self, stage: &mut Stage) {
        self.visit = Visit { wire: stage.world.connect(), ..Visit::default() };
        let terms = mqtt::Connect {
            client_id: "reader",
            session_expiry_s: 86_400,
            receive_maximum: stage.pick(&[1, 8, 100]),
            ..Default::default()
        };
        // Many clients subscribe on every connection, which must not move them.
        let subscribes = self.first_owed.is_none() || stage.one_in(2);
        let out = &mut stage.world.wire(self.visit.wire).to_broker;
        mqtt::connect(VERSION, &terms, out).unwrap();
        if subscribes {
            mqtt::subscribe(VERSION, 1, &[("$stream/log/next", QoS::AtLeastOnce)], out).unwrap();
        }
    }

    fn acknowledge(&mut self, stage: &mut Stage, chosen: usize) {
        let (place, packet_id) = self.visit.unacked.remove(chosen);
        self.open.remove(&place);
        mqtt::puback(packet_id, &mut stage.world.wire(self.visit.wire).to_broker);
    }

    fn receive(&mut self, publish: &Publish<'_>) -> Outcome {
        let mut properties = trifurca_mqtt::metadata::decode(publish.properties);
        let mut number_in = |name| -> Outcome<u64> {
            Ok(str::from_utf8(&properties.take_header(name).ok_or(name)?)?.parse()?)
        };
        let place @ (partition, offset) =
            (number_in(STREAM_PARTITION)? as u32, number_in(STREAM_OFFSET)?);
        match self.visit.next.insert(partition, offset + 1) {
            Some(next) => ensure!(offset == next, "{place:?} came in place of {next}"),
            None => self.check_resumption(place)?,
        }
        let number = identify(publish.payload).1;
        match self.seen.insert(place, number) {
            Some(earlier) => ensure!(earlier == number, "{place:?} was {earlier}, and is {number}"),
            None => _ = self.open.insert(place),
        }
        self.visit.unacked.push((place, publish.packet_id));
        Ok(())
    }

    /// Checks the first record that a connection gets from a partition.
    fn check_resumption(&mut self, place @ (partition, offset): Place) -> Outcome {
        let whole = (partition, 0)..(partition + 1, 0);
        let first_open = self.open.range(whole.clone()).next().map(|open| open.1);
        let first_unseen = self.seen.range(whole).next_back().map(|(last, _)| last.1 + 1);
        let latest = first_open.or(first_unseen).unwrap_or(u64::MAX);
        ensure!(offset <= latest, "it resumes at {place:?}, past {latest}");
        let earliest = self.synced.get(&partition).copied().unwrap_or(0);
        ensure!(offset >= earliest, "it resumes at {place:?}, though {earliest} was synced");
        self.resumed_at_open += usize::from(first_open == Some(offset));
        self.resumed_at_synced += usize::from(offset > 0 && offset == earliest);
        Ok(())
    }
}
