//! MQTT's packets: the same however they are split, in bounded memory, and back as they were.

use trifurca_mqtt::client::{self, Packet};
use trifurca_mqtt::{Session, Version};

use super::{check_prefixes, pieces};
use crate::choices::{self, Choices};
use crate::speakers::{self, Mqtt, Speaker};
use crate::target::Property;
use crate::{memory, stand_in, vectors};

const VERSIONS: [Version; 3] = [Version::V5, Version::V311, Version::V31];

/// `mosquitto_pub` with 3.1.1 and with 5, and paho-mqtt with a will, subscribing and leaving.
const CAPTURED: [&str; 3] = [
    "101a00044d51545404c2003c000370756200056e733a616c00027077",
    "101000044d5154540502003c032100140000\
     322c0003612f62000122020000003c03000a746578742f706c61696e2600016b0001760800017209000269646869",
    "102b00044d515454050c000a08110000012c21000200047061686f090300017418000000050001770003627965\
     822a0001000003612f2302000c2471756575652f612532466201000f24737562736372697074696f6e2f7301\
     a2080003000003612f23",
];

const WORDS: &[&str] = &["$queue/", "$stream/", "$share/", "$subscription/", "MQIsdp", "%2F", "/#"];

pub const FROM_CLIENT: Property = Property {
    check: |input| {
        let (piece_bytes, input) = pieces(input);
        stand_in::check(Session::default, input, piece_bytes);
    },
    seeds: || conversations().map(|said| [&[0], &said[..]].concat()).collect(),
    words: WORDS,
};

/// The session's answers are well-formed too.
pub const SPOKEN: Property = Property {
    check: |input| {
        let (piece_bytes, script) = pieces(input);
        let (mut speaker, said) = speakers::monologue::<Mqtt>(script);
        let mut output = stand_in::check(Session::default, &said, piece_bytes).output;
        speaker.hear_all(&mut output);
        assert!(output.is_empty(), "the output ends inside a packet");
    },
    seeds: || choices::scripts(20, 6, 20),
    words: &[],
};

pub const FROM_SERVER: Property = Property {
    check: from_server,
    seeds: || {
        let answers = |said: Vec<u8>| {
            let first = VERSIONS.iter().position(|&it| Some(&(it as u8)) == said.get(8));
            let output = stand_in::check(Session::default, &said, usize::MAX).output;
            let own = &said[2 + usize::from(said[1])..];
            [&[first.unwrap_or(2) as u8], &output[..], own].concat()
        };
        conversations().map(answers).collect()
    },
    words: &[],
};

fn conversations() -> impl Iterator<Item = Vec<u8>> {
    let spoken =
        choices::scripts(60, 3, 20).into_iter().map(|it| speakers::monologue::<Mqtt>(&it).1);
    CAPTURED.map(vectors::unhex).into_iter().chain(spoken.filter(|said| said.len() < 1000))
}

fn from_server(input: &[u8]) {
    let mut choices = Choices::new(input);
    let (version, mut rest) = (choices.pick(&VERSIONS), choices.rest());
    let decode = |bytes| client::decode(version, bytes, 1 << 20);
    loop {
        check_prefixes(rest, decode);
        let decoded = memory::within(memory::allowance(rest), || decode(rest));
        let Ok(Some((packet, size))) = decoded else { return };
        if let Packet::Publish(publish) = packet {
            let mut again = Vec::new();
            client::publish(version, &publish, &mut again).expect("it was read from a packet");
            assert_eq!(client::decode(version, &again, size), Ok(Some((packet, again.len()))));
        }
        rest = &rest[size..];
    }
}
