//! The dotted spellings of topics: AMQP keys, Kafka names and what people type.
//!
//! A key and its topic swap `.` and `/`. What a topic cannot hold is percent-escaped: `+`, `#`,
//! control characters, noncharacters, bytes that are not UTF-8, and a leading `$`. A `%` is
//! escaped only where it would be taken for one of those escapes, so `100%` is the same in both
//! spellings and every key still comes back unchanged. The empty key is the topic `%`, and a key
//! of only `%` gains one.

use crate::topic::{escape_bytes, is_unprintable};
use crate::{Filter, Topic, TopicError, limits, scan};

/// Writes the topic of an AMQP routing key or a Kafka topic name over `buffer`.
#[inline]
pub fn key_to_topic<'a>(key: &[u8], buffer: &'a mut Vec<u8>) -> Result<Topic<'a>, TopicError> {
    if (1..limits::TOPIC_LEVELS).contains(&key.len()) && is_plain(key) {
        scan::map(key, buffer, swap);
        return Ok(Topic::from_checked(buffer));
    }
    buffer.clear();
    if is_only_percent(key) {
        buffer.resize(key.len() + 1, b'%');
    } else {
        append_escaped(key, buffer);
    }
    Topic::parse(buffer)
}

/// Writes the key of `topic` over `key`, and tells whether that key leads back to `topic`.
///
/// It does for every topic that came from a key. It does not for a topic that starts with `$`, or
/// that spells out as escapes a character which needs none.
pub fn topic_to_key(topic: Topic<'_>, key: &mut Vec<u8>) -> bool {
    let text = topic.as_bytes();
    if !scan::any(text, |byte| byte == b'%') {
        scan::map(text, key, swap);
        return !topic.is_hidden();
    }
    key.clear();
    if is_only_percent(text) {
        key.extend_from_slice(&text[1..]);
        return true;
    }
    let mut at = 0;
    while at < text.len() {
        match escape_at(&text[at..], at == 0) {
            Some(byte) => {
                key.push(byte);
                at += 3;
            }
            None => {
                key.push(swap(text[at]));
                at += 1;
            }
        }
    }
    key_to_topic(key, &mut Vec::new()) == Ok(topic)
}

/// The filter of an AMQP binding key, in which the words `*` and `#` are wildcards.
pub fn binding_to_filter(key: &[u8]) -> Result<Filter, TopicError> {
    let mut text = Vec::with_capacity(key.len());
    if is_only_percent(key) {
        text.resize(key.len() + 1, b'%');
    } else {
        for (index, word) in key.split(|&byte| byte == b'.').enumerate() {
            if index > 0 {
                text.push(b'/');
            }
            match word {
                b"*" => text.push(b'+'),
                b"#" => text.push(b'#'),
                _ => append_escaped(word, &mut text),
            }
        }
    }
    Filter::parse(std::str::from_utf8(&text).map_err(|_| TopicError::NotText)?)
}

/// The filter that a person typed in either form. Without a `/` it is dotted: `*` is one level
/// and `\.` is a literal dot.
pub fn typed_filter(text: &str) -> Result<Filter, TopicError> {
    if text.contains('/') {
        return Filter::parse(text);
    }
    let slashed = undot(text);
    let levels: Vec<_> =
        slashed.split('/').map(|level| if level == "*" { "+" } else { level }).collect();
    Filter::parse(&levels.join("/"))
}

/// The topic that a person typed in either form, spelled with slashes.
pub fn typed_topic(text: &str) -> Result<String, TopicError> {
    let slashed = if text.contains('/') { text.to_owned() } else { undot(text) };
    Topic::parse(slashed.as_bytes())?;
    Ok(slashed)
}

fn undot(text: &str) -> String {
    text.split("\\.").map(|part| part.replace('.', "/")).collect::<Vec<_>>().join(".")
}

fn is_only_percent(text: &[u8]) -> bool {
    text.iter().all(|&byte| byte == b'%')
}

/// Whether a key is sure to need no escape. Most are, so this has no branch per byte.
#[inline]
fn is_plain(key: &[u8]) -> bool {
    // `#`, `$` and `%` are neighbours in ASCII.
    let is_odd = |byte: u8| (byte.wrapping_sub(b'#') < 3) | (byte == b'+') | is_unprintable(byte);
    !scan::any(key, is_odd)
}

#[inline]
fn swap(byte: u8) -> u8 {
    // `.` and `/` differ only in their lowest bit.
    byte ^ u8::from(byte | 1 == b'/')
}

fn is_special(byte: u8, leading: bool) -> bool {
    matches!(byte, b'+' | b'#') || byte.is_ascii_control() || (leading && byte == b'$')
}

/// Appends a key, or words of one, to the topic being built in `out`.
fn append_escaped(key: &[u8], out: &mut Vec<u8>) {
    for chunk in key.utf8_chunks() {
        for (at, c) in chunk.valid().char_indices() {
            let rest = &chunk.valid().as_bytes()[at..];
            let bytes = &rest[..c.len_utf8()];
            let leading = out.is_empty();
            if !Topic::allows(c)
                || is_special(rest[0], leading)
                || escape_at(rest, leading).is_some()
            {
                escape_bytes(bytes, out);
            } else {
                out.extend(bytes.iter().copied().map(swap));
            }
        }
        escape_bytes(chunk.invalid(), out);
    }
}

/// The byte that `text` starts with an escape of. `%25` is one only ahead of another escape's
/// digits, which is what lets any other `%` stand for itself.
#[inline]
fn escape_at(text: &[u8], leading: bool) -> Option<u8> {
    let digit = |byte: u8| b"0123456789ABCDEF".iter().position(|&digit| digit == byte);
    let (pairs, _) = text.strip_prefix(b"%")?.as_chunks();
    let mut bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8));
    let first = bytes.clone().next()??;
    let last = bytes.find(|&byte| byte != Some(b'%'))??;
    (is_special(last, leading) || !last.is_ascii()).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic_of(key: &[u8]) -> String {
        key_to_topic(key, &mut Vec::new()).unwrap().to_string()
    }

    #[test]
    fn keys_swap_dots_and_escape_only_what_they_must() {
        for (key, topic) in [
            (&b"a.b"[..], "a/b"),
            (b"spBv1/0.plant", "spBv1.0/plant"),
            (b"100%.%20", "100%/%20"),
            (b"c++.#", "c%2B%2B/%23"),
            (b"%2B", "%252B"),
            (b"$SYS.$x", "%24SYS/$x"),
            (b"\xff", "%FF"),
            (b"a\tb\x7f", "a%09b%7F"),
            ("é\u{85}\u{ffff}".as_bytes(), "é%C2%85%EF%BF%BF"),
            (b"%09", "%2509"),
            (b"", "%"),
            (b"%", "%%"),
        ] {
            assert_eq!(topic_of(key), topic);
        }
    }

    #[test]
    fn every_key_survives_the_round_trip() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; _] = [
            b"%",
            b"25",
            b"2B",
            b"24",
            b"C3",
            b"A9",
            b"+",
            b"#",
            b"$",
            b".",
            b"/",
            b"\xc3",
            b"\xa9",
            b"\0",
            b"\t",
            b"09",
            b"\x7f",
            b"7F",
            b"\xc2",
            b"\x85",
            b"\xef\xbf\xbe",
        ];
        for _ in 0..100_000 {
            let key = (0..rng.usize(..7))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect::<Vec<_>>()
                .concat();
            let topic = topic_of(&key);
            let mut back = Vec::new();
            assert!(topic_to_key(Topic::from_checked(topic.as_bytes()), &mut back), "{topic}");
            assert_eq!(back, key, "{topic}");
        }
    }

    #[test]
    fn a_binding_escapes_each_byte_as_a_key_does() {
        for byte in 0..=u8::MAX {
            for key in [[b'a', byte, b'z'], [b'a', 0xc2, byte]] {
                assert_eq!(binding_to_filter(&key).unwrap().as_str(), topic_of(&key));
            }
        }
    }

    #[test]
    fn a_topic_that_no_key_leads_to_is_reported() {
        for topic in ["$SYS/x", "caf%C3%A9"] {
            assert!(!topic_to_key(Topic::from_checked(topic.as_bytes()), &mut Vec::new()));
        }
    }

    #[test]
    fn binding_keys_have_wildcards_as_whole_words_only() {
        for (key, filter) in [("a.*.#.b", "a/+/#/b"), ("a*.+", "a*/%2B"), ("$a.$b", "%24a/$b")] {
            assert_eq!(binding_to_filter(key.as_bytes()).unwrap().as_str(), filter);
        }
    }

    #[test]
    fn people_may_type_either_form() {
        for (typed, filter) in
            [("sports.nfl.#", "sports/nfl/#"), ("v1\\.0.*", "v1.0/+"), ("v1.0/*", "v1.0/*")]
        {
            assert_eq!(typed_filter(typed).unwrap().as_str(), filter);
        }
        assert_eq!(typed_topic("a.b").as_deref(), Ok("a/b"));
        assert_eq!(typed_topic("a.#"), Err(TopicError::Wildcard));
    }
}
