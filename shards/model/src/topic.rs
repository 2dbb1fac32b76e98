//! Topics: names of `/`-separated levels that messages are published to.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode, percent_encode_byte};

use crate::limits;

pub(crate) const QUEUE_PREFIX: &str = "$queue/";

/// Prefixes that name something to consume from, so nothing is routed under them.
pub(crate) const SOURCE_PREFIXES: [&str; 3] = ["$subscription/", "$stream/", "$share/"];

/// Why some text is not a topic or a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    /// There is no text at all.
    #[error("it is empty")]
    Empty,
    /// It is longer than [`limits::TOPIC_BYTES`].
    #[error("it is longer than {} bytes", limits::TOPIC_BYTES)]
    TooLong,
    /// It has more than [`limits::TOPIC_LEVELS`] levels.
    #[error("it has more than {} levels", limits::TOPIC_LEVELS)]
    TooDeep,
    /// It is not UTF-8, or it holds U+0000.
    #[error("it is not UTF-8 text without NUL")]
    NotText,
    /// A topic holds a wildcard.
    #[error("`+` and `#` are wildcards, which only a filter may hold")]
    Wildcard,
    /// A filter's wildcard shares its level with other characters.
    #[error("a wildcard must be a whole level")]
    PartialWildcard,
    /// It lies under a prefix that addresses a destination.
    #[error("its first level is reserved for addressing a destination")]
    Reserved,
}

/// A valid topic: UTF-8 without wildcards or NUL.
///
/// It is held as bytes because it is checked once, where it enters the broker, and then read
/// again from mesh batches and the journal without another scan.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Topic<'a>(&'a [u8]);

impl<'a> Topic<'a> {
    /// Checks a topic that a client wants to publish to.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, TopicError> {
        // One branch-free pass clears the usual topic: short, ASCII and nothing special.
        let special = |byte: u8| (byte == b'+') | (byte == b'#') | (byte.wrapping_sub(1) >= 0x7f);
        let plain = !bytes.iter().fold(false, |found, &byte| found | special(byte));
        if plain && bytes.len() < limits::TOPIC_LEVELS && bytes.first().is_some_and(|&b| b != b'$')
        {
            return Ok(Self(bytes));
        }
        Self::parse_unusual(bytes)
    }

    fn parse_unusual(bytes: &'a [u8]) -> Result<Self, TopicError> {
        let text = std::str::from_utf8(bytes).map_err(|_| TopicError::NotText)?;
        check_shape(text)?;
        if text.contains(['+', '#']) {
            return Err(TopicError::Wildcard);
        }
        let below_a_queue = text.strip_prefix(QUEUE_PREFIX).is_some_and(|name| name.contains('/'));
        if below_a_queue || SOURCE_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
            return Err(TopicError::Reserved);
        }
        Ok(Self(bytes))
    }

    /// Takes back the bytes of a topic that was checked before.
    #[inline]
    pub fn from_checked(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Writes the topic that sends to the queue `name` over `buffer`.
    pub fn of_queue(name: &[u8], buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        buffer.extend_from_slice(QUEUE_PREFIX.as_bytes());
        escape_level(name, buffer);
        Self(buffer)
    }

    /// The queue that this topic sends to, if it is `$queue/NAME`.
    #[inline]
    pub fn queue_name(self) -> Option<Cow<'a, [u8]>> {
        self.0.strip_prefix(QUEUE_PREFIX.as_bytes()).map(unescape_level)
    }

    /// The topic as UTF-8.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The levels, empty ones too.
    pub fn levels(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.0.split(|&byte| byte == b'/')
    }

    /// Whether it starts with `$`, which hides it from filters that start with a wildcard.
    pub fn is_hidden(self) -> bool {
        self.0.first() == Some(&b'$')
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.0).fmt(f)
    }
}

impl fmt::Debug for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.0).fmt(f)
    }
}

/// The rules that topics and filters share.
pub(crate) fn check_shape(text: &str) -> Result<(), TopicError> {
    if text.is_empty() {
        Err(TopicError::Empty)
    } else if text.len() > limits::TOPIC_BYTES {
        Err(TopicError::TooLong)
    } else if text.contains('\0') {
        Err(TopicError::NotText)
    } else if text.split('/').count() > limits::TOPIC_LEVELS {
        Err(TopicError::TooDeep)
    } else {
        Ok(())
    }
}

/// Appends `name` to `out` as one level, percent-escaping what a level cannot hold.
pub fn escape_level(name: &[u8], out: &mut Vec<u8>) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'+').add(b'#');
    for chunk in name.utf8_chunks() {
        // `percent_encode` escapes all but ASCII, and text in any script should stay readable.
        for run in chunk.valid().as_bytes().chunk_by(|a, b| a.is_ascii() == b.is_ascii()) {
            if run.is_ascii() {
                percent_encode(run, ESCAPED)
                    .for_each(|part| out.extend_from_slice(part.as_bytes()));
            } else {
                out.extend_from_slice(run);
            }
        }
        for &byte in chunk.invalid() {
            out.extend_from_slice(percent_encode_byte(byte).as_bytes());
        }
    }
}

/// The name that [`escape_level`] made `level` from. A `%` that starts no escape stays as it is.
pub fn unescape_level(level: &[u8]) -> Cow<'_, [u8]> {
    percent_decode(level).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_spaces_empty_levels_and_any_script_are_legal() {
        for topic in ["a.b/c d", "/", "a//b/", "温度/é", "$SYS/x", "$queue/work"] {
            assert_eq!(Topic::parse(topic.as_bytes()).map(|t| t.to_string()), Ok(topic.into()));
        }
    }

    #[test]
    fn each_rule_has_its_own_error() {
        let deep = "/".repeat(limits::TOPIC_LEVELS);
        let long = "a".repeat(limits::TOPIC_BYTES + 1);
        for (topic, error) in [
            (&b""[..], TopicError::Empty),
            (b"a/+", TopicError::Wildcard),
            (b"a#", TopicError::Wildcard),
            (b"a\0", TopicError::NotText),
            (b"a\x80", TopicError::NotText),
            (b"$stream/x", TopicError::Reserved),
            (b"$queue/a/b", TopicError::Reserved),
            (deep.as_bytes(), TopicError::TooDeep),
            (long.as_bytes(), TopicError::TooLong),
        ] {
            assert_eq!(Topic::parse(topic), Err(error));
        }
    }

    #[test]
    fn any_queue_name_fits_one_level() {
        let name = b"a/b+#%41 \xc3\xa9\0\xff";
        let mut buffer = Vec::new();
        let topic = Topic::of_queue(name, &mut buffer);
        assert_eq!(topic.to_string(), "$queue/a%2Fb%2B%23%2541 é%00%FF");
        assert_eq!(Topic::parse(topic.as_bytes()), Ok(topic));
        assert_eq!(topic.queue_name().as_deref(), Some(&name[..]));
    }
}
