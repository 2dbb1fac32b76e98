//! Taking in batches, from other shards and from this one.

use trifurca_model::ShardId;

use super::Shard;
use crate::catalog::WRITER;
use crate::mesh::{Batch, Caller, Control, Item};
use crate::routing::{Peer, Wanter};

impl Shard {
    /// Takes a batch from the mesh, and tells whether that has left it [behind](Self::is_behind).
    pub fn on_batch(&mut self, from: ShardId, batch: Batch) -> bool {
        self.inbox[from.index()].push_back(batch);
        self.work_through(from);
        self.has_batch_from(from)
    }

    /// Whether it has batches left over for the next turn. The host leaves further ones in their
    /// rings meanwhile, so that it is their publishers who wait.
    pub fn is_behind(&self) -> bool {
        self.outbox.peers().any(|from| self.has_batch_from(from))
    }

    pub(super) fn work_through_inbox(&mut self) {
        self.outbox.peers().for_each(|from| self.work_through(from));
    }

    pub(super) fn talk_to_self(&mut self) {
        while let Some(mut batch) = self.outbox.take(self.me) {
            while let Some(item) = batch.items.pop_front() {
                self.on_item(self.me, item, &mut batch);
            }
            self.outbox.recycle(batch);
        }
    }

    /// A sender may speak of a destination that this shard has not heard of yet, and its batch
    /// waits then. The writer has sent the news already, and its own batches are what carry it.
    fn has_batch_from(&self, from: ShardId) -> bool {
        let is_understood = |batch: &Batch| batch.catalog_version <= self.catalog.version();
        self.inbox[from.index()].front().is_some_and(|batch| from == WRITER || is_understood(batch))
            && self.lifecycle.listens_to(from)
    }

    /// The peers together get the same share of a turn as one connection: a small batch can fan
    /// out to a great deal of output, which must be sent or written before more piles on it.
    fn work_through(&mut self, from: ShardId) {
        while self.has_batch_from(from) && !self.store.is_flooded() {
            let mut batch = self.inbox[from.index()].pop_front().expect("there is one");
            while let Some(item) = batch.items.pop_front_if(|_| {
                self.inbox_output_bytes < self.config.sizes.turn_output_bytes
                    && self.lifecycle.listens_to(from)
            }) {
                let before = self.connections.fanned_out_bytes();
                self.on_item(from, item, &mut batch);
                self.inbox_output_bytes += self.connections.fanned_out_bytes() - before;
            }
            if !batch.items.is_empty() {
                return self.inbox[from.index()].push_front(batch);
            }
            self.outbox.recycle(batch);
        }
    }

    /// Takes the `item` that was the first of `batch`, and puts back what the turn has no room for.
    #[inline]
    fn on_item(&mut self, from: ShardId, item: Item, batch: &mut Batch) {
        let bytes = &batch.bytes[..];
        match item {
            Item::Publishes(mut run) => {
                let most_bytes = self.config.sizes.turn_output_bytes;
                self.on_run(
                    from,
                    &mut run,
                    bytes,
                    most_bytes.saturating_sub(self.inbox_output_bytes),
                );
                if !run.is_empty() {
                    batch.items.push_front(Item::Publishes(run));
                }
            }
            Item::Spread(spread) => {
                let (origin, course, message, need) = *spread;
                self.on_spread(from, (origin, &course), &bytes[message], need)
            }
            Item::Stored { count, outcome } => self.on_stored(from, count, outcome),
            Item::Append(item) => {
                let batch = &bytes[item.batch.clone()];
                self.on_append(from, *item, batch)
            }
            Item::Appended { claim, result } => self.on_appended(from, claim, result),
            Item::Deliver { connection, offer, message } => {
                self.on_deliver(connection, offer, &bytes[message])
            }
            Item::Settle { consumer, ref sequences, .. }
                if from == self.me
                    && self
                        .readers
                        .settle((consumer.connection.id, consumer.id), sequences.clone()) => {}
            Item::Settle { queue, consumer, sequences, fate } => {
                let (queues, mut desk) =
                    self.store.desk(&mut self.outbox, &mut self.books, self.now);
                queues.settle((queue, consumer), sequences, fate, &mut desk);
            }
            Item::Credit { queue, consumer, bytes } => {
                self.store.queues.credit(queue, consumer, bytes)
            }
            Item::Control(control) => self.on_control(from, *control),
        }
    }

    fn on_control(&mut self, from: ShardId, control: Control) {
        match control {
            Control::Hello(slots) => {
                self.slots.pin(&slots);
                self.lifecycle.note_report(from);
            }
            Control::StageDone => self.lifecycle.note_report(from),
            Control::Interest { namespace, filter, need, wanted } => {
                self.router.set(namespace, &filter, Wanter::Peer(Peer::new(from, need)), wanted);
            }
            Control::Membership(membership) => self.on_membership(membership),
            Control::Forwarded(id) => self.store.forwards.forget_refusals(id),
            Control::Call(call, question) => self.on_call(Caller { shard: from, call }, question),
            Control::Answer(call, answer) => self.on_answer(call, answer),
            Control::SetWindow { queue, consumer, window } => {
                self.store.queues.set_window(queue, consumer, window)
            }
            Control::Resume { queue, consumer } => {
                self.store.queues.set_paused(queue, consumer, false)
            }
            Control::Cancelled(connection, consumer) => self.cancel_consumer(
                connection,
                consumer,
                "its queue was deleted, or given another topic filter",
            ),
            Control::Overdue(connection, lease, timeout_ms) => {
                self.on_overdue(connection, lease, timeout_ms)
            }
            Control::Keep { log, queue, from } => self.store.streams.keep(log, queue, from),
            Control::FetchGrew(task, bytes) => self.on_fetch_grew(task, bytes),
            Control::Presence(namespace, change) => self.quotas.count(namespace, change),
            Control::WantMessages(namespace, count) => self.grant_messages(from, namespace, count),
            Control::GrantMessages(namespace, count, at_ms) => {
                self.take_grant(namespace, count, at_ms)
            }
            Control::Crowding(crowding) => self.outbox.set_crowding(from, crowding),
            Control::Hurry(call) => self.store.streams.hurry(Caller { shard: from, call }),
        }
    }
}
