//! Reading a request's path, query and body, with failures in the API's own shape.

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use trifurca_model::Page;

use super::error::Error;
use super::json::PAGE_ITEMS;
use super::{BODY_BYTES, READ_TIME};

const USUAL_PAGE_ITEMS: usize = 100;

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

/// What a request is about.
#[derive(Clone, Debug)]
pub struct Target {
    /// The one in its path, or else in its query.
    pub namespace: Option<String>,
    /// The rest of its query.
    query: String,
}

impl Target {
    pub fn new(mut namespace: Option<String>, query: &str) -> Self {
        let mut rest = form_urlencoded::Serializer::new(String::new());
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if name == "namespace" && namespace.is_none() {
                namespace = Some(value.into());
            } else {
                rest.append_pair(&name, &value);
            }
        }
        Self { namespace, query: rest.finish() }
    }

    pub fn check_no_query(&self) -> Result<(), Error> {
        match form_urlencoded::parse(self.query.as_bytes()).next() {
            Some((name, _)) => Err(Error::malformed(format!("this takes no parameter {name:?}"))),
            None => Ok(()),
        }
    }
}

/// The parameters in the query.
#[derive(Debug)]
pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let Target { query, .. } = parts.extensions.get().expect("the gate has set it");
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(pairs)
            .map(Self)
            .map_err(|error| Error::malformed(format!("cannot use the query: {error}")))
    }
}

/// The query of a list.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// The most items, from 1 to 1000; by default 100.
    pub limit: Option<usize>,
    /// The `next` of the part before.
    pub after: Option<String>,
}

impl Paging {
    pub fn page(self) -> Result<Page, Error> {
        match self.limit.unwrap_or(USUAL_PAGE_ITEMS) {
            limit @ 1..=PAGE_ITEMS => Ok(Page { after: self.after, limit }),
            limit => Err(Error::invalid(format!("a limit is 1 to {PAGE_ITEMS}, not {limit}"))),
        }
    }
}

/// A JSON body. It must say that it is one, which a form on another site cannot.
#[derive(Debug)]
pub struct Body<T, const MOST_BYTES: usize = BODY_BYTES>(pub T);

impl<S: Send + Sync, T: DeserializeOwned, const MOST_BYTES: usize> FromRequest<S>
    for Body<T, MOST_BYTES>
{
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, Error> {
        let too_large = || {
            let message = format!("a body has at most {MOST_BYTES} bytes");
            Error::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
        };
        // One that states its length is not waited for.
        if request.body().size_hint().lower() > MOST_BYTES as u64 {
            return Err(too_large());
        }
        DefaultBodyLimit::max(MOST_BYTES).apply(&mut request);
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
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            StatusCode::UNSUPPORTED_MEDIA_TYPE => Error::not_json(),
            StatusCode::UNPROCESSABLE_ENTITY => {
                Error::invalid(without_value(rejection.body_text()))
            }
            _ => Error::malformed(rejection.body_text()),
        })
    }
}

/// Serde quotes a value of the wrong type, and that may be a password.
fn without_value(mut text: String) -> String {
    let start = ["invalid type: ", "invalid value: "].iter().filter_map(|it| text.find(it)).min();
    if let (Some(start), Some(end)) = (start, text.rfind(", expected "))
        && start < end
    {
        text.replace_range(start..end + ", ".len(), "");
    }
    text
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
        Body::<T>::from_request(request, state).await.map(|Body(body)| Self(body))
    }
}
