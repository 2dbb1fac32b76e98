//! How AMQP's exchanges, keys and queue names map to the model's topics, filters and sources.

use std::borrow::Cow;

use trifurca_model::{Kind, RESERVED_PREFIX, Source, Topic, TopicError, exchange, unescape_level};

use crate::codec::{SHORT_STRING_BYTES, shorten};
use crate::fault::{Code, Fault, Quoted};

const SUBSCRIPTION_PREFIX: &str = "$subscription/";
const STREAM_PREFIX: &str = "$stream/";

/// Writes the topic of a publish to `exchange` with `key` over `buffer`.
#[inline]
pub(crate) fn topic<'a>(
    exchange: &[u8],
    key: &[u8],
    buffer: &'a mut Vec<u8>,
) -> Result<Topic<'a>, Fault> {
    exchange::to_topic(exchange, key, buffer).map_err(|error| bad_key(key, error))
}

/// As [`topic`], for a key from a header, which no short string bounds.
pub(crate) fn copy_topic(exchange: &[u8], key: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut buffer = Vec::new();
    exchange::to_checked_topic(exchange, key, &mut buffer).map_err(|error| bad_key(key, error))?;
    Ok(buffer)
}

#[cold]
fn bad_key(key: &[u8], error: TopicError) -> Fault {
    let key = Quoted(shorten(key));
    Code::PreconditionFailed.because(format!("a routing key makes no topic, as {error}: {key}"))
}

/// A topic as a consumer sees it.
#[derive(Debug)]
pub(crate) struct Address<'a> {
    pub exchange: Cow<'a, [u8]>,
    pub key: &'a [u8],
    /// Publishing to this exchange and key reaches the same topic.
    pub exact: bool,
}

impl<'a> Address<'a> {
    /// Spells `topic`, writing its key over `buffer`.
    #[inline]
    pub fn of(topic: Topic<'a>, buffer: &'a mut Vec<u8>) -> Self {
        let (exchange, leads_back) = exchange::from_topic(topic, buffer);
        let exact = leads_back && exchange.len().max(buffer.len()) <= SHORT_STRING_BYTES;
        Self { exchange, key: buffer, exact }
    }
}

/// A name or key that the catalog keeps, and so must be text. `what` says which it is.
pub(crate) fn text(what: &str, bytes: &[u8]) -> Result<String, Fault> {
    String::from_utf8(bytes.to_vec()).map_err(|_| {
        Code::PreconditionFailed.because(format!("{what} {} is not UTF-8", Quoted(bytes)))
    })
}

/// The name that follows `prefix` in a queue name, if that is there.
fn named_under(prefix: &str, queue: &str) -> Option<String> {
    let level = queue.strip_prefix(prefix)?;
    Some(String::from_utf8_lossy(&unescape_level(level.as_bytes())).into_owned())
}

/// The named subscription that a queue name stands for, if it does.
pub(crate) fn subscription(queue: &str) -> Option<String> {
    named_under(SUBSCRIPTION_PREFIX, queue)
}

/// The stream that a queue name spells out, or else the queue. For that the engine takes a stream
/// too, if no queue has the name.
pub(crate) fn destination(queue: String) -> (Kind, String) {
    named_under(STREAM_PREFIX, &queue).map_or((Kind::Queue, queue), |name| (Kind::Stream, name))
}

/// What consuming from `queue` reads.
pub(crate) fn source(queue: String) -> Source {
    let stream = || named_under(STREAM_PREFIX, &queue).map(Source::Stream);
    subscription(&queue).map(Source::Subscription).or_else(stream).unwrap_or(Source::Queue(queue))
}

/// Checks that a client may create a queue called `queue`.
pub(crate) fn check_creatable(queue: &str) -> Result<(), Fault> {
    match [RESERVED_PREFIX, SUBSCRIPTION_PREFIX, STREAM_PREFIX]
        .into_iter()
        .find(|p| queue.starts_with(p))
    {
        Some(prefix) => Err(Code::AccessRefused
            .because(format!("the prefix {prefix:?} is reserved, in queue name {queue:?}"))),
        None => Ok(()),
    }
}
