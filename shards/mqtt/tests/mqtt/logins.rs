//! Logging in, and what a user may not do.

use trifurca_model::{Session as _, *};
use trifurca_mqtt::client::{self, Version};

use crate::harness::*;

#[test]
fn an_empty_user_name_or_password_is_none() {
    let password = || Proof::Password(Password(b"hunter2".into()));
    for (sent, user, proof) in [
        (("al", "hunter2"), Some("al"), password()),
        (("al", ""), Some("al"), Proof::None),
        (("", ""), None, Proof::None),
    ] {
        let terms = client::Connect {
            client_id: "c",
            user: Some(sent.0),
            password: Some(sent.1.as_bytes()),
            ..Default::default()
        };
        for version in [Version::V31, Version::V311, Version::V5] {
            let (mut h, mut connect) = (Harness::default(), Vec::new());
            client::connect(version, &terms, &mut connect).unwrap();
            h.feed(&connect).unwrap();
            let login = Login { namespace: None, user: user.map(Into::into), proof: proof.clone() };
            assert_eq!(h.requests[0], Request::Login(login));
            let shown = format!("{terms:?} {:?} {:?}", h.requests, h.session);
            assert!(!shown.contains("hunter2") && !shown.contains("104, 117"), "{shown}");
        }
    }
}

#[test]
fn a_refused_login_has_its_code_in_each_version() {
    for (kind, old, new) in [
        (RefusalKind::BadLogin, 4, 0x86),
        (RefusalKind::Denied, 5, 0x87),
        (RefusalKind::Busy, 3, 0x89),
        (RefusalKind::Limit, 3, 0x97),
    ] {
        for (connect, code) in [(CONNECT_311, old), (CONNECT_5, new)] {
            let mut h = Harness::default();
            h.session.receive(&hex(connect), &mut Scratch::default(), &mut h.out).unwrap();
            assert!(h.session.reply(Err(Refusal::new(kind, "no")), &mut h.out).is_err());
            assert_eq!((h.out[0], h.out[3]), (0x20, code), "{kind:?}");
        }
    }
}

#[test]
fn a_denied_publish_gets_0x87_in_mqtt_5_and_no_answer_before() {
    for (first, answer) in [("32", 0x40), ("34", 0x50)] {
        let mut h = Harness::connected(CONNECT_5);
        h.outcome = Some(Outcome::Denied);
        let out = h.send(&format!("{first}08 0003612f62 0001 00"));
        assert_eq!((out[0], out[4]), (answer, 0x87));

        let mut h = Harness::connected(CONNECT_311);
        h.outcome = Some(Outcome::Denied);
        let Violation(line) = h.feed(&hex(&format!("{first}07 0003612f62 0001"))).unwrap_err();
        assert!(line.contains("may not publish") && h.out.is_empty(), "{line}");
    }
}

#[test]
fn a_311_publish_to_the_brokers_own_topics_is_answered_all_the_same() {
    let mut h = Harness::connected(CONNECT_311);
    h.outcome = Some(Outcome::Denied);
    // `$SYS/broker/x`
    assert_eq!(h.send("3211 000d245359532f62726f6b65722f78 0001"), hex("40020001"));
}

#[test]
fn a_revoked_or_evicted_client_is_told_which() {
    for (reason, code) in [(CloseReason::Revoked, 0x87), (CloseReason::Evicted, 0x98)] {
        let mut h = Harness::connected(CONNECT_5);
        h.session.close(reason, &mut h.out);
        assert_eq!((h.out[0], h.out[2]), (0xe0, code));
    }
}
