//! What bad input and refusals lead to.

use trifurca_amqp::codec::DecodeError;

use super::*;

/// A publish up to its header, which claims `body_bytes`.
fn claim(channel: u16, body_bytes: u64) -> Vec<u8> {
    let mut out = Vec::new();
    client::publish(channel, "", "k", &[0, 0], b"", 4096, &mut out);
    let end = out.len() - 3;
    out[end - 8..end].copy_from_slice(&body_bytes.to_be_bytes());
    out
}

fn exchange(name: &str, kind: &str) -> Vec<u8> {
    frame(
        1,
        Method::ExchangeDeclare {
            exchange: name.as_bytes(),
            exchange_type: kind.as_bytes(),
            passive: false,
            durable: true,
            auto_delete: false,
            internal: false,
            no_wait: false,
            arguments: Table::default(),
        },
    )
}

#[test]
fn a_channel_error_warns_once_and_discards_frames_until_close_ok() {
    for (input, code, text) in [
        (declare("amq.x", &[]), 403, "amq."),
        (declare("$stream/x", &[]), 403, "$stream/"),
        (declare("q", &[("x-message-ttl", Value::Integer(-1))]), 406, "x-message-ttl"),
        (declare("q", &[("x-max-age", Value::Text(b"7D"))]), 406, "x-queue-type stream"),
        (exchange("amq.mine", "fanout"), 403, "reserved"),
        (exchange("", "direct"), 403, "default exchange"),
        (exchange("logs", "a\n"), 406, "\"a\\n\""),
        (consume("q", false, &[("x-replay-stream", Value::Text(b"s"))]), 406, "x-replay-from"),
        (
            consume("$subscription/s", false, &[("x-topic-filter", Value::Text(b"a"))]),
            406,
            "only a queue",
        ),
        (publish("", &with_headers(&[("CC", Value::Text(b"q"))])), 406, "CC"),
        (publish("", b"\x00\x10\x03bob"), 406, "user_id"),
        (pika("tx.commit"), 406, "not transactional"),
        (publish("", b"\x01\x00\x02-1"), 406, "expiration"),
        (claim(1, u64::MAX), 406, "message size"),
        (pika("bind"), 404, "no previously declared queue"),
        (pika("ack-1"), 406, "unknown delivery tag 1"),
    ] {
        let mut rig = Rig::open();
        let did = rig.feed(&[input, pika("publish get")].concat()).unwrap();
        assert!(matches!(&did[..], [Did::Warn(line)] if line.contains(text)), "{text}: {did:?}");
        let closed = rig.closed_with();
        assert!(closed.0 == code && closed.1.contains(text), "{closed:?}");
        rig.out.clear();
        rig.send("channel.close-ok channel.open");
        rig.wrote("channel.open-ok");
    }
}

#[test]
fn a_connection_error_is_written_and_ends_the_session() {
    let immediate =
        Method::BasicPublish { exchange: b"", routing_key: b"", mandatory: false, immediate: true };
    for (input, code) in [
        (b"\x09\0\0\0\0\0\0\xce".to_vec(), 501),
        (b"\x08\0\0\0\0\0\0\0".to_vec(), 501),
        (b"\x03\0\x01\xff\xff\xff\xff".to_vec(), 501),
        (publish("", b"\x20\x00\0\0\0\x03\x01k?"), 501),
        ([&claim(1, 1)[..], b"\x03\0\x01\0\0\0\x02ab\xce"].concat(), 501),
        (pika("tune-ok"), 503),
        (pika("channel.open"), 504),
        (frame(2, Method::TxSelect), 504),
        (b"\x03\0\x01\0\0\0\0\xce".to_vec(), 505),
        ([claim(1, 1), pika("get")].concat(), 505),
        (frame(9, Method::ChannelOpen), 530),
        (pika("consume"), 530),
        (frame(1, Method::TxSelectOk), 503),
        (frame(1, Method::ChannelFlow { active: false }), 540),
        (frame(1, immediate), 540),
    ] {
        let mut rig = Rig::consuming();
        let violation = rig.feed(&input).unwrap_err();
        assert_eq!(rig.closed_with().0, code, "{violation}");
    }
}

#[test]
fn another_protocol_version_is_answered_with_ours() {
    let mut rig = Rig::default();
    assert!(rig.feed(b"AMQP\0\x01\0\0").is_err());
    assert_eq!(rig.out, client::PROTOCOL_HEADER);
}

#[test]
fn a_shutdown_is_forced() {
    let mut rig = Rig::open();
    rig.session.close(CloseReason::ShuttingDown, &mut rig.out);
    assert_eq!(rig.closed_with().0, 320);
}

#[test]
fn a_delivery_between_a_refusal_and_the_cancel_is_requeued() {
    let mut rig = Rig::consuming();
    rig.send("purge");
    rig.session.reply(Err(Refusal::new(RefusalKind::Locked, "locked")), &mut rig.out).unwrap();
    rig.deliver_leases(1);
    assert_eq!(rig.feed(&[]).unwrap(), [channel_ended(&[1])]);
    rig.reply(Ok(Reply::Done));
    assert_eq!(rig.closed_with().0, 405);
}

#[test]
fn a_quorum_queue_is_created_with_a_warning() {
    let did = Rig::open().feed(&declare("q", &[("x-queue-type", Value::Text(b"quorum"))])).unwrap();
    assert!(matches!(did[..], [Did::Warn(_), Did::Ask(Request::Create(..))]), "{did:?}");
}

#[test]
fn unfinished_messages_are_bounded_over_the_connection() {
    let mut rig = Rig::open();
    let outcome = (2..=6).try_for_each(|channel| {
        rig.feed(&[frame(channel, Method::ChannelOpen), claim(channel, 16_000_000)].concat())?;
        let part = [&[3, 0, channel as u8, 0, 0, 16, 0][..], &[0; 4096], &[0xce]].concat();
        (0..3_900).try_for_each(|_| rig.feed(&part).map(drop))
    });
    assert!(outcome.is_err());
    assert_eq!(rig.closed_with().0, 506);
}

#[test]
fn tables_nest_only_so_deep() {
    let wrap =
        |inner: Vec<u8>, _| [b"\0F", &(inner.len() as u32).to_be_bytes()[..], &inner].concat();
    assert!(Table::parse(&(0..31).fold(Vec::new(), wrap)).is_ok());
    assert_eq!(Table::parse(&(0..32).fold(Vec::new(), wrap)), Err(DecodeError::TooDeep));
}

#[test]
fn mutated_input_never_panics_garbles_output_or_loses_a_lease() {
    let scripts = [
        "confirm qos-global-2 publish nack-2 publish-mandatory exchange.declare ack-1 \
         publish-empty declare channel.close-ok channel.open consume get channel.close close",
        "tx.select publish nack-2 tx.rollback ack-1 publish-mandatory tx.commit ack-3 recover \
         publish-empty channel.close close",
    ]
    .map(pika);
    for seed in 0..3_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = random.choice(&scripts).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..input.len());
            input[at] = if random.bool() { random.u8(..) } else { input[at] ^ 1 };
        }
        let mut rig = Rig::consuming();
        rig.deliver_leases(3);
        let mut leases = Vec::new();
        for byte in input.chunks(1) {
            // One byte at a time, so that a violation hides no command that came before it.
            let Ok(mut did) = rig.feed(byte) else { break };
            while let Some(next) = did.pop() {
                match next {
                    Did::Settle(lease, _) => leases.push(lease),
                    Did::Publish(message, receipt) => {
                        let properties =
                            trifurca_amqp::metadata::decode(message.view().metadata.bytes);
                        trifurca_amqp::metadata::encode(
                            properties,
                            Guarantee::Transient,
                            &mut Vec::new(),
                        );
                        if let Some(receipt) = receipt {
                            rig.session
                                .published(receipt, Outcome::Unroutable, &mut rig.out)
                                .unwrap();
                        }
                    }
                    Did::Ask(Request::Cancel { requeue, .. }) => {
                        leases.extend(requeue);
                        did.extend(rig.reply(Ok(Reply::Done)));
                    }
                    Did::Ask(Request::Commit(publications, settled)) => {
                        leases.extend(settled.into_iter().map(|(lease, _)| lease));
                        let outcomes = vec![Outcome::Unroutable; publications.len()];
                        did.extend(rig.reply(Ok(Reply::Committed(outcomes))));
                    }
                    Did::Ask(_) => {
                        did.extend(rig.reply(Err(Refusal::new(RefusalKind::NotFound, "none"))))
                    }
                    _ => {}
                }
            }
        }
        events(&rig.out);
        leases.extend(rig.session.take_leases());
        leases.sort_by_key(|lease| lease.sequence);
        assert_eq!(leases, [1, 2, 3].map(lease), "seed {seed}");
    }
}
