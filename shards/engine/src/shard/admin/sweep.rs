//! Clearing retained messages, a step in each turn.

use trifurca_model::{AdminReply, Filter, NamespaceId, Reply, Topic};

use crate::ids::TaskKey;
use crate::mesh::Answer;
use crate::shard::Shard;
use crate::shard::chores::{Chore, Pace};
use crate::shard::tasks::Work;

const STEP_MESSAGES: usize = 2048;

#[derive(Debug)]
pub struct Sweep {
    task: TaskKey,
    namespace: NamespaceId,
    filter: Option<Filter>,
    /// The last topic that it has looked at.
    after: Option<String>,
}

impl Shard {
    /// Has `task` wait until those that match are gone for good. If it is to answer with
    /// [`AdminReply::Cleared`], they are counted there.
    pub(in crate::shard) fn clear_retained(
        &mut self,
        task: TaskKey,
        namespace: NamespaceId,
        filter: Option<Filter>,
    ) {
        self.tasks[task].waiting += 1;
        self.chores.push(Chore::Sweep(Sweep { task, namespace, filter, after: None }));
    }

    pub(in crate::shard) fn step_sweep(&mut self, sweep: &mut Sweep) -> Pace {
        let Sweep { task, namespace, ref filter, ref mut after } = *sweep;
        let found = self.store.retained.reports((namespace, filter.as_ref()), after.as_deref());
        let mut topics: Vec<_> = found.take(STEP_MESSAGES).map(|it| it.topic).collect();
        // The broker's own are published again only when they change.
        let is_alive = self.catalog.tenants.get(namespace).is_some();
        for topic in topics.iter().map(|it| Topic::from_checked(it.as_bytes())) {
            if is_alive && topic.is_brokers_own() {
                continue;
            }
            self.store.retained.clear(namespace, topic, &mut self.store.lanes);
            if let Work::Answer(_, Answer::Reply(Reply::Admin(reply))) = &mut self.tasks[task].work
                && let AdminReply::Cleared(count) = &mut **reply
            {
                *count += 1;
            }
        }
        if topics.len() == STEP_MESSAGES {
            *after = topics.pop();
            return Pace::Busy;
        }
        self.await_sync(task);
        self.step(task);
        Pace::Done
    }
}
