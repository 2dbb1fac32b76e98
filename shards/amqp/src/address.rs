//! How AMQP's exchanges, keys and queue names map to the model's topics, filters and sources.

use trifurca_model::{Filter, Source, Topic, dotted, unescape_level};

use crate::codec::{SHORT_STRING_BYTES, shorten};
use crate::fault::{Code, Fault, Quoted};

const SUBSCRIPTION_PREFIX: &str = "$subscription/";
const STREAM_PREFIX: &str = "$stream/";

/// An exchange that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exchange {
    /// The key names a queue.
    Default,
    /// The key is a dotted topic.
    Topic,
}

impl Exchange {
    /// Looks an exchange up.
    #[inline]
    pub fn find(name: &[u8]) -> Result<Self, Fault> {
        match name {
            b"" => Ok(Self::Default),
            b"amq.topic" => Ok(Self::Topic),
            _ => Err(Code::NotFound.because(format!(
                "no exchange {}: only the default exchange and \"amq.topic\" exist",
                Quoted(name)
            ))),
        }
    }

    pub fn name(self) -> &'static [u8] {
        match self {
            Self::Default => b"",
            Self::Topic => b"amq.topic",
        }
    }

    /// Writes the topic that a publish with `key` goes to over `buffer`.
    #[inline]
    pub fn topic<'a>(self, key: &[u8], buffer: &'a mut Vec<u8>) -> Result<Topic<'a>, Fault> {
        match self {
            Self::Default => Ok(Topic::of_queue(key, buffer)),
            Self::Topic => dotted::key_to_topic(key, buffer).map_err(|error| {
                let reason = format!("routing key {} is not a topic: {error}", Quoted(key));
                Code::PreconditionFailed.because(reason)
            }),
        }
    }

    /// The filter of a binding with `key`.
    pub fn filter(self, key: &[u8]) -> Result<Filter, Fault> {
        match self {
            Self::Default => Err(default_exchange_refusal()),
            Self::Topic => dotted::binding_to_filter(key).map_err(|error| {
                let reason = format!("binding key {} is not a filter: {error}", Quoted(key));
                Code::PreconditionFailed.because(reason)
            }),
        }
    }
}

/// The answer to anything but a publish that names the default exchange.
pub(crate) fn default_exchange_refusal() -> Fault {
    Code::AccessRefused.because("the default exchange can only be published to")
}

/// A topic as a consumer sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address<'a> {
    pub exchange: Exchange,
    pub key: &'a [u8],
    /// Publishing to this exchange and key reaches the same topic.
    pub exact: bool,
}

impl<'a> Address<'a> {
    /// Spells `topic`, writing its key over `buffer`.
    #[inline]
    pub fn of(topic: Topic<'_>, buffer: &'a mut Vec<u8>) -> Self {
        let (exchange, leads_back) = match topic.queue_name() {
            Some(name) => {
                buffer.clear();
                buffer.extend_from_slice(&name);
                (Exchange::Default, true)
            }
            None => (Exchange::Topic, dotted::topic_to_key(topic, buffer)),
        };
        let exact = leads_back && buffer.len() <= SHORT_STRING_BYTES;
        Self { exchange, key: shorten(buffer), exact }
    }
}

/// The named subscription that a queue name stands for, if it does.
pub(crate) fn subscription(queue: &str) -> Option<String> {
    let level = queue.strip_prefix(SUBSCRIPTION_PREFIX)?;
    Some(String::from_utf8_lossy(&unescape_level(level.as_bytes())).into_owned())
}

/// What consuming from `queue` reads.
pub(crate) fn source(queue: String) -> Result<Source, Fault> {
    if queue.starts_with(STREAM_PREFIX) {
        let reason = format!("consuming a stream over AMQP is not supported: {queue:?}");
        return Err(Code::PreconditionFailed.because(reason));
    }
    Ok(subscription(&queue).map_or(Source::Queue(queue), Source::Subscription))
}

/// Checks that a client may create a queue called `queue`.
pub(crate) fn check_creatable(queue: &str) -> Result<(), Fault> {
    match ["amq.", SUBSCRIPTION_PREFIX, STREAM_PREFIX].into_iter().find(|p| queue.starts_with(p)) {
        Some(prefix) => Err(Code::AccessRefused
            .because(format!("the prefix {prefix:?} is reserved, in queue name {queue:?}"))),
        None => Ok(()),
    }
}
