//! What a session does for a client that keeps to the rules.

use trifurca_model::*;
use trifurca_mqtt::client::{self, QoS, Version};

use crate::harness::*;

pub fn delivery(metadata: &[u8], consumer: u32, sequence: u64) -> Delivery<'_> {
    let consumer = ConsumerId(consumer);
    let message = Message {
        topic: Topic::from_checked(b"a/b"),
        metadata: Metadata { dialect: Dialect::Mqtt, bytes: metadata },
        payload: Some(b"hi"),
        guarantee: Guarantee::AtLeastOnce,
        expiry_ms: None,
        retain: false,
    };
    let (queue, sequence, shard) = (DestinationId(1), Offset(sequence), ShardId(0));
    let lease = Some(Lease { queue, sequence, consumer, shard });
    Delivery { consumer, message, lease, delivery_count: 0, age_ms: 0 }
}

#[test]
fn a_311_client_publishes_behind_its_connect() {
    let mut h = Harness::default();
    let out = h.send(&format!("{CONNECT_311} 32090003612f6200016869 c000 e000"));
    assert_eq!(out, hex("20020000 40020001 d000"));
    let proof = Proof::Password(Password(b"pw".into()));
    assert_eq!(
        h.requests[0],
        Request::Login(Login { namespace: None, user: Some("ns:al".into()), proof })
    );
    let Request::OpenSession(open) = &h.requests[1] else { panic!() };
    assert_eq!((&*open.client_id, open.expiry_s, open.window), ("pub", 0, 1024));
    let publish =
        Command::Publish { message: delivery(&[], 0, 0).message, receipt: Some(Receipt(1)) };
    let close = Command::Close { publish_will: false, session_expiry_s: None };
    assert_eq!(h.commands, [format!("{publish:?}"), format!("{close:?}")]);
    assert_eq!(h.session.liveness().silence_limit_ms, Some(90_000));
}

#[test]
fn a_v5_client_learns_the_limits_its_id_and_that_nothing_matched() {
    let mut h = Harness::default();
    assert_eq!(h.send(CONNECT_5), hex("2013 0000 10 218000 220080 270101000c 1200026964"));
    assert_eq!(h.send(PUBLISH_5), hex("4003000110"));
    assert!(h.commands[0].contains("expiry_ms: Some(60000)"));
}

#[test]
fn a_will_keeps_its_properties_without_the_delay() {
    let h = Harness::connected(PAHO_CONNECT);
    let Request::OpenSession(open) = &h.requests[1] else { panic!() };
    let will = open.will.as_ref().unwrap();
    assert_eq!((open.expiry_s, open.window, will.delay_s), (300, 2, 5));
    assert_eq!(will.message.view().metadata.bytes, hex("03000174"));
}

#[test]
fn a_will_may_be_retained_and_at_qos_2() {
    let h = Harness::connected("101200044d515454 04 36 0000 0000 000177 000178");
    let Request::OpenSession(OpenSession { will: Some(will), .. }) = &h.requests[1] else {
        panic!()
    };
    let message = will.message.view();
    assert_eq!((message.guarantee, message.retain), (Guarantee::ExactlyOnce, true));
}

#[test]
fn a_31_client_may_repeat_a_subscribe_and_is_not_told_of_its_session() {
    let mut h = Harness::default();
    assert_eq!(h.send("101100064d51497364700380003c00036f6c64"), hex("20020000"));
    assert_eq!(h.send("8a06 0001 000161 02"), hex("9003 0001 02"));
}

#[test]
fn a_bridge_gets_neither_its_own_messages_nor_a_cleared_flag() {
    let mut h = Harness::connected("100d00044d515454 84 02 0000 000162");
    h.send("8206 0001 000161 00");
    let Request::Subscribe(items) = &h.requests[2] else { panic!() };
    assert!(items[0].options.no_local && items[0].options.keeps_retain);
}

#[test]
fn an_alias_stands_for_its_latest_topic_and_is_not_passed_on() {
    let mut h = Harness::connected(CONNECT_5);
    h.send("3007 000178 03230001  300b 0003612f62 03230001 6869  3008 0000 03230001 6869");
    let message = Message { guarantee: Guarantee::AtMostOnce, ..delivery(&[], 0, 0).message };
    assert_eq!(h.commands[2], format!("{:?}", Command::Publish { message, receipt: None }));
}

#[test]
fn the_first_topics_get_an_alias_each() {
    let mut h = Harness::connected("101000044d5154540502000003 220001 0000");
    for topic in [b"a", b"b", b"a"] {
        let mut it = Delivery { lease: None, ..delivery(&[], 0, 0) };
        it.message.topic = Topic::from_checked(topic);
        assert!(h.session.deliver(&it, &mut h.out));
    }
    assert_eq!(
        h.out,
        hex("3009 000161 03230001 6869  3006 000162 00 6869  3008 0000 03230001 6869")
    );
    assert_eq!(h.session.layout(), None);
}

#[test]
fn filters_queues_and_subscriptions_are_granted_what_they_can_do() {
    let mut h = Harness::connected(PAHO_CONNECT);
    assert_eq!(h.send(PAHO_SUBSCRIBE), hex("9006000100 020100"));
    let Request::Subscribe(items) = &h.requests[2] else { panic!() };
    assert_eq!(items[1].source, Source::Queue("a/b".into()));
    assert_eq!(items[2].source, Source::Subscription("s".into()));
    assert_eq!(h.send(PAHO_UNSUBSCRIBE), hex("b00400030000"));
}

#[test]
fn a_bad_filter_fails_alone_with_one_warning() {
    let filters = ["$share/+/a", "ok", "a/#/b", "$stream/s/x", "$queue/q/", "$queue/#", "$queue/"];
    for (version, connect, codes) in
        [(Version::V5, CONNECT_5, "8f008f8f8f8f8f"), (Version::V311, CONNECT_311, "80008080808080")]
    {
        let (mut h, mut packet) = (Harness::connected(connect), Vec::new());
        client::subscribe(version, 1, &filters.map(|f| (f, QoS::AtMostOnce)), &mut packet).unwrap();
        h.feed(&packet).unwrap();
        assert!(h.out.ends_with(&hex(codes)));
        assert!(
            matches!(&h.commands[..], [line] if line.contains("6 of 7") && line.contains("$share"))
        );
    }
}

#[test]
fn the_engines_refusal_reaches_the_client() {
    for (packet, expected) in
        [(PAHO_SUBSCRIBE, "900b0001 051f00026e6f 838383"), (PAHO_UNSUBSCRIBE, "b0040003 00 11")]
    {
        let mut h = Harness::connected(PAHO_CONNECT);
        h.session.receive(&hex(packet), &mut Scratch::default(), &mut h.out).unwrap();
        h.session.reply(Err(Refusal::new(RefusalKind::NotFound, "no")), &mut h.out).unwrap();
        assert_eq!(h.out, hex(expected));
    }
    let mut h = Harness::default();
    h.session.receive(&hex(CONNECT_311), &mut Scratch::default(), &mut h.out).unwrap();
    h.session.reply(Err(Refusal::new(RefusalKind::Denied, "no")), &mut h.out).unwrap_err();
    assert_eq!(h.out, hex("20020005"));
}

#[test]
fn reason_strings_yield_to_the_clients_limits() {
    for connect in
        ["101300044d5154540502000005 2700000020 000163", "100f00044d5154540502000002 1700 0000"]
    {
        assert_eq!(
            Harness::connected(connect).send("8208000100 00022b2b 00"),
            hex("9004000100 8f")
        );
    }
}

#[test]
fn a_message_over_the_clients_packet_size_is_not_delivered() {
    let mut h = Harness::connected("101300044d5154540502000005 2700000020 000163");
    assert!(!h.session.deliver(&delivery(&[0; 21], 0, 0), &mut h.out));
    assert!(h.out.is_empty() && h.session.take_leases().is_empty());
    assert!(h.session.deliver(&delivery(&[0; 20], 0, 0), &mut h.out));
}

#[test]
fn a_redelivery_has_its_old_id_and_what_is_left_of_its_expiry() {
    let expiry = hex("020000003c");
    let again = Delivery { delivery_count: 1, age_ms: 2500, ..delivery(&expiry, 0, 32_768 + 6) };
    for (connect, expected) in [
        (CONNECT_5, "3a0f0003612f62 0007 05020000003a 6869"),
        (CONNECT_311, "3a090003612f62 0007 6869"),
    ] {
        let mut h = Harness::connected(connect);
        assert!(h.session.deliver(&again, &mut h.out));
        assert_eq!(h.out, hex(expected));
        assert_eq!(h.session.take_leases(), [again.lease.unwrap()]);
    }
}

#[test]
fn consumers_share_the_receive_maximum_and_an_error_reason_rejects() {
    let mut h = Harness::connected(PAHO_CONNECT);
    let (own, named) = (delivery(&[], 0, 0), delivery(&[], 1, 0));
    assert!(h.session.deliver(&own, &mut h.out) && h.session.deliver(&named, &mut h.out));
    assert!(!h.session.has_room(own.consumer) && !h.session.has_room(named.consumer));
    h.send("40020003 40020001 4003800180 40020001");
    let settle = |d: Delivery<'_>, how| format!("{:?}", Command::Settle(d.lease.unwrap(), how));
    assert_eq!(h.commands, [settle(own, Settlement::Ack), settle(named, Settlement::Reject)]);
    assert!(h.session.has_room(own.consumer));
}

#[test]
fn a_disconnect_may_ask_for_the_will_and_a_new_expiry() {
    let mut h = Harness::connected(PAHO_CONNECT);
    assert_eq!(h.send("e007 04 05 1100000009 c000"), b"");
    let close = Command::Close { publish_will: true, session_expiry_s: Some(9) };
    assert_eq!(h.commands, [format!("{close:?}")]);
}

#[test]
fn only_a_connected_v5_client_is_told_why_the_broker_closes() {
    for (connect, reason, code) in [
        (CONNECT_5, CloseReason::ShuttingDown, Some(0x8b)),
        (CONNECT_5, CloseReason::Silent, Some(0x8d)),
        (CONNECT_5, CloseReason::TakenOver, Some(0x8e)),
        (CONNECT_311, CloseReason::TakenOver, None),
        ("", CloseReason::ShuttingDown, None),
    ] {
        let mut h = Harness::connected(connect);
        h.session.close(reason, &mut h.out);
        assert_eq!(h.out.get(2).copied(), code);
    }
}

#[test]
fn a_deleted_queue_ends_the_connection_and_loses_no_lease() {
    let mut h = Harness::connected(CONNECT_5);
    assert!(h.session.deliver(&delivery(&[], 2, 0), &mut h.out));
    h.out.clear();
    let violation = h.session.cancelled(ConsumerId(1), "it was deleted", &mut h.out).unwrap_err();
    assert!(violation.0.contains("deleted"));
    assert_eq!(std::mem::take(&mut h.out)[2], 0x98);
    assert_eq!((h.out.len(), h.session.take_leases().len()), (0, 1));
}

fn conversation() -> Vec<u8> {
    hex(&[PAHO_CONNECT, PAHO_SUBSCRIBE, PUBLISH_5, "40020001", PAHO_UNSUBSCRIBE, "c000e000"]
        .concat())
}

#[test]
fn input_may_be_split_anywhere() {
    let input = conversation();
    let run = |pieces: Vec<&[u8]>| {
        let mut h = Harness::default();
        pieces.iter().for_each(|piece| h.feed(piece).unwrap());
        (h.out, h.requests, h.commands)
    };
    let whole = run(vec![&input]);
    assert_eq!(run(input.chunks(1).collect()), whole);
    for at in 0..input.len() {
        assert_eq!(run(vec![&input[..at], &input[at..]]), whole);
    }
}

#[test]
fn mutated_input_gets_whole_packets_and_no_panic() {
    let (mut rng, valid) = (fastrand::Rng::with_seed(1), conversation());
    for _ in 0..30_000 {
        let mut input = valid.clone();
        for _ in 0..rng.usize(1..4) {
            input[rng.usize(..valid.len())] = if rng.bool() { rng.u8(..) } else { rng.u8(..6) };
        }
        let mut h = Harness::default();
        if let Err(violation) = h.feed(&input) {
            assert!(!violation.0.contains(char::is_control), "{violation:?}");
        }
        let version = if input[8] == 4 { Version::V311 } else { Version::V5 };
        let mut out = &h.out[..];
        while !out.is_empty() {
            out = &out[client::decode(version, out, usize::MAX).unwrap().unwrap().1..];
        }
        let tail = &input[rng.usize(..input.len())..];
        _ = (client::decode(version, tail, usize::MAX), trifurca_mqtt::metadata::decode(tail));
    }
}
