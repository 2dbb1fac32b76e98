//! Produce: checks each partition's batch and has the good ones appended.

mod blanks;

use trifurca_model::limits::{BATCH_RECORDS, HEADERS, INFLATED_BATCH_BYTES, MESSAGE_BYTES};
use trifurca_model::{Append, Guarantee, Kind, Receipt};

use super::init_producer_id::NO_TRANSACTIONS;
use super::{Action, Api, Call, THROTTLE_MS};
use crate::batch::{Batch, BatchError, Compression, Summary};
use crate::rejection::{Rejection, clipped};
use crate::{DecodeError, ErrorCode, limits};
pub(crate) use blanks::Blanks;

/// Versions 0 to 2 are offered because older librdkafka compresses only for a broker that has them.
pub(crate) const API: Api =
    Api { key: 0, name: "Produce", versions: 0..=8, flexible_from: 9, handle };

const ZSTD_FROM: i16 = 7;

/// The receipt of an append that has no response to go into. No blank lies this far into one.
pub(crate) const UNACKNOWLEDGED: Receipt = Receipt(u64::MAX);

/// Judges the batches of one request.
struct Checker<'s> {
    version: i16,
    acks: i16,
    transactional: bool,
    inflated: &'s mut Vec<u8>,
    /// What is left of [`limits::INFLATED_REQUEST_BYTES`].
    allowance_bytes: usize,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let Call { version, request, response, ticket, inflated, warning, .. } = call;
    let version = *version;
    let transactional = version >= 3 && request.nullable_string()?.is_some();
    let acks = request.i16()?;
    let _timeout_ms = request.i32()?;
    let respond = acks != 0;
    let guarantee = if respond { Guarantee::AtLeastOnce } else { Guarantee::AtMostOnce };
    let allowance_bytes = limits::INFLATED_REQUEST_BYTES;
    let mut checker = Checker { version, acks, transactional, inflated, allowance_bytes };

    let (mut appends, mut blanks) = (Vec::new(), Blanks::new(version));
    let topics = request.array()?;
    response.array(topics);
    for _ in 0..topics {
        let stream = request.string()?;
        let is_legal_topic = Kind::Stream.check_name(stream).is_ok();
        let partitions = request.array()?;
        response.string(stream);
        response.array(partitions);
        for _ in 0..partitions {
            let index = request.i32()?;
            let batch = request.bytes()?;
            response.i32(index);
            match checker.check(is_legal_topic, batch) {
                Ok(summary) => {
                    let position = response.position();
                    blanks.open(&summary.keyless_among_keyed, response);
                    appends.push(Append {
                        stream,
                        // A negative index turns into one that no stream reaches.
                        partition: index.cast_unsigned(),
                        batch,
                        inflated_bytes: summary.inflated_bytes as u32,
                        max_timestamp_ms: summary.max_timestamp_ms,
                        is_keyed: summary.is_keyed,
                        retains: summary.retains,
                        guarantee,
                        receipt: Some(if respond {
                            ticket.receipt(position)
                        } else {
                            UNACKNOWLEDGED
                        }),
                    });
                }
                Err(rejection) => {
                    blanks.reject(&rejection, response);
                    // One line for a request, however many of its partitions fail.
                    warning.get_or_insert_with(|| {
                        let (stream, Rejection { code, reason }) = (clipped(stream), rejection);
                        format!(
                            "Kafka Produce to {stream:?} partition {index} got {code}: {reason}"
                        )
                    });
                }
            }
        }
    }
    if version >= 1 {
        response.i32(THROTTLE_MS);
    }
    Ok(Action::Append { appends, blanks: respond.then_some(blanks) })
}

impl Checker<'_> {
    fn check(&mut self, is_legal_topic: bool, records: &[u8]) -> Result<Summary, Rejection> {
        if !(-1..=1).contains(&self.acks) {
            let reason = format!("acks is 0, 1 or -1, not {}", self.acks);
            return Err(Rejection::new(ErrorCode::INVALID_REQUIRED_ACKS, reason));
        }
        if !is_legal_topic {
            let reason = "the topic's name is illegal";
            return Err(Rejection::new(ErrorCode::INVALID_TOPIC_EXCEPTION, reason));
        }
        let batch = self.admit(records)?;
        if batch.compression()? != Compression::None && self.allowance_bytes == 0 {
            let limit_bytes = limits::INFLATED_REQUEST_BYTES;
            return Err(BatchError::InflatedTooLarge { limit_bytes }.into());
        }
        self.inflated.clear();
        let summary = batch.validate(self.inflated, self.allowance_bytes.min(INFLATED_BATCH_BYTES));
        // A batch that fails has cost its work too.
        self.allowance_bytes = self.allowance_bytes.saturating_sub(self.inflated.len());
        let summary = summary?;
        let reason = if batch.record_count() > BATCH_RECORDS {
            format!("the record batch has more than {BATCH_RECORDS} records")
        } else if summary.most_headers > HEADERS {
            format!("a record has more than {HEADERS} headers")
        } else {
            return Ok(summary);
        };
        Err(Rejection::new(ErrorCode::MESSAGE_TOO_LARGE, reason))
    }

    /// The checks that need only the batch's header.
    fn admit<'a>(&self, records: &'a [u8]) -> Result<Batch<'a>, Rejection> {
        let invalid = |reason| Err(Rejection::new(ErrorCode::INVALID_RECORD, reason));
        if records.is_empty() {
            return invalid("the partition has no record batch");
        }
        let (batch, rest) = Batch::split_first(records)?;
        if !rest.is_empty() {
            return invalid("a request may hold only one record batch for a partition");
        }
        if records.len() > MESSAGE_BYTES {
            let reason = format!("the record batch is larger than {MESSAGE_BYTES} bytes");
            return Err(Rejection::new(ErrorCode::MESSAGE_TOO_LARGE, reason));
        }
        if batch.is_control() {
            return invalid("clients may not write control batches");
        }
        if batch.is_routed() {
            return invalid("the producer epoch -2 is reserved for the broker's own batches");
        }
        if self.transactional || batch.is_transactional() {
            let (code, reason) = NO_TRANSACTIONS;
            return Err(Rejection::new(code, reason));
        }
        if batch.producer().is_some_and(|by| by.epoch < 0 || by.base_sequence < 0) {
            return invalid("a batch with a producer id needs an epoch and a sequence number");
        }
        if batch.compression()? == Compression::Zstd && self.version < ZSTD_FROM {
            let reason = format!("zstd needs Produce v{ZSTD_FROM} or later");
            return Err(Rejection::new(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, reason));
        }
        Ok(batch)
    }
}
