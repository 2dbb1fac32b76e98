//! Metadata on its way to another protocol: it is valid there, and no further trip changes it.

use std::collections::BTreeMap;

use trifurca_amqp::client::{self as amqp_client, Event};
use trifurca_amqp::codec::BasicProperties;
use trifurca_amqp::metadata::{self as amqp, death};
use trifurca_kafka::batch::{Batch, Builder};
use trifurca_model::{DeathReason, Dialect, Field, Guarantee, Properties, Scratch, Topic};
use trifurca_mqtt::client::{self, Connect, Publish};
use trifurca_mqtt::{Session, Version, metadata as mqtt};

use crate::choices::{self, Choices};
use crate::speakers::{self, Amqp};
use crate::target::Property;
use crate::{memory, stand_in, vectors};

const DIALECTS: [Dialect; 3] = [Dialect::Amqp, Dialect::Mqtt, Dialect::Kafka];

const WORDS: &[&str] = &[
    "x-base64:",
    "x-null:",
    "\x0cx-amqp-typesx",
    "\x0cx-long-namesA",
    "\x07x-deathA",
    "\x05queueS",
    "\x06reasonS",
    "\x05countl",
    "\x02CCA",
    "x-name-continued",
    "x-payload-format",
    "x-content-type",
    "x-correlation-id",
    "x-reply-to",
    "x-expiry-ms",
    "x-timestamp-ms",
    "x-priority",
    "x-user-id",
    "x-key",
    "$queue/",
    "amq.reply-topic.",
    "18446744073709551615",
];

pub const CROSSING: Property = Property {
    check: |input| memory::within(4 * memory::allowance(input), || cross(input)),
    seeds: || {
        let in_all = |basic: Vec<u8>| {
            let others = [1, 2].map(|first| {
                [vec![first], encode(DIALECTS[usize::from(first)], decode(Dialect::Amqp, &basic))]
            });
            [[vec![0], basic]].into_iter().chain(others).map(|parts| parts.concat())
        };
        amqp_samples().into_iter().flat_map(in_all).collect()
    },
    words: WORDS,
};

/// A dead letter's history is valid and leads back to its queue, whatever its publisher put there.
pub const DEATHS: Property = Property {
    check: |input| memory::within(4 * memory::allowance(input), || check_deaths(input)),
    seeds: || {
        let and_dead = |basic: Vec<u8>| [die(&die(&basic, "q"), "r"), basic];
        amqp_samples().into_iter().flat_map(and_dead).collect()
    },
    words: WORDS,
};

/// The properties that pika and the speaker publish with.
fn amqp_samples() -> Vec<Vec<u8>> {
    let spoken =
        choices::scripts(8, 30, 24).into_iter().map(|it| speakers::monologue::<Amqp>(&it).1);
    let captured = vectors::pika().map(|(_, frames)| frames.concat());
    let mut samples = Vec::new();
    for frames in spoken.map(|said| said[8..].to_vec()).chain(captured) {
        let mut rest = &frames[..];
        while let Ok(Some(received)) = amqp_client::decode(rest) {
            if let Event::Header(header) = received.event {
                samples.push(header.properties.to_vec());
            }
            rest = &rest[received.consumed..];
        }
    }
    samples
}

fn decode(dialect: Dialect, bytes: &[u8]) -> Properties<'_> {
    match dialect {
        Dialect::Amqp => amqp::decode_with_types(bytes),
        Dialect::Mqtt => mqtt::decode(bytes),
        Dialect::Kafka => trifurca_kafka::metadata::decode(bytes),
    }
}

/// Encodes for a consumer, and checks that the broker would take the same from a publisher.
fn encode(dialect: Dialect, mut properties: Properties<'_>) -> Vec<u8> {
    let (mut out, mut wire) = (Vec::new(), Vec::new());
    match dialect {
        Dialect::Amqp => {
            amqp::encode(properties, Guarantee::AtLeastOnce, &mut out);
            BasicProperties::decode(&out).expect("they are AMQP's properties");
        }
        Dialect::Mqtt => {
            mqtt::encode(properties, &mut out);
            let publish = Publish { topic: b"t", properties: &out, ..Publish::default() };
            client::connect(Version::V5, &Connect::default(), &mut wire).expect("it is short");
            client::publish(Version::V5, &publish, &mut wire).expect("it fits a packet");
            let read = stand_in::run(Session::default(), [&wire[..]], &mut Scratch::default());
            assert_eq!(read.violation, None);
        }
        Dialect::Kafka => {
            let key = properties.take_if(Field::Key, |_| true);
            let timestamp_ms = properties.take_number(Field::TimestampMs).unwrap_or(-1);
            let mut builder = Builder::default();
            builder.push(timestamp_ms, key.as_deref(), None, &properties.into_headers());
            builder.finish(&mut wire);
            let ((batch, _), mut unused) =
                (Batch::split_first(&wire).expect("a batch"), Vec::new());
            let record = batch.records(&mut unused).ok().and_then(|mut all| all.next()?.ok());
            record.expect("it is Kafka's record").write_metadata(&mut out);
        }
    }
    out
}

/// Each name's values in their order. The order of names is not kept by every protocol.
fn meaning(properties: Properties<'_>) -> BTreeMap<String, Vec<Option<String>>> {
    let (mut values, text) =
        (BTreeMap::<_, Vec<_>>::new(), |it: &[u8]| it.escape_ascii().to_string());
    for header in properties.into_headers() {
        values.entry(text(&header.name)).or_default().push(header.value.as_deref().map(text));
    }
    values.remove(amqp::TYPES_HEADER);
    values
}

fn cross(input: &[u8]) {
    let mut choices = Choices::new(input);
    let (home, sent) = (choices.pick(&DIALECTS), choices.rest());
    for other in DIALECTS.into_iter().filter(|&other| other != home) {
        let trip = |bytes: &[u8]| encode(home, decode(other, &encode(other, decode(home, bytes))));
        let once = trip(sent);
        assert_eq!(
            meaning(decode(home, &trip(&once))),
            meaning(decode(home, &once)),
            "by {other:?}"
        );
    }
}

fn die(basic: &[u8], queue: &str) -> Vec<u8> {
    let (reason, topic) = (DeathReason::Expired, Topic::from_checked(b"a/b"));
    let (death, mut out) =
        (death::Death { queue, reason, time_ms: 0, topic, keeps_copies: true }, Vec::new());
    let aftermath = death::record(basic, Guarantee::AtLeastOnce, &death, &mut out);
    assert_eq!(aftermath.cycle.first().map(String::as_str), Some(queue));
    out
}

fn check_deaths(input: &[u8]) {
    let dead = die(input, "q");
    let basic = BasicProperties::decode(&dead).expect("they are AMQP's properties");
    let (queue, topic) = death::latest(&dead).expect("it has a history");
    assert!(queue == "q" && Topic::parse(&topic).is_ok());
    assert_eq!(amqp::priority(&dead), basic.priority);
}
