//! Topics, keys, filters and patterns: every spelling of a name leads back to it.

use trifurca_model::{
    Filter, Kind, NamePattern, Resource, Topic, TopicPattern, dotted, escape_level, exchange,
    limits, unescape_level,
};

use super::{fields, texts};
use crate::target::Property;

const WORDS: &[&str] = &[
    "$queue/",
    "$exchange/",
    "$stream/",
    "$SYS/broker/",
    "amq.topic",
    "amq.reply-topic.",
    "%25",
    "%2B",
    "%2F",
    "%24",
    "%C3",
    "%u",
    "%c",
    "\\.",
    "queue:",
    "\u{fffe}",
    "\u{85}",
];

/// An input is an exchange's name and a key, or any topic, with a newline between.
pub const TOPICS: Property = Property {
    check: topics,
    seeds: || {
        texts(&["x\na.b", "\nq/1", "amq.topic\n$a.100%.+", "é\n$exchange/x%2F/a", "\n$queue/%71"])
    },
    words: WORDS,
};

/// An input is a filter or a pattern, and a name.
pub const PATTERNS: Property = Property {
    check: patterns,
    seeds: || texts(&["a.*.b\\.c.#\0a", "a/+/%u/#\0u", "$queue/+\0q", "queue:a*b*%u\0a-b-u"]),
    words: WORDS,
};

/// The rules for topics, as plainly as they can be put.
fn is_topic(bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    let levels = Vec::from_iter(text.split('/'));
    (1..=limits::TOPIC_BYTES).contains(&text.len())
        && levels.len() <= limits::TOPIC_LEVELS
        && text.chars().all(|c| Topic::allows(c) && c != '+' && c != '#')
        && !matches!(
            levels[..],
            ["$queue", _, _, ..] | ["$subscription" | "$stream" | "$share", _, ..]
        )
}

fn topics(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (name, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (mut buffer, mut key) = (Vec::new(), Vec::new());

    escape_level(text, &mut buffer);
    assert!(!buffer.contains(&b'/') && (text.is_empty() || is_topic(&buffer)));
    assert_eq!(unescape_level(&buffer), text);

    // A reply address is a second spelling, and a consumer is shown the first.
    let is_reply = name.is_empty() && exchange::reply_topic(text).is_some();
    if let Ok(topic) = exchange::to_checked_topic(name, text, &mut buffer)
        && !is_reply
    {
        assert_eq!(exchange::from_topic(topic, &mut key), (name.into(), true), "{topic}");
        assert_eq!(key, text, "{topic}");
    }

    assert_eq!(Topic::parse(text).is_ok(), is_topic(text));
    let Ok(topic) = Topic::parse(text) else { return };
    let (name, is_exact) = exchange::from_topic(topic, &mut key);
    let back = exchange::to_topic(&name, &key, &mut buffer).ok();
    let is_same_queue =
        topic.queue_name().is_some_and(|it| back.and_then(Topic::queue_name) == Some(it));
    assert_eq!(is_exact, back == Some(topic) || is_same_queue, "{topic} came back as {back:?}");
    if !topic.is_brokers_own() {
        assert_eq!(exchange::default_topic(&exchange::default_key(topic), &mut buffer), topic);
    }
}

fn patterns(input: &[u8]) {
    let Some([text, name]) = fields(input) else { return };
    let spellings = [dotted::typed_filter(text), dotted::binding_to_filter(text.as_bytes())];
    for filter in spellings.iter().flatten() {
        assert_eq!(Filter::parse(filter.as_str()).as_ref(), Ok(filter));
        assert_eq!(filter.is_literal(), is_topic(filter.as_str().as_bytes()), "{filter}");
    }
    // A binding with no wildcard is for the topic of the same key.
    if let [_, Ok(filter)] = &spellings
        && filter.is_literal()
    {
        let topic = dotted::key_to_topic(text.as_bytes(), &mut Vec::new()).map(|it| it.to_string());
        assert_eq!(topic.as_deref(), Ok(filter.as_str()));
    }
    assert!(dotted::typed_topic(text).iter().all(|topic| is_topic(topic.as_bytes())));
    assert!(TopicPattern::parse(text).iter().all(|pattern| !pattern.0.is_empty()));
    assert!(TopicPattern::parse_subtree(text).is_err() || TopicPattern::parse(text).is_ok());

    // Whatever a user is called, that is text and no wildcard.
    if let Ok(pattern) = NamePattern::parse(&format!("queue:{text}")) {
        let (pattern, queue) = (pattern.for_user(name), Resource::Destination(Kind::Queue));
        let filled = Vec::from_iter(text.split('*').map(|piece| piece.replace("%u", name)));
        assert!(
            pattern.matches(queue, &filled.join(name)) && pattern.matches(queue, &filled.concat())
        );
        assert!(text.contains('*') || !pattern.matches(queue, &format!("{}x", filled.concat())));
        assert!(!pattern.matches(Resource::Group, &filled.concat()));
    }
}
