//! Properties on their way to and from other protocols, and as routing reads them.

use trifurca_amqp::metadata::{
    HeaderIndex, TYPES_HEADER, decode, decode_with_types, encode, priority,
};

use super::*;

fn header<'a>(name: &'a str, value: Option<&'a [u8]>) -> Header<'a> {
    Header { name: name.as_bytes().into(), value: value.map(Into::into) }
}

fn encoded(properties: &Properties<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    encode(properties.clone(), Guarantee::AtLeastOnce, &mut out);
    out
}

#[test]
fn typed_values_become_text() {
    let input = pika("publish");
    let Event::Header(content) = events(&input)[1] else { panic!("no header") };
    let text = |name, value: &'static str| header(name, Some(value.as_bytes()));
    let expected = [
        text("text", "é"),
        header("bytes", Some(b"\xff")),
        header("void", None),
        text("int", "-7"),
        text("flag", "true"),
        text("price", "-0.05"),
        text("list", "a"),
        text("list", "b"),
        text("mixed", r#"[1,"a"]"#),
        text("table", r#"{"k":1099511627776}"#),
        text("x-content-type", "text/plain"),
        text("x-correlation-id", "c"),
        text("x-reply-to", "$queue/r%2F1"),
        text("x-expiry-ms", "1500"),
        text("x-priority", "3"),
        text("x-timestamp-ms", "1700000000000"),
    ];
    let properties = decode(content.properties);
    assert_eq!(decode(&encoded(&properties)), properties);
    assert_eq!(properties.into_headers(), expected);
}

#[test]
fn what_has_no_place_in_amqp_survives_a_round_trip() {
    let long = "n".repeat(300);
    let mut properties = Properties::default();
    properties.set(Field::ContentType, long.as_bytes());
    properties.set(Field::CorrelationId, &b"\xff"[..]);
    properties.set(Field::Key, &b"k"[..]);
    properties.set_number(Field::Priority, 300);
    properties.set_number(Field::TimestampMs, 1_500);
    properties.push_header(header("twice", None));
    properties.push_header(header("twice", Some(b"\xfe")));
    properties.push_header(header(&long, Some(b"v")));
    properties.push_header(header("x-long-names", Some(b"mine")));
    let bytes = encoded(&properties);
    assert_eq!(decode(&bytes), properties);

    let basic = BasicProperties::decode(&bytes).unwrap();
    assert_eq!((basic.timestamp, basic.priority, basic.delivery_mode), (Some(1), None, Some(2)));
    assert_eq!(basic.correlation_id, Some(&b"x-base64:/w=="[..]));
}

#[test]
fn a_reply_topic_is_a_key_in_the_default_exchange_or_else_a_header() {
    let (longest, too_long) = ("r".repeat(239), "r".repeat(240));
    for (topic, reply_to) in [
        ("$queue/a%2Fb", Some("a/b")),
        ("replies/1", Some("amq.reply-topic.replies%2F1")),
        (&longest, Some(&format!("amq.reply-topic.{longest}"))),
        (&too_long, None),
        ("$share/no/topic", None),
    ] {
        let mut properties = Properties::default();
        properties.set(Field::ReplyTo, topic.as_bytes());
        let bytes = encoded(&properties);
        assert_eq!(BasicProperties::decode(&bytes).unwrap().reply_to, reply_to.map(str::as_bytes));
        assert_eq!(decode(&bytes), properties);
    }
}

#[test]
fn a_binary_correlation_id_is_base64_while_that_fits_and_then_a_header() {
    for (id, fits) in [(&[0xff; 183][..], true), (&[0xff; 184], false)] {
        let mut properties = Properties::default();
        properties.set(Field::CorrelationId, id);
        let bytes = encoded(&properties);
        let basic = BasicProperties::decode(&bytes).unwrap();
        let header = basic.headers.and_then(|it| it.get("x-correlation-id"));
        assert_eq!(basic.correlation_id.is_some(), fits);
        assert_eq!(header, (!fits).then_some(Value::Bytes(id)));
        assert_eq!(decode(&bytes), properties);
    }
}

#[test]
fn only_entries_that_text_would_change_are_kept_with_their_types() {
    let (mut buffer, mut kept) = (Vec::new(), Vec::new());
    let plain = [
        ("text", Value::Text(b"7")),
        ("binary", Value::Bytes(b"\xff")),
        ("void", Value::Void),
        ("list", Value::Array(Array::build([Value::Text(b"a"), Value::Void], &mut buffer))),
        ("x-key", Value::Text(b"k")),
    ];
    let bytes = with_headers(&plain);
    assert_eq!(decode_with_types(&bytes), decode(&bytes));

    let typed = [("n", Value::Integer(7)), ("x-type", Value::Text(b"not the property"))];
    let bytes = with_headers(&[&plain[..], &typed].concat());
    let expected = table(&typed, &mut kept).as_bytes();
    assert_eq!(decode_with_types(&bytes).header(TYPES_HEADER), Some(expected));
}

#[test]
fn a_type_is_restored_only_while_its_text_is_unchanged() {
    let typed = ["same", "changed", "removed", "repeated"].map(|name| (name, Value::Integer(7)));
    let bytes = with_headers(&typed);
    let mut properties = decode_with_types(&bytes);
    properties.set_header("changed", &b"8"[..]);
    properties.take_header("removed");
    properties.push_header(header("repeated", Some(b"7")));

    let (bytes, mut buffer) = (encoded(&properties), Vec::new());
    let expected = [
        (&b"same"[..], Value::Integer(7)),
        (b"repeated", Value::Array(Array::build([Value::Text(b"7"); 2], &mut buffer))),
        (b"changed", Value::Text(b"8")),
    ];
    assert_eq!(headers(&bytes).entries().collect::<Vec<_>>(), expected);
}

#[test]
fn types_that_are_no_valid_table_restore_nothing() {
    let too_deep = (0..40).fold(b"\x01nV".to_vec(), |inner, _| {
        [b"\x01nF", &(inner.len() as u32).to_be_bytes()[..], &inner].concat()
    });
    for damage in [&b"\x01"[..], b"\x01m?", b"\x01mS\xff\xff\xff\xff", &too_deep] {
        let mut properties = Properties::default();
        properties.push_header(header("flag", Some(b"true")));
        properties.set_header(TYPES_HEADER, [b"\x04flagt\x01", damage].concat());
        let bytes = encoded(&properties);
        let entries: Vec<_> = headers(&bytes).entries().collect();
        assert_eq!(entries, [(&b"flag"[..], Value::Text(b"true"))]);
    }
}

#[test]
fn a_header_asks_for_a_message_to_be_retained() {
    for (value, expected) in [
        (Value::Bool(true), true),
        (Value::Integer(1), true),
        (Value::Text(b"true"), true),
        (Value::Bytes(b"1"), true),
        (Value::Bool(false), false),
        (Value::Integer(2), false),
        (Value::Text(b"yes"), false),
        (Value::Void, false),
    ] {
        let (mut buffer, retain) = (Vec::new(), ("x-retain", value));
        let copies = ("CC", Value::Array(Array::build([Value::Text(b"other")], &mut buffer)));
        for entries in [&[retain][..], &[retain, copies]] {
            let did = Rig::open().feed(&publish("amq.topic", &with_headers(entries))).unwrap();
            let [Did::Publish(message, _) | Did::PublishCopies(Publication { message, .. })] =
                &*did
            else {
                panic!("{did:?}")
            };
            assert_eq!(message.view().retain, expected, "{entries:?}");
        }
    }
}

#[test]
fn invalid_bytes_give_no_properties() {
    for bytes in [&b""[..], b"\xff", b"\x20\x00\xff\xff\xff\xff"] {
        assert_eq!(decode(bytes), Properties::default());
    }
}

/// The text that other protocols get for each header in a table of `entries`.
fn translated(entries: &[(&[u8], Value<'_>)]) -> Vec<String> {
    let (mut buffer, mut bytes) = (Vec::new(), vec![0x20, 0]);
    let table = Table::build(entries.iter().copied(), &mut buffer).as_bytes();
    bytes.extend((table.len() as u32).to_be_bytes().iter().chain(table));
    let text = |header: Header<'_>| String::from_utf8(header.value.unwrap().into()).unwrap();
    decode(&bytes).into_headers().into_iter().map(text).collect()
}

#[test]
fn arrays_share_a_budget_for_repeating_their_names_and_then_become_json() {
    let mut buffer = Vec::new();
    let five = Value::Array(Array::build([Value::Text(b"v"); 5], &mut buffer));
    let values = translated(&[(&[b'a'; 255], five), (&[b'b'; 255], five)]);
    assert_eq!(values, ["v", "v", "v", "v", "v", r#"["v","v","v","v","v"]"#]);

    let many = Value::Array(Array::build([Value::Text(b"v"); 10_000], &mut buffer));
    assert_eq!(translated(&[(b"tag", many)]).len(), 10_000);
    assert_eq!(translated(&[(&[b'a'; 255], many)]).len(), 1);
}

#[test]
fn a_number_of_many_zeros_gets_an_exponent() {
    let tiny = Value::Decimal { scale: 255, digits: -15 };
    let numbers = [Value::Double(1e300), Value::Float(1e-40), tiny, Value::Double(1e6)];
    let values = translated(&numbers.map(|number| (&b"n"[..], number)));
    assert_eq!(values, ["1e300", "1e-40", "-15e-255", "1000000"]);
}

#[test]
fn the_priority_is_found_behind_whatever_comes_before_it() {
    let input = pika("publish");
    let Event::Header(content) = events(&input)[1] else { panic!("no header") };
    assert_eq!(priority(content.properties), Some(3));
    assert_eq!(priority(b"\x48\x00\x04gzip\x07"), Some(7));
    for bytes in [&b""[..], client::PERSISTENT_PROPERTIES, &content.properties[..20]] {
        assert_eq!(priority(bytes), None);
    }
}

#[test]
fn a_number_or_a_boolean_matches_its_text_only_in_translated_headers() {
    let bytes = with_headers(&[("n", Value::Text(b"7")), ("b", Value::Text(b"true"))]);
    let arguments = [("n".into(), Argument::Integer(7)), ("b".into(), Argument::Bool(true))].into();
    assert!(HeaderIndex::new(&bytes, false).matches(&arguments));
    assert!(!HeaderIndex::new(&bytes, true).matches(&arguments));
}

#[test]
fn a_repeated_header_does_not_stand_in_for_a_missing_one() {
    let arguments = [("a".into(), Argument::Void), ("b".into(), Argument::Void)].into();
    assert!(!HeaderIndex::new(&with_headers(&[("a", Value::Void); 2]), true).matches(&arguments));
    assert!(HeaderIndex::new(&[], true).matches(&[].into()));
}

#[test]
fn any_value_of_a_repeated_header_matches() {
    let headers = [("b", 1), ("c", 0), ("a", 0), ("b", 2), ("b", 3)];
    let bytes = with_headers(&headers.map(|(name, it)| (name, Value::Integer(it))));
    let matches = |it| HeaderIndex::new(&bytes, true).matches(&[("b".into(), it)].into());
    assert_eq!([0, 1, 2, 3].map(Argument::Integer).map(matches), [false, true, true, true]);
}
