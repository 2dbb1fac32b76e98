//! Properties on their way to and from other protocols.

use trifurca_model::{Field, Header, Properties};
use trifurca_mqtt::client::{self, Publish, Version};
use trifurca_mqtt::metadata::{decode, encode};

use crate::harness::*;

#[test]
fn mqtts_own_fields_and_ordinary_text_cross_as_they_are() {
    let packet = hex(PUBLISH_5);
    let properties = decode(&packet[10..44]);
    assert_eq!(properties.number(Field::ExpiryMs), Some(60_000));
    assert_eq!(properties.get(Field::ReplyTo), Some(&b"r"[..]));
    let mut out = Vec::new();
    encode(properties, &mut out);
    assert_eq!(
        out,
        hex("020000003c 03000a746578742f706c61696e 08000172 0900026964 2600016b000176")
    );
}

#[test]
fn any_headers_become_legal_properties_and_come_back() {
    let (full, long, binary) = ("a".repeat(65_535), "😀".repeat(40_000), vec![0xff; 60_000]);
    let texts = [
        "",
        "a",
        "#",
        "\0",
        "\n",
        "\u{ffff}",
        "x-null:",
        "x-base64:",
        "x-base64:YQ==",
        "x-base64:!",
        "x-name-continued",
        "x-value-continued",
        &full,
        &long,
    ];
    let values: Vec<_> = texts.iter().map(|text| text.as_bytes()).chain([&binary[..]]).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let mut properties = Properties::default();
        let field = Field::ALL[rng.usize(..5)];
        properties.set(field, *rng.choice(&values).unwrap());
        for _ in 0..3 {
            let name = (*rng.choice(&values).unwrap()).into();
            let value = values.get(rng.usize(..=values.len())).map(|&value| value.into());
            properties.push_header(Header { name, value });
        }
        let (mut bytes, mut packet) = (Vec::new(), Vec::new());
        encode(properties.clone(), &mut bytes);
        assert!(decode(&bytes) == properties);
        let publish = Publish { topic: b"a", properties: &bytes, ..Publish::default() };
        client::publish(Version::V5, &publish, &mut packet).unwrap();
        assert_eq!(Harness::connected(CONNECT_5).feed(&packet), Ok(()));
    }
}
