//! An MQTT client of any version.

use trifurca_model::Topic;
use trifurca_mqtt::client::{self, Packet};
use trifurca_mqtt::{QoS, Version, protocol_name, terms};

use super::words::{self, PASSWORD, STARTS, TOPICS, USER};
use super::{Speaker, sometimes_garble};
use crate::choices::Choices;

const FILTERS: &[&str] = &[
    "a/#",
    "$queue/q",
    "$stream/t",
    "#",
    "+/b",
    "t",
    "$share/g/a/#",
    "$share/g/t",
    "$queue/r/a/+",
    "$queue/r/#",
    "$queue/d",
    "$stream/t/first",
    "$stream/u/first",
    "$subscription/s",
    "$exchange/#",
    "$SYS/#",
    "a/#/b",
];

const PUBACK: u8 = 0x40;
const PUBREC: u8 = 0x50;
const PUBREL: u8 = 0x62;
const PUBCOMP: u8 = 0x70;

#[derive(Debug)]
pub struct Mqtt {
    version: Version,
    /// The first byte and the identifier of each answer that the broker waits for.
    owed: Vec<(u8, u16)>,
}

impl Speaker for Mqtt {
    fn greet(choices: &mut Choices<'_>, out: &mut Vec<u8>) -> Self {
        let version = choices.pick(&[Version::V5, Version::V311, Version::V5, Version::V31]);
        let (this, mut body) = (Self { version, owed: Vec::new() }, Vec::new());
        let client_id = choices.usual(&["one", "two", "three", ""]);
        let (is_clean, has_login) = (client_id.is_empty() || choices.one_in(3), !choices.one_in(8));
        let will = choices.one_in(3).then(|| (choices.below(3) << 3 | choices.below(2) << 5) as u8);
        body.push(
            (u8::from(has_login) * 0xc0) | u8::from(is_clean) << 1 | will.map_or(0, |it| it | 4),
        );
        body.extend(choices.pick(&[0_u16, 0, 1, 60]).to_be_bytes());
        this.properties(&mut body, |out| {
            let expiry_s = choices.pick(&[3600, 0, 1, u32::MAX]);
            out.extend([&[0x11][..], &expiry_s.to_be_bytes()].concat());
            match choices.below(6) {
                1 => out.extend([0x21, 0, choices.pick(&[1, 2, 255])]),
                2 => out.extend([0x22, 0, choices.pick(&[1, 2, 255])]),
                3 => out.extend([0x27, 0, 0, 0, choices.pick(&[200, 60, 20, 1])]),
                _ => {}
            }
        });
        string(client_id, &mut body);
        if will.is_some() {
            this.properties(&mut body, |out| number_property(0x18, choices, out));
            string(choices.usual(TOPICS), &mut body);
            string("will", &mut body);
        }
        if has_login {
            [USER, PASSWORD].into_iter().for_each(|text| string(text, &mut body));
        }
        sometimes_garble(choices, &mut body);
        let mut head = Vec::new();
        string(protocol_name(version), &mut head);
        packet(0x10, &[&head[..], &[version as u8], &body].concat(), out);
        this
    }

    fn speak(&mut self, choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let mut body = Vec::new();
        let first = match choices.below(20) {
            0..8 => self.publish(choices, &mut body),
            8..12 => self.subscribe(choices, &mut body),
            12..16 if !self.owed.is_empty() => {
                let (first, id) = self.owed.remove(choices.usual(&[0, 0, 0, 1]) % self.owed.len());
                body.extend(id.to_be_bytes());
                body.extend((self.version == Version::V5 && choices.one_in(8)).then_some(0x80));
                first
            }
            12..16 => 0xc0,
            16 => {
                body.extend([0, choices.pick(&[1, 2, 3])]);
                choices.pick(&[PUBREL, PUBACK, PUBREC, PUBCOMP])
            }
            17 | 18 => {
                body.extend([0, 9]);
                self.properties(&mut body, |_| {});
                string(choices.usual(FILTERS), &mut body);
                0xa2
            }
            _ => {
                body.extend((self.version == Version::V5).then(|| choices.pick(&[0, 4])));
                self.properties(&mut body, |out| number_property(0x11, choices, out));
                0xe0
            }
        };
        sometimes_garble(choices, &mut body);
        packet(first, &body, out);
    }

    fn hear(&mut self, output: &[u8]) -> Option<usize> {
        let decoded = client::decode(self.version, output, usize::MAX);
        let (packet, size) = decoded.expect("the broker writes MQTT")?;
        self.owed.extend(match packet {
            Packet::Publish(publish) => {
                let is_alias = publish.topic.is_empty() && self.version == Version::V5;
                assert!(is_alias || Topic::parse(publish.topic).is_ok(), "{publish:?}");
                match publish.qos {
                    QoS::AtMostOnce => None,
                    QoS::AtLeastOnce => Some((PUBACK, publish.packet_id)),
                    QoS::ExactlyOnce => Some((PUBREC, publish.packet_id)),
                }
            }
            Packet::PubRec(ack) => Some((PUBREL, ack.packet_id)),
            Packet::PubRel(ack) => Some((PUBCOMP, ack.packet_id)),
            _ => None,
        });
        Some(size)
    }
}

impl Mqtt {
    fn publish(&self, choices: &mut Choices<'_>, body: &mut Vec<u8>) -> u8 {
        let (qos, retains) = (choices.pick(&[1, 0, 2]), choices.one_in(4));
        let alias = choices.one_in(8).then(|| choices.pick(&[1, 2]));
        string(if alias.is_some() && choices.flag() { "" } else { choices.usual(TOPICS) }, body);
        if qos > 0 {
            body.extend([0, choices.pick(&[1, 2, 3])]);
        }
        let payload = words::payload(choices);
        self.properties(body, |out| {
            out.extend(alias.into_iter().flat_map(|alias| [0x23, 0, alias]));
            number_property(0x02, choices, out);
            for _ in 0..choices.below(3) {
                let (name, value) = words::header(choices);
                user_property(name, &value, out);
            }
            if let Some(id) = choices.pick(&[None, None, None, Some(3), Some(8), Some(9)]) {
                out.push(id);
                string(choices.usual(TOPICS), out);
            }
        });
        body.extend(payload);
        0x30 | qos << 1 | u8::from(retains)
    }

    fn subscribe(&self, choices: &mut Choices<'_>, body: &mut Vec<u8>) -> u8 {
        body.extend([0, 8]);
        self.properties(body, |out| match choices.below(10) {
            1 => out.extend([0x0b, choices.pick(&[1, 2, 127])]),
            2 => user_property(terms::STREAM_OFFSET, choices.pick(STARTS), out),
            3 => user_property(terms::STREAM_PARTITION, &choices.number().to_string(), out),
            4 => user_property(terms::PRIORITY, &choices.number().to_string(), out),
            kind @ (5 | 6) => {
                user_property(terms::REPLAY_FROM, choices.pick(STARTS), out);
                if kind == 6 {
                    user_property(terms::REPLAY_STREAM, "t", out);
                }
            }
            _ => {}
        });
        for _ in 0..=choices.below(2) {
            string(choices.pick(FILTERS), body);
            let options = choices.usual(&[0, 0, 0x08, 0x04, 0x10, 0x20]);
            body.push(choices.pick(&[1, 0, 2]) | (u8::from(self.version == Version::V5) * options));
        }
        0x82
    }

    fn properties(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        if self.version == Version::V5 {
            let mut properties = Vec::new();
            write(&mut properties);
            sized(&properties, out);
        }
    }
}

/// Now and then, a property of four bytes.
fn number_property(id: u8, choices: &mut Choices<'_>, out: &mut Vec<u8>) {
    if choices.one_in(4) {
        out.push(id);
        out.extend((choices.number() as u32).to_be_bytes());
    }
}

fn user_property(name: &str, value: &str, out: &mut Vec<u8>) {
    client::user_property(name, value, out).expect("both are short");
}

fn string(text: &str, out: &mut Vec<u8>) {
    out.extend((text.len() as u16).to_be_bytes());
    out.extend_from_slice(text.as_bytes());
}

fn packet(first: u8, body: &[u8], out: &mut Vec<u8>) {
    out.push(first);
    sized(body, out);
}

fn sized(bytes: &[u8], out: &mut Vec<u8>) {
    let mut len = bytes.len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    out.extend_from_slice(bytes);
}
