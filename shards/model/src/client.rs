//! A client session, which outlives its connections, and its subscriptions.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Filter, Guarantee, OwnedMessage, ReadTerms};

/// The terms of a client session, which outlives its connection for `expiry_s`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenSession {
    /// Empty asks the engine for one.
    pub client_id: String,
    /// Discard a session that the client id has already.
    pub clean_start: bool,
    /// Zero ends it with the connection; `u32::MAX` never does.
    pub expiry_s: u32,
    /// The most leases that the client takes at once.
    pub window: u16,
    /// Published if the connection ends without a goodbye.
    pub will: Option<Will>,
    /// The protocol's number for its version, which the connection's events report.
    pub version: u8,
    /// Likewise reported. It is [`Session::liveness`](crate::Session::liveness) that counts.
    pub keep_alive_s: u16,
}

/// A client's last message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Will {
    /// What to publish.
    pub message: OwnedMessage,
    /// How long to wait for the client to come back first.
    pub delay_s: u32,
}

/// Where a consumer's messages come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// Whatever matches, for this consumer alone.
    Filter(Filter),
    /// Whatever matches, in turn with the other client sessions that name the same.
    Shared(Arc<Share>),
    /// A named queue.
    Queue(String),
    /// A named subscription, whose deliveries never have a lease.
    Subscription(String),
    /// A stream, which reading leaves as it is.
    Stream(String),
}

/// The name of a shared subscription.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Share {
    /// One level without wildcards.
    pub group: String,
    /// What it receives.
    pub filter: Filter,
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.filter)
    }
}

/// One subscription of a client session.
///
/// What filters match arrives for [`ConsumerId::SESSION`](crate::ConsumerId::SESSION). The engine
/// picks the consumer ids for the other sources, and attaches them again when the session resumes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscribe {
    /// What to receive.
    pub source: Source,
    /// How to receive it.
    #[serde(flatten)]
    pub options: SubscriptionOptions,
    /// As [`Consume::priority`](crate::Consume::priority); for named queues only.
    #[serde(default)]
    pub priority: i32,
    /// For streams only. The session keeps its position unless these ask for something else than
    /// they did before.
    #[serde(default, skip_serializing_if = "ReadTerms::is_empty")]
    pub reading: ReadTerms,
    /// For filters only. It is part of the request, and not of the subscription.
    #[serde(skip)]
    pub retained: SendRetained,
}

/// A client's own number for a subscription, which the deliveries for it carry.
pub type SubscriptionId = NonZeroU32;

/// How a subscription's messages are delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct SubscriptionOptions {
    /// With leases, where the message and the source allow it.
    pub acknowledged: bool,
    /// With no duplicates besides, where the message asks for that; for filters only.
    pub exactly_once: bool,
    /// Without what this client publishes itself; for filters only.
    pub no_local: bool,
    /// With the retain flag that they were published with.
    pub keeps_retain: bool,
    /// With this number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<SubscriptionId>,
}

impl SubscriptionOptions {
    /// The most that a delivery is guaranteed.
    #[inline]
    pub fn guarantee(self) -> Guarantee {
        match (self.acknowledged, self.exactly_once) {
            (false, _) => Guarantee::AtMostOnce,
            (true, false) => Guarantee::AtLeastOnce,
            (true, true) => Guarantee::ExactlyOnce,
        }
    }
}

/// Whether subscribing brings the retained messages that match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SendRetained {
    /// It does.
    Always,
    /// Unless the session has that subscription already.
    IfNew,
    /// It does not.
    #[default]
    Never,
}
