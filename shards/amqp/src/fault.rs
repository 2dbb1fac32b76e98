//! Errors in AMQP's terms: a reply code, which decides what closes, and a reason.

use std::fmt;

use trifurca_model::{Refusal, RefusalKind};

use crate::codec::{DecodeError, Method};

/// A reply code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    NoRoute = 312,
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
}

impl Code {
    /// Its name in the specification. Clients look for it at the start of a reply text.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoRoute => "NO_ROUTE",
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::ResourceError => "RESOURCE_ERROR",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
        }
    }

    /// A fault with this code.
    #[cold]
    pub fn because(self, reason: impl Into<String>) -> Fault {
        Fault { code: self, reason: reason.into(), method_ids: (0, 0) }
    }
}

/// Why a channel or the connection must close.
#[derive(Debug)]
pub(crate) struct Fault {
    code: Code,
    reason: String,
    /// The class and method that caused it, or zeros.
    method_ids: (u16, u16),
}

impl Fault {
    /// Names the method that caused it.
    pub fn in_method(self, method_ids: (u16, u16)) -> Self {
        Self { method_ids, ..self }
    }

    /// Whether closing the channel is enough.
    pub fn spares_connection(&self) -> bool {
        (400..500).contains(&(self.code as u16))
    }

    /// Appends `channel.close`, or `connection.close` for channel 0.
    pub fn write_close(&self, channel: u16, out: &mut Vec<u8>) {
        let text = format!("{} - {}", self.code.name(), self.reason);
        let (reply_code, reply_text) = (self.code as u16, text.as_bytes());
        let (class_id, method_id) = self.method_ids;
        if channel == 0 {
            Method::ConnectionClose { reply_code, reply_text, class_id, method_id }.write(0, out);
        } else {
            Method::ChannelClose { reply_code, reply_text, class_id, method_id }
                .write(channel, out);
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} - {}", self.code as u16, self.code.name(), self.reason)
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        Code::FrameError.because(error.to_string())
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.kind {
            RefusalKind::NotFound => Code::NotFound,
            RefusalKind::UnknownNamespace => Code::NotAllowed,
            RefusalKind::Locked => Code::ResourceLocked,
            RefusalKind::Denied | RefusalKind::BadLogin | RefusalKind::Busy => Code::AccessRefused,
            RefusalKind::AlreadyExists
            | RefusalKind::Precondition
            | RefusalKind::Invalid
            | RefusalKind::Limit => Code::PreconditionFailed,
        };
        code.because(refusal.reason)
    }
}

/// Shows a client's bytes quoted and escaped.
pub(crate) struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", String::from_utf8_lossy(self.0))
    }
}
