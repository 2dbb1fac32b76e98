//! What RabbitMQ and this broker add to the specification.

use super::*;

#[test]
fn each_queue_argument_has_its_setting() {
    let arguments = [
        ("x-queue-type", Value::Text(b"classic")),
        ("x-topic-endpoint", Value::Bool(true)),
        ("x-single-active-consumer", Value::Bool(true)),
        ("x-max-priority", Value::Integer(1)),
        ("x-expires", Value::Integer(2)),
        ("x-message-ttl", Value::Integer(3)),
        ("x-max-length", Value::Integer(4)),
        ("x-max-length-bytes", Value::Integer(5)),
        ("x-overflow", Value::Text(b"reject-publish-dlx")),
        ("x-consumer-timeout", Value::Integer(6)),
        ("x-delivery-limit", Value::Integer(7)),
        ("x-retry-delay", Value::Integer(8)),
        ("x-retry-max-delay", Value::Integer(9)),
        ("x-dead-letter-exchange", Value::Text(b"x")),
        ("x-dead-letter-routing-key", Value::Text(b"k")),
        ("unknown", Value::Void),
    ];
    let settings = QueueSettings {
        topic_endpoint: true,
        single_active_consumer: true,
        max_priority: 1,
        expires_ms: Some(2),
        message_ttl_ms: Some(3),
        max_length: Some(4),
        max_bytes: Some(5),
        overflow: Overflow::RejectPublishDlx,
        ack_timeout_ms: Some(6),
        delivery_limit: Some(7),
        retry_delay_ms: Some(8),
        retry_max_delay_ms: Some(9),
        dead_letter_exchange: Some("x".into()),
        dead_letter_key: Some("k".into()),
        ..Default::default()
    };
    let create = Request::Create(Definition::new("q", settings), IfExists::Match);
    assert_eq!(Rig::open().feed(&declare("q", &arguments)).unwrap(), [Did::Ask(create)]);
}

#[test]
fn a_consumer_aims_then_replays_then_attaches_and_a_refusal_ends_that() {
    let arguments = [
        ("x-replay-from", Value::Timestamp(2)),
        ("x-topic-filter", Value::Text(b"a.*")),
        ("x-priority", Value::Integer(i64::MIN)),
    ];
    let (queue, filter) = (|| "q".to_owned(), Filter::parse("a/+").unwrap());
    let aim = [Did::Ask(Request::Aim { queue: queue(), filter, or_bind: false })];
    let replay = Replay { queue: queue(), stream: None, from: ReplayStart::Time(2_000) };
    let mut rig = Rig::open();
    assert_eq!(rig.feed(&consume("q", false, &arguments)).unwrap(), aim);
    assert_eq!(rig.reply(Ok(Reply::Done)), [Did::Ask(Request::Replay(replay))]);
    let did = rig.reply(Ok(Reply::Done));
    assert!(matches!(did[..], [Did::Ask(Request::Consume(Consume { priority: i32::MIN, .. }))]));
    rig.wrote("");
    rig.reply(Ok(Reply::Done));
    rig.wrote("consume-ok");

    let mut rig = Rig::open();
    assert_eq!(rig.feed(&consume("q", false, &arguments)).unwrap(), aim);
    let did = rig.reply(Err(Refusal::new(RefusalKind::Precondition, "no endpoint")));
    assert_eq!(did, [channel_ended(&[])]);
    assert_eq!(rig.closed_with().0, 406);
}

#[test]
fn a_nack_comes_between_the_acks_around_it() {
    let mut rig = Rig::open();
    rig.send("confirm");
    for outcome in [Outcome::Routed, Outcome::Rejected, Outcome::Routed] {
        let did = rig.send("publish-mandatory");
        rig.resolve(did, outcome);
    }
    rig.wrote("confirm-ok ack-1 refused-2 ack-3");
}

#[test]
fn a_publish_that_is_turned_away_closes_its_own_channel() {
    let mut rig = Rig::open();
    rig.feed(&frame(2, Method::ChannelOpen)).unwrap();
    rig.send("confirm publish-mandatory");
    rig.out.clear();
    assert!(rig.session.turned_away(&Refusal::new(RefusalKind::NotFound, "none"), &mut rig.out));
    assert!(matches!(rig.send("publish")[..], [Did::Warn(_)]));
    assert_eq!((client::decode(&rig.out).unwrap().unwrap().channel, rig.closed_with().0), (1, 404));
}

#[test]
fn overdue_leases_close_their_channel_once_and_a_settled_one_never() {
    let mut rig = Rig::consuming();
    rig.deliver_leases(3);
    rig.send("ack-1");
    rig.session.overdue(lease(1), "late", &mut rig.out).unwrap();
    assert_eq!(rig.feed(&[]).unwrap(), []);
    for sequence in [2, 3] {
        rig.session.overdue(lease(sequence), "late", &mut rig.out).unwrap();
    }
    assert_eq!(rig.feed(&[]).unwrap(), [channel_ended(&[2, 3])]);
    rig.reply(Ok(Reply::Done));
    assert_eq!(events(&rig.out).len(), 1);
    assert_eq!(rig.closed_with(), (406, "PRECONDITION_FAILED - late".into()));
}

#[test]
fn a_client_that_understands_it_is_told_of_a_block() {
    let mut rig = Rig::open();
    rig.session.blocked(Some("low on disk"), &mut rig.out);
    rig.session.blocked(None, &mut rig.out);
    rig.wrote("blocked unblocked");
}

#[test]
fn copies_become_topics_and_only_bcc_leaves_the_headers() {
    let (mut open, mut blind) = (Vec::new(), Vec::new());
    let open = ("CC", Value::Array(Array::build([Value::Text(b"a.b")], &mut open)));
    let blind = ("BCC", Value::Array(Array::build([Value::Text(b""), Value::Void], &mut blind)));
    let did = Rig::open().feed(&publish("x", &with_headers(&[blind, open]))).unwrap();
    let [Did::PublishCopies(publication)] = &did[..] else { panic!("{did:?}") };
    assert_eq!(publication.copies, [&b"$exchange/x/a/b"[..], b"$exchange/x"]);
    assert_eq!(publication.message.view().metadata.bytes, with_headers(&[open]));
}

#[test]
fn a_delivery_count_is_left_out_where_it_would_overfill_the_frame() {
    for (size, is_counted) in [(4_000, true), (4_060, false)] {
        let bytes = with_headers(&[("h", Value::Bytes(&vec![0; size]))]);
        let metadata = Metadata { dialect: Dialect::Amqp, bytes: &bytes };
        let (mut rig, message) = (Rig::consuming(), Message { metadata, ..message("t", b"") });
        let delivery = Delivery {
            consumer: ConsumerId(1),
            message,
            lease: None,
            delivery_count: 1,
            age_ms: 0,
        };
        rig.session.deliver(&delivery, &mut rig.out);
        let Event::Header(header) = events(&rig.out)[1] else { panic!("no header") };
        assert_eq!(headers(header.properties).get("x-delivery-count").is_some(), is_counted);
    }
}
