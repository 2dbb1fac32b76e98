//! Writing a batch, record by record.

use trifurca_model::{Header, Offset};

use super::record::{Head, Marks};
use super::{
    Compression, HEADER_BYTES, MAGIC, Producer, ROUTED_EPOCH, at, seal, set_base_offset, set_field,
};
use crate::varint;

const NO_PRODUCER: Producer = Producer { id: -1, epoch: -1, base_sequence: -1 };

/// Gathers records into a batch. It keeps its buffer from one batch to the next.
#[derive(Debug, Default)]
pub struct Builder {
    records: Vec<u8>,
    count: u32,
    base_timestamp_ms: i64,
    max_timestamp_ms: i64,
}

impl Builder {
    /// Adds a record. Clients decode header names as UTF-8, so a byte of a name that is not
    /// UTF-8 is written as `%XX`.
    pub fn push(
        &mut self,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) {
        self.push_marked(Marks::default(), timestamp_ms, (key, value), headers);
    }

    /// Like [`push`](Self::push), for a record that is routed.
    #[inline]
    pub fn push_marked(
        &mut self,
        marks: Marks,
        timestamp_ms: i64,
        (key, value): (Option<&[u8]>, Option<&[u8]>),
        headers: &[Header<'_>],
    ) {
        if self.is_empty() {
            self.base_timestamp_ms = timestamp_ms;
            self.max_timestamp_ms = timestamp_ms;
        }
        self.max_timestamp_ms = self.max_timestamp_ms.max(timestamp_ms);
        let timestamp_delta = timestamp_ms.wrapping_sub(self.base_timestamp_ms);
        let header_size = |header: &Header<'_>| {
            let name_len = name_len(&header.name);
            varint::size(name_len as i64)
                + name_len
                + varint::size_of_bytes(header.value.as_deref())
        };
        let headers_bytes =
            varint::size(headers.len() as i64) + headers.iter().map(header_size).sum::<usize>();

        let (out, offset_delta) = (&mut self.records, self.count.into());
        let attributes = marks.attributes();
        Head { attributes, timestamp_delta, offset_delta, key, value }.write(headers_bytes, out);
        varint::write(headers.len() as i64, out);
        for header in headers {
            write_name(&header.name, out);
            varint::write_bytes(header.value.as_deref(), out);
        }
        self.count += 1;
    }

    /// How many bytes [`finish`](Self::finish) would append.
    pub fn len_bytes(&self) -> usize {
        if self.is_empty() { 0 } else { HEADER_BYTES + self.records.len() }
    }

    /// How many records it holds.
    pub fn record_count(&self) -> u32 {
        self.count
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Appends the records as one uncompressed batch at offset 0, and starts afresh. Without
    /// records it appends nothing.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.finish_with(None, Compression::None, out);
    }

    /// Like [`finish`](Self::finish), for a batch that [is routed](super::Batch::is_routed).
    pub fn finish_routed(&mut self, out: &mut Vec<u8>) {
        self.finish_with(
            Some(Producer { epoch: ROUTED_EPOCH, ..NO_PRODUCER }),
            Compression::None,
            out,
        );
    }

    /// Like [`finish`](Self::finish), as a producer would write the batch.
    pub fn finish_with(
        &mut self,
        producer: Option<Producer>,
        compression: Compression,
        out: &mut Vec<u8>,
    ) {
        if self.is_empty() {
            return;
        }
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        compression.deflate(&self.records, out).expect("compressing into memory cannot fail");

        let batch = &mut out[start..];
        let producer = producer.unwrap_or(NO_PRODUCER);
        set_base_offset(batch, Offset(0));
        set_field(batch, at::MAGIC, [MAGIC]);
        set_field(batch, at::ATTRIBUTES, (compression as u16).to_be_bytes());
        set_field(batch, at::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        set_field(batch, at::BASE_TIMESTAMP, self.base_timestamp_ms.to_be_bytes());
        set_field(batch, at::MAX_TIMESTAMP, self.max_timestamp_ms.to_be_bytes());
        set_field(batch, at::PRODUCER_ID, producer.id.to_be_bytes());
        set_field(batch, at::PRODUCER_EPOCH, producer.epoch.to_be_bytes());
        set_field(batch, at::BASE_SEQUENCE, producer.base_sequence.to_be_bytes());
        set_field(batch, at::RECORD_COUNT, self.count.to_be_bytes());
        seal(batch);

        self.records.clear();
        self.count = 0;
    }
}

/// The size of a header's name once [`write_name`] has escaped it.
#[inline]
fn name_len(name: &[u8]) -> usize {
    if name.is_ascii() {
        return name.len();
    }
    name.utf8_chunks().map(|chunk| chunk.valid().len() + "%XX".len() * chunk.invalid().len()).sum()
}

#[inline]
fn write_name(name: &[u8], out: &mut Vec<u8>) {
    let len = name_len(name);
    varint::write(len as i64, out);
    if len == name.len() {
        return out.extend_from_slice(name);
    }
    let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
    for chunk in name.utf8_chunks() {
        out.extend_from_slice(chunk.valid().as_bytes());
        for byte in chunk.invalid() {
            out.extend_from_slice(&[b'%', digit(byte >> 4), digit(byte & 0xf)]);
        }
    }
}
