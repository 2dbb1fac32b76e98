//! The mechanisms of logging in, and what a user may not do.

use super::*;

fn start(session: trifurca_amqp::Session) -> Rig {
    let mut rig = Rig { session, ..Rig::default() };
    rig.feed(&client::PROTOCOL_HEADER).unwrap();
    rig
}

fn start_ok(mechanism: &str, response: &[u8]) -> Vec<u8> {
    let (client_properties, mechanism) = (Table::default(), mechanism.as_bytes());
    frame(0, Method::ConnectionStartOk { client_properties, mechanism, response, locale: b"en_US" })
}

/// With channel 1 open, after this `reply` to its login.
fn logged_in(mechanism: &str, response: &[u8], reply: Reply) -> Rig {
    let mut rig = start(Default::default());
    rig.feed(&[start_ok(mechanism, response), pika("tune-ok open channel.open")].concat()).unwrap();
    rig.reply(Ok(reply));
    rig
}

#[test]
fn each_mechanism_gives_its_proof_once_the_vhost_is_known() {
    let password = Proof::Password(Password(b"hunter2".into()));
    let amqplain = b"\x05LOGINS\0\0\0\x03bob\x08PASSWORDS\0\0\0\x07hunter2";
    for (mechanism, response, user, proof) in [
        ("PLAIN", &b"\0bob\0hunter2"[..], Some("bob"), password.clone()),
        ("AMQPLAIN", amqplain, Some("bob"), password),
        ("EXTERNAL", b"\0*\0*", None, Proof::Certificate),
        ("ANONYMOUS", b"", None, Proof::None),
    ] {
        let mut rig = start(Default::default());
        assert_eq!(rig.feed(&start_ok(mechanism, response)).unwrap(), []);
        let shown = format!("{:?}", rig.session);
        assert!(!shown.contains("hunter2") && !shown.contains("104, 117"), "{shown}");
        let login = Login { namespace: Some("default".into()), user: user.map(Into::into), proof };
        assert_eq!(rig.send("tune-ok open"), [Did::Ask(Request::Login(login))]);
    }
}

#[test]
fn external_is_offered_only_to_a_client_with_a_certificate() {
    for has_certificate in [false, true] {
        let rig = start(trifurca_amqp::Session::new().with_certificate(has_certificate));
        let [Event::Method(Method::ConnectionStart { mechanisms, .. })] = events(&rig.out)[..]
        else {
            panic!("{:?}", events(&rig.out))
        };
        assert_eq!(mechanisms.ends_with(b"EXTERNAL"), has_certificate);
    }
}

#[test]
fn a_malformed_response_is_refused_and_not_repeated() {
    for (mechanism, code) in [("PLAIN", 403), ("AMQPLAIN", 403), ("CRAM-MD5", 503)] {
        let mut rig = start(Default::default());
        let Violation(line) = rig.feed(&start_ok(mechanism, b"hunter2")).unwrap_err();
        assert!(rig.closed_with().0 == code && !line.contains("hunter2"), "{line}");
    }
}

#[test]
fn a_refused_login_has_rabbitmqs_code() {
    for (kind, code) in [
        (RefusalKind::BadLogin, 403),
        (RefusalKind::Busy, 506),
        (RefusalKind::UnknownNamespace, 530),
        (RefusalKind::Denied, 403),
        (RefusalKind::Limit, 530),
    ] {
        let mut rig = start(Default::default());
        rig.send("start-ok tune-ok open");
        assert!(rig.session.reply(Err(Refusal::new(kind, "no")), &mut rig.out).is_err());
        assert_eq!(rig.closed_with().0, code);
    }
}

#[test]
fn user_id_must_be_the_admitted_user() {
    let admitted = || Reply::Admitted { user: "al".into(), server_final: None };
    for (mechanism, reply, user_id, is_taken) in [
        ("PLAIN", admitted(), "al", true),
        ("PLAIN", admitted(), "ns:al", false),
        ("EXTERNAL", admitted(), "al", true),
        ("EXTERNAL", admitted(), "bob", false),
        ("PLAIN", Reply::Done, "al", true),
        ("PLAIN", Reply::Done, "ns:al", true),
        ("ANONYMOUS", Reply::Done, "", false),
    ] {
        let (mut rig, mut properties) = (logged_in(mechanism, b"\0ns:al\0pw", reply), Vec::new());
        BasicProperties { user_id: Some(user_id.as_bytes()), ..Default::default() }
            .write(&mut properties);
        let did = rig.feed(&publish("", &properties)).unwrap();
        assert_eq!(matches!(did[..], [Did::Publish(..)]), is_taken, "{mechanism} {user_id}");
        assert!(is_taken || rig.closed_with().0 == 406);
    }
}

#[test]
fn a_denied_publish_is_never_confirmed_and_closes_its_channel() {
    let mut rig = Rig::open();
    let publishes = rig.send("confirm publish publish publish");
    rig.out.clear();
    for (did, outcome) in
        publishes.into_iter().zip([Outcome::Routed, Outcome::Denied, Outcome::Routed])
    {
        rig.resolve(vec![did], outcome);
    }
    rig.session.flush(&mut rig.out);
    let ack = |delivery_tag| Method::BasicAck { delivery_tag, multiple: false };
    let nack = Method::BasicNack { delivery_tag: 2, multiple: false, requeue: false };
    assert_eq!(events(&rig.out), [ack(1), nack, ack(3)].map(Event::Method));
    rig.feed(&[]).unwrap();
    assert_eq!(rig.closed_with().0, 403);
}

#[test]
fn a_transaction_with_a_denied_publish_gets_no_commit_ok() {
    let mut rig = Rig::open();
    rig.send("tx.select publish publish tx.commit");
    rig.out.clear();
    rig.reply(Ok(Reply::Committed(vec![Outcome::Routed, Outcome::Denied])));
    assert_eq!((events(&rig.out).len(), rig.closed_with().0), (1, 403));
}
