//! Counting and logging the messages that a queue does not keep.

use trifurca_model::{DeathReason, DropReason, Message};
use trifurca_storage::Error;

use super::backlog::Held;
use super::dispatch::{Desk, read};
use super::{Purpose, Queue};
use crate::books::Spot;

/// Why a queue has no place for a message.
#[derive(Clone, Copy, Debug)]
pub enum Shortage {
    /// It is set to reject publishes at its limit.
    Limit,
    /// It is a client session's, or a shared subscription's.
    Backlog,
    Quota,
}

impl Queue {
    /// Notes a message that it has turned away.
    #[cold]
    pub(super) fn note_refusal(
        &mut self,
        why: Shortage,
        message: &Message<'_>,
        desk: &mut Desk<'_>,
    ) {
        let book = &mut desk.books[self.namespace];
        let status = &mut book.status;
        let (count, reason, detail) = match why {
            Shortage::Limit => {
                (&mut status.rejected_full, DropReason::Full, "the publish was rejected")
            }
            Shortage::Backlog => {
                (&mut status.dropped_session_full, DropReason::Full, "its backlog is full")
            }
            Shortage::Quota => {
                (&mut status.over_quota, DropReason::OverQuota, "the publish was rejected")
            }
        };
        *count += 1;
        self.flow.dropped += 1;
        let describe = || (self.place_name(), detail.into());
        book.drops.note((reason, Spot(self.id.0)), message, desk.now.wall_ms, describe);
    }

    /// Notes a message that is about to leave it undelivered. That does not wait for the disk, so
    /// the log shows the message only if it is in memory.
    pub(super) fn note_death(
        &mut self,
        why: DeathReason,
        held: Held,
        desk: &mut Desk<'_>,
    ) -> Result<(), Error> {
        let book = &mut desk.books[self.namespace];
        let status = &mut book.status;
        let (count, reason) = match why {
            DeathReason::Rejected => (&mut status.rejected_by_consumer, DropReason::Rejected),
            DeathReason::Expired => (&mut status.expired, DropReason::Expired),
            DeathReason::Overflow => (&mut status.overflowed, DropReason::Full),
            DeathReason::DeliveryLimit => {
                (&mut status.over_delivery_limit, DropReason::DeliveryLimit)
            }
        };
        *count += 1;
        self.flow.dropped += 1;
        let (run, now_ms) = ((reason, Spot(self.id.0)), desk.now.wall_ms);
        if !book.drops.absorb(run, None, now_ms) {
            let message = read(desk.lanes, self.backlog.lane_of(held.stored), held)?.map(|it| it.1);
            let detail = match &self.settings.dead_letter_exchange {
                Some(exchange) => format!("dead-lettered to exchange {exchange:?}"),
                None if why == DeathReason::Overflow => "dropped from the head".into(),
                None => String::new(),
            };
            book.drops.start(run, message.as_ref(), now_ms, (self.place_name(), detail));
        }
        Ok(())
    }

    fn place_name(&self) -> String {
        let kind = match self.purpose {
            Purpose::Named | Purpose::Condemned => "queue",
            Purpose::Session => "client",
            Purpose::Shared { .. } => "shared subscription",
        };
        format!("{kind} {:?}", self.name)
    }
}
