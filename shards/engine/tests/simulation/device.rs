//! An MQTT client that keeps its side of every exchange from one connection to the next.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_mqtt::client::{self, Connect, Packet, Publish, QoS, Reason, Version};

use crate::Outcome;
use crate::history::{Publisher, identify, payload};
use crate::world::World;

const VERSION: Version = Version::V5;

const PUBACK: u8 = 0x40;
const PUBREC: u8 = 0x50;
const PUBREL: u8 = 0x62;
const PUBCOMP: u8 = 0x70;

/// Few, so that each is soon used again. They straddle two of the broker's pages.
const PACKET_IDS: std::ops::Range<u16> = 253..259;

#[derive(Clone, Debug)]
pub struct Note {
    pub topic: String,
    /// Zero has no payload.
    pub number: u32,
    pub qos: QoS,
    pub retain: bool,
}

#[derive(Debug, Default)]
pub struct Device {
    name: String,
    is_clean: bool,
    wire: usize,
    pub is_connected: bool,
    /// SUBSCRIBEs that have no answer yet.
    pub subscribing: usize,
    /// In the order that they were sent. Each has its message until that is acknowledged.
    unfinished: Vec<(u16, Option<Note>)>,
    /// The ids of QoS 2 messages that it has taken, until they are released.
    taken: BTreeSet<u16>,
    /// Answers that wait for [`answer`](Self::answer), each with the message that it is for.
    owed: Vec<(u8, u16, Option<u32>)>,
    pub acknowledged: Vec<Note>,
    /// The numbers of the QoS 1 messages that it has answered.
    pub answered: BTreeSet<u32>,
    /// How often a QoS 2 message has come again.
    pub repeats: usize,
}

impl Device {
    pub fn new(name: impl Into<String>, is_clean: bool) -> Self {
        Self { name: name.into(), is_clean, ..Self::default() }
    }

    /// Connects, and sends again what is unfinished. Returns how much that was.
    pub fn connect(&mut self, world: &mut World) -> usize {
        (self.wire, self.is_connected, self.subscribing) = (world.connect(), false, 0);
        self.owed.clear();
        let out = &mut world.wire(self.wire).to_broker;
        let (clean_start, session_expiry_s) =
            (self.is_clean, if self.is_clean { 0 } else { u32::MAX });
        let terms =
            Connect { client_id: &self.name, clean_start, session_expiry_s, ..Connect::default() };
        client::connect(VERSION, &terms, out).unwrap();
        for (id, note) in &self.unfinished {
            match note {
                Some(note) => put_publish(note, *id, true, out),
                None => put_answer(PUBREL, *id, out),
            }
        }
        self.unfinished.len()
    }

    /// Drops its connection, unless that could then overtake the next.
    pub fn reconnect(&mut self, world: &mut World) {
        if self.is_connected {
            world.wire(self.wire).is_hung_up = true;
            self.connect(world);
        }
    }

    pub fn subscribe(&mut self, world: &mut World, filter: &str, qos: QoS) {
        self.subscribing += 1;
        client::subscribe(VERSION, 1, &[(filter, qos)], &mut world.wire(self.wire).to_broker)
            .unwrap();
    }

    /// Tells whether it had a packet identifier for it.
    pub fn publish(&mut self, world: &mut World, note: Note) -> bool {
        let is_free = |id: &u16| self.unfinished.iter().all(|it| it.0 != *id);
        let Some(id) = PACKET_IDS.into_iter().find(is_free) else { return false };
        put_publish(&note, id, false, &mut world.wire(self.wire).to_broker);
        self.unfinished.extend((note.qos != QoS::AtMostOnce).then_some((id, Some(note))));
        true
    }

    pub fn is_finished(&self) -> bool {
        self.is_connected && self.subscribing + self.unfinished.len() + self.owed.len() == 0
    }

    pub fn answer(&mut self, world: &mut World) {
        for (kind, id, number) in self.owed.drain(..) {
            put_answer(kind, id, &mut world.wire(self.wire).to_broker);
            self.answered.extend(number);
        }
    }

    /// Ends its session, and that of its name.
    pub fn leave(&mut self, world: &mut World) {
        *self = Self::new(std::mem::take(&mut self.name), true);
        self.connect(world);
    }

    /// The messages that have come for its application.
    pub fn listen(&mut self, world: &mut World) -> Outcome<Vec<Note>> {
        let (input, mut notes) = (std::mem::take(&mut world.wire(self.wire).to_client), Vec::new());
        let mut rest = &input[..];
        while !rest.is_empty() {
            let (packet, size) =
                client::decode(VERSION, rest, usize::MAX)?.ok_or("half a packet")?;
            rest = &rest[size..];
            match packet {
                Packet::ConnAck(_) => self.is_connected = true,
                Packet::PubAck(it) | Packet::PubComp(it) => self.on_answer(it.packet_id, true)?,
                Packet::PubRec(it) if it.reason.is_error() => {
                    self.unfinished.retain(|&(id, _)| id != it.packet_id)
                }
                Packet::Disconnect(it) if it.reason == Reason::SERVER_SHUTTING_DOWN => {}
                Packet::PubRec(it) => self.on_answer(it.packet_id, false)?,
                Packet::PubRel(it) => {
                    self.taken.remove(&it.packet_id);
                    self.owed.push((PUBCOMP, it.packet_id, None));
                }
                Packet::SubAck(_) => self.subscribing -= 1,
                Packet::Publish(packet) => notes.extend(self.on_publish(packet)),
                other => return Err(format!("{} got {other:?}", self.name).into()),
            }
        }
        Ok(notes)
    }

    fn on_publish(&mut self, packet: Publish<'_>) -> Option<Note> {
        let Publish { qos, retain, packet_id, .. } = packet;
        let (topic, number) =
            (String::from_utf8_lossy(packet.topic).into(), identify(packet.payload).1);
        match qos {
            QoS::AtMostOnce => {}
            QoS::AtLeastOnce => self.owed.push((PUBACK, packet_id, Some(number))),
            QoS::ExactlyOnce => {
                self.owed.push((PUBREC, packet_id, None));
                if !self.taken.insert(packet_id) {
                    self.repeats += 1;
                    return None;
                }
            }
        }
        Some(Note { topic, number, qos, retain })
    }

    fn on_answer(&mut self, id: u16, is_last: bool) -> Outcome {
        let at = self.unfinished.iter().position(|it| it.0 == id).ok_or("an answer to nothing")?;
        self.acknowledged.extend(self.unfinished[at].1.take());
        if is_last {
            self.unfinished.remove(at);
        } else {
            self.owed.push((PUBREL, id, None));
        }
        Ok(())
    }
}

fn put_publish(note: &Note, packet_id: u16, dup: bool, out: &mut Vec<u8>) {
    let payload =
        if note.number == 0 { Vec::new() } else { payload((Publisher::Mqtt, note.number)) };
    let (topic, payload) = (note.topic.as_bytes(), &payload);
    let (qos, retain) = (note.qos, note.retain);
    let packet = Publish { topic, qos, packet_id, dup, retain, properties: &[], payload };
    client::publish(VERSION, &packet, out).unwrap();
}

fn put_answer(kind: u8, id: u16, out: &mut Vec<u8>) {
    out.extend([kind, 2].into_iter().chain(id.to_be_bytes()));
}

/// Runs the broker, with `devices` answering at once, until nothing more happens. Returns what each has got.
pub fn quiesce(world: &mut World, devices: &mut [Device]) -> Outcome<Vec<Vec<Note>>> {
    let mut notes = vec![Vec::new(); devices.len()];
    for _ in 0..10_000 {
        world.step_until("it is idle", World::is_idle)?;
        for (device, notes) in devices.iter_mut().zip(&mut notes) {
            notes.extend(device.listen(world)?);
            device.answer(world);
        }
        if world.is_idle() {
            let open = devices.iter().find(|device| !device.is_finished());
            ensure!(open.is_none(), "the broker has left {open:?} waiting");
            return Ok(notes);
        }
    }
    Err("the devices never come to rest".into())
}

/// Ends the sessions of `devices`, so that their space comes back.
pub fn dismiss(world: &mut World, devices: &mut [Device]) -> Outcome {
    devices.iter_mut().for_each(|device| device.leave(world));
    quiesce(world, devices).map(drop)
}

/// The number of each topic's retained message.
pub fn read_retained(world: &mut World) -> Outcome<BTreeMap<String, u32>> {
    let mut reader = [Device::new("reader", true)];
    reader[0].connect(world);
    reader[0].subscribe(world, "#", QoS::AtMostOnce);
    let notes = quiesce(world, &mut reader)?.remove(0);
    reader[0].reconnect(world);
    Ok(notes.into_iter().map(|it| (it.topic, it.number)).collect())
}
