//! The client's side, against what kafka-python encodes.

use trifurca_kafka::ErrorCode;
use trifurca_kafka::client::{
    Acks, Broker, FetchFrom, FetchLimits, FetchedRecords, ProduceTo, Requests, SeekIn,
};
use trifurca_model::{Offset, SeekTo};

use crate::vectors::{self, exchange};
use crate::{ask, response};

#[test]
fn requests_are_the_same_bytes_as_kafka_pythons() {
    let check = |name, write: &dyn Fn(&mut Requests, &mut Vec<u8>) -> i32| {
        let (mut requests, mut out) = (Requests::new("kafka-python"), Vec::new());
        while write(&mut requests, &mut out) != 5 {
            out.clear();
        }
        assert_eq!(out, exchange(name).0, "{name}");
    };
    let (topic, batch) = ("t", &vectors::batch());
    check("Metadata-v8", &|requests, out| requests.metadata(Some(&["t", "a b"]), true, out));
    let parts = [0, 1].map(|partition| ProduceTo { topic, partition, batch });
    check("Produce-v8", &|requests, out| requests.produce(Acks::All, &parts, out));
    let limits =
        FetchLimits { max_wait_ms: 500, min_bytes: 1, max_bytes: 9000, partition_max_bytes: 900 };
    let parts = [FetchFrom { topic, partition: 0, offset: Offset(1) }];
    check("Fetch-v11", &|requests, out| requests.fetch(limits, &parts, out));
    let places = [SeekTo::Start, SeekTo::End, SeekTo::Time(1500), SeekTo::Time(2001)];
    let parts = places.map(|to| SeekIn { topic, partition: 0, to });
    check("ListOffsets-v5", &|requests, out| requests.list_offsets(&parts, out));
}

#[test]
fn kafka_pythons_responses_are_decoded() {
    let bytes = exchange("Metadata-v8").1;
    let cluster = response(&bytes).metadata().unwrap();
    assert_eq!(cluster.brokers, [Broker { node_id: 0, host: "127.0.0.1", port: 9092 }]);
    assert_eq!(cluster.topics[0].partitions.as_ref().unwrap()[0].leader, Ok(0));
    assert_eq!(cluster.topics[1].partitions, Err(ErrorCode::INVALID_TOPIC_EXCEPTION));

    let bytes = exchange("Produce-v8").1;
    let results: Vec<_> = response(&bytes).produce().unwrap().iter().map(|p| p.result).collect();
    assert_eq!(results, [Ok(Offset(2)), Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)]);

    let bytes = exchange("Fetch-v11").1;
    let expected = FetchedRecords { end_offset: Offset(2), bytes: &vectors::batch() };
    assert_eq!(response(&bytes).fetch().unwrap().unwrap()[0].result, Ok(expected));

    let bytes = exchange("ListOffsets-v5").1;
    let found = response(&bytes).list_offsets().unwrap();
    let offsets: Vec<_> = found.iter().map(|p| p.result.unwrap().map(|at| at.offset.0)).collect();
    assert_eq!(offsets, [Some(0), Some(2), Some(1), None]);
}

#[test]
fn a_producer_gets_its_id() {
    let mut request = Vec::new();
    Requests::new("").init_producer_id(&mut request);
    assert_eq!(response(&ask(&request)).init_producer_id().unwrap().unwrap().id, 7);
}

#[test]
fn a_partial_batch_at_the_end_of_a_fetch_is_left_out() {
    let two = vectors::batch().repeat(2);
    for len in two.len() / 2..two.len() {
        let records = FetchedRecords { end_offset: Offset(4), bytes: &two[..len] };
        assert_eq!(records.batches().map(Result::unwrap).count(), 1);
    }
}
