//! Names survive: what a consumer is shown, published again, leads to the same place.

use fastrand::Rng;
use trifurca_model::{Kind, Topic, dotted, exchange};

use crate::crossing::own_topic;

const NAMES: usize = 20_000;

const STARTS: &[&str] = &["", "", "$queue/", "$exchange/", "$exchange/x/", "amq.reply-topic.", "$"];

const PIECES: &[&[u8]] = &[
    b"a",
    b"amq.topic",
    b"amq.reply-topic.",
    b".",
    b"/",
    b"%",
    b"25",
    b"2F",
    b"2B",
    b"41",
    b"C3",
    b"FF",
    b"+",
    b"#",
    b"*",
    b"$",
    b" ",
    b"\0",
    b"\xc3",
    b"\xa9",
];

fn name(rng: &mut Rng) -> Vec<u8> {
    let mut name = rng.choice(STARTS).unwrap().as_bytes().to_vec();
    (0..rng.usize(..6)).for_each(|_| name.extend(*rng.choice(PIECES).unwrap()));
    name
}

fn for_each_topic(mut check: impl FnMut(Topic<'_>)) {
    let mut rng = Rng::with_seed(1);
    let names = std::iter::repeat_with(|| name(&mut rng)).filter(|it| Topic::parse(it).is_ok());
    names.take(NAMES).for_each(|name| check(Topic::from_checked(&name)));
}

#[test]
fn an_exchange_and_a_key_come_back_from_their_topic() {
    let (mut rng, mut buffer, mut found) = (Rng::with_seed(1), Vec::new(), Vec::new());
    for _ in 0..NAMES {
        let (named, key) = (name(&mut rng), name(&mut rng));
        for exchange in [&b""[..], b"amq.topic", &named] {
            let topic = exchange::to_checked_topic(exchange, &key, &mut buffer).unwrap();
            // A reply address is a second spelling, and a consumer is shown the first.
            if !exchange.is_empty() || exchange::reply_topic(&key).is_none() {
                assert_eq!(exchange::from_topic(topic, &mut found), (exchange.into(), true));
                assert_eq!(found, key, "{topic}");
            }
        }
    }
}

#[test]
fn a_topic_comes_back_from_its_exchange_and_key_or_is_known_not_to() {
    let (mut key, mut buffer) = (Vec::new(), Vec::new());
    for_each_topic(|topic| {
        let (exchange, is_exact) = exchange::from_topic(topic, &mut key);
        let back = exchange::to_topic(&exchange, &key, &mut buffer).unwrap();
        let is_same_queue = topic.queue_name().is_some_and(|it| back.queue_name() == Some(it));
        assert_eq!(is_exact, back == topic || is_same_queue, "{topic} came back as {back}");
    });
}

#[test]
fn every_topic_comes_back_from_its_reply_address() {
    let mut buffer = Vec::new();
    for_each_topic(|topic| {
        let key = String::from_utf8(exchange::default_key(topic)).unwrap();
        assert_eq!(exchange::to_topic(b"", key.as_bytes(), &mut buffer), Ok(topic));
        assert!(topic.queue_name().is_some() || !key.contains('/'), "{key}");
    });
}

#[test]
fn a_kafka_name_is_the_amqp_key_of_its_topic() {
    let (mut rng, mut key) = (Rng::with_seed(1), Vec::new());
    for _ in 0..NAMES {
        let len = if rng.bool() { rng.usize(1..5) } else { rng.usize(1..=249) };
        let name: String =
            (0..len).filter_map(|_| rng.choice(['a', 'Z', '0', '.', '_', '-'])).collect();
        if Kind::Stream.check_name(&name).is_ok() {
            let topic = own_topic(&name);
            assert!(dotted::topic_to_key(Topic::parse(&topic).unwrap(), &mut key));
            assert_eq!(key, name.as_bytes());
        }
    }
}
