//! What Produce accepts and refuses, and when it answers.

use trifurca_kafka::batch::{Builder, Compression, Producer};
use trifurca_kafka::client::{Acks, ProduceTo, Requests, Response};
use trifurca_kafka::{ErrorCode, limits};
use trifurca_model::LogError;
use trifurca_model::limits::MESSAGE_BYTES;

use crate::vectors::{self, reseal};
use crate::{ask, connect, response};

fn request(acks: Acks, batches: &[&[u8]]) -> Vec<u8> {
    let parts: Vec<_> =
        batches.iter().map(|batch| ProduceTo { topic: "t", partition: 0, batch }).collect();
    let mut out = Vec::new();
    Requests::new("").produce(acks, &parts, &mut out);
    out
}

fn edited(at: usize, value: u8) -> Vec<u8> {
    let mut batch = vectors::batch();
    batch[at] = value;
    batch
}

fn zeros(records: usize, bytes: usize, by: Option<Producer>, compression: Compression) -> Vec<u8> {
    let (mut builder, mut out) = (Builder::default(), Vec::new());
    (0..records).for_each(|_| builder.push(0, None, Some(&vec![0; bytes]), &[]));
    builder.finish_with(by, compression, &mut out);
    out
}

#[test]
fn a_bad_batch_gets_its_code_and_a_warning_while_its_neighbour_is_appended() {
    let unsequenced = Some(Producer { id: 1, epoch: 0, base_sequence: -1 });
    for (batch, code, words) in [
        (edited(16, 1), ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT, "format v1"),
        (edited(100, 0), ErrorCode::CORRUPT_MESSAGE, "CRC"),
        (edited(9, 1), ErrorCode::CORRUPT_MESSAGE, "cut short"),
        (edited(8, 0xff), ErrorCode::CORRUPT_MESSAGE, "length"),
        (
            reseal(edited(22, 0x10)),
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            "transactions",
        ),
        (reseal(edited(22, 0x20)), ErrorCode::INVALID_RECORD, "control"),
        (reseal(edited(22, 5)), ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, "codec 5"),
        (reseal(edited(22, 1)), ErrorCode::INVALID_RECORD, "gzip"),
        (reseal(edited(60, 1)), ErrorCode::INVALID_RECORD, "count"),
        (reseal(edited(60, 3)), ErrorCode::INVALID_RECORD, "count"),
        (reseal(edited(26, 2)), ErrorCode::INVALID_RECORD, "deltas"),
        (reseal(edited(65, 2)), ErrorCode::INVALID_RECORD, "deltas"),
        (reseal(edited(66, 4)), ErrorCode::INVALID_RECORD, "malformed"),
        (vectors::batch().repeat(2), ErrorCode::INVALID_RECORD, "only one"),
        (Vec::new(), ErrorCode::INVALID_RECORD, "no record batch"),
        (zeros(1, 1, unsequenced, Compression::None), ErrorCode::INVALID_RECORD, "sequence"),
        (
            zeros(1, MESSAGE_BYTES, None, Compression::None),
            ErrorCode::MESSAGE_TOO_LARGE,
            "batch is larger",
        ),
        (
            zeros(1, MESSAGE_BYTES, None, Compression::Zstd),
            ErrorCode::MESSAGE_TOO_LARGE,
            "record is larger",
        ),
        (zeros(65, 1 << 20, None, Compression::Zstd), ErrorCode::MESSAGE_TOO_LARGE, "inflate"),
    ] {
        let (mut engine, mut connection) = connect();
        connection.feed(&mut engine, &request(Acks::All, &[&batch, &vectors::batch()])).unwrap();
        let output = connection.sync();
        let results = response(&output).produce().unwrap();
        assert_eq!(results[0].result, Err(code), "{words}");
        assert!(results[0].message.unwrap().contains(words), "{results:?}");
        assert_eq!(results[1].result.map(|offset| offset.0), Ok(2));
        assert!(matches!(&connection.warnings[..], [line] if line.contains(words)));
    }
}

#[test]
fn one_request_may_inflate_only_so_much() {
    let batch = zeros(60, 1 << 20, None, Compression::Zstd);
    let output = ask(&request(Acks::All, &[&batch[..]; 4]));
    let errors: Vec<_> =
        response(&output).produce().unwrap().iter().map(|p| p.result.err()).collect();
    let too_large = Some(ErrorCode::MESSAGE_TOO_LARGE);
    assert_eq!(errors, [None, None, too_large, too_large]);
}

#[test]
fn a_failed_append_gets_its_message_and_leaves_its_neighbours_results_in_place() {
    let (mut engine, mut connection) = connect();
    connection.feed(&mut engine, &request(Acks::All, &[&vectors::batch()[..]; 4])).unwrap();
    let mut expected = Vec::new();
    for (index, (_, result)) in connection.unsynced.iter_mut().enumerate() {
        if index % 2 == 0 {
            *result = Err(LogError::QueueFull);
        }
        let message = result.err().map(|error| error.to_string());
        expected.push((result.map(|it| it.offset).or(Err(ErrorCode::POLICY_VIOLATION)), message));
    }
    let output = connection.sync();
    let parts = response(&output).produce().unwrap();
    let found: Vec<_> = parts.iter().map(|it| (it.result, it.message.map(String::from))).collect();
    assert_eq!(found, expected);
}

#[test]
fn acks_other_than_0_1_and_all_are_refused() {
    let mut bytes = request(Acks::Leader, &[&vectors::batch()]);
    bytes[17] = 2;
    assert_eq!(
        response(&ask(&bytes)).produce().unwrap()[0].result,
        Err(ErrorCode::INVALID_REQUIRED_ACKS)
    );
}

#[test]
fn responses_keep_request_order_and_acks_0_gets_none() {
    let (mut engine, mut connection) = connect();
    let (mut requests, mut input) = (Requests::new(""), Vec::new());
    let parts = [ProduceTo { topic: "t", partition: 0, batch: &vectors::batch() }];
    for acks in [Acks::All, Acks::None, Acks::Leader] {
        requests.produce(acks, &parts, &mut input);
        requests.metadata(None, false, &mut input);
    }
    connection.feed(&mut engine, &input).unwrap();
    assert_eq!((engine.streams["t"].len(), connection.unsynced.len()), (4, 3));
    assert_eq!(connection.output, b"");

    let (mut output, mut ids) = (connection.sync(), Vec::new());
    while let Some((response, len)) = Response::split_first(&output).unwrap() {
        ids.push(response.correlation_id);
        output.drain(..len);
    }
    assert_eq!(ids, [0, 1, 3, 4, 5]);
}

#[test]
fn input_waits_while_too_many_responses_do() {
    let (mut engine, mut connection) = connect();
    let one = request(Acks::All, &[&vectors::batch()]);
    connection.feed(&mut engine, &one.repeat(limits::WAITING_RESPONSES + 1)).unwrap();
    assert_eq!(connection.input, one);
    connection.sync();
    connection.feed(&mut engine, &[]).unwrap();
    let offset = response(&connection.sync()).produce().unwrap()[0].result.unwrap();
    assert_eq!(offset.0, 2 + 2 * limits::WAITING_RESPONSES as u64);
}
