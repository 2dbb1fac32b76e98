//! Taking in batches, from other shards and from this one.

use trifurca_model::ShardId;

use super::Shard;
use crate::catalog::WRITER;
use crate::mesh::{Batch, Caller, Control, Item};
use crate::routing::{Peer, Wanter};

impl Shard {
    /// Takes a batch from the mesh. A shard always does, so no ring stays full.
    pub fn on_batch(&mut self, from: ShardId, batch: Batch) {
        if self.early_batches[from.index()].is_empty() && self.can_take(from, &batch) {
            self.take_batch(from, batch);
        } else {
            self.early_batches[from.index()].push_back(batch);
        }
    }

    pub(super) fn take_early_batches(&mut self) {
        for from in self.outbox.peers() {
            while self.has_early_batch_from(from) {
                let batch = self.early_batches[from.index()].pop_front().expect("there is one");
                self.take_batch(from, batch);
            }
        }
    }

    pub(super) fn has_early_batch_to_take(&self) -> bool {
        self.outbox.peers().any(|from| self.has_early_batch_from(from))
    }

    pub(super) fn talk_to_self(&mut self) {
        while let Some(batch) = self.outbox.take(self.me) {
            self.take_batch(self.me, batch);
        }
    }

    fn has_early_batch_from(&self, from: ShardId) -> bool {
        self.early_batches[from.index()].front().is_some_and(|batch| self.can_take(from, batch))
    }

    /// A sender may speak of a destination that this shard has not heard of yet. The writer has
    /// sent that news already, so the wait is short; and its own batches carry the news.
    fn can_take(&self, from: ShardId, batch: &Batch) -> bool {
        from == WRITER || batch.catalog_version <= self.catalog.version()
    }

    fn take_batch(&mut self, from: ShardId, mut batch: Batch) {
        let bytes = &batch.bytes;
        for item in batch.items.drain(..) {
            match item {
                Item::Publish { origin, message, need } => {
                    self.on_publish(from, origin, &bytes[message], need)
                }
                Item::Stored { count } => self.on_stored(from, count),
                Item::Append(item) => self.on_append(from, &item, &bytes[item.batch.clone()]),
                Item::Appended { claim, result } => self.on_appended(from, claim, result),
                Item::Deliver { connection, offer, message } => {
                    self.on_deliver(connection, offer, &bytes[message])
                }
                Item::Settle { queue, consumer, sequences, fate } => {
                    self.store.queues.settle(
                        queue,
                        consumer,
                        sequences,
                        fate,
                        &mut self.store.lanes,
                    );
                }
                Item::Credit { queue, consumer, bytes } => {
                    self.store.queues.credit(queue, consumer, bytes)
                }
                Item::Control(control) => self.on_control(from, *control),
            }
        }
        self.outbox.recycle(batch);
    }

    fn on_control(&mut self, from: ShardId, control: Control) {
        match control {
            Control::Hello(slots) => {
                self.clients.pin_slots(&slots);
                self.lifecycle.note_report(from);
            }
            Control::StageDone => self.lifecycle.note_report(from),
            Control::Interest { namespace, filter, need, wanted } => {
                self.router.set(
                    namespace,
                    &filter,
                    Wanter::Peer(Peer { shard: from, need }),
                    wanted,
                );
            }
            Control::Call(call, question) => self.on_call(Caller { shard: from, call }, question),
            Control::Answer(call, answer) => self.on_answer(call, answer),
            Control::SetWindow { queue, consumer, window } => {
                self.store.queues.set_window(queue, consumer, window)
            }
            Control::Cancelled(connection, consumer) => self.cancel_consumer(connection, consumer),
            Control::FetchGrew(task, bytes) => self.on_fetch_grew(task, bytes),
            Control::Hurry(call) => self.store.streams.hurry(Caller { shard: from, call }),
        }
    }
}
