//! Publishing what the lanes have taken on: dead letters, redrives, transactions, QoS 2 publishes,
//! wills and batches.

use trifurca_model::{
    DestinationId, Guarantee, Kind, Lease, NamespaceId, Outcome, Publication, Reply, Request,
    Settlement,
};

use super::connection::Throttle;
use super::ledger::Payer;
use super::publish::{Published, RECORD_BYTES};
use super::tasks::{Requester, Work};
use super::{Phase, Shard};
use crate::ids::{ClientKey, ConnectionId, ForwardId, LaneId, TaskKey};
use crate::mesh::Call;
use crate::routing::Course;
use crate::store::{Cargo, Errand, Forward, Label, LaneSlot, Onward, whole_batch};

/// A transaction whose publishes are on their way.
#[derive(Debug)]
pub struct Transaction {
    connection: ConnectionId,
    outcomes: Vec<Outcome>,
    settlements: Vec<(Lease, Settlement)>,
}

impl Shard {
    /// The publishes go into one commit of this shard's lane, which makes them all or none.
    pub(super) fn commit(
        &mut self,
        connection: ConnectionId,
        publications: Vec<Publication>,
        settlements: Vec<(Lease, Settlement)>,
    ) {
        let judge =
            |it: &Publication| self.judge_publish(connection, &it.message.view(), &it.copies);
        if let Err(refusal) = publications.iter().try_for_each(judge) {
            for (lease, _) in settlements {
                self.settle(connection, lease, Settlement::Requeue);
            }
            return self.reply_to_connection(connection, Err(refusal));
        }
        if self.is_short_of_space() && !publications.is_empty() {
            return self.park(connection, Request::Commit(publications, settlements).into());
        }
        let (namespace, slot) = (
            self.connections[connection].namespace(),
            LaneSlot::of(LaneId(self.me.0), self.config.shards),
        );

        let bytes = publications.iter().map(|it| it.message.view().size() + RECORD_BYTES).sum();
        self.spend(namespace, 0, bytes);
        let task =
            self.start(Work::Commit(Transaction { connection, outcomes: Vec::new(), settlements }));
        for publication in publications {
            self.tasks[task].waiting += 1;
            self.take_on((slot, task), namespace, publication, Errand::Commit);
        }
        self.step(task);
    }

    /// Has a lane see to a client's message, and step `task` once it has arrived everywhere.
    pub(super) fn take_on(
        &mut self,
        (slot, task): (LaneSlot, TaskKey),
        namespace: NamespaceId,
        publication: Publication,
        errand: Errand,
    ) {
        let stamp = self.stamp(namespace, publication.message.view().guarantee, 1);
        let forward = Forward { namespace, stamp, publication, errand };
        self.store.forwards.push(slot, forward, Some(task), &mut self.store.lanes);
    }

    /// Has `task` wait until all that this shard's lanes have taken on so far has arrived.
    pub(super) fn await_forwards(&mut self, task: TaskKey) {
        for slot in self.store.lanes.slots() {
            if !self.store.forwards.is_clear(slot) {
                self.tasks[task].waiting += 1;
                self.store.forwards.push(slot, Cargo::Nothing, Some(task), &mut self.store.lanes);
            }
        }
    }

    /// The leases end only now, so that no crash loses a message whose successors are not safe.
    pub(super) fn finish_commit(&mut self, transaction: Transaction) {
        let Transaction { connection, outcomes, settlements } = transaction;
        let task = self
            .start(Work::Reply(Requester::Connection(connection), Ok(Reply::Committed(outcomes))));
        let mut shards: Vec<_> = settlements.iter().map(|(lease, _)| lease.shard).collect();
        shards.sort_unstable();
        shards.dedup();
        for (lease, settlement) in settlements {
            self.outbox.settle(connection, lease, settlement.into());
        }
        shards.into_iter().for_each(|shard| self.call(task, shard, Call::Sync));
        self.step(task);
    }

    /// Publishes a turn's worth of the forwards that are synced.
    pub(super) fn send_forwards(&mut self) {
        let most_bytes = self.connections.fanned_out_bytes() + self.config.sizes.turn_output_bytes;
        for slot in self.store.lanes.slots() {
            while self.may_forward(slot) && self.connections.fanned_out_bytes() < most_bytes {
                self.forwards_throttle = self.send_forward(slot);
            }
        }
    }

    pub(super) fn has_forwards_due(&self) -> bool {
        self.store.lanes.slots().any(|slot| self.may_forward(slot))
    }

    /// Lets go of the forwards that every destination has synced, and tells whether there were any.
    pub(super) fn finish_forwards(&mut self) -> bool {
        let mut has_arrivals = false;
        for slot in self.store.lanes.slots() {
            while let Some(arrived) = self.store.forwards.poll_arrived(slot, &mut self.store.lanes)
            {
                has_arrivals = true;
                match (arrived.label, arrived.outcome) {
                    (Label::DeadLetter(namespace), Outcome::Unroutable | Outcome::Rejected) => {
                        self.books[namespace].status.dead_letters_dropped += 1
                    }
                    (Label::Batch(name), Outcome::Rejected) => {
                        self.store.streams.note_refusal(name, &mut self.store.lanes)
                    }
                    _ => {}
                }
                let Some(task) = arrived.task else { continue };
                match &mut self.tasks[task].work {
                    Work::Commit(transaction) => transaction.outcomes.push(arrived.outcome),
                    Work::Attempt(attempt) => attempt.outcome = arrived.outcome,
                    Work::Published(_, outcome) => *outcome = arrived.outcome,
                    Work::Append(appending) => appending.note(arrived.outcome),
                    _ => {}
                }
                self.step(task);
            }
            if let Some(id) = self.store.forwards.poll_clearance(slot) {
                let task = self.start(Work::Forwarded(id));
                self.await_sync(task);
                self.step(task);
            }
        }
        if has_arrivals {
            self.store.queues.wake_choked();
        }
        has_arrivals
    }

    /// Not before every shard has announced the filters of the sessions that it has recovered.
    fn may_forward(&self, slot: LaneSlot) -> bool {
        self.store.forwards.is_due(slot, &self.store.lanes)
            && self.phase() > Phase::Starting
            && self.forwards_throttle.is_none_or(|throttle| self.has_passed(throttle, None))
    }

    fn send_forward(&mut self, slot: LaneSlot) -> Option<Throttle> {
        let (cargo, id, ticket) = self.store.forwards.take(slot);
        let payer = Payer::Forward(slot, ticket);
        let published = match cargo {
            Cargo::Message(forward) => {
                let work =
                    self.store.forwards.task(slot, ticket).map(|task| &self.tasks[task].work);
                let publisher = match work {
                    Some(Work::Attempt(attempt)) => Some(attempt.client),
                    Some(&Work::Will(client)) => Some(client),
                    _ => None,
                };
                self.publish_forward(forward, id, publisher, payer)
            }
            Cargo::Batch(Onward { outlet, stamp, batch, .. }) => {
                self.connections.count_fan_out(batch.len());
                self.publish_records(
                    (&outlet, stamp, whole_batch(&batch)),
                    Guarantee::AtLeastOnce,
                    id,
                    payer,
                )
            }
            Cargo::Nothing => Published::default(),
        };
        *self.store.forwards.verdict(slot, ticket) = published.verdict;
        published.throttle
    }

    fn publish_forward(
        &mut self,
        forward: Forward,
        id: Option<ForwardId>,
        publisher: Option<ClientKey>,
        payer: Payer,
    ) -> Published {
        let Forward { namespace, stamp, publication, errand } = forward;
        let message = publication.message.view();
        let mut origin = self.origin(namespace, stamp);
        // Any other has been acknowledged, and only moves.
        origin.is_over_quota &= matches!(errand, Errand::Commit | Errand::Once(..));
        let mut course = match &errand {
            Errand::Redrive { .. } => Course::default(),
            Errand::Commit | Errand::Once(..) | Errand::DeadLetter { .. } => {
                self.router.plot(&self.catalog, namespace, &message, &publication.copies)
            }
        };
        match errand {
            Errand::Commit | Errand::Once(..) => {}
            Errand::DeadLetter { cycle } => {
                course.avoided = self.queue_ids(namespace, &cycle).collect()
            }
            Errand::Redrive { queues } => {
                course.queues.extend(self.queue_ids(namespace, &queues).next());
                course.is_forced = true;
            }
        }
        course.forward = id;
        self.connections.count_fan_out(message.size());
        self.publish_along(origin, &message, course, publisher, payer)
    }

    fn queue_ids(
        &self,
        namespace: NamespaceId,
        names: &[String],
    ) -> impl Iterator<Item = DestinationId> {
        names
            .iter()
            .filter_map(move |name| Some(self.catalog.named(namespace, Kind::Queue, name)?.id))
    }
}
