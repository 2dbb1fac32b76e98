//! Messages in JSON, which has no type for bytes that are not text.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trifurca_model::Header;

/// A JSON object that describes a message.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(Map<String, Value>);

impl Object {
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    /// Adds text or null under `name`, and anything else under `NAME_base64`.
    pub fn with_bytes(self, name: &str, bytes: Option<&[u8]>) -> Self {
        match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)).transpose() {
            Ok(text) => self.with(name, text),
            Err(bytes) => self.with(&format!("{name}_base64"), STANDARD.encode(bytes)),
        }
    }

    /// Adds them as a list, since names may repeat.
    pub fn with_headers<'a>(self, headers: impl IntoIterator<Item = Header<'a>>) -> Self {
        let pair = |Header { name, value }: Header<'_>| {
            Self::default().with_bytes("name", Some(&name)).with_bytes("value", value.as_deref()).0
        };
        self.with("headers", headers.into_iter().map(pair).collect::<Vec<_>>())
    }

    /// What [`with_bytes`](Self::with_bytes) has added.
    pub fn bytes(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        bytes(&self.0, name)
    }

    /// What [`with_headers`](Self::with_headers) has added.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let pairs = self.0.get("headers").and_then(Value::as_array).into_iter().flatten();
        pairs
            .filter_map(Value::as_object)
            .filter_map(|it| Some(Header { name: bytes(it, "name")?, value: bytes(it, "value") }))
    }
}

fn bytes<'a>(object: &'a Map<String, Value>, name: &str) -> Option<Cow<'a, [u8]>> {
    match object.get(name) {
        Some(text) => Some(text.as_str()?.as_bytes().into()),
        None => {
            Some(STANDARD.decode(object.get(&format!("{name}_base64"))?.as_str()?).ok()?.into())
        }
    }
}
