//! The vocabulary that the protocols and the engine share.
//!
//! A protocol turns bytes into [`Command`]s and renders what the engine answers; [`Session`] is
//! that contract. Nothing here does I/O or reads a clock.

mod access;
mod admin;
mod backup;
mod client;
mod command;
mod destination;
pub mod dotted;
pub mod exchange;
mod filter;
mod group;
mod ids;
pub mod limits;
mod log;
mod message;
mod properties;
mod queue;
mod reader;
mod refusal;
mod replay;
mod request;
mod scan;
mod session;
mod status;
mod stream;
mod topic;
mod trace;
pub mod wire;

pub use access::{
    ANONYMOUS_USER, Account, Claim, Finding, Identity, Inquiry, Login, NamePattern, Namespace,
    Part, Password, Proof, Quotas, Resource, Role, Rules, ScramHash, Secret, TopicPattern, User,
};
pub use admin::{
    AdminReply, AdminRequest, ConnectionReport, Page, Paged, RetainedReport, SessionReport,
};
pub use backup::{Backup, BackupFile, BackupId, BackupStep};
pub use client::{
    OpenSession, SendRetained, Share, Source, Subscribe, SubscriptionId, SubscriptionOptions, Will,
};
pub use command::{Command, Delivery, Lease, Outcome, Publication, Receipt, Settlement};
pub use destination::{Definition, Description, Kind, Settings, Stats, SubscriptionStats};
pub use exchange::{Argument, Binding, ExchangeSettings, ExchangeStats, ExchangeType};
pub use filter::{Filter, Level};
pub use group::{
    CommittedOffset, GroupAction, GroupError, GroupMember, GroupOptions, GroupOutcome,
    GroupPartition, GroupReply, GroupReport, GroupRequest, GroupReset, GroupResult, GroupRoll,
    GroupState, GroupSummary, JoinGroup, JoinedGroup, MemberClaim, MemberName, MemberProfile,
    MemberReport, MovedOffset, ResetScope, ResetTo, StreamOffsets, SyncGroup,
};
pub use ids::{ConsumerId, DestinationId, NamespaceId, Offset, PublishId, ShardId};
pub use log::{
    Append, Appended, Fetch, FetchPart, Fetched, Found, LogError, PartitionName, SeekTo,
    StreamSummary,
};
pub use message::{Dialect, Guarantee, Message, Metadata, OwnedMessage};
pub use properties::{
    BASE64_PREFIX, Coarse, DELAY_HEADER, DELIVERY_COUNT_HEADER, FILTER_VALUE_HEADER, Field, Header,
    NULL_PAYLOAD_HEADER, PUBLISH_TO_HEADER, Properties, RETAIN_HEADER, TOPIC_HEADER, is_true,
};
pub use queue::{DeathReason, Flow, Overflow, Peeked, QueueSettings, QueueStats, Redriven, Term};
pub use reader::{ReadTerms, RecordFilter, RecordPlace, StreamStart, parse_interval_ms};
pub use refusal::{Refusal, RefusalKind};
pub use replay::{
    REPLAY_LOG, Replay, ReplayLogSettings, ReplayProgress, ReplayStart, ReplayState, format_time,
};
pub use request::{Consume, IfExists, Reply, Request};
pub use session::{
    CloseReason, Excess, Footprint, Layout, Liveness, Scratch, Session, Step, Violation,
};
pub use status::{Latencies, MemoryUse, ShardMetrics, ShardStatus};
pub use stream::{Cleanup, PartitionStats, StreamSettings, Timestamps, TopicDefaults};
pub use topic::{Topic, TopicError, escape_level, unescape_level};
pub use trace::{DropReason, Dropped, Explanation, Reached, Recipient};

/// The namespace that always exists.
pub const DEFAULT_NAMESPACE: &str = "default";

/// No user may create a queue or an exchange whose name starts with this.
pub const RESERVED_PREFIX: &str = "amq.";

/// What the name starts with that the engine gives a queue whose own is empty.
pub const GENERATED_QUEUE_PREFIX: &str = "amq.gen-";

/// What the names of the queues behind direct replies start with. The engine completes a name that
/// is only this.
pub const REPLY_QUEUE_PREFIX: &str = "amq.rabbitmq.reply-to.";
