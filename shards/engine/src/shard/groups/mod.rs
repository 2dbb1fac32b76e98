//! Consumer groups. Each lives on the shard that its name hashes to.

use trifurca_model::{DestinationId, GroupRequest, NamespaceId, Refusal, RefusalKind};

use super::Shard;
use super::tasks::Requester;
use crate::ids::{ConnectionId, LaneId, TaskKey};
use crate::mesh::{Answer, Caller};
use crate::store::StoredGroups;

/// This shard's groups.
#[derive(Debug, Default)]
pub struct Groups {}

/// A question for a group's shard.
#[derive(Debug)]
pub enum GroupCall {}

/// What a task about groups does with its answers.
#[derive(Debug)]
pub enum GroupWork {}

/// A deadline of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupTimer {}

impl GroupWork {
    pub fn take(&mut self, _part: u32, _answer: Answer) {}
}

impl Shard {
    /// Takes in the groups that recovery found, and returns their slots.
    pub(super) fn restore_groups(&mut self, _stored: StoredGroups) -> Vec<(u32, LaneId)> {
        Vec::new()
    }

    /// Either sees to it that the requester gets a reply, or returns the refusal.
    pub(super) fn on_group_request(
        &mut self,
        _requester: Requester,
        _namespace: NamespaceId,
        _request: GroupRequest,
    ) -> Result<(), Refusal> {
        Err(Refusal::new(RefusalKind::Invalid, "consumer groups are not supported"))
    }

    /// `None` means that the answer will follow.
    pub(super) fn on_group_call(
        &mut self,
        _caller: Caller,
        call: GroupCall,
    ) -> Result<Option<Answer>, Refusal> {
        match call {}
    }

    pub(super) fn finish_group_work(&mut self, _task: TaskKey, work: GroupWork) {
        match work {}
    }

    pub(super) fn on_group_timer(&mut self, timer: GroupTimer) {
        match timer {}
    }

    /// A stream is about to leave the catalog.
    pub(super) fn forget_offsets_in(&mut self, _stream: DestinationId) {}

    /// A connection's socket has closed, perhaps while it waits for a rebalance.
    pub(super) fn stop_waiting_for_group(&mut self, _connection: ConnectionId) {}

    /// The broker is stopping, so no request may wait for a rebalance any longer.
    pub(super) fn stop_groups(&mut self) {}
}
