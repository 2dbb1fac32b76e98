//! Publishing and subscribing over MQTT.

use anyhow::{Error, Result, anyhow, ensure};
use trifurca_model::limits::MESSAGE_BYTES;
use trifurca_mqtt::client::{self, Connect, Packet, Publish, QoS, Reason, Version};

use super::dial::Dial;
use super::numbering::first_topic;
use super::site::Role;
use super::template::{self, Template};
use super::{Client, Connection, Consuming, Publishing};
use crate::echo::{Hello, Side, WELCOME};
use crate::load::{Acks, Burst, Deliveries};
use crate::settings::MqttVersion;
use crate::target::Protocol;

/// The largest payload, with room for its topic and properties.
const PACKET_BYTES_MAX: usize = MESSAGE_BYTES + 64 * 1024;
/// Long enough that the first connection lasts while thousands more are opened.
const KEEP_ALIVE_S: u16 = 600;
/// Lets a session go by itself if the generator is killed. MQTT 5 only.
const SESSION_EXPIRY_S: u32 = 3600;
/// Packet ids run from 1 to this.
const PACKET_IDS: u64 = u16::MAX as u64;

/// A connection that the broker has accepted.
pub struct Session {
    dial: Dial,
    terms: Terms,
}

#[derive(Clone, Copy)]
struct Terms {
    version: Version,
    receive_maximum: u16,
    keep_alive_s: u16,
    pinged_ns: u64,
    /// A relay would pass a DISCONNECT on to the consumers.
    says_goodbye: bool,
}

impl Session {
    /// Unless `is_persistent`, this also discards an earlier session of the same name.
    pub(super) fn open(role: &Role<'_>, version: MqttVersion, is_persistent: bool) -> Result<Self> {
        let version = wire_version(version);
        let login = role.target.prefixed_login();
        let connect = Connect {
            client_id: &role.name,
            user: login.as_ref().map(|login| &*login.user),
            password: login
                .as_ref()
                .map(|login| login.password.as_bytes())
                .filter(|it| !it.is_empty()),
            clean_start: !is_persistent,
            keep_alive_s: KEEP_ALIVE_S,
            session_expiry_s: if is_persistent { SESSION_EXPIRY_S } else { 0 },
            // Some brokers take silence for a small number.
            receive_maximum: u16::MAX,
        };
        let mut dial = Dial::open(&role.target.address, role.connector, role.timeout)?;
        client::connect(version, &connect, &mut dial.out)?;
        let terms = answer(&mut dial, version, "CONNACK", |packet| {
            let Packet::ConnAck(ack) = packet else { return Err(unexpected(&packet)) };
            check("the connection", ack.reason, ack.reason_string)?;
            let keep_alive_s = ack.keep_alive_s.unwrap_or(KEEP_ALIVE_S);
            Ok(Terms {
                version,
                receive_maximum: ack.receive_maximum,
                keep_alive_s,
                pinged_ns: 0,
                says_goodbye: true,
            })
        })?;
        Ok(Self { dial, terms })
    }

    /// Greets a bare relay, which carries PUBLISH packets at QoS 0 and must get no others.
    pub(super) fn relayed(role: &Role<'_>, version: MqttVersion, side: Side) -> Result<Self> {
        let mut dial = Dial::open(&role.target.address, role.connector, role.timeout)?;
        Hello { side, topic: role.topic.as_bytes() }.write(&mut dial.out);
        dial.exchange("welcome from `trifurca bench echo`", |input, _| {
            let Some(&answer) = input.first() else { return Ok(None) };
            ensure!(answer == WELCOME, "the server is not `trifurca bench echo`");
            Ok(Some(((), 1)))
        })?;
        let terms = Terms {
            version: wire_version(version),
            receive_maximum: u16::MAX,
            keep_alive_s: 0,
            pinged_ns: 0,
            says_goodbye: false,
        };
        Ok(Self { dial, terms })
    }

    pub(super) fn subscribe(mut self, role: &Role<'_>, qos: u8) -> Result<Client<dyn Consuming>> {
        let Self { dial, terms } = &mut self;
        let filter = format!("{}{}", role.topic, if role.subtopics.is_some() { "/#" } else { "" });
        client::subscribe(terms.version, 1, &[(&filter, quality(qos))], &mut dial.out)?;
        answer(dial, terms.version, "SUBACK", |packet| {
            let Packet::SubAck(ack) = packet else { return Err(unexpected(&packet)) };
            ack.reasons().try_for_each(|it| check("the subscription", it, ack.reason_string))?;
            ensure!(ack.codes == [qos], "the broker did not grant QoS {qos}");
            Ok(())
        })?;
        Ok(self.into_consumer(role))
    }

    pub(super) fn into_consumer(self, role: &Role<'_>) -> Client<dyn Consuming> {
        self.dial.into_client(role.index, Box::new(Subscriber(self.terms)))
    }

    pub(super) fn into_publisher(self, role: &Role<'_>, qos: u8) -> Result<Client<dyn Publishing>> {
        let Self { dial, terms } = self;
        let (qos, payload) = (quality(qos), &template::payload(role.payload_bytes));
        let first = first_topic(&role.topic, role.subtopics, '/');
        let topic = first.as_bytes();
        let packet = Publish { topic, qos, packet_id: 1, payload, ..Publish::default() };
        let mut bytes = Vec::new();
        client::publish(terms.version, &packet, &mut bytes)?;
        let template = Template::new(bytes, &first, role.subtopics);
        Ok(dial.into_client(role.index, Box::new(Publisher { terms, qos, template })))
    }

    pub(super) fn close(mut self) -> Result<()> {
        self.terms.disconnect(&mut self.dial.out);
        self.dial.flush()
    }
}

struct Publisher {
    terms: Terms,
    qos: QoS,
    template: Template,
}

impl Publishing for Publisher {
    fn publish(&mut self, burst: Burst, out: &mut Vec<u8>) {
        // In MQTT 5, one byte for the empty properties lies between the id and the payload.
        let id_from_end = size_of::<u16>() + usize::from(self.terms.version == Version::V5);
        for stamp in burst {
            let header = self.template.write(stamp, out);
            if self.qos != QoS::AtMostOnce {
                let (at, id) =
                    (header.len() - id_from_end, (stamp.sequence % PACKET_IDS) as u16 + 1);
                header[at..at + 2].copy_from_slice(&id.to_be_bytes());
            }
        }
    }

    fn receive(&mut self, input: &[u8], acks: &mut Acks<'_>) -> Result<usize> {
        let mut rest = input;
        while let Some((packet, size)) = client::decode(self.terms.version, rest, PACKET_BYTES_MAX)?
        {
            match packet {
                Packet::PubAck(ack) => {
                    check("a message", ack.reason, ack.reason_string)?;
                    let oldest_id = acks.oldest() % PACKET_IDS + 1;
                    let ahead = (u64::from(ack.packet_id) + PACKET_IDS - oldest_id) % PACKET_IDS;
                    acks.one(acks.oldest() + ahead)?;
                }
                Packet::PingResp => {}
                _ => return Err(unexpected(&packet)),
            }
            rest = &rest[size..];
        }
        Ok(input.len() - rest.len())
    }

    fn unacknowledged_max(&self) -> u32 {
        if self.qos == QoS::AtMostOnce { u32::MAX } else { self.terms.receive_maximum.into() }
    }
}

impl Connection for Publisher {
    fn keep_alive(&mut self, now_ns: u64, out: &mut Vec<u8>) {
        self.terms.ping(now_ns, out);
    }

    fn disconnect(&mut self, out: &mut Vec<u8>) {
        self.terms.disconnect(out);
    }
}

struct Subscriber(Terms);

impl Consuming for Subscriber {
    fn protocol(&self) -> Protocol {
        Protocol::Mqtt
    }

    fn receive(
        &mut self,
        input: &[u8],
        deliveries: &mut Deliveries<'_>,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let mut rest = input;
        while let Some((packet, size)) = client::decode(self.0.version, rest, PACKET_BYTES_MAX)? {
            let taken = match packet {
                Packet::Publish(Publish { qos: QoS::AtMostOnce, topic, payload, .. }) => {
                    accept_alike(rest, size, topic.len(), payload.len(), deliveries)?
                }
                Packet::Publish(Publish { packet_id, payload, .. }) => {
                    client::puback(packet_id, out);
                    deliveries.accept(payload, payload.len())?;
                    size
                }
                Packet::PingResp => size,
                _ => return Err(unexpected(&packet)),
            };
            rest = &rest[taken..];
        }
        Ok(input.len() - rest.len())
    }
}

/// Takes the PUBLISH that `input` starts with and the following ones whose headers differ only in
/// the letters of the topic, and returns their size. At QoS 0 that is usually all of them, and
/// comparing is faster than decoding.
fn accept_alike(
    input: &[u8],
    packet_bytes: usize,
    topic_bytes: usize,
    payload_bytes: usize,
    deliveries: &mut Deliveries<'_>,
) -> Result<usize> {
    let length_bytes = 1 + input[1..].iter().take_while(|&&byte| byte >= 0x80).count();
    let topic_at = 1 + length_bytes + size_of::<u16>();
    let properties_at = topic_at + topic_bytes;
    let payload_at = packet_bytes - payload_bytes;
    let (lengths, properties) = (&input[..topic_at], &input[properties_at..payload_at]);
    let is_alike = |packet: &&[u8]| {
        packet.starts_with(lengths)
            && (properties.is_empty() || packet[properties_at..].starts_with(properties))
    };
    let mut taken = 0;
    for packet in input.chunks_exact(packet_bytes).take_while(is_alike) {
        deliveries.accept(&packet[payload_at..], payload_bytes)?;
        taken += packet_bytes;
    }
    Ok(taken)
}

impl Connection for Subscriber {
    fn keep_alive(&mut self, now_ns: u64, out: &mut Vec<u8>) {
        self.0.ping(now_ns, out);
    }

    fn disconnect(&mut self, out: &mut Vec<u8>) {
        self.0.disconnect(out);
    }
}

impl Terms {
    fn disconnect(&self, out: &mut Vec<u8>) {
        if self.says_goodbye {
            client::disconnect(out);
        }
    }

    fn ping(&mut self, now_ns: u64, out: &mut Vec<u8>) {
        let half_ns = u64::from(self.keep_alive_s) * 500_000_000;
        if half_ns > 0 && now_ns - self.pinged_ns >= half_ns {
            self.pinged_ns = now_ns;
            client::pingreq(out);
        }
    }
}

fn wire_version(version: MqttVersion) -> Version {
    match version {
        MqttVersion::V311 => Version::V311,
        MqttVersion::V5 => Version::V5,
    }
}

fn quality(qos: u8) -> QoS {
    if qos == 0 { QoS::AtMostOnce } else { QoS::AtLeastOnce }
}

fn answer<T>(
    dial: &mut Dial,
    version: Version,
    what: &str,
    read: impl Fn(Packet<'_>) -> Result<T>,
) -> Result<T> {
    dial.exchange(what, |input, _| {
        let packet = client::decode(version, input, PACKET_BYTES_MAX)?;
        packet.map(|(packet, size)| Ok((read(packet)?, size))).transpose()
    })
}

fn check(what: &str, reason: Reason, text: Option<&str>) -> Result<()> {
    ensure!(!reason.is_error(), "the broker refused {what}: {}", explained(reason, text));
    Ok(())
}

fn explained(reason: Reason, text: Option<&str>) -> String {
    text.map_or_else(|| reason.to_string(), |text| format!("{reason}, {text:?}"))
}

#[cold]
fn unexpected(packet: &Packet<'_>) -> Error {
    match packet {
        Packet::Disconnect(notice) => {
            anyhow!("the broker disconnected: {}", explained(notice.reason, notice.reason_string))
        }
        Packet::Publish(_) => anyhow!("the broker sent a message without a subscription"),
        _ => anyhow!("the broker sent an unexpected {packet:?}"),
    }
}
