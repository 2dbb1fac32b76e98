//! The vocabulary that the protocols and the engine share.
//!
//! A protocol turns bytes into [`Command`]s and renders what the engine answers; [`Session`] is
//! that contract. Nothing here does I/O or reads a clock.

mod command;
mod destination;
pub mod dotted;
mod filter;
mod ids;
pub mod limits;
mod log;
mod message;
mod properties;
mod refusal;
mod request;
mod session;
mod topic;
pub mod wire;

pub use command::{Command, Delivery, Lease, Outcome, Receipt, Settlement};
pub use destination::{
    Definition, Description, Kind, PartitionStats, QueueSettings, QueueStats, Settings, Stats,
    StreamSettings, SubscriptionStats,
};
pub use filter::{Filter, Level};
pub use ids::{ConsumerId, DestinationId, NamespaceId, Offset, ShardId};
pub use log::{
    Append, Fetch, FetchPart, Fetched, Found, LogError, PartitionName, SeekTo, StreamSummary,
};
pub use message::{Dialect, Guarantee, Message, Metadata, OwnedMessage};
pub use properties::{Field, Header, Properties, TOPIC_HEADER};
pub use refusal::{Refusal, RefusalKind};
pub use request::{
    Consume, IfExists, Login, OpenSession, Reply, Request, ShardStatus, Source, Subscribe, Will,
};
pub use session::{CloseReason, Layout, Liveness, Scratch, Session, Step, Violation};
pub use topic::{Topic, TopicError, escape_level, unescape_level};

/// The namespace that always exists.
pub const DEFAULT_NAMESPACE: &str = "default";
