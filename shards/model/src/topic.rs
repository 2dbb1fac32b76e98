//! Topics: names of `/`-separated levels that messages are published to.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{percent_decode, percent_encode_byte};

use crate::{limits, scan};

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
    /// It is not UTF-8, or it holds a character that [`Topic::allows`] does not.
    #[error("it is not UTF-8, or has a control character or a noncharacter")]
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

/// A valid topic: UTF-8 without wildcards, control characters or noncharacters.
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
        let special = |byte: u8| (byte == b'+') | (byte == b'#') | is_unprintable(byte);
        let plain = !scan::any(bytes, special);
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

    /// Whether `c` is neither a control character nor one of Unicode's noncharacters. MQTT lets a
    /// client close the connection over those in any string, and libmosquitto does.
    #[inline]
    pub fn allows(c: char) -> bool {
        let is_noncharacter =
            matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe;
        !(c.is_control() || is_noncharacter)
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

    /// Whether only the broker may publish to it. Mosquitto's bridges report their own state.
    #[inline]
    pub fn is_brokers_own(self) -> bool {
        self.0.strip_prefix(b"$SYS/broker").is_some_and(|rest| {
            rest.starts_with(b"s/")
                || (rest.starts_with(b"/") && !rest.starts_with(b"/connection/"))
        })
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
    } else if !text.chars().all(Topic::allows) {
        Err(TopicError::NotText)
    } else if text.split('/').count() > limits::TOPIC_LEVELS {
        Err(TopicError::TooDeep)
    } else {
        Ok(())
    }
}

/// Appends `name` to `out` as one level, percent-escaping what a level cannot hold.
pub fn escape_level(name: &[u8], out: &mut Vec<u8>) {
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            let mut buffer = [0; 4];
            let bytes = c.encode_utf8(&mut buffer).as_bytes();
            if matches!(c, '%' | '/' | '+' | '#') || !Topic::allows(c) {
                escape_bytes(bytes, out);
            } else {
                out.extend_from_slice(bytes);
            }
        }
        escape_bytes(chunk.invalid(), out);
    }
}

/// Appends each byte as `%XX`.
pub(crate) fn escape_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.iter().flat_map(|&byte| percent_encode_byte(byte).bytes()));
}

/// Whether `byte` is anything but printable ASCII, without a branch.
#[inline]
pub(crate) fn is_unprintable(byte: u8) -> bool {
    byte.wrapping_sub(b' ') > b'~' - b' '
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
    fn control_characters_and_noncharacters_are_refused_unless_escaped() {
        for c in "\t\x1f\x7f\u{80}\u{9f}\u{fdd0}\u{fdef}\u{fffe}\u{10ffff}".chars() {
            let name = format!("a{c}");
            assert_eq!(Topic::parse(name.as_bytes()), Err(TopicError::NotText));
            assert_eq!(crate::Filter::parse(&name), Err(TopicError::NotText));
            let mut buffer = Vec::new();
            let topic = Topic::of_queue(name.as_bytes(), &mut buffer);
            assert_eq!(Topic::parse(topic.as_bytes()), Ok(topic));
            assert_eq!(topic.queue_name().as_deref(), Some(name.as_bytes()));
        }
        assert!(Topic::parse(" ~\u{a0}\u{fdcf}\u{fdf0}\u{fffd}".as_bytes()).is_ok());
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
