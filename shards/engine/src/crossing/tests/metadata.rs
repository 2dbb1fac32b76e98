//! Metadata survives: each consumer on the way gets the same [meaning](Held::meaning), and one on
//! the publisher's protocol gets the same [appearance](Held::appearance).

use trifurca_amqp::codec::{BasicProperties, Table};
use trifurca_amqp::metadata::TYPES_HEADER;
use trifurca_kafka::batch::Marks;
use trifurca_model::Dialect::{self, Amqp, Kafka, Mqtt};
use trifurca_model::{Guarantee, Header, Message, NULL_PAYLOAD_HEADER, Topic};

use super::parties::{Held, Listing, TOPIC, with_record};
use super::samples::{Samples, tagged};
use crate::crossing::{self, Provenance, Translator};

const DIALECTS: [Dialect; 3] = [Mqtt, Amqp, Kafka];
const SEEDS: u64 = 1000;

/// One way from a publisher to a consumer.
type Hop = fn(&Held, Dialect) -> Held;

fn header(name: &'static str, value: &'static str) -> Header<'static> {
    Header { name: name.as_bytes().into(), value: Some(value.as_bytes().into()) }
}

fn meaning_without_markers(held: &Held) -> Listing {
    let mut meaning = held.meaning();
    meaning.retain(|name, _| name != TYPES_HEADER && name != NULL_PAYLOAD_HEADER);
    meaning
}

/// Has a consumer on each protocol of `way` publish what it gets, and then one on the first.
fn assert_survives(seed: u64, sent: &Held, way: &[Dialect], hop: Hop) {
    let mut held = sent.clone();
    for &dialect in way.iter().chain([&sent.dialect]) {
        held = hop(&held, dialect);
        let (got, expected) = (meaning_without_markers(&held), meaning_without_markers(sent));
        assert_eq!(got, expected, "seed {seed}: {:?} by {way:?}, at {dialect:?}", sent.dialect);
    }
    assert_eq!(held.appearance(), sent.appearance(), "seed {seed}: {:?} by {way:?}", sent.dialect);
}

fn check_every_way(hop: Hop) {
    for seed in 0..SEEDS {
        for (at, home) in DIALECTS.into_iter().enumerate() {
            let sent = Samples::new(seed).message(home);
            let (one, other) = (DIALECTS[(at + 1) % 3], DIALECTS[(at + 2) % 3]);
            for way in [&[][..], &[one], &[other], &[one, other], &[other, one]] {
                assert_survives(seed, &sent, way, hop);
            }
        }
    }
}

#[test]
fn metadata_survives_every_way_through_the_other_protocols() {
    check_every_way(Held::sent_to);
}

#[test]
fn metadata_survives_every_way_through_streams() {
    check_every_way(Held::streamed_to);
}

#[test]
fn plain_text_headers_cross_with_no_other() {
    let sent = Held::produced(-1, None, Some(b""), &[header("a", "1"), header("b", "größe")]);
    for from in DIALECTS {
        for to in DIALECTS {
            assert_eq!(sent.sent_to(from).sent_to(to).meaning(), sent.meaning());
            assert_eq!(sent.sent_to(from).streamed_to(to).meaning(), sent.meaning());
        }
    }
}

#[test]
fn the_null_marker_counts_only_with_an_empty_payload() {
    for dialect in [Mqtt, Amqp] {
        let marked = Held::produced(-1, None, None, &[]).sent_to(dialect);
        assert_eq!(marked.meaning()[NULL_PAYLOAD_HEADER], ["'true'"]);
        let filled = Held { payload: Some(b"filled".into()), ..marked };
        assert_eq!(filled.sent_to(Kafka).payload, filled.payload);
    }
    let empty = Held::produced(-1, None, Some(b""), &[header(NULL_PAYLOAD_HEADER, "true")]);
    assert_eq!(empty.sent_to(Kafka).appearance(), empty.appearance());
}

#[test]
fn what_does_not_come_back_as_it_was_keeps_its_meaning_and_changes_only_once() {
    let amqp = |basic: BasicProperties<'_>| {
        let mut metadata = Vec::new();
        basic.write(&mut metadata);
        Held { dialect: Amqp, metadata, payload: Some(Vec::new()) }
    };
    let mqtt = |metadata: &[u8]| Held {
        dialect: Mqtt,
        metadata: metadata.into(),
        payload: Some(Vec::new()),
    };
    let twice = [b"\x01a", &*tagged(b'S', b"v")].concat().repeat(2);
    let exact_time = b"\x0ex-timestamp-msI\0\0\x05\xdc";
    let none = BasicProperties::default();
    for sent in [
        amqp(BasicProperties { message_id: Some(b"\xff"), ..none }),
        amqp(BasicProperties { reply_to: Some(b"\xff"), ..none }),
        amqp(BasicProperties { expiration: Some(b"007"), cluster_id: Some(b"c"), ..none }),
        amqp(BasicProperties { headers: Table::parse(&twice).ok(), ..none }),
        amqp(BasicProperties {
            headers: Table::parse(exact_time).ok(),
            timestamp: Some(1),
            ..none
        }),
        mqtt(b"\x26\0\x0ex-content-type\0\x01t"),
        mqtt(b"\x26\0\x01a\0\x0dx-base64:YQ=="),
        mqtt(b"\x01\0"),
    ] {
        for other in DIALECTS.into_iter().filter(|&it| it != sent.dialect) {
            let back = sent.sent_to(other).sent_to(sent.dialect);
            assert_ne!(back.appearance(), sent.appearance());
            assert_eq!(back.meaning(), sent.meaning());
            assert_survives(0, &back, &[other], Held::sent_to);
        }
    }
}

fn user_id(held: &Held) -> Option<&[u8]> {
    BasicProperties::decode(&held.metadata).unwrap().user_id
}

#[test]
fn a_user_id_header_never_becomes_amqps_property() {
    let claim = [header("x-user-id", "root")];
    let sent = Held::produced(-1, None, Some(b""), &claim);
    for from in DIALECTS.map(|dialect| sent.sent_to(dialect)) {
        for got in [from.sent_to(Amqp), from.streamed_to(Amqp)] {
            assert_eq!((user_id(&got), got.meaning()), (None, sent.meaning()));
        }
    }
    let marks = Marks { is_stamped: false, has_checked_user: true };
    let provenance = Provenance { is_routed: false, own_topic: TOPIC, key_level: None };
    with_record(
        |builder| builder.push_marked(marks, 0, (None, Some(b"")), &claim),
        |record| {
            let mut metadata = Vec::new();
            crossing::message_for(Amqp, record, provenance, &mut metadata);
            assert_eq!(BasicProperties::decode(&metadata).unwrap().user_id, None);
        },
    );
}

#[test]
fn amqps_user_id_outlasts_a_stream_but_not_a_second_publisher() {
    let (claim, mut metadata) = ([b"\x09x-user-id", &*tagged(b'S', b"root")].concat(), Vec::new());
    let (headers, delivery_mode) = (Table::parse(&claim).ok(), Some(2));
    BasicProperties { user_id: Some(b"ann"), headers, delivery_mode, ..Default::default() }
        .write(&mut metadata);
    let sent = Held { dialect: Amqp, metadata, payload: Some(Vec::new()) };
    assert_eq!(sent.streamed_to(Amqp).appearance(), sent.appearance());
    for other in [Mqtt, Kafka] {
        let back = sent.sent_to(other).sent_to(Amqp);
        assert_eq!(user_id(&back), None);
        assert_eq!(back.meaning()["x-user-id"], ["'ann'", "'root'"]);
    }
}

#[test]
fn an_assured_message_is_persistent_in_amqp() {
    let sent = Held::produced(0, None, None, &[]).sent_to(Mqtt);
    for (guarantee, delivery_mode) in
        [(Guarantee::AtMostOnce, 1), (Guarantee::AtLeastOnce, 2), (Guarantee::ExactlyOnce, 2)]
    {
        let mut translator = Translator::default();
        let mut translated = translator.of(Message { guarantee, ..sent.message() });
        let basic = BasicProperties::decode(translated.to(Amqp).metadata.bytes).unwrap();
        assert_eq!(basic.delivery_mode, Some(delivery_mode));
    }
}

#[test]
fn a_record_is_retained_only_when_it_is_published_onward() {
    let provenance = Provenance { is_routed: false, own_topic: TOPIC, key_level: None };
    let (topic, guarantee) = (Topic::from_checked(TOPIC), Guarantee::AtLeastOnce);
    for (value, expected) in [("true", true), ("1", true), ("false", false)] {
        with_record(
            |builder| builder.push(0, None, Some(b"v"), &[header("x-retain", value)]),
            |record| {
                let mut buffer = Vec::new();
                assert_eq!(
                    crossing::copy_of(record, topic, guarantee, &mut buffer).retain,
                    expected
                );
                assert!(!crossing::replayed(record, (false, TOPIC), &mut buffer).retain);
                assert!(!crossing::message_for(Mqtt, record, provenance, &mut buffer).retain);
            },
        );
    }
}
