//! Failures, each with its status and one JSON shape.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use trifurca_model::{Refusal, RefusalKind};

use super::json::{Failure, Problem};

const ALREADY_EXISTS: &str = "already_exists";

/// A request that failed.
#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    problem: Problem,
}

impl Error {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self { status, problem: Problem { code: code.to_owned(), message: message.into() } }
    }

    /// The request cannot be read.
    pub fn malformed(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "malformed", message)
    }

    /// The request can be read, but a name or value in it breaks a rule.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn is_already_exists(&self) -> bool {
        self.problem.code == ALREADY_EXISTS
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { kind, reason }: Refusal) -> Self {
        let (status, code) = match kind {
            RefusalKind::Invalid => return Self::invalid(reason),
            RefusalKind::Denied => return Self::forbidden(reason),
            RefusalKind::BadLogin => (StatusCode::UNAUTHORIZED, "unauthorized"),
            RefusalKind::Busy => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            RefusalKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            RefusalKind::UnknownNamespace => (StatusCode::NOT_FOUND, "unknown_namespace"),
            RefusalKind::AlreadyExists => (StatusCode::CONFLICT, ALREADY_EXISTS),
            RefusalKind::Precondition => (StatusCode::CONFLICT, "precondition"),
            RefusalKind::Locked => (StatusCode::CONFLICT, "locked"),
            RefusalKind::Limit => (StatusCode::UNPROCESSABLE_ENTITY, "limit"),
        };
        Self::new(status, code, reason)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Json(Failure { error: self.problem })).into_response()
    }
}

/// The whole response for a connection that is turned away unread.
pub fn too_many_connections() -> String {
    let body = r#"{"error":{"code":"unavailable","message":"too many HTTP connections"}}"#;
    format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
