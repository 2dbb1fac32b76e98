//! The bound on what all consumers of a shard's queues hold unacknowledged.
//!
//! A lease takes memory at both its ends, and more once it is returned. Below the bound only a
//! consumer's own window counts. Above it each is held to an equal part, so that those who never
//! acknowledge cannot shut out those who do.

use std::collections::BTreeSet;

use trifurca_model::DestinationId;

use super::{Queue, Queues};
use crate::ids::ConsumerRef;

/// Every consumer may hold this many, however many consumers there are.
const LEAST_PART: u64 = 16;

#[derive(Debug, Default)]
pub struct Leases {
    most: u64,
    held: u64,
    consumers: u64,
    /// The consumers that are held to their part.
    rationed: BTreeSet<(DestinationId, ConsumerRef)>,
}

impl Leases {
    pub fn new(most: u64) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn note_attached(&mut self) {
        self.consumers += 1;
    }

    pub fn note_detached(&mut self, queue: DestinationId, consumer: ConsumerRef) {
        self.consumers -= 1;
        self.rationed.remove(&(queue, consumer));
    }

    /// A message of `queue` has gone to `consumer`, or else to a get.
    #[inline]
    pub fn note_granted(&mut self, queue: &mut Queue, consumer: Option<ConsumerRef>) {
        self.held += 1;
        if self.held >= self.most
            && let Some(consumer) = consumer
        {
            // Those who came first keep the larger parts that they got then.
            let part = if self.held < 2 * self.most { self.most / self.consumers } else { 0 };
            let part = part.clamp(LEAST_PART, u32::MAX.into()) as u32;
            queue.takers.adjust(consumer, |it| it.ration = part);
            self.rationed.insert((queue.id, consumer));
        }
    }
}

impl Queues {
    /// So many leases have ended, which may end the rationing.
    #[inline]
    pub(super) fn note_ended(&mut self, count: u64) {
        let leases = &mut self.agenda.leases;
        leases.held -= count;
        if !leases.rationed.is_empty() && leases.held <= leases.most / 8 * 7 {
            for (id, consumer) in std::mem::take(&mut leases.rationed) {
                self.update(id, |queue| queue.takers.adjust(consumer, |it| it.ration = u32::MAX));
            }
        }
    }
}
