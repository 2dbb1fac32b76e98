//! Reading and building record batches.

use trifurca_kafka::batch::{
    self, Batch, BatchError, Builder, Compression, HEADER_BYTES, Producer,
};
use trifurca_kafka::metadata;
use trifurca_model::{Field, Header, Offset, Properties};

use crate::vectors::{self, reseal};

fn view(bytes: &[u8]) -> Batch<'_> {
    Batch::split_first(bytes).unwrap().0
}

fn headers() -> Vec<Header<'static>> {
    vec![
        Header { name: b"h".into(), value: Some(b"1".into()) },
        Header { name: b"n".into(), value: None },
    ]
}

fn push_the_two_records(builder: &mut Builder) {
    builder.push(1000, Some(b"k"), Some(&[b'v'; 200]), &headers());
    builder.push(2000, None, None, &[]);
}

fn assert_holds_the_two_records(mut bytes: Vec<u8>) {
    batch::set_base_offset(&mut bytes, Offset(40));
    let mut inflated = Vec::new();
    assert_eq!(view(&bytes).validate(&mut inflated, 1000).unwrap().max_timestamp_ms, 2000);
    let records = view(&bytes).records(&mut inflated).unwrap().map(Result::unwrap);
    let found =
        records.map(|r| (r.offset.0, r.timestamp_ms, r.key, r.value, r.headers().collect()));
    assert_eq!(
        found.collect::<Vec<_>>(),
        [
            (40, 1000, Some(&b"k"[..]), Some(&[b'v'; 200][..]), headers()),
            (41, 2000, None, None, vec![])
        ]
    );
}

#[test]
fn librdkafkas_batches_are_read_in_every_codec() {
    let batches = vectors::librdkafka_batches();
    let codecs: Vec<_> = batches.iter().map(|(_, b)| view(b).compression().unwrap()).collect();
    assert_eq!(codecs, Compression::ALL);
    for (_, bytes) in batches {
        assert_eq!(view(&bytes).producer(), Some(Producer { id: 7, epoch: 0, base_sequence: 0 }));
        assert_holds_the_two_records(bytes);
    }
}

#[test]
fn validation_notices_a_record_that_asks_to_be_retained() {
    for (values, expected) in [
        (&[Some("true")][..], true),
        (&[None, Some("1")], true),
        (&[Some("true"), Some("false")], false),
        (&[None], false),
        (&[], false),
    ] {
        let header = |value: &Option<&'static str>| Header {
            name: b"x-retain".into(),
            value: value.map(|text| text.as_bytes().into()),
        };
        let (mut builder, mut bytes) = (Builder::default(), Vec::new());
        builder.push(0, None, None, &values.iter().map(header).collect::<Vec<_>>());
        push_the_two_records(&mut builder);
        builder.finish_with(None, Compression::Gzip, &mut bytes);
        assert_eq!(view(&bytes).validate(&mut Vec::new(), 1000).unwrap().retains, expected);
    }
}

#[test]
fn snappy_in_xerial_framing_is_read() {
    let plain = vectors::batch();
    let mut bytes = [&plain[..HEADER_BYTES], b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"].concat();
    bytes[22] = Compression::Snappy as u8;
    for chunk in plain[HEADER_BYTES..].chunks(100) {
        let block = snap::raw::Encoder::new().compress_vec(chunk).unwrap();
        bytes.extend((block.len() as u32).to_be_bytes().into_iter().chain(block));
    }
    assert_holds_the_two_records(reseal(bytes));
}

#[test]
fn a_reused_builder_writes_the_same_bytes_as_kafka_python() {
    let (mut builder, mut out) = (Builder::default(), Vec::new());
    for _ in 0..2 {
        push_the_two_records(&mut builder);
        assert_eq!(builder.len_bytes(), vectors::batch().len());
        builder.finish(&mut out);
    }
    builder.finish(&mut out);
    assert_eq!(out, vectors::batch().repeat(2));
}

#[test]
fn built_batches_are_read_back_in_every_codec() {
    for compression in Compression::ALL {
        let (mut builder, mut out) = (Builder::default(), Vec::new());
        push_the_two_records(&mut builder);
        builder.finish_with(None, compression, &mut out);
        assert_holds_the_two_records(out);
    }
}

#[test]
fn a_header_name_that_is_not_text_is_escaped() {
    let (mut builder, mut out, mut inflated) = (Builder::default(), Vec::new(), Vec::new());
    builder.push(0, None, None, &[Header { name: b"a\xff".into(), value: None }]);
    builder.finish(&mut out);
    let record = view(&out).records(&mut inflated).unwrap().next().unwrap().unwrap();
    assert_eq!(&*record.headers().next().unwrap().name, b"a%FF");
}

#[test]
fn compressed_records_may_not_be_cut_padded_or_over_the_limit() {
    let size = vectors::batch().len() - HEADER_BYTES;
    for (codec, bytes) in vectors::librdkafka_batches().into_iter().skip(1) {
        let check = |bytes: &[u8], limit| view(bytes).validate(&mut Vec::new(), limit).err();
        let limit_bytes = size - 1;
        assert_eq!(check(&bytes, size), None, "{codec}");
        assert_eq!(check(&bytes, limit_bytes), Some(BatchError::InflatedTooLarge { limit_bytes }));
        let damaged = Some(BatchError::Inflate(view(&bytes).compression().unwrap()));
        assert_eq!(check(&reseal([&bytes[..], &[0]].concat()), 1000), damaged);
        for len in HEADER_BYTES + 1..bytes.len() {
            assert_eq!(check(&reseal(bytes[..len].to_vec()), 1000), damaged, "{len}");
        }
    }
}

#[test]
fn metadata_has_its_documented_layout_and_decodes_at_any_length() {
    let (bytes, mut inflated, mut out) = (vectors::batch(), Vec::new(), Vec::new());
    view(&bytes).records(&mut inflated).unwrap().next().unwrap().unwrap().write_metadata(&mut out);
    assert_eq!(out, b"\0\0\0\0\0\0\x03\xe8\x02k\x04\x02h\x021\x02n\x01");
    let mut expected = Properties::default();
    expected.set_number(Field::TimestampMs, 1000);
    expected.set(Field::Key, b"k");
    headers().into_iter().for_each(|header| expected.push_header(header));
    assert_eq!(metadata::decode(&out), expected);
    assert!((0..out.len()).all(|len| metadata::decode(&out[..len]) != expected));
    assert_eq!(metadata::decode(&[]), Properties::default());
    assert_eq!(metadata::decode(&[0xff; 8]), Properties::default());
}

#[test]
fn keys_go_to_the_partitions_that_kafka_python_picks() {
    let keys: [&[u8]; 7] =
        [b"", b"a", b"ab", b"abc", b"abcd", b"orders/eu", b"\xff\xfe\xfd\xfc\xfb\xfa"];
    assert_eq!(
        keys.map(|key| batch::partition_for_key(key, 10_000)),
        [6681, 2524, 5434, 107, 4100, 8475, 5103]
    );
}

#[test]
fn mutated_batches_neither_panic_nor_inflate_past_the_limit() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (_, original) in vectors::librdkafka_batches() {
        for _ in 0..500 {
            let (mut bytes, mut inflated) = (original.clone(), Vec::new());
            vectors::mutate(&mut bytes, 21, &mut rng);
            let bytes = reseal(bytes);
            let valid = view(&bytes).validate(&mut inflated, 4096).is_ok();
            assert!(inflated.capacity() <= 2 * 4096);
            if valid {
                assert!(view(&bytes).records(&mut inflated).unwrap().all(|record| record.is_ok()));
            }
        }
    }
}

fn three_records(compression: Compression) -> Vec<u8> {
    let (mut builder, mut bytes) = (Builder::default(), Vec::new());
    builder.push(3000, Some(b"old"), Some(b"1"), &[]);
    let marks = batch::Marks { is_stamped: true, has_checked_user: true };
    builder.push_marked(marks, 1000, (Some(b"kept"), Some(b"2")), &headers());
    builder.push(2000, Some(b"deleted"), None, &[]);
    builder.finish_with(None, compression, &mut bytes);
    batch::set_base_offset(&mut bytes, Offset(40));
    bytes
}

fn retain(bytes: &[u8], offsets: &[u64], horizon_ms: Option<i64>) -> Vec<u8> {
    let (keep, mut out) = (|it: &batch::Record<'_>| offsets.contains(&it.offset.0), Vec::new());
    view(bytes).retain(keep, horizon_ms, &mut batch::Sieve::default(), &mut out).unwrap();
    out
}

#[test]
fn retained_records_keep_their_offsets_times_and_compression() {
    for compression in Compression::ALL {
        let (whole, mut inflated) = (three_records(compression), [Vec::new(), Vec::new()]);
        let part = retain(&whole, &[41, 42], Some(9000));
        let [before, after] = &mut inflated;
        let records = view(&part).records(after).unwrap();
        assert!(records.eq(view(&whole).records(before).unwrap().skip(1)));
        assert_eq!(view(&part).compression(), Ok(compression));
        assert_eq!((view(&part).next_offset(), view(&part).max_timestamp_ms()), (Offset(43), 2000));
    }
}

#[test]
fn a_delete_horizon_is_set_once_and_goes_with_the_last_tombstone() {
    let whole = three_records(Compression::None);
    assert_eq!(retain(&whole, &[40, 41, 42], None), whole);
    let marked = retain(&whole, &[40, 41, 42], Some(9000));
    assert_eq!(view(&retain(&marked, &[42], Some(9999))).delete_horizon_ms(), Some(9000));
    assert_eq!(view(&retain(&marked, &[40], Some(9999))).delete_horizon_ms(), None);
}

#[test]
fn a_batch_with_no_record_left_is_a_plain_header_that_covers_its_offsets() {
    let empty = retain(&three_records(Compression::Zstd), &[], Some(9000));
    assert_eq!((empty.len(), view(&empty).next_offset()), (HEADER_BYTES, Offset(43)));
    assert_eq!(view(&empty).records(&mut Vec::new()).unwrap().count(), 0);
}
