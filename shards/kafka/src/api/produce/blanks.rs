//! A partition's result in a Produce response: written as a blank, and filled after its append.

use trifurca_model::{Appended, LogError};

use crate::codec::{Encoder, PREFIX_BYTES};
use crate::rejection::Rejection;
use crate::{ErrorCode, limits};

const APPEND_TIME_FROM: i16 = 2;
const START_OFFSET_FROM: i16 = 5;
const MESSAGES_FROM: i16 = 8;

/// How far a partition's errors of single records lie behind its error code.
const EXPLANATION_DISTANCE: usize = size_of::<i16>() + 3 * size_of::<i64>();

/// The size of an empty list of those errors, and of the null message that follows it.
const NO_EXPLANATION_BYTES: usize = size_of::<i32>() + size_of::<i16>();

/// The results that one response lacks. Each is named by its position in the frame.
#[derive(Debug, Default)]
pub(crate) struct Blanks {
    version: i16,
    open: usize,
    /// A blank and the index of a record without a key, in order. Only the engine knows whether
    /// that is a fault, and by then the batch is gone.
    keyless: Vec<(usize, u32)>,
    /// Their messages come in last, as they move the blanks behind them.
    failures: Vec<(usize, LogError)>,
}

impl Blanks {
    pub fn new(version: i16) -> Self {
        Self { version, ..Self::default() }
    }

    /// Writes a blank for a batch whose records at `keyless` would be at fault if keys were needed.
    pub(super) fn open(&mut self, keyless: &[u32], response: &mut Encoder<'_>) {
        // To name only some would tell the client that the others are sound.
        if self.keyless.len() + keyless.len() <= limits::NAMED_RECORDS {
            let position = response.position();
            self.keyless.extend(keyless.iter().map(|&index| (position, index)));
        }
        self.open += 1;
        self.write_result(None, response);
    }

    /// Writes the result of a batch that is not appended.
    pub(super) fn reject(&self, rejection: &Rejection, response: &mut Encoder<'_>) {
        self.write_result(Some(rejection), response);
    }

    fn write_result(&self, rejection: Option<&Rejection>, response: &mut Encoder<'_>) {
        response.error_code(rejection.map_or(ErrorCode::NONE, |rejection| rejection.code));
        response.i64(-1); // base offset
        if self.version >= APPEND_TIME_FROM {
            response.i64(-1);
        }
        if self.version >= START_OFFSET_FROM {
            response.i64(-1);
        }
        if self.version >= MESSAGES_FROM {
            response.array(0); // errors of single records
            response.nullable_string(rejection.map(|rejection| &*rejection.reason));
        }
    }

    pub fn are_filled(&self) -> bool {
        self.open == 0
    }

    /// The memory that it holds from the request on.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.keyless[..])
    }

    /// Writes an append's result over the blank at `position`.
    pub fn fill(&mut self, frame: &mut [u8], position: usize, result: Result<Appended, LogError>) {
        self.open -= 1;
        let (code, numbers) = frame[position..].split_at_mut(size_of::<i16>());
        match result {
            Ok(at) => {
                let fields = [
                    (0, at.offset.0.cast_signed()),
                    (APPEND_TIME_FROM, at.append_time_ms.unwrap_or(-1)),
                    (START_OFFSET_FROM, at.start_offset.0.cast_signed()),
                ];
                let present = fields.into_iter().take_while(|&(from, _)| self.version >= from);
                for ((_, value), field) in present.zip(numbers.as_chunks_mut().0) {
                    *field = value.to_be_bytes();
                }
            }
            Err(error) => {
                code.copy_from_slice(&ErrorCode::from(error).0.to_be_bytes());
                // That one's code says it all, and a single request can have thousands of them.
                if error != LogError::UnknownPartition && self.version >= MESSAGES_FROM {
                    self.failures.push((position, error));
                }
            }
        }
    }

    /// Copies the filled `frame` to `out`, and explains its failures on the way.
    pub fn finish(mut self, frame: &[u8], out: &mut Vec<u8>) {
        if self.failures.is_empty() {
            return out.extend_from_slice(frame);
        }
        self.failures.sort_unstable_by_key(|&(position, _)| position);
        let (mut response, mut copied) = (Encoder::new(out), PREFIX_BYTES);
        for &(position, error) in &self.failures {
            let (start, message) = (position + EXPLANATION_DISTANCE, error.to_string());
            let at_fault = if error == LogError::MissingKey { self.keyless(position) } else { &[] };
            response.raw(&frame[copied..start]);
            response.structures(at_fault, |response, (_, index)| {
                response.i32(index.cast_signed());
                response.string(&message);
            });
            response.string(&message);
            copied = start + NO_EXPLANATION_BYTES;
        }
        response.raw(&frame[copied..]);
        response.finish();
    }

    fn keyless(&self, position: usize) -> &[(usize, u32)] {
        let rest = &self.keyless[self.keyless.partition_point(|it| it.0 < position)..];
        &rest[..rest.partition_point(|it| it.0 == position)]
    }
}
