//! The client codec against packets captured from Mosquitto and its clients.

use trifurca_mqtt::client::{self, Connect, Packet, Publish, QoS, Reason, Version};

use crate::harness::*;

#[test]
fn it_writes_what_real_clients_write() {
    let (v5, mut out) = (Version::V5, Vec::new());
    let terms =
        Connect { clean_start: true, keep_alive_s: 60, receive_maximum: 20, ..Connect::default() };
    client::connect(v5, &terms, &mut out).unwrap();
    let terms = Connect { client_id: "pub", user: Some("ns:al"), password: Some(b"pw"), ..terms };
    client::connect(Version::V311, &terms, &mut out).unwrap();
    let qos = QoS::AtLeastOnce;
    let filters = [("a/#", QoS::ExactlyOnce), ("$queue/a%2Fb", qos), ("$subscription/s", qos)];
    client::subscribe(v5, 1, &filters, &mut out).unwrap();
    client::unsubscribe(v5, 3, &["a/#"], &mut out).unwrap();
    let properties = &hex(PUBLISH_5)[10..44];
    let packet = Publish {
        topic: b"a/b",
        qos,
        packet_id: 1,
        properties,
        payload: b"hi",
        ..Publish::default()
    };
    client::publish(v5, &packet, &mut out).unwrap();
    client::puback(1, &mut out);
    client::pingreq(&mut out);
    client::disconnect(&mut out);
    let expected =
        [CONNECT_5, CONNECT_311, PAHO_SUBSCRIBE, PAHO_UNSUBSCRIBE, PUBLISH_5, "40020001c000e000"];
    assert_eq!(out, hex(&expected.concat()));
}

#[test]
fn it_reads_what_mosquitto_writes() {
    let input = hex("200900000622000a210014 9006000100020101 320a0003612f620001006869 4003000110");
    let at = |start| client::decode(Version::V5, &input[start..], 100).unwrap().unwrap().0;
    assert!(matches!(at(0), Packet::ConnAck(ack) if ack.receive_maximum == 20));
    assert!(matches!(at(11), Packet::SubAck(ack) if ack.codes == [2, 1, 1]));
    assert!(matches!(at(19), Packet::Publish(message) if message.payload == b"hi"));
    assert!(matches!(at(31), Packet::PubAck(ack) if ack.reason == Reason::NO_MATCHING_SUBSCRIBERS));
}
