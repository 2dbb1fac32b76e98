//! What a protocol session tells the engine to do, and the deliveries that come back.

use crate::{
    Append, ConsumerId, DestinationId, Message, Offset, OwnedMessage, PublishId, Request, ShardId,
    Topic,
};

/// One thing for the engine to do. It may borrow from the connection's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    /// Routes a message. With a receipt, [`Session::published`](crate::Session::published) follows.
    Publish {
        /// The message.
        message: Message<'a>,
        /// Asks for the outcome.
        receipt: Option<Receipt>,
    },
    /// As [`Publish`](Self::Publish), for a message that is routed by further topics too.
    PublishCopies(Box<Publication>, Option<Receipt>),
    /// Routes a message, unless the client session holds its id from an earlier try, and holds the
    /// id from then on. A [rejection](Outcome::Rejected) or a denial frees it.
    PublishOnce(Box<OwnedMessage>, PublishId, Receipt),
    /// Frees an id for another message. [`Session::released`](crate::Session::released) follows.
    Release(PublishId),
    /// Routes nothing, but is [turned away](crate::Session::turned_away) as a publish would be.
    Probe(Topic<'a>),
    /// Appends batches to partitions.
    Append(Vec<Append<'a>>),
    /// Ends a lease.
    Settle(Lease, Settlement),
    /// The client has taken over a message of its own session that it is to get exactly once. The
    /// lease goes on, and what the session has just written is sent only when this is synced.
    Received(Lease),
    /// Changes how many unsettled deliveries a consumer may have.
    SetWindow(ConsumerId, u32),
    /// Asks something. The session gets no more input until it has had the
    /// [`reply`](crate::Session::reply); deliveries and outcomes still arrive meanwhile.
    Request(Box<Request>),
    /// Logs a warning about this connection, which stays open.
    Warn(String),
    /// The client has said goodbye: closes the connection once its output is sent.
    Close {
        /// Publish the client session's will all the same.
        publish_will: bool,
        /// Replaces the client session's expiry.
        session_expiry_s: Option<u32>,
    },
}

impl From<Request> for Command<'_> {
    fn from(request: Request) -> Self {
        Self::Request(Box::new(request))
    }
}

/// A message that owns its bytes, with the further topics that it is routed by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    /// The message. Queues and streams get it once, under its own topic.
    pub message: OwnedMessage,
    /// Checked topics, at most [`limits::COPIES`](crate::limits::COPIES).
    pub copies: Vec<Vec<u8>>,
}

/// A session's own name for a publish or an append. The engine only hands it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt(pub u64);

/// How a publish ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Something matched, and every durable destination has the message synced.
    Routed,
    /// Nothing matched, or the queue that it was sent to does not exist.
    Unroutable,
    /// A queue that is full has refused it, and the other destinations keep their copies. Or the
    /// namespace stores all that it may, and it went nowhere.
    Rejected,
    /// The publisher may not publish there, so it went nowhere.
    Denied,
}

/// A consumer's hold on one message of a queue. It must be settled exactly once.
///
/// A stream stands in for the queue too. However such a lease ends, that only makes room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The queue.
    pub queue: DestinationId,
    /// The message's place in the queue.
    pub sequence: Offset,
    /// Who holds it.
    pub consumer: ConsumerId,
    /// The shard that owns the queue, or that reads the stream.
    pub shard: ShardId,
}

/// How a lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// The consumer is done: the message leaves the queue.
    Ack,
    /// The consumer gives it back: the message returns to its place, marked as redelivered.
    Requeue,
    /// The consumer refuses it for good: the message is dead-lettered, or else discarded.
    Reject,
}

/// A message for one consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery<'a> {
    /// Whom it is for.
    pub consumer: ConsumerId,
    /// Its metadata is empty or in the session's own dialect. Its retain flag, and for a client
    /// session's own filters its guarantee too, are as this consumer is to get them.
    pub message: Message<'a>,
    /// Present if the consumer must settle it.
    pub lease: Option<Lease>,
    /// How often it may have been delivered before, or [`RECEIVED`](Self::RECEIVED).
    pub delivery_count: u32,
    /// How long it has waited in the broker.
    pub age_ms: u64,
}

impl Delivery<'_> {
    /// The count of a message that has been [received](Command::Received), and so must not be
    /// sent again: only its lease remains to be settled.
    pub const RECEIVED: u32 = u32::MAX;
}
