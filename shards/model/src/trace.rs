//! Where a message would go, and where one was lost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What would become of a message that is published to some topic now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explanation {
    /// Why the publish would be refused. The rest tells where it would go otherwise.
    pub denial: Option<String>,
    /// By kind and name.
    pub reached: Vec<Reached>,
    /// There are more than [`limits::EXPLAINED`](crate::limits::EXPLAINED) of one kind.
    pub is_cut_short: bool,
}

/// Something that a topic matches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Reached {
    /// What it is.
    pub kind: Recipient,
    /// Its name, or its client id.
    pub name: String,
    /// The filters and bindings that match, for people to read.
    pub through: Vec<String>,
    /// Why it would not get the message all the same, or only on some condition.
    pub withheld: Option<String>,
}

/// The kinds of thing that get messages.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    /// An exchange on the way.
    Exchange,
    /// A queue.
    Queue,
    /// A stream.
    Stream,
    /// A named subscription.
    Subscription,
    /// A shared subscription of client sessions.
    Share,
    /// A client session.
    Client,
    /// The replay log.
    ReplayLog,
}

/// Why a message, or one copy of it, went no further.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum DropReason {
    /// Nothing matched.
    NoRoute,
    /// It outlived its TTL.
    Expired,
    /// A queue or a client session had no room.
    Full,
    /// The subscriber was not reading.
    SlowConsumer,
    /// A rule forbids it.
    Denied,
    /// The namespace stores all that it may.
    OverQuota,
    /// The subscriber accepts nothing so large.
    TooLarge,
    /// A consumer refused it for good.
    Rejected,
    /// It came back more often than its queue allows.
    DeliveryLimit,
}

/// A drop, or a run of drops for the same reason in the same place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dropped {
    /// When the first was, in milliseconds since 1970.
    pub first_at_ms: u64,
    /// When the last was.
    pub last_at_ms: u64,
    /// How many there were.
    pub count: u64,
    /// Why.
    pub reason: DropReason,
    /// Where, for people to read: `queue "orders"`, `client "pump-7"`, `user "ann"`.
    pub place: String,
    /// What else there is to tell, or nothing.
    pub detail: String,
    /// The first one's topic. `None` if the message was dropped without being read from disk.
    pub topic: Option<String>,
    /// The size of the first one's payload.
    pub size: u64,
    /// The start of that: at most [`limits::PREVIEW_BYTES`](crate::limits::PREVIEW_BYTES).
    pub preview: Vec<u8>,
}
