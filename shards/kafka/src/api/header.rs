//! The header of a request, and that of its response.

use std::fmt;

use trifurca_model::Violation;

use super::{Api, api_versions};
use crate::codec::{DecodeError, Decoder, Encoder};

/// What a response needs to know of its request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub api: &'static Api,
    pub version: i16,
    correlation_id: i32,
}

impl Header {
    /// Reads the header with its client id, and leaves `request` in the encoding of the body.
    pub fn read<'a>(request: &mut Decoder<'a>) -> Result<(Self, &'a [u8]), Violation> {
        let malformed =
            |error: DecodeError| Violation(format!("malformed Kafka request header: {error}"));
        let key = request.i16().map_err(malformed)?;
        let version = request.i16().map_err(malformed)?;
        let correlation_id = request.i32().map_err(malformed)?;
        let Some(api) = Api::with_key(key) else {
            return Err(Violation(format!("Kafka API key {key} (v{version}) is not supported")));
        };
        let header = Self { api, version, correlation_id };
        let mut client_id = None;
        if api.versions.contains(&version) {
            // The client id keeps the classic encoding in every version.
            client_id = request.raw_string().map_err(malformed)?;
            request.flexible = header.is_flexible();
            request.tags().map_err(malformed)?;
        } else if !header.is_negotiation() {
            let (oldest, newest) = (api.versions.start(), api.versions.end());
            return Err(Violation(format!(
                "Kafka {header} is not supported; use v{oldest} to v{newest}"
            )));
        }
        Ok((header, client_id.unwrap_or_default()))
    }

    /// Starts the response's frame, and leaves it in the encoding of the body.
    pub fn start_response(self, out: &mut Vec<u8>) -> Encoder<'_> {
        let mut response = Encoder::new(out);
        response.i32(self.correlation_id);
        response.flexible = self.is_flexible();
        if !self.is_negotiation() {
            response.tags();
        }
        response
    }

    fn is_flexible(self) -> bool {
        self.api.versions.contains(&self.version) && self.version >= self.api.flexible_from
    }

    /// A client sends ApiVersions before it knows what the broker speaks. So any version of it
    /// gets an answer, under a header that every client can read.
    fn is_negotiation(self) -> bool {
        self.api.key == api_versions::API.key
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} v{}", self.api.name, self.version)
    }
}
