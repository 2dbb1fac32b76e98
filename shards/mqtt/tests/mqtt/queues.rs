//! What a session does for named queues: filters, replay, rejections, timeouts and counts.

use trifurca_model::*;
use trifurca_mqtt::client::{self, Packet, QoS, Version};

use crate::harness::*;
use crate::session::delivery;

/// Returns the SUBACK's codes and reason string.
fn subscribe(h: &mut Harness, filters: &[&str], user: &[(&str, &str)]) -> (Vec<u8>, String) {
    let (mut properties, mut packet) = (Vec::new(), Vec::new());
    for (name, value) in user {
        client::user_property(name, value, &mut properties).unwrap();
    }
    let filters: Vec<_> = filters.iter().map(|&filter| (filter, QoS::AtLeastOnce)).collect();
    client::subscribe_with(Version::V5, 1, &properties, &filters, &mut packet).unwrap();
    h.requests.clear();
    h.feed(&packet).unwrap();
    let out = std::mem::take(&mut h.out);
    let Ok(Some((Packet::SubAck(ack), _))) = client::decode(Version::V5, &out, usize::MAX) else {
        panic!("{out:?} is no SUBACK");
    };
    (ack.reasons().map(|reason| reason.0).collect(), ack.reason_string.unwrap_or_default().into())
}

fn aim(queue: &str, filter: &str) -> Request {
    Request::Aim { queue: queue.into(), filter: Filter::parse(filter).unwrap(), or_bind: true }
}

fn replay(queue: &str) -> Request {
    Request::Replay(Replay { queue: queue.into(), stream: None, from: ReplayStart::Beginning })
}

fn consume(queues: &[&str], priority: i32) -> Request {
    let one = |&queue: &&str| {
        let source = Source::Queue(queue.into());
        Subscribe {
            source,
            options: SubscriptionOptions { acknowledged: true, ..Default::default() },
            retained: SendRetained::Always,
            priority,
            reading: Default::default(),
        }
    };
    Request::Subscribe(queues.iter().map(one).collect())
}

#[test]
fn a_queue_gets_all_its_filters_then_one_replay_then_one_consumer() {
    let mut h = Harness::connected(CONNECT_5);
    let user = [("replay-from", "beginning"), ("priority", "-2"), ("other", "x")];
    let (codes, _) = subscribe(&mut h, &["$queue/q/a/#", "$queue/r", "$queue/q/b"], &user);
    assert_eq!(codes, [1, 1, 1]);
    let all = [aim("q", "a/#"), aim("q", "b"), replay("q"), replay("r"), consume(&["q", "r"], -2)];
    assert_eq!(h.requests, all);

    let mut packet = Vec::new();
    client::unsubscribe(Version::V5, 2, &["$queue/q/a/#", "$queue/q/b"], &mut packet).unwrap();
    h.feed(&packet).unwrap();
    assert_eq!(h.requests[all.len()..], [Request::Unsubscribe(vec![Source::Queue("q".into())])]);
    assert_eq!(h.out, hex("b005 0002 00 0000"));
}

#[test]
fn a_refused_filter_or_replay_fails_only_its_own_subscription() {
    let mut h = Harness::connected(CONNECT_5);
    h.refuses = Some(|request| [aim("p", "a"), replay("q")].contains(request));
    let user = [("replay-from", "beginning")];
    let answer = subscribe(&mut h, &["$queue/p/a", "$queue/q", "$queue/r"], &user);
    assert_eq!(answer, (vec![0x83, 0x83, 1], "no".into()));
    assert_eq!(h.requests, [aim("p", "a"), replay("q"), replay("r"), consume(&["r"], 0)]);

    assert_eq!(subscribe(&mut h, &["$queue/p/a"], &user).0, [0x83]);
    assert_eq!(h.requests, [aim("p", "a")]);
}

#[test]
fn terms_that_cannot_be_met_are_refused_before_anything_changes() {
    for (filter, user, words) in [
        ("$queue/q/a", ("priority", "high"), "32-bit integer"),
        ("$queue/q/a", ("replay-from", "2026-13-01"), "not a time"),
        ("$queue/q/a", ("replay-stream", "s"), "needs replay-from"),
        ("a/b", ("replay-from", "beginning"), "needs a queue"),
    ] {
        let mut h = Harness::connected(CONNECT_5);
        let (codes, text) = subscribe(&mut h, &[filter], &[user]);
        assert!(codes == [0x83] && text.contains(words) && h.requests.is_empty(), "{text}");
    }
    let mut h = Harness::connected(CONNECT_5);
    assert_eq!(subscribe(&mut h, &["a/b"], &[("priority", "high")]).0, [1]);
}

#[test]
fn a_311_client_gets_no_puback_from_a_rejected_message_on() {
    let mut h = Harness::connected(CONNECT_311);
    h.session.published(Receipt(1), Outcome::Rejected, &mut h.out).unwrap_err();
    h.session.published(Receipt(2), Outcome::Routed, &mut h.out).unwrap();
    assert_eq!(h.out, b"");
}

#[test]
fn only_a_lease_that_is_still_held_is_overdue() {
    let mut h = Harness::connected(CONNECT_5);
    let [settled, held] = [0, 1].map(|sequence| delivery(&[], 1, sequence));
    assert!(h.session.deliver(&settled, &mut h.out) && h.session.deliver(&held, &mut h.out));
    h.send("40028001");
    h.session.overdue(settled.lease.unwrap(), "late", &mut h.out).unwrap();
    h.session.overdue(held.lease.unwrap(), "late", &mut h.out).unwrap_err();
    assert_eq!(h.out, hex("e009 98 07 1f00046c617465"));
    assert_eq!(h.session.take_leases(), [held.lease.unwrap()]);
}

#[test]
fn the_delivery_count_replaces_the_publishers_and_yields_to_the_packet_size() {
    let count = |text| {
        let mut properties = Vec::new();
        client::user_property(DELIVERY_COUNT_HEADER, text, &mut properties).unwrap();
        properties
    };
    let takes_32_bytes = "101300044d5154540502000005 2700000020 000163";
    for (connect, published, sent) in
        [(CONNECT_5, count("9"), count("2")), (takes_32_bytes, vec![], vec![])]
    {
        let mut h = Harness::connected(connect);
        let again = Delivery { delivery_count: 2, ..delivery(&published, 1, 0) };
        assert!(h.session.deliver(&again, &mut h.out));
        let (packet, _) = client::decode(Version::V5, &h.out, usize::MAX).unwrap().unwrap();
        assert!(matches!(packet, Packet::Publish(it) if it.dup && it.properties == sent));
    }
}
