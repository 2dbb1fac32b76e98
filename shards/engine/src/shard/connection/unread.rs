//! Keeping what clients have not read yet within the memory budget.
//!
//! | The shard's output | What happens |
//! |---|---|
//! | any | The more consumers there are, the less each is sent ahead of its socket. |
//! | tight | A client whose socket is full gets nothing more, and its requests wait. |
//! | crowded | Large messages wait, and clients that have not read for a while are closed. |
//! | full | All messages wait. |
//!
//! An at-most-once message cannot wait, and is dropped.

use std::cmp::Reverse;
use std::mem;

use trifurca_model::{Excess, MemoryUse};

use super::output::{Order, Sending};
use super::{Connection, Connections, saturated};
use crate::ids::ConnectionId;
use crate::mesh::{Control, Crowding};
use crate::shard::Shard;

/// How many times smaller than the usual one a consumer's window can get.
pub const WINDOW_RANGE: u32 = 64;

/// On a crowded shard, a client that has taken nothing for this long is closed.
const PATIENCE_MS: u64 = 2000;

/// How long the host may go on sending to a connection that is closed.
const LINGER_MS: u64 = 3000;

/// A socket that has room takes a send in far less time than this.
const SEND_MS: u64 = 100;

/// So much may be written to any connection whose socket is not full.
const TRIFLE_BYTES: usize = 4096;

impl Connections {
    /// What a queue or a stream may send to one consumer ahead of its socket. A consumer that stalls
    /// holds up to three times that.
    pub fn consumer_window(&self) -> u32 {
        let (fair, usual) =
            (self.budget.output_bytes / 4 / self.consumers.max(1), self.sizes.consumer_bytes);
        saturated(fair).clamp(usual / WINDOW_RANGE, usual)
    }

    #[inline]
    pub fn is_output_tight(&self) -> bool {
        self.output_bytes + self.uncounted_bytes > self.budget.tight_bytes
    }

    /// Whether a connection may be written `bytes` that could as well be dropped or wait, when the
    /// output [is tight](Self::is_output_tight).
    pub(super) fn can_afford(&self, id: ConnectionId, bytes: usize) -> bool {
        let (connection, budget) = (&self[id], self.budget);
        let is_large = bytes >= budget.large_serving_bytes;
        let most_bytes = if is_large { budget.crowded_bytes } else { budget.output_bytes };
        connection.sending != Sending::Stuck
            && (self.output_bytes + self.uncounted_bytes + bytes <= most_bytes
                || connection.output.len() + bytes <= TRIFLE_BYTES)
    }

    /// Brings the count up to date with what a connection holds.
    #[inline]
    pub(super) fn count_output(total_bytes: &mut usize, connection: &mut Connection) {
        let set_aside_bytes = connection.consuming.as_ref().map_or(0, |it| it.set_aside_bytes);
        let bytes =
            connection.sending_bytes as usize + connection.output.capacity() + set_aside_bytes;
        *total_bytes -= mem::replace(&mut connection.output_bytes, saturated(bytes)) as usize;
        *total_bytes += connection.output_bytes as usize;
    }

    /// Stops counting the output of a connection that is leaving the shard.
    pub(super) fn forget_output(&mut self, id: ConnectionId) {
        self.output_bytes -= mem::take(&mut self.table[id].output_bytes) as usize;
    }

    /// Goes on counting what a connection that is being closed has still to send.
    pub(super) fn count_farewell(&mut self, id: ConnectionId, last_bytes: usize, now_ms: u64) {
        let Connection { sending, sending_bytes, sent_at_ms, .. } = self.table[id];
        let is_stuck = sending == Sending::Stuck || sent_at_ms + SEND_MS < now_ms;
        let bytes = if is_stuck { sending_bytes as usize } else { 0 } + last_bytes;
        if bytes > TRIFLE_BYTES {
            self.output_bytes += bytes;
            self.lingering.push_back((now_ms + LINGER_MS, bytes));
        }
    }
}

impl Shard {
    /// Tells every shard when it has become more or less crowded here.
    #[inline]
    pub(in crate::shard) fn report_crowding(&mut self) {
        let (budget, before) = (self.connections.budget, self.connections.crowding);
        let is_over = |bytes: usize, crowding| {
            self.unread_bytes() > if before >= crowding { bytes / 8 * 7 } else { bytes }
        };
        let crowding =
            [(Crowding::Full, budget.output_bytes), (Crowding::Crowded, budget.crowded_bytes)]
                .into_iter()
                // A broker that stops must answer what it has been asked.
                .find(|&(crowding, bytes)| {
                    is_over(bytes, crowding) && !self.lifecycle.is_stopping()
                })
                .map_or(Crowding::None, |(crowding, _)| crowding);
        if crowding != before {
            self.connections.crowding = crowding;
            for to in self.outbox.everyone() {
                self.outbox.control(to, Control::Crowding(crowding));
            }
        }
    }

    /// On a crowded shard, closes the clients that hold most and are not reading. Call it about
    /// once a second.
    pub(in crate::shard) fn review_output(&mut self) {
        let (connections, now_ms) = (&mut self.connections, self.now.monotonic_ms);
        while let Some((_, bytes)) = connections.lingering.pop_front_if(|it| it.0 <= now_ms) {
            connections.output_bytes -= bytes;
        }
        if connections.crowding == Crowding::None {
            return;
        }
        let is_stalled = |it: &Connection| {
            it.output_bytes > 0
                && it.sending != Sending::Held
                && it.sent_at_ms + PATIENCE_MS <= now_ms
        };
        let stalled = connections.iter().filter(|(_, it)| is_stalled(it));
        let mut stalled: Vec<_> = stalled.map(|(id, it)| (Reverse(it.output_bytes), id)).collect();
        stalled.sort_unstable();
        for (_, id) in stalled {
            if self.unread_bytes() <= self.connections.budget.tight_bytes {
                return;
            }
            let Some(connection) = self.connections.get_mut(id) else { continue };
            // It would never read a goodbye, so nothing is kept to be sent ahead of one.
            (connection.output, connection.sending_bytes) = (Vec::new(), 0);
            self.connections.orders.push((id, Order::Reset));
            self.close_over_budget(id, Excess::Unread);
        }
    }

    pub(in crate::shard) fn memory_use(&self) -> MemoryUse {
        let Connections { claims, unclaimed_bytes, sizes, .. } = &self.connections;
        MemoryUse {
            budget_bytes: sizes.memory_bytes as u64,
            input_bytes: (claims.granted_bytes() + unclaimed_bytes) as u64,
            output_bytes: self.unread_bytes() as u64,
            waiting: claims.waiting() as u64,
            closed: self.metrics.memory.closed,
        }
    }

    #[inline]
    fn unread_bytes(&self) -> usize {
        self.connections.output_bytes + self.readers.held_bytes()
    }
}
