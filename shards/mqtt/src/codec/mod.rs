//! The wire format. It knows all of MQTT's syntax and nothing of what the broker supports.

pub(crate) mod ack;
pub(crate) mod connect;
pub(crate) mod field;
pub(crate) mod frame;
pub(crate) mod property;
pub(crate) mod publish;
mod reason;
pub(crate) mod subscribe;

pub use reason::Reason;
use trifurca_model::wire::Truncated;

/// A version of the protocol, numbered by its level in CONNECT.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// MQTT 3.1.
    V31 = 3,
    /// MQTT 3.1.1.
    #[default]
    V311 = 4,
    /// MQTT 5.
    V5 = 5,
}

/// A quality of service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum QoS {
    /// QoS 0.
    #[default]
    AtMostOnce = 0,
    /// QoS 1.
    AtLeastOnce = 1,
    /// QoS 2.
    ExactlyOnce = 2,
}

impl QoS {
    /// Reads the lowest two of `bits`.
    #[inline]
    pub(crate) fn from_bits(bits: u8) -> Result<Self, Error> {
        match bits & 3 {
            0 => Ok(Self::AtMostOnce),
            1 => Ok(Self::AtLeastOnce),
            2 => Ok(Self::ExactlyOnce),
            _ => Err(Error::malformed("there is no QoS 3")),
        }
    }
}

/// Why a packet, or one item of it, is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}: {reason}")]
pub struct Error {
    /// The code that MQTT 5 has for it.
    pub reason: Reason,
    /// A sentence for people, with the peer's text escaped.
    pub text: String,
}

impl Error {
    #[cold]
    pub(crate) fn new(reason: Reason, text: impl Into<String>) -> Self {
        Self { reason, text: text.into() }
    }

    pub(crate) fn malformed(text: impl Into<String>) -> Self {
        Self::new(Reason::MALFORMED_PACKET, text)
    }

    pub(crate) fn protocol(text: impl Into<String>) -> Self {
        Self::new(Reason::PROTOCOL_ERROR, text)
    }
}

impl From<Truncated> for Error {
    fn from(_: Truncated) -> Self {
        Self::malformed("the packet ends inside a field")
    }
}

/// A peer's text for an error: quoted, escaped, and cut short if it is long.
pub(crate) fn quote(text: impl AsRef<[u8]>) -> String {
    const SHOWN_BYTES: usize = 200;
    let text = text.as_ref();
    let (shown, rest) = text.split_at(text.len().min(SHOWN_BYTES));
    format!("{:?}{}", String::from_utf8_lossy(shown), if rest.is_empty() { "" } else { "..." })
}
