//! What shards say to each other: one [`Batch`] per peer per turn.
//!
//! A shard talks to itself the same way, through a batch that never leaves its thread. So a
//! consumer, a fetch or a catalog change takes one code path wherever its other end is.

mod calls;
mod outbox;
mod run;
mod serving;

use std::collections::VecDeque;
use std::ops::Range;

use trifurca_model::{
    Appended, ConsumerId, DestinationId, Filter, Guarantee, Lease, LogError, NamespaceId, Offset,
    Outcome, Receipt, Settlement,
};

pub(crate) use self::calls::{Answer, Call, CallId, Caller, Measure, Read, ReadPart, ReadResult};
pub(crate) use self::outbox::Outbox;
pub(crate) use self::run::Run;
pub(crate) use self::serving::{Crowding, Lines, Server, Serving};
use crate::ids::{
    ConnectionId, ConsumerRef, ForwardId, Growth, LaneId, PartitionId, Stamp, TaskKey,
};
use crate::routing::{Course, Need};
use crate::shard::Membership;
use crate::slots::Slot;

/// Items for one shard, in order.
#[derive(Debug, Default)]
pub struct Batch {
    /// The receiver waits until its catalog is as new as the sender's was.
    pub(crate) catalog_version: u64,
    pub(crate) items: VecDeque<Item>,
    /// What the items' [`Span`]s point into.
    pub(crate) bytes: Vec<u8>,
    /// How much of it is for consumers: small and large servings, from queues and from streams.
    served_bytes: [[usize; 2]; 2],
}

/// A part of [`Batch::bytes`].
pub(crate) type Span = Range<usize>;

#[derive(Debug)]
pub(crate) enum Item {
    /// Messages that take the routes of their topics.
    Publishes(Run),
    /// A packed message that its own topic does not route.
    Spread(Box<(Origin, Course, Span, Need)>),
    /// The oldest `count` of the receiver's [`Need::Stored`] publishes here are synced.
    Stored { count: u32, outcome: Outcome },
    /// A produced batch for a partition's owner.
    Append(Box<AppendItem>),
    /// The end of an [`Item::Append`], which also returns its credit.
    Appended { claim: AppendClaim, result: Result<Appended, LogError> },
    /// A packed message from a queue, for a consumer on the receiver.
    Deliver { connection: ConnectionId, offer: Offer, message: Span },
    /// Ends a run of leases.
    Settle { queue: DestinationId, consumer: ConsumerRef, sequences: Range<u64>, fate: Fate },
    /// The consumer's socket has taken this much of what the queue sent.
    Credit { queue: DestinationId, consumer: ConsumerRef, bytes: u32 },
    /// Everything rare.
    Control(Box<Control>),
}

/// Where a message comes from, as far as routing cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub namespace: NamespaceId,
    /// The stream that it was produced to, and so is in already.
    pub stream: Option<DestinationId>,
    pub stamp: Stamp,
    /// Every shard picks its partitions from those that there were where it entered.
    pub growth: Growth,
    /// Whatever would store it rejects it.
    pub is_over_quota: bool,
}

#[derive(Debug)]
pub(crate) struct AppendItem {
    pub claim: AppendClaim,
    pub partition: PartitionId,
    pub batch: Span,
    pub max_timestamp_ms: i64,
    pub retains: bool,
    pub guarantee: Guarantee,
}

/// What the sender of an append wants back when it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AppendClaim {
    pub connection: ConnectionId,
    pub receipt: Option<Receipt>,
    pub credit_bytes: usize,
}

/// The terms on which a queue hands a message out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub lease: Lease,
    pub delivery_count: u32,
    pub age_ms: u64,
}

/// What becomes of a message whose lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Remove,
    Reject,
    Requeue,
    /// It never reached the client, so this delivery does not count.
    Unseen,
}

impl From<Settlement> for Fate {
    #[inline]
    fn from(settlement: Settlement) -> Self {
        match settlement {
            Settlement::Ack => Self::Remove,
            Settlement::Requeue => Self::Requeue,
            Settlement::Reject => Self::Reject,
        }
    }
}

/// What a consumer asks of its queue, as in [`Consume`](trifurca_model::Consume).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub window: u32,
    /// How much it may be sent before its first [`Item::Credit`].
    pub credit_bytes: u32,
    pub exclusive: bool,
    pub priority: i32,
    pub ack_timeout_ms: Option<u64>,
}

#[derive(Debug)]
pub(crate) enum Control {
    /// The sender has recovered; these slots have something in its lanes.
    Hello(Vec<(Slot, LaneId)>),
    /// The sender has finished one more stage of stopping.
    StageDone,
    /// The sender wants what matches a filter, once more or once less.
    Interest {
        namespace: NamespaceId,
        filter: Filter,
        need: Need,
        wanted: bool,
    },
    Membership(Membership),
    /// A lane will never send its forwards up to this one again.
    Forwarded(ForwardId),
    Call(CallId, Call),
    Answer(CallId, Answer),
    SetWindow {
        queue: DestinationId,
        consumer: ConsumerRef,
        window: u32,
    },
    /// Ends a [`Call::Pause`].
    Resume {
        queue: DestinationId,
        consumer: ConsumerRef,
    },
    /// The consumer's queue has been deleted.
    Cancelled(ConnectionId, ConsumerId),
    /// The connection has had a lease for longer than so many milliseconds.
    Overdue(ConnectionId, Lease, u64),
    /// A queue's replay needs the replay log's records from this offset on, or none any more.
    Keep {
        log: PartitionId,
        queue: DestinationId,
        from: Option<Offset>,
    },
    /// A waiting fetch has this many more bytes to offer, though not enough by itself.
    FetchGrew(TaskKey, usize),
    /// For the keeper of quotas: a namespace has a connection more, or one less.
    Presence(NamespaceId, i8),
    /// For the keeper of quotas: the sender's publishers want to publish so many messages.
    WantMessages(NamespaceId, i64),
    /// They may, from this time on.
    GrantMessages(NamespaceId, i64, u64),
    /// Answer a fetch now, with what there is.
    Hurry(CallId),
    /// How it now stands with the sender.
    Crowding(Crowding),
}

impl Batch {
    /// The memory that its contents take up.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + self.items.len() * size_of::<Item>()
    }

    /// Adds the bytes that `write` appends.
    #[inline]
    pub(crate) fn attach(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.bytes.len();
        write(&mut self.bytes);
        start..self.bytes.len()
    }
}
