//! What a transaction keeps back, and what becomes of that.

use Settlement::{Ack, Requeue};

use super::*;

/// With three deliveries, of which the transaction has acked the first and requeued the second.
fn settling() -> Rig {
    let mut rig = Rig::consuming();
    rig.deliver_leases(3);
    assert_eq!(rig.send("tx.select nack-2 ack-1"), []);
    rig.wrote("tx.select-ok");
    rig
}

#[test]
fn a_commit_hands_over_all_at_once_and_is_answered_after_its_returns() {
    let mut rig = settling();
    let probes = ["a/b", "$queue/q"].map(|topic| Did::Probe(topic.into()));
    assert_eq!(rig.send("publish publish-mandatory"), probes);
    let did = rig.send("tx.commit");
    let [Did::Ask(Request::Commit(publications, settled))] = &did[..] else { panic!("{did:?}") };
    let bodies: Vec<_> = publications.iter().map(|it| it.message.view().body()).collect();
    assert_eq!(bodies, [&b"hello"[..], b"x"]);
    assert_eq!(publications[1].message.view().guarantee, Guarantee::AtLeastOnce);
    assert_eq!(settled, &[(lease(2), Requeue), (lease(1), Ack)]);
    rig.reply(Ok(Reply::Committed(vec![Outcome::Unroutable; 2])));
    rig.wrote("return tx.commit-ok");
    assert_eq!(rig.session.take_leases(), [lease(3)]);
}

#[test]
fn a_rollback_drops_publishes_and_gives_tags_back() {
    let mut rig = settling();
    let did = rig.send("publish tx.rollback ack-to-3 tx.commit");
    let settled = [1, 2, 3].map(|sequence| (lease(sequence), Ack)).into();
    assert_eq!(did[1..], [Did::Ask(Request::Commit(Vec::new(), settled))]);
    rig.wrote("tx.rollback-ok");
}

#[test]
fn what_is_not_committed_returns_in_order_with_its_channel_or_connection() {
    assert_eq!(settling().session.take_leases(), [1, 2, 3].map(lease));
    let mut rig = settling();
    assert_eq!(rig.send("channel.close"), [channel_ended(&[1, 2, 3])]);
}

#[test]
fn an_ack_makes_room_only_once_it_is_committed() {
    let mut rig = settling();
    rig.send("qos-global-2");
    assert!(!rig.session.has_room(ConsumerId(1)));
    rig.send("tx.commit");
    assert!(rig.session.has_room(ConsumerId(1)));
}

#[test]
fn the_bound_counts_only_what_is_still_open() {
    let (mut rig, mut large) = (Rig::open(), Vec::new());
    client::publish(
        1,
        "",
        "q",
        &[0, 0],
        &vec![0; limits::TRANSACTION_BYTES / 64],
        4096,
        &mut large,
    );
    let accepted = |rig: &mut Rig, most| {
        let is_accepted = |_: &_| matches!(rig.feed(&large).unwrap()[..], [Did::Probe(_)]);
        (0..most).take_while(is_accepted).count()
    };
    rig.send("tx.select");
    assert_eq!(accepted(&mut rig, 64), 63);
    assert_eq!(rig.closed_with().0, 406);
    rig.send("channel.close-ok channel.open tx.select");
    assert_eq!(accepted(&mut rig, 40), 40);
    rig.send("tx.rollback");
    assert_eq!(accepted(&mut rig, 40), 40);
}
