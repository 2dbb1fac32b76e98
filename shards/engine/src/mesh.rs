//! What shards say to each other: one [`Batch`] per peer per turn.
//!
//! A shard talks to itself the same way, through a batch that never leaves its thread. So a
//! consumer, a fetch or a catalog change takes one code path wherever its other end is.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use trifurca_model::{
    ConsumerId, DestinationId, Fetched, Filter, Found, Guarantee, Lease, LogError, NamespaceId,
    Offset, Outcome, PartitionStats, QueueStats, Receipt, Refusal, Reply, SeekTo, ShardId,
    ShardStatus,
};

use crate::catalog::{Change, Proposal};
use crate::ids::{ConnectionId, ConnectionRef, ConsumerRef, LaneId, PartitionId, TaskKey};
use crate::routing::Need;

/// How many emptied batches a shard keeps for their allocations.
const SPARE_BATCHES: usize = 8;

/// Items for one shard, in order.
#[derive(Debug, Default)]
pub struct Batch {
    /// The receiver waits until its catalog is as new as the sender's was.
    pub(crate) catalog_version: u64,
    pub(crate) items: VecDeque<Item>,
    /// What the items' [`Span`]s point into.
    pub(crate) bytes: Vec<u8>,
}

/// A part of [`Batch::bytes`].
pub(crate) type Span = Range<usize>;

#[derive(Debug)]
pub(crate) enum Item {
    /// A packed message for the receiver to match against its own filters.
    Publish { origin: Origin, message: Span, need: Need },
    /// The oldest `count` of the receiver's [`Need::Stored`] publishes here are synced.
    Stored { count: u32, outcome: Outcome },
    /// A produced batch for a partition's owner.
    Append(Box<AppendItem>),
    /// The end of an [`Item::Append`], which also returns its credit.
    Appended { claim: AppendClaim, result: Result<Offset, LogError> },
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
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub namespace: NamespaceId,
    /// The stream that it was produced to, and so is in already.
    pub stream: Option<DestinationId>,
}

#[derive(Debug)]
pub(crate) struct AppendItem {
    pub claim: AppendClaim,
    pub partition: PartitionId,
    pub batch: Span,
    pub max_timestamp_ms: i64,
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
    pub redelivered: bool,
    pub age_ms: u64,
}

/// What becomes of a message whose lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Remove,
    Requeue { redelivered: bool },
}

#[derive(Debug)]
pub(crate) enum Control {
    /// The sender has recovered; these slots of client ids have sessions in its lanes.
    Hello(Vec<(u32, LaneId)>),
    /// The sender has finished one more stage of stopping.
    StageDone,
    /// The sender wants what matches a filter, once more or once less.
    Interest {
        namespace: NamespaceId,
        filter: Filter,
        need: Need,
        wanted: bool,
    },
    Call(CallId, Call),
    Answer(CallId, Answer),
    SetWindow {
        queue: DestinationId,
        consumer: ConsumerRef,
        window: u32,
    },
    /// The consumer's queue has been deleted.
    Cancelled(ConnectionId, ConsumerId),
    /// A waiting fetch has this many more bytes to offer, though not enough by itself.
    FetchGrew(TaskKey, usize),
    /// Answer a fetch now, with what there is.
    Hurry(CallId),
}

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
    Status,
    /// For the catalog's writer.
    Propose(Proposal),
    /// From the catalog's writer.
    Apply(Change),
    Measure(Vec<DestinationId>),
    Attach {
        queue: DestinationId,
        consumer: ConsumerRef,
        window: u32,
        exclusive: bool,
    },
    Detach {
        queue: DestinationId,
        consumer: ConsumerRef,
    },
    Get(DestinationId),
    Purge(DestinationId),
    /// The first step of deleting a queue.
    Condemn {
        queue: DestinationId,
        if_unused: bool,
        if_empty: bool,
    },
    Read(Read),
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
    /// The destination that a proposal was about.
    Destination(DestinationId),
    Measures(Vec<(DestinationId, Measure)>),
    Status(ShardStatus),
    Read(Vec<(usize, Result<ReadResult, LogError>)>),
}

/// One shard's share of a destination's state.
#[derive(Debug)]
pub(crate) enum Measure {
    Queue(QueueStats),
    Audience(u64),
    Partition(u32, PartitionStats),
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

/// The batches that a shard is filling, one for every shard.
#[derive(Debug)]
pub(crate) struct Outbox {
    me: ShardId,
    batches: Vec<Batch>,
    spares: Vec<Batch>,
    spare_bytes_max: usize,
}

impl Outbox {
    pub fn new(me: ShardId, shards: u16, mesh_bytes: usize) -> Self {
        let batches = (0..shards).map(|_| Batch::default()).collect();
        Self { me, batches, spares: Vec::new(), spare_bytes_max: 2 * mesh_bytes }
    }

    /// The shard that this outbox belongs to.
    pub fn me(&self) -> ShardId {
        self.me
    }

    /// Every shard, this one too.
    pub fn everyone(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.batches.len() as u16).map(ShardId)
    }

    /// Every other shard.
    pub fn peers(&self) -> impl Iterator<Item = ShardId> + use<> {
        let me = self.me;
        self.everyone().filter(move |&shard| shard != me)
    }

    #[inline]
    pub fn batch(&mut self, to: ShardId) -> &mut Batch {
        &mut self.batches[to.index()]
    }

    #[inline]
    pub fn waiting_bytes(&self, to: ShardId) -> usize {
        self.batches[to.index()].size()
    }

    #[inline]
    pub fn push(&mut self, to: ShardId, item: Item) {
        self.batch(to).items.push_back(item);
    }

    pub fn control(&mut self, to: ShardId, control: Control) {
        self.push(to, Item::Control(Box::new(control)));
    }

    pub fn answer(&mut self, caller: Caller, answer: Answer) {
        self.control(caller.shard, Control::Answer(caller.call, answer));
    }

    /// Ends a lease that `connection` holds. Acks mostly come in order, and make one item then.
    #[inline]
    pub fn settle(&mut self, connection: ConnectionId, lease: Lease, fate: Fate) {
        let connection = ConnectionRef { shard: self.me, id: connection };
        let (consumer, sequence) =
            (ConsumerRef { connection, id: lease.consumer }, lease.sequence.0);
        let items = &mut self.batch(lease.shard).items;
        match items.back_mut() {
            Some(Item::Settle { queue, consumer: holder, sequences, fate: same })
                if (*queue, *holder, sequences.end, *same)
                    == (lease.queue, consumer, sequence, fate) =>
            {
                sequences.end += 1;
            }
            _ => {
                let sequences = sequence..sequence + 1;
                items.push_back(Item::Settle { queue: lease.queue, consumer, sequences, fate });
            }
        }
    }

    /// Takes the batch for `to`, unless it is empty.
    pub fn take(&mut self, to: ShardId) -> Option<Batch> {
        let batch = &mut self.batches[to.index()];
        (!batch.items.is_empty())
            .then(|| mem::replace(batch, self.spares.pop().unwrap_or_default()))
    }

    /// Undoes a [`take`](Self::take), before anything else was pushed.
    pub fn put_back(&mut self, to: ShardId, batch: Batch) {
        let unused = mem::replace(self.batch(to), batch);
        self.recycle(unused);
    }

    pub fn recycle(&mut self, mut batch: Batch) {
        if self.spares.len() < SPARE_BATCHES && batch.bytes.capacity() <= self.spare_bytes_max {
            batch.items.clear();
            batch.bytes.clear();
            self.spares.push(batch);
        }
    }
}
