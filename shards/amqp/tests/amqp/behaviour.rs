//! What well-behaved clients see.

use super::*;
use Settlement::{Ack, Requeue};

#[test]
fn the_handshake_logs_in_and_agrees_heartbeats() {
    let mut rig = Rig::default();
    rig.feed(&client::PROTOCOL_HEADER).unwrap();
    assert!(matches!(events(&rig.out)[..], [Event::Method(Method::ConnectionStart { .. })]));
    rig.out.clear();
    assert!(matches!(rig.send("start-ok tune-ok open")[..], [Did::Ask(Request::Login(_))]));
    rig.reply(Ok(Reply::Done));
    let liveness = Liveness { silence_limit_ms: Some(20_000), heartbeat_ms: Some(5_000) };
    assert_eq!(rig.session.liveness(), liveness);
    rig.send("channel.open exchange.declare close");
    assert_eq!(rig.reply(Ok(Reply::Done)), [Did::Close]);
    rig.wrote("tune open-ok channel.open-ok exchange.declare-ok close-ok");
}

#[test]
fn the_client_opens_a_connection_and_encodes_as_pika_does() {
    let (mut rig, mut handshake) = (Rig::default(), client::Handshake::new("u", "p", "/", 0));
    let (mut out, mut open) = (client::PROTOCOL_HEADER.to_vec(), false);
    for _ in 0..3 {
        if !rig.feed(&std::mem::take(&mut out)).unwrap().is_empty() {
            rig.reply(Ok(Reply::Done));
        }
        let written = std::mem::take(&mut rig.out);
        let [Event::Method(method)] = events(&written)[..] else { panic!("{written:?}") };
        open = handshake.advance(&method, &mut out).unwrap();
    }
    assert!(open);
    client::open_channel(1, &mut out);
    client::select_confirms(1, &mut out);
    client::bind_queue(1, "", "amq.topic", "a.*.#", &mut out);
    client::consume(1, "q", "t", false, &mut out);
    client::publish(1, "", "q", &[0, 0], b"", handshake.frame_max(), &mut out);
    client::ack(1, 3, true, &mut out);
    client::purge_queue(1, "q", &mut out);
    client::delete_queue(1, "q", &mut out);
    client::close(&mut out);
    assert_eq!(
        out,
        pika("channel.open confirm bind consume publish-empty ack-to-3 purge delete close")
    );
}

#[test]
fn an_empty_name_means_the_queue_that_the_server_named() {
    let mut rig = Rig::open();
    let Did::Ask(Request::Create(mut definition, IfExists::Match)) = rig.send("declare").remove(0)
    else {
        panic!("no queue was created")
    };
    let settings = QueueSettings { durable: false, exclusive: true, ..Default::default() };
    assert_eq!((definition.name.as_str(), &definition.settings), ("", &settings.into()));
    definition.name = "amq.gen-1".into();
    let stats =
        Stats::Queue(QueueStats { ready: 4, unacked: 1, consumers: 2, ..Default::default() });
    rig.reply(Ok(Reply::Destination(Description { definition, stats })));
    let binding =
        Binding { exchange: "amq.topic".into(), key: "a.*.#".into(), arguments: [].into() };
    let bind =
        Request::Bind { kind: Kind::Queue, name: "amq.gen-1".into(), binding, is_wanted: true };
    assert_eq!(rig.send("bind purge delete"), [Did::Ask(bind)]);
    rig.reply(Ok(Reply::Done));
    rig.reply(Ok(Reply::Removed(5)));
    rig.reply(Err(Refusal::new(RefusalKind::NotFound, "no queue")));
    rig.wrote("declare-ok bind-ok purge-ok delete-ok");
}

#[test]
fn a_publish_borrows_its_content_from_the_input() {
    let (mut rig, input, mut scratch) = (Rig::open(), pika("publish"), Scratch::default());
    let step = rig.session.receive(&input, &mut scratch, &mut rig.out).unwrap();
    let Some(Command::Publish { message, receipt: None }) = step.command else {
        panic!("{step:?}")
    };
    assert_eq!((step.consumed, message.topic.as_bytes()), (input.len(), &b"a/b"[..]));
    assert_eq!((message.guarantee, message.expiry_ms), (Guarantee::AtLeastOnce, Some(1500)));
    assert_eq!(message.body(), b"hello");
    assert!(input.as_ptr_range().contains(&message.body().as_ptr()));
    assert!(input.as_ptr_range().contains(&message.metadata.bytes.as_ptr()));
}

#[test]
fn input_split_at_any_byte_does_the_same() {
    let mut input = pika("confirm publish publish-empty");
    client::publish(1, "", "q", &[0, 0], &[7; 4100], 4096, &mut input);
    input.extend(pika("publish-mandatory channel.close"));
    let mut whole = Rig::open();
    let expected = whole.feed(&input).unwrap();
    assert_eq!(expected.len(), 4);
    for at in 0..input.len() {
        let mut rig = Rig::open();
        let mut did = rig.feed(&input[..at]).unwrap();
        did.extend(rig.feed(&input[at..]).unwrap());
        assert_eq!((&did, &rig.out), (&expected, &whole.out), "split at {at}");
    }
}

#[test]
fn content_may_interleave_across_channels() {
    let mut rig = Rig::open();
    rig.feed(&frame(2, Method::ChannelOpen)).unwrap();
    let (mut long, mut short) = (Vec::new(), Vec::new());
    client::publish(1, "", "a", &[0, 0], &[1; 4089], 4096, &mut long);
    client::publish(2, "", "b", &[0, 0], b"2", 4096, &mut short);
    let (head, last_frame) = long.split_at(long.len() - 9);
    let did = rig.feed(&[head, &short, last_frame].concat()).unwrap();
    let [Did::Publish(first, None), Did::Publish(second, None)] = &did[..] else {
        panic!("{did:?}")
    };
    assert_eq!((first.view().body(), second.view().body()), (&b"2"[..], &[1; 4089][..]));
    assert_eq!(first.view().guarantee, Guarantee::Transient);
}

#[test]
fn confirms_merge_and_follow_a_return() {
    let mut rig = Rig::open();
    let routed = rig.send("confirm publish publish-mandatory");
    let unroutable = rig.send("publish-mandatory");
    rig.resolve(routed, Outcome::Routed);
    rig.resolve(unroutable, Outcome::Unroutable);
    rig.wrote("confirm-ok return ack-to-3");
}

#[test]
fn an_outcome_never_reaches_a_reopened_channel() {
    let mut rig = Rig::open();
    let stale = rig.send("confirm publish-mandatory publish channel.close");
    let fresh = rig.send("channel.open confirm publish");
    rig.resolve(stale, Outcome::Unroutable);
    rig.resolve(fresh, Outcome::Routed);
    rig.wrote("confirm-ok channel.close-ok channel.open-ok confirm-ok ack-1");
}

#[test]
fn deliveries_are_settled_by_tag() {
    let mut rig = Rig::consuming();
    rig.deliver_leases(4);
    let settled = [(2, Requeue), (1, Ack), (3, Ack), (4, Requeue)];
    assert_eq!(
        rig.send("nack-2 ack-to-3 recover"),
        settled.map(|(n, how)| Did::Settle(lease(n), how))
    );
    rig.wrote("recover-ok");
    assert_eq!(rig.session.take_leases(), []);
}

#[test]
fn a_delivery_spells_its_topic_or_carries_it_in_a_header() {
    for (topic, expected) in [("$queue/q", "deliver"), ("$SYS/a", "deliver-hidden")] {
        let mut rig = Rig::consuming();
        assert!(rig.deliver(message(topic, b"x"), Some(lease(1))));
        rig.wrote(expected);
        assert_eq!(rig.session.take_leases(), [lease(1)]);
    }
}

#[test]
fn a_long_key_is_cut_between_characters_and_a_long_body_is_split() {
    let (mut rig, topic) = (Rig::consuming(), "é".repeat(200));
    rig.deliver(message(&topic, &[0; 4089]), None);
    let [
        Event::Method(Method::BasicDeliver { routing_key, .. }),
        Event::Header(header),
        Event::Body(first),
        Event::Body(second),
    ] = events(&rig.out)[..]
    else {
        panic!("{:?}", rig.out)
    };
    assert_eq!((routing_key, first.len(), second.len()), (&topic.as_bytes()[..254], 4088, 1));
    assert!(header.properties.windows(400).any(|window| window == topic.as_bytes()));
}

#[test]
fn closing_a_channel_cancels_and_requeues_at_once_then_answers() {
    let mut rig = Rig::consuming();
    rig.deliver_leases(2);
    assert_eq!(rig.send("channel.close"), [channel_ended(&[1, 2])]);
    assert!(rig.out.is_empty());
    assert_eq!(rig.reply(Ok(Reply::Done)), []);
    rig.wrote("channel.close-ok");
}

#[test]
fn leases_that_await_their_settlement_are_given_up_too() {
    let mut rig = Rig::consuming();
    rig.deliver_leases(2);
    let mut nack = Vec::new();
    Method::BasicNack { delivery_tag: 2, multiple: true, requeue: true }.write(1, &mut nack);
    rig.session.receive(&nack, &mut Scratch::default(), &mut rig.out).unwrap();
    assert_eq!(rig.session.take_leases(), [lease(2)]);
}

#[test]
fn a_global_prefetch_limits_the_channel_and_each_window() {
    let mut rig = Rig::consuming();
    assert_eq!(rig.send("qos-global-2"), [Did::Window(ConsumerId(1), 2)]);
    rig.wrote("qos-ok");
    rig.deliver_leases(2);
    assert!(!rig.session.has_room(ConsumerId(1)));
    rig.send("ack-1");
    assert!(rig.session.has_room(ConsumerId(1)));
}

#[test]
fn a_subscription_delivers_after_consume_ok_and_its_tags_may_be_acked() {
    let (mut rig, mut input) = (Rig::open(), Vec::new());
    client::consume(1, "$subscription/a%2Fb", "t", false, &mut input);
    let did = rig.feed(&input).unwrap();
    let [Did::Ask(Request::Consume(consume))] = &did[..] else { panic!("{did:?}") };
    assert_eq!(
        (&consume.source, consume.acknowledged),
        (&Source::Subscription("a/b".into()), false)
    );
    assert!(!rig.deliver(message("$queue/q", b"x"), None));
    rig.reply(Ok(Reply::Done));
    assert!(rig.deliver(message("$queue/q", b"x"), None));
    assert_eq!(rig.send("ack-1"), []);
    rig.session.cancelled(ConsumerId(1), "it was deleted", &mut rig.out).unwrap();
    rig.wrote("consume-ok deliver cancel");
}

#[test]
fn a_get_without_ack_settles_at_once() {
    let mut rig = Rig::open();
    assert_eq!(rig.send("get"), [Did::Ask(Request::Get { queue: "q".into() })]);
    let message = (&message("$queue/q", b"x")).into();
    let got = Reply::Got { message, lease: lease(1), delivery_count: 1 << 31, remaining: 9 };
    assert_eq!(rig.reply(Ok(got)), [Did::Settle(lease(1), Ack)]);
    rig.wrote("get-ok");
}
