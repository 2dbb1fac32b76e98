//! What a session tells a client that breaks a rule, and what it logs.

use trifurca_mqtt::client::{self, Packet, Version};

use crate::harness::*;

fn check(connect: &str, packet: &str, code: u8, words: &str) {
    let mut h = Harness::connected(connect);
    let line = h.feed(&hex(packet)).expect_err(packet).0;
    let (reason, text) = match client::decode(Version::V5, &h.out, usize::MAX).unwrap().unwrap().0 {
        Packet::ConnAck(ack) if connect.is_empty() => (ack.reason, ack.reason_string),
        Packet::Disconnect(bye) if !connect.is_empty() => (bye.reason, bye.reason_string),
        other => panic!("{other:?}"),
    };
    assert_eq!(reason.0, code, "{line}");
    assert!(line.contains(words) && text.unwrap().contains(words), "{line}");
}

#[test]
fn each_v5_violation_has_its_code_and_words() {
    for (packet, code, words) in [
        ("3606000161000100", 0x81, "QoS 3"),
        ("380400016100", 0x81, "DUP"),
        ("3206000161000000", 0x82, "must not be 0"),
        ("300400012300", 0x90, "wildcards"),
        ("30040001ff00", 0x81, "UTF-8"),
        ("3003000000", 0x82, "empty"),
        ("3006000003230001", 0x82, "has not been set"),
        ("300700016103230000", 0x94, "not 0"),
        ("300700016103230081", 0x94, "not 129"),
        ("3006000161020b01", 0x82, "subscription identifier"),
        ("30080001610401000100", 0x82, "twice"),
        ("3006000161020102", 0x82, "must not be 2"),
        ("30080001610408000123", 0x82, "response topic"),
        ("30080001610403000100", 0x81, "control character"),
        ("300400010900", 0x81, "control character"),
        ("30060003efbfbf00", 0x81, "noncharacter"),
        ("3008000161040800010a", 0x81, "control character"),
        ("300b00016107 26 0002c285 0000", 0x81, "control character"),
        ("300c00016108 26 0000 0003efb790", 0x81, "noncharacter"),
        ("820700010000010000", 0x81, "NUL"),
        ("3006000161022401", 0x81, "may not stand"),
        ("3006000161027f01", 0x81, "no property"),
        ("300400016109", 0x81, "ends inside"),
        ("30ffffff7f", 0x95, "over the limit"),
        ("30ffffffff", 0x81, "four bytes"),
        ("80", 0x81, "reserved flags"),
        ("8203000100", 0x82, "no filter"),
        ("82090001020b0000016100", 0x82, "must not be 0"),
        ("8210000100000a2473686172652f672f6104", 0x82, "No Local"),
        ("c08000", 0x81, "padded"),
        ("30050001618000", 0x81, "padded"),
        ("4003000192", 0x82, "code 0x92"),
        ("e0018e", 0x82, "code 0x8E"),
        ("820700010000016140", 0x81, "reserved bits"),
        ("820700010000016130", 0x82, "retain handling"),
        ("c00100", 0x81, "follow"),
        ("6a020001", 0x81, "PUBREL"),
        ("f000", 0x82, "AUTH"),
        ("d000", 0x82, "only a server"),
        ("e00700051100000001", 0x82, "expiry"),
        (CONNECT_5, 0x82, "one CONNECT"),
    ] {
        check(CONNECT_5, packet, code, words);
    }
}

#[test]
fn a_bad_v5_connect_is_refused_in_connack() {
    for (packet, code, words) in [
        ("100700044d51545406", 0x84, "level 6"),
        ("100d00044d51545405030000000000", 0x81, "reserved"),
        ("101000044d5154540502000003210000 0000", 0x82, "ReceiveMaximum"),
        ("101100044d515454050200000415000178 0000", 0x8c, "enhanced"),
        ("101300044d51545405060000000000 00 000109 0000", 0x81, "control character"),
        ("101700044d51545405060000000000 04 03000109 000177 0000", 0x81, "control character"),
    ] {
        check("", packet, code, words);
    }
}

#[test]
fn older_clients_get_a_return_code_where_there_is_one() {
    for (connect, packet, out, words) in [
        ("", "101100064d51497364700402003c00036f6c64", "20020001", "level 4"),
        ("", "100e00064d51497364700302003c0000", "20020002", "empty client id"),
        ("", "100c00044d515454040000000000", "20020002", "clean session"),
        ("", "100c00044d515454044200000000", "", "password"),
        ("", "10808040", "", "over the limit"),
        ("", "30", "", "before CONNECT"),
        (CONNECT_311, "3603000161", "", "QoS 3"),
    ] {
        let mut h = Harness::connected(connect);
        let line = h.feed(&hex(packet)).unwrap_err().0;
        assert!(line.contains(words) && h.out == hex(out), "{line}");
    }
}
