//! The one writer of the catalog: decides, syncs, and only then lets anybody know.

use std::collections::VecDeque;

use trifurca_model::{DestinationId, ShardId};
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

    pub fn is_checkpointing(&self) -> bool {
        self.log.is_checkpointing()
    }

    pub fn propose(&mut self, caller: Caller, proposal: Proposal, ids: &mut IdSource) {
        let (changes, answer) = match self.founder.decide(&self.catalog, ids, proposal) {
            Ok(Decision { changes, created }) => {
                (self.enact(changes), created.map_or(Answer::Done, Answer::Destination))
            }
            Err(refusal) => (Vec::new(), Answer::Refused(refusal)),
        };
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

    /// Makes the changes with all that follows from them, and returns those that it made: a deleted
    /// exchange loses its bindings first, and an auto-delete one goes with its last.
    fn enact(&mut self, changes: Vec<Change>) -> Vec<Change> {
        let (mut pending, mut made) = (VecDeque::from(changes), Vec::new());
        while let Some(change) = pending.pop_front() {
            if let Change::Delete(id) = change {
                let Some(entry) = self.catalog.get(id) else { continue };
                let from_it =
                    self.catalog.bindings_from(entry).filter(|_| entry.as_exchange().is_some());
                let unbindings: Vec<_> = from_it
                    .map(|(to, it)| Change::Bind {
                        id: to.id,
                        binding: it.clone(),
                        is_wanted: false,
                    })
                    .collect();
                unbindings.into_iter().for_each(|change| self.make(change, &mut made));
            }
            let sources = self.sources_left_by(&change);
            self.make(change, &mut made);
            let is_spent = |id: &DestinationId| {
                let source = self
                    .catalog
                    .get(*id)
                    .filter(|it| it.as_exchange().is_some_and(|it| it.auto_delete));
                source.is_some_and(|source| self.catalog.bindings_from(source).next().is_none())
            };
            pending.extend(sources.into_iter().filter(is_spent).map(Change::Delete));
        }
        made
    }

    fn make(&mut self, change: Change, made: &mut Vec<Change>) {
        if self.is_durable(&change) {
            self.log.append(&change);
        }
        self.catalog.apply(change.clone());
        made.push(change);
    }

    /// The exchanges that lose a binding by a change.
    fn sources_left_by(&self, change: &Change) -> Vec<DestinationId> {
        let (Change::Delete(id) | Change::Bind { id, is_wanted: false, .. }) = change else {
            return Vec::new();
        };
        let entry = self.catalog.get(*id).expect("the change has been checked");
        let bindings = match change {
            Change::Bind { binding, .. } => vec![binding],
            _ => entry.definition.bindings.iter().collect(),
        };
        bindings.into_iter().filter_map(|it| Some(self.catalog.source_of(entry, it)?.id)).collect()
    }

    fn is_durable(&self, change: &Change) -> bool {
        match change {
            Change::Boot { .. }
            | Change::Past { .. }
            | Change::Namespace { .. }
            | Change::DeleteNamespace(_)
            | Change::User(..)
            | Change::DeleteUser(..) => true,
            Change::Put(entry) => entry.is_durable(),
            Change::Own(..) => false,
            Change::Bind { id, binding, .. } => {
                self.catalog.get(*id).is_some_and(|entry| self.catalog.is_lasting(entry, binding))
            }
            Change::Rebind { id, .. }
            | Change::Grow { id, .. }
            | Change::Configure { id, .. }
            | Change::Delete(id) => self.catalog.get(*id).is_some_and(|entry| entry.is_durable()),
        }
    }
}
