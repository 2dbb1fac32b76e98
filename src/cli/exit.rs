//! The exit statuses that tell one kind of failure from another.

use std::fmt;
use std::process::ExitCode;

use trifurca_kafka::ErrorCode;
use trifurca_mqtt::client::Reason;
use ureq::http::StatusCode;

/// Why a command has failed. The numbers are documented, so they stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Other = 1,
    /// As clap reports it.
    Usage = 2,
    NotFound = 3,
    /// The login is missing or wrong, or its user may not do this.
    Denied = 4,
    /// The name is taken, or the thing is not in a state for it.
    Conflict = 5,
    /// No trusted broker answers, or the connection to it is lost.
    Unreachable = 6,
    /// An import has gone through, but has left something out or changed it.
    Incomplete = 7,
    /// A data directory is damaged.
    Damaged = 8,
    /// A data directory is of a format that this release does not read.
    OtherFormat = 9,
}

#[derive(Debug)]
struct Failure {
    exit: Exit,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl Exit {
    /// An error that ends the command with this status, whatever context it is given.
    pub fn error(self, message: impl fmt::Display) -> anyhow::Error {
        Failure { exit: self, message: message.to_string() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref::<ErrorCode>()) {
            (Some(Failure { exit, .. }), _) => *exit,
            (_, Some(&code)) => code.into(),
            _ => Self::Other,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<StatusCode> for Exit {
    fn from(status: StatusCode) -> Self {
        match status {
            StatusCode::NOT_FOUND => Self::NotFound,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => {
                Self::Denied
            }
            StatusCode::CONFLICT => Self::Conflict,
            StatusCode::SERVICE_UNAVAILABLE => Self::Unreachable,
            _ => Self::Other,
        }
    }
}

impl From<Reason> for Exit {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::BAD_USER_OR_PASSWORD | Reason::NOT_AUTHORIZED | Reason::SERVER_BUSY => {
                Self::Denied
            }
            Reason::SERVER_UNAVAILABLE | Reason::SERVER_SHUTTING_DOWN => Self::Unreachable,
            _ => Self::Other,
        }
    }
}

impl From<ErrorCode> for Exit {
    fn from(code: ErrorCode) -> Self {
        match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Self::NotFound,
            ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
                Self::Denied
            }
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_status_survives_context() {
        assert_eq!(
            Exit::of(&Exit::Conflict.error("taken").context("a").context("b")),
            Exit::Conflict
        );
        let denied = anyhow!(ErrorCode::TOPIC_AUTHORIZATION_FAILED).context("cannot read");
        assert_eq!(Exit::of(&denied), Exit::Denied);
        assert_eq!(Exit::of(&anyhow!("anything")), Exit::Other);
    }
}
