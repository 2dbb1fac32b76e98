//! What clients do with a group: Kafka's classic group protocol, without its encoding.
//!
//! Subscriptions and assignments are the members' own business, and pass through as bytes.

use std::sync::Arc;

use super::GroupState;
use crate::PartitionName;

/// One thing to do to one group. Each variant names the [`GroupOutcome`] of its success.
///
/// No outcome but a heartbeat's is told before all that it rests on is synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupAction {
    /// Waits for the next generation. [`GroupOutcome::Joined`] or [`GroupOutcome::Invited`].
    Join(Box<JoinGroup>),
    /// Waits for the leader's assignment. [`GroupOutcome::Assigned`].
    Sync(Box<SyncGroup>),
    /// Keeps a member's session alive. [`GroupOutcome::Done`].
    Heartbeat(MemberClaim),
    /// Removes members. [`GroupOutcome::Each`].
    Leave(Vec<MemberName>),
    /// Stores offsets. [`GroupOutcome::Each`].
    Commit(MemberClaim, Vec<(PartitionName, CommittedOffset)>),
    /// Reads the offsets in some partitions of some streams, or all. [`GroupOutcome::Offsets`].
    FetchOffsets(Option<Vec<(String, Vec<u32>)>>),
    /// Forgets offsets in streams that no member subscribes to. [`GroupOutcome::Each`].
    DeleteOffsets(Vec<PartitionName>),
    /// [`GroupOutcome::Described`].
    Describe,
    /// Deletes a group that has no members. [`GroupOutcome::Done`].
    Delete,
}

/// How a [`GroupAction`] ended.
pub type GroupResult = Result<GroupOutcome, GroupError>;

/// What a [`GroupAction`] has achieved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupOutcome {
    /// There is nothing to tell.
    Done,
    /// The client is to join again with this member id.
    Invited(String),
    /// The client is a member of a generation.
    Joined(Box<JoinedGroup>),
    /// What the leader has given the member.
    Assigned {
        /// The group's.
        protocol_type: String,
        /// The generation's.
        protocol: String,
        /// Empty if the leader left the member out.
        assignment: Arc<[u8]>,
    },
    /// One result for each item of the action.
    Each(Vec<Result<(), GroupError>>),
    /// The offsets asked for, in that order.
    Offsets(Vec<StreamOffsets>),
    /// The group's members.
    Described(Box<GroupRoll>),
}

/// Why a [`GroupAction`], or one of its items, failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupError {
    /// The name is too long, or it is empty and the action is a member's.
    #[error("the group's name is empty or too long")]
    InvalidName,
    /// No group has the name.
    #[error("no such group")]
    NotFound,
    /// The action is only for a group without members.
    #[error("the group has members")]
    NotEmpty,
    /// The member has left or timed out, or never was one.
    #[error("the group has no such member")]
    UnknownMember,
    /// The member has missed a rebalance.
    #[error("the generation is not the group's")]
    StaleGeneration,
    /// A later client has joined with the same instance id.
    #[error("another member has taken the instance id over")]
    Fenced,
    /// The member is to join again.
    #[error("the group is rebalancing")]
    Rebalancing,
    /// The protocol type differs, or no protocol is common to all.
    #[error("the member has no protocol in common with the group")]
    InconsistentProtocol,
    /// The session timeout is too short or too long.
    #[error("the session timeout is out of range")]
    InvalidSessionTimeout,
    /// The group has as many members as it may, or as much of their metadata.
    #[error("the group is full")]
    Full,
    /// The shard has as many groups as it may.
    #[error("there are too many groups")]
    TooManyGroups,
    /// A member's metadata is over its limit, or a generation's assignments are.
    #[error("the metadata or the assignments are too large")]
    TooLarge,
    /// An offset's metadata is over its limit, or that of all the group's offsets is.
    #[error("the offset's metadata is too large")]
    OffsetMetadataTooLarge,
    /// No such stream, or no such partition in it.
    #[error("no such stream or partition")]
    UnknownPartition,
    /// The offset is in a stream that a member subscribes to.
    #[error("a member subscribes to the stream")]
    Subscribed,
    /// The wait was cut short, because the broker stops or the client has gone.
    #[error("the group's coordinator is not available")]
    Unavailable,
    /// The client's rules do not name the group.
    #[error("the user may not use the group")]
    Denied,
    /// The client's rules do not let it consume the stream.
    #[error("the user may not consume the stream")]
    StreamDenied,
}

/// How a client names a member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberName {
    /// Empty if it has none.
    pub id: String,
    /// A static member's own lasting name.
    pub instance_id: Option<String>,
}

/// Who a client says it is in a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberClaim {
    /// The member.
    pub name: MemberName,
    /// Negative for a client that commits without being a member.
    pub generation: i32,
}

/// What a member says of itself as it joins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberProfile {
    /// As [`MemberName::instance_id`].
    pub instance_id: Option<String>,
    /// What its client calls itself.
    pub client_id: String,
    /// The address that it joins from.
    pub host: String,
    /// How long it may be silent.
    pub session_timeout_ms: u32,
    /// How long it may take to join a rebalance, and then to ask for its assignment.
    pub rebalance_timeout_ms: u32,
    /// The protocols that it speaks, its favourite first, each with its metadata for the leader.
    pub protocols: Vec<(String, Arc<[u8]>)>,
}

impl MemberProfile {
    /// Its metadata for `protocol`, if it speaks that.
    pub fn metadata(&self, protocol: &str) -> Option<&[u8]> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| &**metadata)
    }
}

/// A client's wish to be in a group's next generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinGroup {
    /// Empty asks for one.
    pub member_id: String,
    /// What kind of group it is, which all members must agree on.
    pub protocol_type: String,
    /// The member.
    pub profile: MemberProfile,
    /// The client understands [`GroupOutcome::Invited`].
    pub takes_invitation: bool,
    /// The client understands [`JoinedGroup::keeps_assignment`].
    pub can_keep_assignment: bool,
}

/// A generation, as one of its members is told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinedGroup {
    /// The member's own id.
    pub member_id: String,
    /// The generation. Only its leader is told the members.
    pub roll: GroupRoll,
    /// The member leads, but the assignment stands already.
    pub keeps_assignment: bool,
}

/// A member's request for its assignment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncGroup {
    /// The member.
    pub claim: MemberClaim,
    /// What it takes the group's protocol type to be.
    pub protocol_type: Option<String>,
    /// What it takes the generation's protocol to be.
    pub protocol: Option<String>,
    /// From the leader: each member's assignment, by id.
    pub assignments: Vec<(String, Arc<[u8]>)>,
}

/// A group's members at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupRoll {
    /// Whether it is rebalancing.
    pub state: GroupState,
    /// How often it has rebalanced.
    pub generation: i32,
    /// Empty if it has never had a member.
    pub protocol_type: String,
    /// What the generation's members have agreed on; empty if there are none.
    pub protocol: String,
    /// The id of the member that assigns; empty if there is none.
    pub leader: String,
    /// By id.
    pub members: Vec<GroupMember>,
}

/// One member in a [`GroupRoll`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    /// The broker's name for it.
    pub id: String,
    /// What it said as it last joined.
    pub profile: Arc<MemberProfile>,
    /// What the leader has given it in this generation.
    pub assignment: Arc<[u8]>,
}

/// A group's place in a partition, as a client has committed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    /// The next offset to read. It is not checked, and may even be negative.
    pub offset: i64,
    /// The leader epoch of the last record read, or -1.
    pub leader_epoch: i32,
    /// The client's own note.
    pub metadata: Arc<str>,
}

/// A group's offsets in one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamOffsets {
    /// The stream.
    pub stream: String,
    /// Partitions, each with its offset if it has one.
    pub partitions: Vec<(u32, Option<CommittedOffset>)>,
}
