//! The exchanges of QoS 2, in both directions.

use trifurca_model::{Command, Delivery, Guarantee, Outcome, PublishId, Session as _, Settlement};
use trifurca_mqtt::{Session, Settings};

use crate::harness::*;
use crate::session::delivery;

fn exact(delivery_count: u32) -> Delivery<'static> {
    let mut it = Delivery { delivery_count, ..delivery(&[], 0, 6) };
    it.message.guarantee = Guarantee::ExactlyOnce;
    it
}

#[test]
fn a_delivery_keeps_its_lease_until_pubcomp() {
    let (mut h, lease) = (Harness::connected(CONNECT_311), exact(0).lease.unwrap());
    assert!(h.session.deliver(&exact(0), &mut h.out));
    assert_eq!(h.send("50020007"), hex("3409 0003612f62 0007 6869  62020007"));
    assert_eq!(h.send("70020007"), b"");
    let expected = [Command::Received(lease), Command::Settle(lease, Settlement::Ack)];
    assert_eq!(h.commands, expected.map(|it| format!("{it:?}")));
}

#[test]
fn a_message_that_was_received_is_resumed_at_pubrel() {
    let mut h = Harness::connected(CONNECT_311);
    assert!(h.session.deliver(&exact(Delivery::RECEIVED), &mut h.out));
    assert_eq!(h.out, hex("62020007"));
    assert!(h.feed(&hex("40020007")).unwrap_err().0.contains("PUBACK is not the answer"));
    assert_eq!(h.session.take_leases(), [exact(0).lease.unwrap()]);
}

#[test]
fn a_stray_pubrec_is_answered_unless_its_message_may_come_again() {
    assert_eq!(Harness::connected(CONNECT_5).send("50020007"), hex("6203000792"));
    assert_eq!(Harness::connected(PAHO_CONNECT).send("50020007"), b"");
}

#[test]
fn a_publish_counts_against_the_receive_maximum_until_its_last_answer() {
    let session = Session::new(Settings { receive_maximum: 1, ..Settings::default() });
    let mut h = Harness::of(session);
    h.send(CONNECT_5);
    h.outcome = Some(Outcome::Rejected);
    assert_eq!(h.send("3406 000161 0001 00")[2..5], [0, 1, 0x97]);
    h.outcome = Some(Outcome::Routed);
    assert_eq!(h.send("3406 000161 0002 00"), hex("50020002"));
    h.session.released(PublishId(2), true, &mut h.out);
    h.session.released(PublishId(2), false, &mut h.out);
    assert_eq!(h.send("3406 000161 0003 00"), hex("70020002 7003000292 50020003"));
    h.feed(&hex("3406 000161 0004 00")).unwrap_err();
    assert_eq!(h.out[2], 0x93);
}
