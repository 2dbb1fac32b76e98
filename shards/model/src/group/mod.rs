//! Consumer groups: members that share streams' partitions, and the offsets that they have reached.

mod action;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::action::{
    CommittedOffset, GroupAction, GroupError, GroupMember, GroupOutcome, GroupResult, GroupRoll,
    JoinGroup, JoinedGroup, MemberClaim, MemberName, MemberProfile, StreamOffsets, SyncGroup,
};
use crate::{Offset, PartitionName};

/// How every group of a broker behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupOptions {
    /// How long the first rebalance of an empty group waits for further members.
    pub join_delay_ms: u64,
    /// How long a group with no members keeps its offsets.
    pub offsets_retention_ms: u64,
}

impl Default for GroupOptions {
    fn default() -> Self {
        // Consumers that start together should land in one generation, or the first reads from
        // partitions that it is about to lose. Kafka waits 3 s, which every lone consumer feels.
        Self { join_delay_ms: 500, offsets_retention_ms: 30 * 24 * 3_600_000 }
    }
}

/// A [`Request`](crate::Request) about groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupRequest {
    /// Reports on every group, by name. Gets [`GroupReply::Reports`].
    ReportAll,
    /// Reports on one group. Gets [`GroupReply::Report`].
    Report(String),
    /// Moves a group's offsets. Gets [`GroupReply::Moved`], once that is synced.
    Reset(GroupReset),
    /// Deletes a group that has no members, with its offsets. Gets [`Reply::Done`](crate::Reply).
    Remove(String),
    /// Does something to each of the named groups. Gets [`GroupReply::Outcomes`], in the order
    /// asked, and is never refused.
    Act(Vec<(String, GroupAction)>),
    /// Names every group. Gets [`GroupReply::Listed`].
    List,
}

/// The answer to a [`GroupRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupReply {
    /// One group.
    Report(GroupReport),
    /// Several groups.
    Reports(Vec<GroupReport>),
    /// What a reset has done, or would do.
    Moved(Vec<MovedOffset>),
    /// How each action ended.
    Outcomes(Vec<GroupResult>),
    /// Every group, by name.
    Listed(Vec<GroupSummary>),
}

/// A group in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSummary {
    /// Its id.
    pub name: String,
    /// Whether it is rebalancing.
    pub state: GroupState,
    /// As [`GroupReport::protocol_type`].
    pub protocol_type: String,
}

/// Where a group is between one assignment and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupState {
    /// It has no members.
    Empty,
    /// It waits for its members to join again.
    PreparingRebalance,
    /// It waits for its leader's assignment.
    CompletingRebalance,
    /// Every member has its assignment.
    Stable,
}

impl GroupState {
    /// Every one. A state is stored as its place in this list.
    pub const ALL: [Self; 4] =
        [Self::Empty, Self::PreparingRebalance, Self::CompletingRebalance, Self::Stable];
}

/// A group as an administrator sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GroupReport {
    /// Its id.
    pub name: String,
    /// Whether it is rebalancing.
    pub state: GroupState,
    /// How often it has rebalanced.
    pub generation: i32,
    /// `consumer`, `connect` or the like; empty if it has only ever committed offsets.
    pub protocol_type: String,
    /// The assignor that its members have agreed on.
    pub protocol: Option<String>,
    /// Its members, by id.
    pub members: Vec<MemberReport>,
    /// The partitions that it has an offset in or has assigned, by stream and index.
    pub partitions: Vec<GroupPartition>,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemberReport {
    /// The broker's name for it.
    pub member_id: String,
    /// Its own lasting name, if it is a static member.
    pub instance_id: Option<String>,
    /// What its client calls itself.
    pub client_id: String,
    /// The address that it joined from.
    pub host: String,
}

/// A group's place in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GroupPartition {
    /// The stream.
    pub stream: String,
    /// The partition, counted from zero.
    pub partition: u32,
    /// The next offset to read, as last committed.
    pub offset: Option<Offset>,
    /// The partition's end.
    pub end_offset: Offset,
    /// How many offsets that can still be read lie between the two.
    pub lag: Option<u64>,
    /// The member that it is assigned to.
    pub member_id: Option<String>,
}

/// A change to the offsets of a group that has no members. It creates a group that is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupReset {
    /// The group.
    pub group: String,
    /// Which offsets to move.
    pub scope: ResetScope,
    /// Where to.
    pub to: ResetTo,
    /// Only tell what it would do.
    pub is_dry_run: bool,
}

/// The offsets that a [`GroupReset`] moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResetScope {
    /// Those of every partition of each stream that the group has an offset in.
    All,
    /// Those of every partition of a stream.
    Stream(String),
    /// Those of some partitions.
    Partitions(Vec<PartitionName>),
}

/// Where a [`GroupReset`] leads. A place outside a partition becomes its start or its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetTo {
    /// The oldest record.
    Start,
    /// After the newest record.
    End,
    /// This offset.
    Offset(Offset),
    /// The first record at or after this many milliseconds since 1970.
    Time(u64),
    /// The first record at or after this many milliseconds before now.
    Ago(u64),
}

/// One offset that a [`GroupReset`] has moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MovedOffset {
    /// The stream.
    pub stream: String,
    /// The partition, counted from zero.
    pub partition: u32,
    /// Where it was.
    pub from: Option<Offset>,
    /// Where it is.
    pub to: Offset,
}
