//! The one writer of the catalog: decides, syncs, and only then lets anybody know.

use std::collections::VecDeque;

use trifurca_model::ShardId;
use trifurca_storage::{Journal, Position};

use super::log::Log;
use super::proposal::{Decision, Founder};
use super::{Catalog, Change, Proposal};

use crate::ids::IdSource;
use crate::mesh::{Answer, Caller};

/// The shard that has the [`Writer`].
pub const WRITER: ShardId = ShardId(0);

/// A decided proposal.
#[derive(Debug)]
pub struct Ruling {
    pub caller: Caller,
    /// For every shard to apply before the caller gets the answer.
    pub changes: Vec<Change>,
    pub answer: Answer,
}

#[derive(Debug)]
pub struct Writer {
    /// Ahead of the shards' copies by the rulings that wait.
    catalog: Catalog,
    log: Log,
    founder: Founder,
    /// In order, each with what must be synced first. One that changes nothing waits its turn
    /// too: it may rest on a change that is not durable yet.
    waiting: VecDeque<(Position, Ruling)>,
}

impl Writer {
    pub fn new(log: Log, catalog: Catalog, seed: u64) -> Self {
        Self { founder: Founder::new(&catalog, seed), catalog, log, waiting: VecDeque::new() }
    }

    pub fn journal(&mut self) -> &mut Journal {
        &mut self.log.journal
    }

    pub fn propose(&mut self, caller: Caller, proposal: Proposal, ids: &mut IdSource) {
        let (changes, answer) = match self.founder.decide(&self.catalog, ids, proposal) {
            Ok(Decision { changes, created }) => {
                (changes, created.map_or(Answer::Done, Answer::Destination))
            }
            Err(refusal) => (Vec::new(), Answer::Refused(refusal)),
        };
        for change in &changes {
            if self.is_durable(change) {
                self.log.append(change);
            }
            self.catalog.apply(change.clone());
        }
        self.waiting.push_back((self.log.journal.end(), Ruling { caller, changes, answer }));
    }

    /// The next ruling that is durable.
    pub fn poll_ruling(&mut self) -> Option<Ruling> {
        self.log.compact(&self.catalog);
        let is_due = self.has_ruling();
        self.waiting.pop_front_if(|_| is_due).map(|(_, ruling)| ruling)
    }

    pub fn has_ruling(&self) -> bool {
        self.waiting.front().is_some_and(|(needs, _)| *needs <= self.log.journal.synced())
    }

    fn is_durable(&self, change: &Change) -> bool {
        match change {
            Change::Boot { .. } | Change::Namespace { .. } => true,
            Change::Put(entry) => entry.is_durable(),
            Change::Rebind { id, .. } | Change::Delete(id) => {
                self.catalog.get(*id).is_some_and(|entry| entry.is_durable())
            }
        }
    }
}
