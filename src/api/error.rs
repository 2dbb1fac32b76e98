//! Failures, each with its status and one JSON shape.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use trifurca_model::{Refusal, RefusalKind};

use super::json::{Failure, Problem};

const ALREADY_EXISTS: &str = "already_exists";
const NOT_FOUND: &str = "not_found";
const UNKNOWN_NAMESPACE: &str = "unknown_namespace";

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

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, NOT_FOUND, message)
    }

    pub fn unknown_namespace(name: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            UNKNOWN_NAMESPACE,
            format!("there is no namespace {name:?}"),
        )
    }

    pub fn not_json() -> Self {
        let message = "send the body with Content-Type: application/json";
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "not_json", message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub fn into_message(self) -> String {
        self.problem.message
    }

    pub fn is_not_found(&self) -> bool {
        self.problem.code == NOT_FOUND
    }

    pub fn is_unknown_namespace(&self) -> bool {
        self.problem.code == UNKNOWN_NAMESPACE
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
            RefusalKind::BadLogin => return Self::unauthorized(reason),
            RefusalKind::Busy => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            RefusalKind::NotFound => return Self::not_found(reason),
            RefusalKind::UnknownNamespace => (StatusCode::NOT_FOUND, UNKNOWN_NAMESPACE),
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
