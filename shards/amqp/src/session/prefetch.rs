//! `basic.qos`: how many unacknowledged deliveries a consumer and a channel may have.

use trifurca_model::limits;

use super::Shared;
use super::agenda::Action;
use super::channel::Channel;
use super::consume::{Acks, Consumer};
use super::transaction::Transaction;

/// A channel's `basic.qos` settings, where zero is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Prefetch {
    /// For each consumer that starts from now on.
    pub each: u16,
    /// For all consumers together.
    total: u16,
}

impl Prefetch {
    /// The window of a consumer whose own prefetch is `own`.
    pub fn window(self, own: u16) -> u32 {
        let set = [own, self.total].into_iter().filter(|&limit| limit > 0);
        set.min().map_or(limits::UNACKED_DELIVERIES, u32::from)
    }
}

impl Channel {
    pub fn set_prefetch(&mut self, count: u16, global: bool, shared: &mut Shared) {
        let before = self.prefetch;
        *(if global { &mut self.prefetch.total } else { &mut self.prefetch.each }) = count;
        if !global && !shared.terms.peer.resizes_consumers {
            return;
        }
        for id in self.consumer_ids() {
            let consumer = shared.consumers.get_mut(&id).expect("each tag has its consumer");
            let old_window = before.window(consumer.prefetch);
            if !global {
                consumer.prefetch = count;
            }
            let window = self.prefetch.window(consumer.prefetch);
            if consumer.acks == Acks::Leased && window != old_window {
                shared.agenda.push(Action::SetWindow(id, window));
            }
        }
    }

    /// Whether the channel-wide prefetch lets `consumer` have another message.
    #[inline]
    pub fn has_room(&self, consumer: &Consumer) -> bool {
        let total = usize::from(self.prefetch.total);
        total == 0
            || consumer.acks != Acks::Leased
            || self.unacked.pushed() + self.transaction().map_or(0, Transaction::pushed) < total
    }
}
