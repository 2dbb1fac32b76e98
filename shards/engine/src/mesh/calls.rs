//! The questions that one shard asks another, and their answers.

use std::sync::Arc;

use trifurca_model::{
    AdminRequest, BackupFile, BackupId, DestinationId, Fetched, Found, LogError, NamespaceId,
    Offset, PartitionStats, QueueStats, Refusal, Replay, Reply, SeekTo, ShardId, ShardStatus,
    Share, SubscriptionStats,
};

use super::Terms;
use crate::catalog::{Change, Proposal};
use crate::ids::{ConnectionId, ConsumerRef, PartitionId, TaskKey};
use crate::shard::{BackupCall, GroupCall, Page, Query};

/// Names a [`Call`] among those of its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallId {
    pub task: TaskKey,
    /// Which part of the task it is, where that matters.
    pub part: u32,
}

/// Where an [`Answer`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Caller {
    pub shard: ShardId,
    pub call: CallId,
}

/// A question for another shard. Each gets exactly one [`Answer`].
#[derive(Debug)]
pub(crate) enum Call {
    /// Answered at once, which shows that everything sent before it has been seen.
    Ping,
    /// Answered when every shard has seen all that the receiver had sent or taken on by then.
    Flush,
    /// Answered when all that the receiver had published to be stored has reached its shards.
    Drain,
    /// Answered when all that was sent before it is synced.
    Sync,
    /// For the namespace's counters, with what is in the store or without.
    Status(NamespaceId, bool),
    /// For the keeper of quotas: counts one more connection, unless the namespace has enough.
    Admit(NamespaceId),
    /// For the receiver's share of an answer.
    Inspect(NamespaceId, Box<AdminRequest>),
    /// For the catalog's writer.
    Propose(Proposal),
    /// From the catalog's writer.
    Apply(Change),
    Measure(Vec<DestinationId>),
    /// A client has declared a queue, which counts as using it.
    Renew(DestinationId),
    Attach {
        queue: DestinationId,
        consumer: ConsumerRef,
        terms: Terms,
    },
    Detach {
        queue: DestinationId,
        consumer: ConsumerRef,
    },
    /// Passes a consumer over until it is resumed.
    Pause {
        queue: DestinationId,
        consumer: ConsumerRef,
    },
    Get(DestinationId, ConnectionId),
    Purge(DestinationId),
    Peek {
        queue: DestinationId,
        skip: u64,
        count: u32,
    },
    Redrive {
        queue: DestinationId,
        to: Option<String>,
        count: u64,
    },
    Replay(DestinationId, Replay),
    CancelReplay(DestinationId),
    /// The first step of deleting a queue.
    Condemn {
        queue: DestinationId,
        if_unused: bool,
        if_empty: bool,
    },
    Read(Read),
    /// The parts of a trim that the receiver owns, each with its place in the request.
    Trim(Vec<(usize, PartitionId, Option<Offset>)>),
    Group(GroupCall),
    /// Asks for the queue of a shared subscription that the caller has joined.
    FindShare(NamespaceId, Arc<Share>),
    Retained(Query),
    Backup(BackupId, BackupCall),
}

/// The parts of a fetch or a seek that one shard owns, each with its place in the request.
#[derive(Debug)]
pub(crate) struct Read {
    pub parts: Vec<(usize, PartitionId, ReadPart)>,
    pub min_bytes: usize,
    pub max_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ReadPart {
    Fetch { offset: Offset, max_bytes: usize },
    Seek(SeekTo),
}

#[derive(Clone, Debug)]
pub(crate) enum ReadResult {
    Fetched(Fetched),
    Found(Option<Found>),
}

impl ReadResult {
    pub fn into_fetched(self) -> Fetched {
        let Self::Fetched(fetched) = self else { unreachable!("a fetch yields batches") };
        fetched
    }

    pub fn into_found(self) -> Option<Found> {
        let Self::Found(found) = self else { unreachable!("a seek yields a place") };
        found
    }
}

#[derive(Debug)]
pub(crate) enum Answer {
    Done,
    Refused(Refusal),
    Reply(Reply),
    /// The destination that a proposal was about, or a shared subscription's queue.
    Destination(DestinationId),
    Measures(Vec<(DestinationId, Measure)>),
    Status(Box<ShardStatus>),
    Retained(Page),
    BackupFiles(Vec<BackupFile>),
    Read(Vec<(usize, Result<ReadResult, LogError>)>),
}

/// One shard's share of a destination's state.
#[derive(Debug)]
pub(crate) enum Measure {
    Queue(QueueStats),
    Audience(SubscriptionStats),
    Partition(u32, PartitionStats),
}
