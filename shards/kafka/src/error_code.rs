//! Kafka's error codes, and which of them each of the broker's errors is.

use std::fmt;

use trifurca_model::{LogError, RefusalKind};

use crate::batch::BatchError;

/// An error code in a response. It prints as its name, where that is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ErrorCode(pub i16);

macro_rules! codes {
    ($($name:ident = $code:literal,)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", stringify!($code), ".")]
                pub const $name: Self = Self($code);
            )*

            /// Its name in the protocol guide.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($code => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    UNKNOWN_SERVER_ERROR = -1,
    NONE = 0,
    OFFSET_OUT_OF_RANGE = 1,
    CORRUPT_MESSAGE = 2,
    UNKNOWN_TOPIC_OR_PARTITION = 3,
    LEADER_NOT_AVAILABLE = 5,
    NOT_LEADER_OR_FOLLOWER = 6,
    REQUEST_TIMED_OUT = 7,
    MESSAGE_TOO_LARGE = 10,
    OFFSET_METADATA_TOO_LARGE = 12,
    COORDINATOR_LOAD_IN_PROGRESS = 14,
    COORDINATOR_NOT_AVAILABLE = 15,
    NOT_COORDINATOR = 16,
    INVALID_TOPIC_EXCEPTION = 17,
    RECORD_LIST_TOO_LARGE = 18,
    NOT_ENOUGH_REPLICAS = 19,
    NOT_ENOUGH_REPLICAS_AFTER_APPEND = 20,
    INVALID_REQUIRED_ACKS = 21,
    ILLEGAL_GENERATION = 22,
    INCONSISTENT_GROUP_PROTOCOL = 23,
    INVALID_GROUP_ID = 24,
    UNKNOWN_MEMBER_ID = 25,
    INVALID_SESSION_TIMEOUT = 26,
    REBALANCE_IN_PROGRESS = 27,
    INVALID_COMMIT_OFFSET_SIZE = 28,
    TOPIC_AUTHORIZATION_FAILED = 29,
    GROUP_AUTHORIZATION_FAILED = 30,
    CLUSTER_AUTHORIZATION_FAILED = 31,
    INVALID_TIMESTAMP = 32,
    UNSUPPORTED_SASL_MECHANISM = 33,
    ILLEGAL_SASL_STATE = 34,
    UNSUPPORTED_VERSION = 35,
    TOPIC_ALREADY_EXISTS = 36,
    INVALID_PARTITIONS = 37,
    INVALID_REPLICATION_FACTOR = 38,
    INVALID_REPLICA_ASSIGNMENT = 39,
    INVALID_CONFIG = 40,
    INVALID_REQUEST = 42,
    UNSUPPORTED_FOR_MESSAGE_FORMAT = 43,
    POLICY_VIOLATION = 44,
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45,
    DUPLICATE_SEQUENCE_NUMBER = 46,
    INVALID_PRODUCER_EPOCH = 47,
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53,
    KAFKA_STORAGE_ERROR = 56,
    SASL_AUTHENTICATION_FAILED = 58,
    UNKNOWN_PRODUCER_ID = 59,
    NON_EMPTY_GROUP = 68,
    GROUP_ID_NOT_FOUND = 69,
    FETCH_SESSION_ID_NOT_FOUND = 70,
    UNSUPPORTED_COMPRESSION_TYPE = 76,
    OFFSET_NOT_AVAILABLE = 78,
    MEMBER_ID_REQUIRED = 79,
    GROUP_MAX_SIZE_REACHED = 81,
    FENCED_INSTANCE_ID = 82,
    GROUP_SUBSCRIBED_TO_TOPIC = 86,
    INVALID_RECORD = 87,
    THROTTLING_QUOTA_EXCEEDED = 89,
    MISMATCHED_ENDPOINT_TYPE = 114,
    UNSUPPORTED_ENDPOINT_TYPE = 115,
}

impl ErrorCode {
    /// `value`, unless this is an error.
    pub fn or_value<T>(self, value: T) -> Result<T, Self> {
        if self == Self::NONE { Ok(value) } else { Err(self) }
    }

    /// The code that reports `result`.
    pub(crate) fn of<T>(result: &Result<T, Self>) -> Self {
        result.as_ref().err().copied().unwrap_or(Self::NONE)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "Kafka error {}", self.0),
        }
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ErrorCode {}

impl From<LogError> for ErrorCode {
    fn from(error: LogError) -> Self {
        match error {
            // The stream has the batch, so this must be a code that clients do not retry.
            LogError::QueueFull => Self::POLICY_VIOLATION,
            LogError::UnknownPartition => Self::UNKNOWN_TOPIC_OR_PARTITION,
            LogError::OffsetOutOfRange => Self::OFFSET_OUT_OF_RANGE,
            LogError::OutOfOrderSequence => Self::OUT_OF_ORDER_SEQUENCE_NUMBER,
            LogError::StaleEpoch => Self::INVALID_PRODUCER_EPOCH,
            LogError::BatchTooLarge => Self::MESSAGE_TOO_LARGE,
            LogError::MissingKey | LogError::BadPublishTo => Self::INVALID_RECORD,
            LogError::NotDeletable | LogError::OverQuota => Self::POLICY_VIOLATION,
            LogError::NoSpace => Self::KAFKA_STORAGE_ERROR,
            LogError::Denied => Self::TOPIC_AUTHORIZATION_FAILED,
        }
    }
}

impl From<RefusalKind> for ErrorCode {
    /// For a refusal that concerns a topic.
    fn from(kind: RefusalKind) -> Self {
        match kind {
            RefusalKind::NotFound | RefusalKind::UnknownNamespace => {
                Self::UNKNOWN_TOPIC_OR_PARTITION
            }
            RefusalKind::AlreadyExists => Self::TOPIC_ALREADY_EXISTS,
            RefusalKind::Invalid => Self::INVALID_REQUEST,
            RefusalKind::Denied
            | RefusalKind::Locked
            | RefusalKind::BadLogin
            | RefusalKind::Busy => Self::TOPIC_AUTHORIZATION_FAILED,
            RefusalKind::Limit | RefusalKind::Precondition => Self::POLICY_VIOLATION,
        }
    }
}

impl From<BatchError> for ErrorCode {
    /// Clients retry `CORRUPT_MESSAGE`, so it is only for what may have been damaged on the way.
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Truncated | BatchError::Length | BatchError::Checksum => {
                Self::CORRUPT_MESSAGE
            }
            BatchError::Format(_) => Self::UNSUPPORTED_FOR_MESSAGE_FORMAT,
            BatchError::UnknownCompression(_) => Self::UNSUPPORTED_COMPRESSION_TYPE,
            BatchError::InflatedTooLarge { .. } | BatchError::RecordTooLarge => {
                Self::MESSAGE_TOO_LARGE
            }
            BatchError::Inflate(_)
            | BatchError::Record
            | BatchError::RecordCount
            | BatchError::OffsetDelta => Self::INVALID_RECORD,
        }
    }
}
