//! When a named queue goes: on request, with its last consumer, or after a time without use.

use trifurca_model::{DestinationId, Refusal, RefusalKind};

use super::{Purpose, Queue, Queues};
use crate::catalog::just_deleted;
use crate::ids::ConsumerRef;

/// Times are monotonic.
#[derive(Debug, Default)]
pub struct Lifetime {
    /// When it was last declared, asked for a message or left by a consumer. `None` until the
    /// broker takes clients, as none could have used it.
    used_at_ms: Option<u64>,
    /// It is an auto-delete queue that has had a consumer.
    is_deserted: bool,
    /// It is an exclusive queue whose connection has gone.
    is_orphan: bool,
}

impl Queue {
    /// When it goes, unless it is used before.
    pub(super) fn doom_ms(&self) -> Option<u64> {
        let Lifetime { used_at_ms, is_deserted, is_orphan } = self.lifetime;
        let grace_ms = (is_deserted || is_orphan).then(|| self.settings.grace_ms.unwrap_or(0));
        let wait_ms = grace_ms.into_iter().chain(self.settings.expires_ms).min()?;
        let is_idle = self.purpose == Purpose::Named && self.takers.consumers().len() == 0;
        used_at_ms.filter(|_| is_idle).map(|used_at_ms| used_at_ms + wait_ms)
    }
}

impl Queues {
    /// A client has used a queue, which starts its time without use anew.
    pub fn renew(&mut self, id: DestinationId, now_ms: u64) {
        self.update(id, |queue| queue.lifetime.used_at_ms = Some(now_ms));
    }

    /// The broker has begun to take clients.
    pub fn renew_all(&mut self, now_ms: u64) {
        self.queues
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.renew(id, now_ms));
    }

    /// An exclusive queue has lost its connection, or has found another.
    pub fn set_orphan(&mut self, id: DestinationId, is_orphan: bool, now_ms: u64) {
        self.update(id, |queue| queue.lifetime.is_orphan = is_orphan);
        self.renew(id, now_ms);
    }

    /// Tells whether the queue has lost its last consumer, and is one that goes at once then.
    pub fn detach(&mut self, id: DestinationId, consumer: ConsumerRef, now_ms: u64) -> bool {
        let is_abandoned = |queue: &mut Queue| {
            queue.takers.detach(consumer).then(|| {
                queue.lifetime.used_at_ms = Some(now_ms);
                queue.lifetime.is_deserted = queue.settings.auto_delete;
                queue.doom_ms() == Some(now_ms)
            })
        };
        let Some(Some(is_abandoned)) = self.update(id, is_abandoned) else { return false };
        self.agenda.leases.note_detached(id, consumer);
        is_abandoned
    }

    /// Readies a queue for its deletion, if the conditions hold, and returns how many messages
    /// wait in it. Checking here, where publishes and consumers arrive, leaves no gap for them.
    pub fn condemn(
        &mut self,
        id: DestinationId,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64, Refusal> {
        let queue = self.queues.get_mut(&id).ok_or_else(just_deleted)?;
        let problem = if if_unused && queue.takers.consumers().len() > 0 {
            "is in use"
        } else if if_empty && queue.backlog.waiting() > 0 {
            "is not empty"
        } else {
            queue.purpose = Purpose::Condemned;
            return Ok(queue.backlog.waiting());
        };
        Err(Refusal::new(RefusalKind::Precondition, format!("queue {:?} {problem}", queue.name)))
    }

    /// A queue that has been condemned because its time is up.
    pub fn poll_abandoned(&mut self) -> Option<DestinationId> {
        self.agenda.abandoned.pop()
    }
}
