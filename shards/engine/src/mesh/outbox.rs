//! The batches that a shard fills during a turn.

use std::mem;

use trifurca_model::{Lease, ShardId};

use super::{Answer, Batch, Caller, Control, Crowding, Fate, Item, Server, Serving};
use crate::Sizes;
use crate::budget::Budget;
use crate::ids::{ConnectionId, ConnectionRef, ConsumerRef};

/// How many emptied batches a shard keeps for their allocations.
const SPARE_BATCHES: usize = 8;

/// The batches that a shard is filling, one for every shard.
#[derive(Debug)]
pub(crate) struct Outbox {
    me: ShardId,
    batches: Vec<Batch>,
    spares: Vec<Batch>,
    mesh_bytes: usize,
    large_serving_bytes: usize,
    /// By shard.
    crowding: Vec<Crowding>,
}

impl Outbox {
    pub fn new(me: ShardId, shards: u16, sizes: &Sizes) -> Self {
        Self {
            me,
            batches: (0..shards).map(|_| Batch::default()).collect(),
            spares: Vec::new(),
            mesh_bytes: sizes.mesh_bytes,
            large_serving_bytes: Budget::of(sizes).large_serving_bytes,
            crowding: vec![Crowding::None; shards.into()],
        }
    }

    /// The shard that this outbox belongs to.
    pub fn me(&self) -> ShardId {
        self.me
    }

    /// Every shard, this one too.
    pub fn everyone(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.batches.len() as u16).map(ShardId)
    }

    /// Every other shard.
    pub fn peers(&self) -> impl Iterator<Item = ShardId> + use<> {
        let me = self.me;
        self.everyone().filter(move |&shard| shard != me)
    }

    #[inline]
    pub fn batch(&mut self, to: ShardId) -> &mut Batch {
        &mut self.batches[to.index()]
    }

    #[inline]
    pub fn waiting_bytes(&self, to: ShardId) -> usize {
        self.batches[to.index()].size()
    }

    /// From this size on a serving is large.
    pub fn large_serving_bytes(&self) -> usize {
        self.large_serving_bytes
    }

    #[inline]
    pub fn serving(&self, server: Server, to: ShardId, bytes: usize) -> Serving {
        Serving { is_large: bytes >= self.large_serving_bytes, to, server }
    }

    #[inline]
    pub fn can_serve(&self, Serving { is_large, to, server }: Serving) -> bool {
        let served_bytes = self.batches[to.index()].served_bytes[usize::from(is_large)];
        served_bytes[server as usize] < self.mesh_bytes
            && self.crowding[to.index()] < if is_large { Crowding::Crowded } else { Crowding::Full }
    }

    #[inline]
    pub fn note_served(&mut self, Serving { is_large, to, server }: Serving, bytes: usize) {
        self.batch(to).served_bytes[usize::from(is_large)][server as usize] += bytes;
    }

    pub fn set_crowding(&mut self, shard: ShardId, crowding: Crowding) {
        self.crowding[shard.index()] = crowding;
    }

    #[inline]
    pub fn push(&mut self, to: ShardId, item: Item) {
        self.batch(to).items.push_back(item);
    }

    pub fn control(&mut self, to: ShardId, control: Control) {
        self.push(to, Item::Control(Box::new(control)));
    }

    pub fn answer(&mut self, caller: Caller, answer: Answer) {
        self.control(caller.shard, Control::Answer(caller.call, answer));
    }

    /// Ends a lease that `connection` holds. Acks mostly come in order, and make one item then.
    #[inline]
    pub fn settle(&mut self, connection: ConnectionId, lease: Lease, fate: Fate) {
        let connection = ConnectionRef { shard: self.me, id: connection };
        let (consumer, sequence) =
            (ConsumerRef { connection, id: lease.consumer }, lease.sequence.0);
        let items = &mut self.batch(lease.shard).items;
        match items.back_mut() {
            Some(Item::Settle { queue, consumer: holder, sequences, fate: same })
                if (*queue, *holder, sequences.end, *same)
                    == (lease.queue, consumer, sequence, fate) =>
            {
                sequences.end += 1;
            }
            _ => {
                let sequences = sequence..sequence + 1;
                items.push_back(Item::Settle { queue: lease.queue, consumer, sequences, fate });
            }
        }
    }

    /// Takes the batch for `to`, unless it is empty.
    pub fn take(&mut self, to: ShardId) -> Option<Batch> {
        let batch = &mut self.batches[to.index()];
        if batch.items.is_empty() {
            return None;
        }
        // Batches do not come back, so a shard that only sends has no spares.
        let next = self.spares.pop().unwrap_or_else(|| Batch {
            bytes: Vec::with_capacity(batch.bytes.len().min(self.mesh_bytes)),
            ..Batch::default()
        });
        Some(mem::replace(batch, next))
    }

    /// Undoes a [`take`](Self::take), before anything else was pushed.
    pub fn put_back(&mut self, to: ShardId, batch: Batch) {
        let unused = mem::replace(self.batch(to), batch);
        self.recycle(unused);
    }

    /// Frees the batches that hold nothing.
    pub fn rest(&mut self) {
        self.spares.clear();
        for batch in self.batches.iter_mut().filter(|batch| batch.items.is_empty()) {
            batch.items.shrink_to_fit();
            batch.bytes.shrink_to_fit();
        }
    }

    pub fn recycle(&mut self, mut batch: Batch) {
        if self.spares.len() < SPARE_BATCHES && batch.bytes.capacity() <= 2 * self.mesh_bytes {
            batch.items.clear();
            batch.bytes.clear();
            batch.served_bytes = Default::default();
            self.spares.push(batch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resting_frees_what_is_kept_for_reuse_and_nothing_that_waits() {
        let (mut outbox, peer) = (Outbox::new(ShardId(0), 2, &Sizes::default()), ShardId(1));
        let used = || Batch { bytes: Vec::with_capacity(4096), ..Batch::default() };
        *outbox.batch(ShardId(0)) = used();
        outbox.recycle(used());
        outbox.control(peer, Control::StageDone);
        outbox.rest();
        assert_eq!(outbox.take(peer).unwrap().items.len(), 1);
        assert!(outbox.batches.iter().all(|batch| batch.bytes.capacity() == 0));
    }
}
