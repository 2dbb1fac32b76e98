//! Why one item of a request fails, as a code for the client and a sentence for its user.

use std::borrow::Cow;

use trifurca_model::Refusal;
use trifurca_model::limits::STREAM_NAME_BYTES;

use crate::ErrorCode;
use crate::batch::BatchError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rejection {
    pub code: ErrorCode,
    pub reason: Cow<'static, str>,
}

impl Rejection {
    pub fn new(code: ErrorCode, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { code, reason: reason.into() }
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        Self::new(error.into(), error.to_string())
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.kind.into(), refusal.reason)
    }
}

/// As much of a client's text as a message quotes.
pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(STREAM_NAME_BYTES)]
}
