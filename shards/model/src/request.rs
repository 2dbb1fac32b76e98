//! What a session or the admin API asks the engine, and the answers.

use std::sync::Arc;

use crate::{
    AdminReply, AdminRequest, Binding, ConsumerId, Definition, Description, Fetch, Fetched, Filter,
    Found, GroupReply, GroupRequest, Kind, Lease, LogError, Login, Offset, OpenSession, Outcome,
    OwnedMessage, PartitionName, Peeked, Publication, ReadTerms, Redriven, Refusal, Replay, SeekTo,
    Settings, Settlement, ShardStatus, Source, StreamSettings, StreamSummary, Subscribe,
    TopicDefaults,
};

/// A question for the engine. Each variant names the [`Reply`] that it gets unless it is refused.
///
/// A change is answered only once it is synced and every shard knows it.
///
/// Where a connection consumes, shows, binds or deletes a queue and none has the name, the stream
/// of that name stands in. To get from such a stream or to purge it is
/// [invalid](crate::RefusalKind::Invalid).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Enters a namespace; comes before every other command. Gets [`Reply::Admitted`],
    /// [`Reply::Challenge`], or [`Reply::Done`] where nothing was checked.
    Login(Login),

    /// Starts or resumes the client session of a client id. Gets [`Reply::Session`].
    OpenSession(OpenSession),
    /// Adds to the client session's subscriptions, or replaces them. Gets [`Reply::Each`].
    Subscribe(Vec<Subscribe>),
    /// Removes from the client session's subscriptions. Gets [`Reply::Each`].
    Unsubscribe(Vec<Source>),

    /// Attaches a consumer. Gets [`Reply::Done`], ahead of the first message from a queue or
    /// a stream. By then the start in a stream is fixed.
    Consume(Consume),
    /// Detaches consumers. Gets [`Reply::Done`], and no delivery to them follows the request.
    Cancel {
        /// An id that is not attached is passed over.
        consumers: Vec<ConsumerId>,
        /// Leases that go back as the consumers leave, so that no later message passes them. The
        /// others stay valid.
        requeue: Vec<Lease>,
    },
    /// Takes one message from a queue. Gets [`Reply::Got`] or [`Reply::Empty`].
    Get {
        /// The queue.
        queue: String,
    },

    /// Publishes all of the messages or, after a crash, perhaps none, and then ends the leases,
    /// which are the engine's from now on. Gets [`Reply::Committed`] once all that is synced.
    Commit(Vec<Publication>, Vec<(Lease, Settlement)>),

    /// Creates a destination. The engine names a queue whose name is empty or
    /// [`REPLY_QUEUE_PREFIX`](crate::REPLY_QUEUE_PREFIX). Gets [`Reply::Destination`].
    Create(Definition, IfExists),
    /// Changes a destination's filters. Gets [`Reply::Done`].
    Rebind {
        /// The destination's kind.
        kind: Kind,
        /// The destination's name.
        name: String,
        /// Filters to add, after the removals. One that is there already is passed over.
        add: Vec<Filter>,
        /// Filters to remove. One that is not there is passed over.
        remove: Vec<Filter>,
    },
    /// Adds a binding, or removes it. One from `amq.topic` with no arguments is kept as a filter.
    /// Removing what is not there succeeds. Gets [`Reply::Done`].
    Bind {
        /// A queue, a stream or an exchange.
        kind: Kind,
        /// The destination's name.
        name: String,
        /// What it asks for.
        binding: Binding,
        /// False removes it.
        is_wanted: bool,
    },
    /// Gives a topic endpoint the filter that its consumer supplies. If that is a new one, the
    /// endpoint is emptied and its consumers are cancelled. Gets [`Reply::Done`].
    Aim {
        /// The endpoint.
        queue: String,
        /// Its one filter.
        filter: Filter,
        /// Add the filter to an ordinary queue, and create one that is missing. Else refuse both.
        or_bind: bool,
    },
    /// Replaces the settings of a queue or the replay log, but for those that a queue keeps for
    /// life. Gets [`Reply::Done`].
    Configure(String, Settings),
    /// Changes a stream's settings, and adds the partitions that they call for. Gets [`Reply::Done`].
    AlterStream {
        /// The stream.
        name: String,
        /// Its settings as the caller has read them.
        from: Arc<StreamSettings>,
        /// What they are to be. Only what differs from `from` is changed.
        to: Arc<StreamSettings>,
    },
    /// Deletes a destination with its messages. Gets [`Reply::Removed`].
    Delete {
        /// The destination's kind.
        kind: Kind,
        /// The destination's name.
        name: String,
        /// Refuse if it is a queue with consumers, or an exchange that bindings lead from.
        if_unused: bool,
        /// Refuse if it is a queue with ready or delayed messages.
        if_empty: bool,
    },
    /// Discards the messages that wait in a queue. Gets [`Reply::Removed`].
    Purge {
        /// The queue.
        queue: String,
    },
    /// Shows messages that wait in a queue, and leaves them there. Gets [`Reply::Peeked`].
    Peek {
        /// The queue.
        queue: String,
        /// How many to pass over, in the order in which they would be delivered.
        skip: u64,
        /// The most to show.
        count: u32,
    },
    /// Moves dead letters back to where they died. Gets [`Reply::Redriven`] when all are synced.
    Redrive {
        /// The queue that holds them.
        queue: String,
        /// The queue to move them to instead, be they dead letters or not.
        to: Option<String>,
        /// The most to move.
        count: Option<u64>,
    },
    /// Starts a replay. Gets [`Reply::Done`] once its first message is found; the queue's
    /// [`stats`](crate::QueueStats::replay) tell the rest.
    Replay(Replay),
    /// Stops a queue's replay. What it has resent stays. Gets [`Reply::Done`].
    CancelReplay {
        /// The queue.
        queue: String,
    },
    /// Describes one destination. Gets [`Reply::Destination`].
    Show(Kind, String),
    /// Describes every destination of a kind, by name. Gets [`Reply::Destinations`].
    List(Kind),
    /// Asks every shard for the namespace's counters. Gets [`Reply::Status`].
    Status,

    /// Looks streams up. Gets [`Reply::Streams`], in the order asked.
    FindStreams {
        /// `None` asks for all.
        names: Option<Vec<String>>,
        /// Create those that are missing, as [`Definition::kafka_topic`] has them.
        create: Option<TopicDefaults>,
    },
    /// Gets [`Reply::ProducerId`].
    NewProducerId,
    /// Gets [`Reply::Fetched`], in the order asked.
    Fetch(Fetch),
    /// Gets [`Reply::Found`], in the order asked.
    Seek(Vec<(PartitionName, SeekTo)>),
    /// Deletes each partition's records before an offset, or with none all that it has. Gets
    /// [`Reply::Found`] with each new start, in the order asked, once that is synced.
    Trim(Vec<(PartitionName, Option<Offset>)>),
    /// Gets [`Reply::Group`], unless the request names another.
    Group(GroupRequest),

    /// Not for connections. Gets [`Reply::Admin`].
    Admin(Box<AdminRequest>),
}

/// A consumer that lives as long as its connection, or until it is cancelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consume {
    /// The session's id for it.
    pub consumer: ConsumerId,
    /// Anything but a filter.
    pub source: Source,
    /// Deliver with leases. Otherwise a message leaves its queue as it is sent.
    pub acknowledged: bool,
    /// The most unsettled leases that it may have.
    pub window: u32,
    /// Refuse unless it is the queue's only consumer, and keep it so.
    pub exclusive: bool,
    /// It gets messages only while no consumer with a higher priority has room.
    pub priority: i32,
    /// Replaces the queue's ack timeout.
    pub ack_timeout_ms: Option<u64>,
    /// Refused unless the source is a stream.
    pub reading: ReadTerms,
}

/// What [`Request::Create`] does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// Refuse.
    Refuse,
    /// Succeed if the settings are the same, and leave its filters as they are.
    Match,
    /// As `Match`, for a stream that its client will address as a queue. So refuse it also if a
    /// queue has the name.
    MatchAsQueue,
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// It is done, and there is nothing to tell.
    Done,
    /// The client has proved who it is.
    Admitted {
        /// Its name, without a namespace.
        user: String,
        /// The server's last message of a SCRAM exchange.
        server_final: Option<String>,
    },
    /// The server's first message of a SCRAM exchange. The client is not logged in yet.
    Challenge(String),
    /// The client session is open.
    Session {
        /// It was there before, with its subscriptions.
        resumed: bool,
        /// The engine's choice for an empty client id.
        assigned_client_id: Option<String>,
        /// The [`memo`](crate::Session::memo) of its last connection, or else a random number.
        memo: u32,
    },
    /// One result for each item of the request.
    Each(Vec<Result<(), Refusal>>),
    /// The head of the queue.
    Got {
        /// Its metadata is empty or in the session's own dialect.
        message: OwnedMessage,
        /// To be settled like any other.
        lease: Lease,
        /// How often it may have been delivered before.
        delivery_count: u32,
        /// How many more are ready.
        remaining: u64,
    },
    /// The queue has no message ready.
    Empty,
    /// How each publish of a transaction ended.
    Committed(Vec<Outcome>),
    /// Messages that wait, the ready ones first.
    Peeked(Vec<Peeked>),
    /// What a redrive has done.
    Redriven(Redriven),
    /// One destination. A connection gets it without its filters and bindings, or a count of them.
    Destination(Description),
    /// Several destinations.
    Destinations(Vec<Description>),
    /// How many of a queue's ready and delayed messages were discarded; zero for other kinds.
    Removed(u64),
    /// Every shard's counters, in shard order.
    Status(Vec<ShardStatus>),
    /// The streams asked for.
    Streams(Vec<StreamSummary>),
    /// A non-negative id that no producer had before.
    ProducerId(i64),
    /// What each part of the fetch found.
    Fetched(Vec<Result<Fetched, LogError>>),
    /// Where each look-up led; `None` if no record is as late as the time asked for.
    Found(Vec<Result<Option<Found>, LogError>>),
    /// The answer to a [`GroupRequest`].
    Group(GroupReply),
    /// The answer to an [`AdminRequest`].
    Admin(Box<AdminReply>),
}
