//! Reading a request's path and body, with failures in the API's own shape.

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use serde::de::DeserializeOwned;

use super::error::Error;
use super::{BODY_BYTES, READ_TIME};

/// The names in the path, percent-decoded.
#[derive(Debug)]
pub struct Names<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Names<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(names)) => Ok(Self(names)),
            Err(rejection) => Err(Error::malformed(rejection.body_text())),
        }
    }
}

/// A JSON body. It must say that it is one, which a form on another site cannot.
#[derive(Debug)]
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        let read = tokio::time::timeout(READ_TIME, Json::from_request(request, state)).await;
        let rejection = match read {
            Ok(Ok(Json(body))) => return Ok(Self(body)),
            Ok(Err(rejection)) => rejection,
            Err(_) => {
                let message = format!("the body did not arrive within {READ_TIME:?}");
                return Err(Error::new(StatusCode::REQUEST_TIMEOUT, "timeout", message));
            }
        };
        Err(match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Error::new(status, "too_large", format!("a body has at most {BODY_BYTES} bytes"))
            }
            status @ StatusCode::UNSUPPORTED_MEDIA_TYPE => {
                Error::new(status, "not_json", "send the body with Content-Type: application/json")
            }
            StatusCode::UNPROCESSABLE_ENTITY => Error::invalid(rejection.body_text()),
            _ => Error::malformed(rejection.body_text()),
        })
    }
}

/// A [`Body`] that may be left out, and then counts as `{}`. An empty form is still refused, since
/// it states its type.
#[derive(Debug)]
pub struct OptionalBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for OptionalBody<T> {
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, Error> {
        if request.body().is_end_stream() {
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().entry(CONTENT_TYPE).or_insert(json);
            *request.body_mut() = "{}".into();
        }
        Body::from_request(request, state).await.map(|Body(body)| Self(body))
    }
}
