//! Exchanges and bindings, and how they are spelled as topics and filters.
//!
//! | Exchange | Key | Topic |
//! |---|---|---|
//! | `amq.topic` | `a.b` | `a/b` |
//! | the default | `NAME` | `$queue/NAME` |
//! | the default | `amq.reply-topic.a%2Fb` | `a/b` |
//! | any other `X` | `a.b` | `$exchange/X/a/b` |
//! | any other `X` | empty | `$exchange/X` |

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Filter, Term, Topic, TopicError, dotted, escape_level, unescape_level};

/// The exchange whose keys are the topics themselves.
pub const TOPICS: &str = "amq.topic";

/// What the topics of the other named exchanges start with.
pub const PREFIX: &str = "$exchange/";

/// In the default exchange, a key of this and a topic as one level leads to that topic. It is how
/// a responder that knows only queues answers a requester that has none.
pub const REPLY_TOPIC_PREFIX: &str = "amq.reply-topic.";

/// The argument of a headers binding that says how the others count.
pub const MATCH_ARGUMENT: &str = "x-match";

/// The values of [`MATCH_ARGUMENT`].
pub const MATCH_MODES: [&str; 4] = ["all", "any", "all-with-x", "any-with-x"];

/// The exchanges that every namespace has, each with whether it is internal.
pub const BUILT_IN: [(&str, ExchangeType, bool); 6] = [
    (TOPICS, ExchangeType::Topic, false),
    ("amq.direct", ExchangeType::Direct, false),
    ("amq.fanout", ExchangeType::Fanout, false),
    ("amq.headers", ExchangeType::Headers, false),
    ("amq.match", ExchangeType::Headers, false),
    ("amq.rabbitmq.trace", ExchangeType::Topic, true),
];

/// How an exchange tells which of its bindings a message matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExchangeType {
    /// Those with its key.
    Direct,
    /// All.
    Fanout,
    /// Those whose key is a pattern for its key.
    Topic,
    /// Those whose arguments agree with its headers.
    Headers,
}

impl ExchangeType {
    /// Every type.
    pub const ALL: [Self; 4] = [Self::Direct, Self::Fanout, Self::Topic, Self::Headers];

    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
        }
    }
}

/// How an exchange behaves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExchangeSettings {
    /// How it matches.
    #[serde(rename = "type")]
    pub kind: ExchangeType,
    /// It survives a restart, as do its bindings to what does too.
    pub durable: bool,
    /// It goes when the last binding from it does.
    pub auto_delete: bool,
    /// Only other exchanges and dead-lettering feed it.
    pub internal: bool,
    /// The exchange that gets what matches nothing here.
    pub alternate: Option<String>,
}

impl ExchangeSettings {
    /// A durable exchange that anybody may publish to.
    pub fn new(kind: ExchangeType) -> Self {
        Self { kind, durable: true, auto_delete: false, internal: false, alternate: None }
    }

    /// The settings that a redeclaration must agree in.
    pub fn terms(&self) -> Vec<Term> {
        vec![
            Term::new("type", Some(self.kind.name())),
            Term::new("durable", Some(self.durable)),
            Term::new("auto_delete", Some(self.auto_delete)),
            Term::new("internal", Some(self.internal)),
            Term::new("alternate-exchange", self.alternate.as_ref()),
        ]
    }
}

/// The present state of an exchange.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExchangeStats {
    /// How many bindings lead from it. A plain one from `amq.topic` is a filter, and not counted.
    pub bindings_from: u64,
}

/// What a destination asks an exchange for. Two that differ in anything are two bindings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Binding {
    /// The exchange that it leads from.
    pub exchange: String,
    /// What a direct or topic exchange matches.
    pub key: String,
    /// What a headers exchange matches.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, Argument>,
}

/// The value of a binding's argument. In JSON it is the like value, and `Other` a list of bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Argument {
    /// No value: the header need only be there.
    Void,
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Integer(i64),
    /// A string.
    Text(String),
    /// Any other AMQP field value, encoded.
    Other(Vec<u8>),
}

impl Binding {
    /// The filter that matches what it does, which for a headers exchange none can.
    pub fn filter(&self, kind: ExchangeType) -> Result<Option<Filter>, TopicError> {
        let (exchange, key) = (self.exchange.as_bytes(), self.key.as_bytes());
        let mut buffer = Vec::new();
        let text = match kind {
            ExchangeType::Headers => return Ok(None),
            ExchangeType::Topic if self.exchange == TOPICS => {
                return dotted::binding_to_filter(key).map(Some);
            }
            ExchangeType::Fanout => format!("{}/#", to_topic(exchange, b"", &mut buffer)?),
            ExchangeType::Topic if !key.is_empty() => {
                let top = to_topic(exchange, b"", &mut buffer)?;
                format!("{top}/{}", dotted::binding_to_filter(key)?)
            }
            ExchangeType::Direct | ExchangeType::Topic => {
                to_topic(exchange, key, &mut buffer)?.to_string()
            }
        };
        Filter::parse(&text).map(Some)
    }
}

/// Writes the topic of a publish to `exchange` with `key` over `buffer`.
#[inline]
pub fn to_topic<'a>(
    exchange: &[u8],
    key: &[u8],
    buffer: &'a mut Vec<u8>,
) -> Result<Topic<'a>, TopicError> {
    if exchange.is_empty() {
        return Ok(default_topic(key, buffer));
    }
    if exchange == TOPICS.as_bytes() {
        return dotted::key_to_topic(key, buffer);
    }
    buffer.clear();
    if !key.is_empty() {
        dotted::key_to_topic(key, buffer)?;
    }
    let key_len = buffer.len();
    buffer.extend_from_slice(PREFIX.as_bytes());
    escape_level(exchange, buffer);
    if key_len > 0 {
        buffer.push(b'/');
        buffer.rotate_left(key_len);
    }
    Topic::parse(buffer)
}

/// Writes the topic that `key` leads to in the default exchange over `buffer`.
#[inline]
pub fn default_topic<'a>(key: &[u8], buffer: &'a mut Vec<u8>) -> Topic<'a> {
    let Some(topic) = reply_topic(key) else { return Topic::of_queue(key, buffer) };
    buffer.clear();
    buffer.extend_from_slice(&topic);
    Topic::from_checked(buffer)
}

/// The topic that follows [`REPLY_TOPIC_PREFIX`] in `key`, if one does that a client may publish to.
#[inline]
pub fn reply_topic(key: &[u8]) -> Option<Cow<'_, [u8]>> {
    let topic = unescape_level(key.strip_prefix(REPLY_TOPIC_PREFIX.as_bytes())?);
    Topic::parse(&topic).is_ok_and(|it| !it.is_brokers_own()).then_some(topic)
}

/// A key that leads to `topic` in the default exchange: a queue's name if that does. It is text,
/// but may be longer than AMQP can carry.
pub fn default_key(topic: Topic<'_>) -> Vec<u8> {
    if let Some(queue) = topic.queue_name()
        && str::from_utf8(&queue).is_ok()
        && default_topic(&queue, &mut Vec::new()) == topic
    {
        return queue.into_owned();
    }
    // No `/` is left in it, at which Spring would split off an exchange.
    let mut key = REPLY_TOPIC_PREFIX.as_bytes().to_vec();
    escape_level(topic.as_bytes(), &mut key);
    key
}

/// As [`to_topic`], for a key that no short string bounds. The default exchange's topics need no
/// check otherwise.
pub fn to_checked_topic<'a>(
    exchange: &[u8],
    key: &[u8],
    buffer: &'a mut Vec<u8>,
) -> Result<Topic<'a>, TopicError> {
    Topic::parse(to_topic(exchange, key, buffer)?.as_bytes())
}

/// The exchange that a topic under [`PREFIX`] names.
pub fn named_by(topic: Topic<'_>) -> Option<Cow<'_, [u8]>> {
    split(topic).map(|(level, _)| unescape_level(level))
}

/// Writes the key of `topic` over `key`. Returns its exchange, and whether a publish with those
/// two leads back to `topic`. The key may be longer than AMQP can carry.
#[inline]
pub fn from_topic<'a>(topic: Topic<'a>, key: &mut Vec<u8>) -> (Cow<'a, [u8]>, bool) {
    if let Some(queue) = topic.queue_name() {
        key.clear();
        key.extend_from_slice(&queue);
        return (Cow::Borrowed(b""), reply_topic(key).is_none());
    }
    let Some((level, rest)) = split(topic) else {
        return (Cow::Borrowed(TOPICS.as_bytes()), dotted::topic_to_key(topic, key));
    };
    key.clear();
    let is_key_exact = rest.is_none_or(|rest| {
        !rest.is_empty() && dotted::topic_to_key(Topic::from_checked(rest), key) && !key.is_empty()
    });
    let name = unescape_level(level);
    let is_name_exact = !level.contains(&b'%') || {
        let mut escaped = Vec::new();
        escape_level(&name, &mut escaped);
        escaped == level
    };
    let is_exact = is_key_exact && is_name_exact && *name != *TOPICS.as_bytes();
    (name, is_exact)
}

/// The level that names the exchange, and the levels after it if there are any.
fn split(topic: Topic<'_>) -> Option<(&[u8], Option<&[u8]>)> {
    let mut parts = topic.as_bytes().strip_prefix(PREFIX.as_bytes())?.splitn(2, |&it| it == b'/');
    Some((parts.next().filter(|level| !level.is_empty())?, parts.next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exchange_and_a_key_come_back_from_their_topic() {
        for (exchange, key, text) in [
            ("amq.topic", "a.b", "a/b"),
            ("", "my/queue", "$queue/my%2Fqueue"),
            ("logs", "", "$exchange/logs"),
            ("a.b/c", "x.y/z", "$exchange/a.b%2Fc/x/y.z"),
            ("logs", "$a.#", "$exchange/logs/%24a/%23"),
            ("logs", "%", "$exchange/logs/%%"),
        ] {
            let (mut buffer, mut found) = (Vec::new(), Vec::new());
            let topic = to_topic(exchange.as_bytes(), key.as_bytes(), &mut buffer).unwrap();
            assert_eq!(topic.to_string(), text);
            assert_eq!(from_topic(topic, &mut found), (exchange.as_bytes().into(), true));
            assert_eq!(found, key.as_bytes());
        }
    }

    #[test]
    fn the_default_exchange_has_a_key_for_every_topic() {
        for (text, key) in [
            ("$queue/a%2Fb", "a/b"),
            ("replies/v1.0", "amq.reply-topic.replies%2Fv1.0"),
            ("$queue/amq.reply-topic.a", "amq.reply-topic.$queue%2Famq.reply-topic.a"),
            ("$queue/amq.reply-topic.%23", "amq.reply-topic.#"),
        ] {
            let topic = Topic::parse(text.as_bytes()).unwrap();
            assert_eq!(default_key(topic), key.as_bytes());
            assert_eq!(to_topic(b"", key.as_bytes(), &mut Vec::new()), Ok(topic));
        }
    }

    #[test]
    fn only_a_topic_exchange_sees_wildcards_in_a_key() {
        let binding = Binding { exchange: "x".into(), key: "*.#".into(), arguments: [].into() };
        let filters = ExchangeType::ALL.map(|kind| binding.filter(kind).unwrap().map(String::from));
        let expected =
            [Some("$exchange/x/*/%23"), Some("$exchange/x/#"), Some("$exchange/x/+/#"), None];
        assert_eq!(filters.each_ref().map(Option::as_deref), expected);
    }
}
