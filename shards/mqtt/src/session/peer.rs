//! The terms that a client set in CONNECT, and the writing of control packets within them.

use crate::codec::property::{self, Id};
use crate::codec::{Error, Version, field, frame};

/// The longest reason string that is sent.
const REASON_STRING_BYTES: usize = 1024;

#[derive(Debug)]
pub struct Peer {
    pub version: Version,
    pub keep_alive_s: u16,
    pub receive_maximum: u16,
    pub max_packet_bytes: u32,
    pub session_expiry_s: u32,
    /// It wants reason strings on acknowledgements too.
    pub problem_information: bool,
    /// The most topic aliases that it takes.
    pub alias_maximum: u16,
    /// It is another broker, which must not get its own messages back.
    pub is_bridge: bool,
}

impl Default for Peer {
    fn default() -> Self {
        Self {
            version: Version::default(),
            keep_alive_s: 0,
            receive_maximum: u16::MAX,
            max_packet_bytes: frame::MAX_BYTES as u32,
            session_expiry_s: 0,
            problem_information: true,
            alias_maximum: 0,
            is_bridge: false,
        }
    }
}

impl Peer {
    /// Writes a packet, unless it is larger than the client accepts.
    pub fn put(
        &self,
        kind: u8,
        out: &mut Vec<u8>,
        body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Error> {
        let start = out.len();
        frame::put(kind, out, body);
        let (size, max_bytes) = (out.len() - start, self.max_packet_bytes as usize);
        if size > max_bytes {
            out.truncate(start);
            return Err(frame::too_large(kind, size, max_bytes));
        }
        Ok(())
    }

    /// Writes `head`, a reason string if there is one and it fits, and `tail`.
    pub fn put_explained(
        &self,
        kind: u8,
        head: &[u8],
        text: Option<&str>,
        tail: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut put = |text: Option<&str>| {
            self.put(kind, out, |out| {
                out.extend_from_slice(head);
                if self.version == Version::V5 {
                    field::put_sized(out, |out| {
                        if let Some(text) = text {
                            property::put_bytes(Id::ReasonString, text.as_bytes(), out);
                        }
                    });
                }
                out.extend_from_slice(tail);
            })
        };
        let text = text.map(|text| &text[..text.floor_char_boundary(REASON_STRING_BYTES)]);
        put(text.and_then(|text| field::portable_text(text.as_bytes()))).or_else(|_| put(None))
    }

    /// Writes the CONNACK that refuses a connection, if the client can be told.
    pub fn put_refusal(&self, error: &Error, out: &mut Vec<u8>) {
        let code = match self.version {
            Version::V31 | Version::V311 => error.reason.return_code(),
            Version::V5 => Some(error.reason.0),
        };
        if let Some(code) = code {
            // A client that accepts less than five bytes learns from the close alone.
            _ = self.put_explained(frame::CONNACK, &[0, code], Some(&error.text), &[], out);
        }
    }

    /// Writes DISCONNECT, which a server may send only in MQTT 5.
    pub fn put_disconnect(&self, error: &Error, out: &mut Vec<u8>) {
        if self.version == Version::V5 {
            self.put_explained(frame::DISCONNECT, &[error.reason.0], Some(&error.text), &[], out)
                .expect("a bare DISCONNECT is smaller than the CONNACK that the client took");
        }
    }
}
