//! Framing, versions and the APIs other than Produce.

use trifurca_kafka::ErrorCode;
use trifurca_kafka::client::Requests;

use crate::vectors::{self, exchange, exchanges};
use crate::{ask, connect, response};

pub fn frame(key: u8, version: u8, body: &[u8]) -> Vec<u8> {
    let len = (10 + body.len() as u32).to_be_bytes();
    [&len[..], &[0, key, 0, version, 0, 0, 0, 5, 0xff, 0xff], body].concat()
}

#[test]
fn every_version_is_answered_as_kafka_python_encodes_it_wherever_the_input_is_split() {
    // From the list of APIs in a response, each with its key and its least and greatest version.
    let offered = &exchange("ApiVersions-v0").1[14..];
    let versions = offered.as_chunks::<6>().0.iter().map(|api| usize::from(api[5] - api[3] + 1));
    assert_eq!(exchanges().count(), versions.sum::<usize>());
    let handshake = exchange("SaslHandshake-v1").0;
    for (name, request, expected) in exchanges() {
        for at in 0..request.len() {
            let (mut engine, mut connection) = connect();
            if name.starts_with("SaslAuthenticate") {
                connection.feed(&mut engine, &handshake).unwrap();
                connection.sync();
            }
            connection.feed(&mut engine, &request[..at]).unwrap();
            assert_eq!(connection.sync(), b"");
            connection.feed(&mut engine, &request[at..]).unwrap();
            assert_eq!(connection.sync(), expected, "{name}");
        }
    }
}

#[test]
fn a_too_new_api_versions_gets_error_35_in_version_0() {
    let mut expected = exchange("ApiVersions-v0").1;
    expected[9] = 35;
    assert_eq!(ask(&frame(18, 99, b"anything")), expected);
}

#[test]
fn a_topic_is_created_only_if_the_request_allows_it() {
    for (create, expected) in [(true, Ok(1)), (false, Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))] {
        let mut request = Vec::new();
        Requests::new("").metadata(Some(&["new", "new"]), create, &mut request);
        let output = ask(&request);
        let topics = response(&output).metadata().unwrap().topics;
        let found: Vec<_> = topics.into_iter().map(|t| t.partitions.map(|all| all.len())).collect();
        assert_eq!(found, [expected]);
    }
}

#[test]
fn no_topics_means_all_topics_only_in_metadata_version_0() {
    let lists_t = |version, body| ask(&frame(3, version, body)).windows(3).any(|w| w == b"\0\x01t");
    assert!(lists_t(0, &[0; 4]) && !lists_t(1, &[0; 4]) && lists_t(1, &[0xff; 4]));
}

#[test]
fn a_transactional_producer_is_refused_at_its_first_step() {
    let code = ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    assert_eq!(response(&ask(&frame(22, 1, b"\0\x01x\0\0\0\0"))).init_producer_id(), Ok(Err(code)));
    assert_eq!(ask(&frame(10, 2, b"\0\x01x\x01"))[12..14], code.0.to_be_bytes());
}

#[test]
fn zstd_is_kept_from_versions_that_predate_it() {
    let (mut engine, mut connection) = connect();
    engine.streams.insert("t".into(), vec![vectors::librdkafka_batches().remove(4).1]);
    for (name, code) in [("Fetch-v9", 76), ("Fetch-v10", 0)] {
        connection.feed(&mut engine, &exchange(name).0).unwrap();
        assert_eq!(connection.sync()[33..35], [0, code]);
    }
}

#[test]
fn a_request_that_cannot_be_served_closes_the_connection_with_its_reason() {
    for (bytes, words) in [
        (frame(200, 0, b""), "API key 200 (v0) is not supported"),
        (frame(3, 9, b""), "Metadata v9 is not supported; use v0 to v8"),
        (frame(0, 2, b"\0\x01\0\0\0\0\0\0\0\x01"), "Produce v2 request: the frame ends"),
        (frame(3, 1, b"\x7f\xff\xff\xff"), "more than 50000 topics and partitions"),
        (frame(3, 1, b"\0\0\0\x01\0\x01\xff"), "not UTF-8"),
        (vec![0; 4], "request header"),
        (vec![0x7f, 0, 0, 0], "oversized"),
    ] {
        let (mut engine, mut connection) = connect();
        let violation = connection.feed(&mut engine, &bytes).unwrap_err();
        assert!(violation.0.contains(words), "{violation}");
        assert_eq!(connection.output, b"");
    }
}

#[test]
fn mutated_requests_get_one_whole_frame_or_nothing() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (_, original, _) in exchanges() {
        for _ in 0..500 {
            let (mut engine, mut connection) = connect();
            let mut bytes = original.clone();
            vectors::mutate(&mut bytes, 4, &mut rng);
            let served = connection.feed(&mut engine, &bytes).is_ok();
            let output = connection.sync();
            assert!(output.capacity() < 16 * 1024);
            if let Some((&len, body)) = output.split_first_chunk() {
                let is_sasl = matches!(bytes[4..6], [0, 17 | 36]);
                assert!((served || is_sasl) && u32::from_be_bytes(len) as usize == body.len());
            }
        }
    }
}
