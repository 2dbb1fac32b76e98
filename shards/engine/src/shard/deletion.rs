//! Deleting a destination. A queue's owner condemns it first, and the catalog then forgets it.

use trifurca_model::{DestinationId, Kind, NamespaceId, Refusal, Reply};

use super::Shard;
use super::tasks::{Requester, Work};
use crate::catalog::{Action, Proposal, WRITER};
use crate::ids::TaskKey;
use crate::mesh::Call;

/// A deletion that waits for the queue's owner.
#[derive(Debug)]
pub struct Deletion {
    requester: Requester,
    namespace: NamespaceId,
    id: DestinationId,
    if_unused: bool,
    pub result: Result<Reply, Refusal>,
}

impl Shard {
    pub(super) fn delete(
        &mut self,
        requester: Requester,
        id: DestinationId,
        if_unused: bool,
        if_empty: bool,
    ) {
        let entry = self.catalog.get(id).expect("the caller has found it");
        let owner = (entry.kind() == Kind::Queue).then(|| self.catalog.shard_of(entry, 0));
        let deletion = Deletion {
            requester,
            namespace: entry.namespace,
            id,
            if_unused,
            result: Ok(Reply::Removed(0)),
        };
        let task = self.start(Work::Delete(deletion));
        if let Some(owner) = owner {
            self.call(task, owner, Call::Condemn { queue: id, if_unused, if_empty });
        }
        self.step(task);
    }

    pub(super) fn finish_deletion(
        &mut self,
        Deletion { requester, namespace, id, if_unused, result }: Deletion,
    ) {
        let is_allowed = result.is_ok();
        let task = self.start(Work::Reply(requester, result));
        if is_allowed {
            self.propose_deletion(task, namespace, id, if_unused);
        }
        self.step(task);
    }

    /// Has `task` wait for the deletion of a queue that has lost its last consumer.
    pub(super) fn auto_delete(&mut self, task: TaskKey, queue: DestinationId) {
        if self.store.queues.condemn(queue, true, false).is_ok() {
            self.propose_deletion(task, self.namespace_of(queue), queue, false);
        }
    }

    /// Deletes the queues whose time without use is up. When the broker stops, its clients do not
    /// leave by choice, so their queues stay.
    pub(super) fn delete_abandoned(&mut self) {
        while let Some(queue) = self.store.queues.poll_abandoned() {
            if let Some(entry) = self.catalog.get(queue).filter(|_| !self.lifecycle.is_stopping()) {
                let namespace = entry.namespace;
                let task = self.start(Work::Reply(Requester::Nobody, Ok(Reply::Done)));
                self.propose_deletion(task, namespace, queue, false);
                self.step(task);
            }
        }
    }

    pub(super) fn propose_deletion(
        &mut self,
        task: TaskKey,
        namespace: NamespaceId,
        id: DestinationId,
        if_unused: bool,
    ) {
        self.call(
            task,
            WRITER,
            Call::Propose(Proposal {
                namespace,
                user: None,
                action: Action::Delete { id, if_unused },
            }),
        );
    }
}
