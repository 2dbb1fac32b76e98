//! Produce: checks each partition's batch and has the good ones appended.

use trifurca_model::limits::{INFLATED_BATCH_BYTES, MESSAGE_BYTES};
use trifurca_model::{Append, Appended, Guarantee, Kind, LogError, Receipt};

use super::init_producer_id::NO_TRANSACTIONS;
use super::{Action, Api, Call, THROTTLE_MS};
use crate::batch::{Batch, BatchError, Compression, Summary};
use crate::codec::{Encoder, PREFIX_BYTES};
use crate::rejection::{Rejection, clipped};
use crate::{DecodeError, ErrorCode, limits};

/// Versions 0 to 2 are offered because older librdkafka compresses only for a broker that has them.
pub(crate) const API: Api =
    Api { key: 0, name: "Produce", versions: 0..=8, flexible_from: 9, handle };

const APPEND_TIME_FROM: i16 = 2;
const START_OFFSET_FROM: i16 = 5;
const ZSTD_FROM: i16 = 7;
const MESSAGES_FROM: i16 = 8;

/// How far a partition's error message lies behind its error code.
const MESSAGE_DISTANCE: usize = size_of::<i16>() + 3 * size_of::<i64>() + size_of::<i32>();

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

    let mut appends = Vec::new();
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
            let checked = checker.check(is_legal_topic, batch);
            match &checked {
                Ok(summary) => appends.push(Append {
                    stream,
                    // A negative index turns into one that no stream reaches.
                    partition: index.cast_unsigned(),
                    batch,
                    inflated_bytes: summary.inflated_bytes as u32,
                    max_timestamp_ms: summary.max_timestamp_ms,
                    is_keyed: summary.is_keyed,
                    guarantee,
                    receipt: Some(if respond {
                        ticket.receipt(response.position())
                    } else {
                        UNACKNOWLEDGED
                    }),
                }),
                // One line for a request, however many of its partitions fail.
                Err(Rejection { code, reason }) if warning.is_none() => {
                    let stream = clipped(stream);
                    **warning = Some(format!(
                        "Kafka Produce to {stream:?} partition {index} got {code}: {reason}"
                    ));
                }
                Err(_) => {}
            }
            write_partition(checked.err(), version, response);
        }
    }
    if version >= 1 {
        response.i32(THROTTLE_MS);
    }
    Ok(Action::Append { appends, respond })
}

/// Writes a rejection, or else a blank for [`fill_result`].
fn write_partition(rejection: Option<Rejection>, version: i16, response: &mut Encoder<'_>) {
    response.error_code(rejection.as_ref().map_or(ErrorCode::NONE, |rejection| rejection.code));
    response.i64(-1); // base offset
    if version >= APPEND_TIME_FROM {
        response.i64(-1);
    }
    if version >= START_OFFSET_FROM {
        response.i64(-1);
    }
    if version >= MESSAGES_FROM {
        response.array(0); // errors of single records
        response.nullable_string(rejection.as_ref().map(|rejection| &*rejection.reason));
    }
}

/// Writes an append's result over the fields at the start of `blank`.
pub(crate) fn fill_result(blank: &mut [u8], version: i16, result: Result<Appended, LogError>) {
    let (code, numbers) = blank.split_at_mut(size_of::<i16>());
    match result {
        Ok(at) => {
            let fields = [
                (0, at.offset.0.cast_signed()),
                (APPEND_TIME_FROM, at.append_time_ms.unwrap_or(-1)),
                (START_OFFSET_FROM, at.start_offset.0.cast_signed()),
            ];
            let present = fields.into_iter().take_while(|&(from, _)| version >= from);
            for ((_, value), field) in present.zip(numbers.as_chunks_mut().0) {
                *field = value.to_be_bytes();
            }
        }
        Err(error) => code.copy_from_slice(&ErrorCode::from(error).0.to_be_bytes()),
    }
}

/// Copies a finished response to `out`, with a message for each of its `failures` if `version` has
/// a place for that. They are named by the positions of their blanks.
pub(crate) fn write_explained(
    frame: &[u8],
    version: i16,
    mut failures: Vec<(usize, LogError)>,
    out: &mut Vec<u8>,
) {
    if failures.is_empty() || version < MESSAGES_FROM {
        return out.extend_from_slice(frame);
    }
    failures.sort_unstable_by_key(|&(position, _)| position);
    let (mut response, mut copied) = (Encoder::new(out), PREFIX_BYTES);
    for (position, error) in failures {
        let null_at = position + MESSAGE_DISTANCE;
        response.raw(&frame[copied..null_at]);
        response.string(&error.to_string());
        copied = null_at + size_of::<i16>();
    }
    response.raw(&frame[copied..]);
    response.finish();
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
        Ok(summary?)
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
