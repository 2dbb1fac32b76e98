//! Record batches: what is accepted can be read, compacted and stamped, and inflates within its bound.

use std::io::{Read, Write};

use lz4_flex::frame::{BlockMode, FrameDecoder, FrameEncoder, FrameInfo};
use trifurca_kafka::batch::{
    self, Batch, BatchError, Builder, Compression, HEADER_BYTES, Record, Sieve,
};
use trifurca_model::{Header, Offset};

use crate::choices::{self, Choices};
use crate::target::Property;
use crate::{memory, speakers, vectors};

const INFLATED_BYTES: usize = 256 * 1024;

/// Any bytes, under the right length and checksum.
pub const SEALED: Property = Property { check: sealed, seeds, words: &["x-retain", "\x08true"] };

/// Any records come back, in every codec.
pub const BUILT: Property =
    Property { check: built, seeds: || choices::scripts(20, 4, 8), words: &[] };

type Owned = (Offset, i64, Option<Vec<u8>>, Option<Vec<u8>>, Vec<(Vec<u8>, Option<Vec<u8>>)>);

fn owned(record: Record<'_>) -> Owned {
    let headers = record.headers().map(|it| (it.name.into(), it.value.map(Into::into)));
    let (key, value) = (record.key.map(Into::into), record.value.map(Into::into));
    (record.offset, record.timestamp_ms, key, value, headers.collect())
}

fn whole(bytes: &[u8]) -> Batch<'_> {
    let (batch, rest) = Batch::split_first(bytes).expect("it is a batch");
    assert!(rest.is_empty());
    batch
}

fn read(bytes: &[u8]) -> Vec<Owned> {
    let mut inflated = Vec::new();
    let records = whole(bytes).records(&mut inflated).expect("it inflates");
    records.map(|record| owned(record.expect("it is well-formed"))).collect()
}

/// librdkafka's, and the framings that other clients choose.
fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from_iter(vectors::kafka_batches().map(|(_, fields)| fields.concat()));
    let [plain, snappy, lz4] = [Compression::None, Compression::Snappy, Compression::Lz4]
        .map(|codec| seeds[codec as usize].clone());
    let (head, block) = snappy.split_at(HEADER_BYTES);
    let len = (block.len() as u32).to_be_bytes();
    seeds.push([head, b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &len, block].concat());
    for options in 0..16 {
        let (records, has) = (&plain[HEADER_BYTES..], |bit: u8| options >> bit & 1 == 1);
        let info = FrameInfo::new()
            .block_mode(if has(0) { BlockMode::Linked } else { BlockMode::Independent })
            .block_checksums(has(1))
            .content_checksum(has(2))
            .content_size(has(3).then_some(records.len() as u64));
        let mut encoder = FrameEncoder::with_frame_info(info, lz4[..HEADER_BYTES].to_vec());
        for block in records.chunks(120) {
            encoder.write_all(block).and_then(|()| encoder.flush()).expect("it writes to memory");
        }
        seeds.push(encoder.finish().expect("it writes to memory"));
    }
    seeds
}

fn sealed(input: &[u8]) {
    assert!(
        batch::split(input).flatten().map(|it| it.as_bytes().len()).sum::<usize>() <= input.len()
    );
    if input.len() < HEADER_BYTES {
        return;
    }
    let mut bytes = input.to_vec();
    let (length, crc) = (input.len() as u32 - 12, crc_fast::crc32_iscsi(&input[21..]));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    let Ok((batch, _)) = Batch::split_first(&bytes) else { return };

    let mut inflated = Vec::new();
    let limit_bytes = 4 * INFLATED_BYTES + memory::allowance(input);
    let validated = memory::within(limit_bytes, || batch.validate(&mut inflated, INFLATED_BYTES));
    assert!(inflated.len() <= INFLATED_BYTES);
    let has_inflated =
        matches!(validated, Ok(_) | Err(BatchError::Record | BatchError::OffsetDelta));
    if has_inflated && batch.compression() == Ok(Compression::Lz4) {
        // The frame's reader is our own, so it must take nothing that the crate's reads otherwise.
        let mut expected = Vec::new();
        FrameDecoder::new(&bytes[HEADER_BYTES..]).read_to_end(&mut expected).expect("it is LZ4");
        assert_eq!(inflated, expected);
    }
    if let Ok(summary) = validated {
        batch::set_base_offset(&mut bytes, Offset(100));
        let latest_ms = read(&bytes).iter().map(|record| record.1).max();
        assert_eq!(latest_ms, Some(summary.max_timestamp_ms));
        check_rewriting(bytes);
    }
}

/// What the broker does to a batch that it has accepted changes no record that it keeps.
fn check_rewriting(mut bytes: Vec<u8>) {
    let mut records = read(&bytes);
    let (batch, mut compacted) = (whole(&bytes), Vec::new());
    assert_eq!(records.len(), batch.record_count() as usize);
    let keeps = |offset: Offset| offset.0 % 3 != 1;
    let retained =
        batch.retain(|it| keeps(it.offset), Some(i64::MAX), &mut Sieve::default(), &mut compacted);
    records.retain(|record| keeps(record.0));
    assert_eq!(retained.map(|it| it.records as usize), Ok(records.len()));
    assert_eq!((read(&compacted), whole(&compacted).next_offset()), (records, batch.next_offset()));

    batch::set_append_time(&mut bytes, 7);
    let stamped = whole(&bytes).validate(&mut Vec::new(), INFLATED_BYTES);
    assert_eq!(stamped.map(|summary| summary.max_timestamp_ms), Ok(7));
}

fn built(input: &[u8]) {
    let mut choices = Choices::new(input);
    let (codec, mut builder) = (choices.pick(&Compression::ALL), Builder::default());
    let mut expected = Vec::new();
    for (offset, mut step) in (0..3).zip(choices::steps(choices.rest())) {
        let timestamp_ms = step.number().cast_signed();
        let value = step.flag().then(|| speakers::payload(&mut step));
        let ((name, text), is_null) = (speakers::header(&mut step), step.one_in(4));
        let (text, key) = ((!is_null).then(|| text.into_bytes()), step.flag().then(|| step.rest()));
        let header =
            Header { name: name.as_bytes().into(), value: text.as_deref().map(Into::into) };
        builder.push(timestamp_ms, key, value.as_deref(), &[header]);
        let headers = vec![(name.into(), text)];
        expected.push((Offset(offset), timestamp_ms, key.map(Into::into), value, headers));
    }
    let mut bytes = Vec::new();
    builder.finish_with(None, codec, &mut bytes);
    whole(&bytes).validate(&mut Vec::new(), INFLATED_BYTES).expect("the builder has made it");
    assert_eq!(read(&bytes), expected);
    check_rewriting(bytes);
}
