//! Keeping what clients have begun to send within the memory budget.
//!
//! A large frame is read only under a [claim](super::claims). All other input is a few pieces for
//! each connection, as long as the host [sips](crate::Host::set_sipping), and is only counted.

use std::mem;

use trifurca_model::{CloseReason, Command, Dialect, Excess, Footprint};

use super::{Connections, Ending, Gate, Throttle, saturated};
use crate::ids::ConnectionId;
use crate::shard::Shard;

/// Closing a connection that holds less input than this gains nothing.
const TRIFLE_BYTES: u32 = 1024;

/// What has come of a connection's claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    None,
    /// It is in line, or its frame is arriving.
    Open,
    /// Its frame has become a command.
    Spent,
}

impl Connections {
    #[inline]
    pub fn is_sipping(&self) -> bool {
        self.is_sipping
    }

    /// Lets go on those in line for whom there is room now.
    #[inline]
    pub fn admit_claims(&mut self) {
        while let Some(id) = self.claims.admit() {
            self.reopen(id);
        }
    }

    /// What a connection has claimed room for has gone on its way.
    #[inline]
    pub(super) fn end_spent_claim(&mut self, id: ConnectionId) {
        if self.table[id].claim == Claim::Spent {
            self.end_claim(id);
        }
    }

    #[inline]
    fn end_claim(&mut self, id: ConnectionId) {
        if mem::replace(&mut self.table[id].claim, Claim::None) != Claim::None {
            self.claims.release(id);
        }
    }

    /// Stops counting the input of a connection that is leaving the shard.
    pub(super) fn forget_input(&mut self, id: ConnectionId) {
        self.end_claim(id);
        self.count_unclaimed(id, 0);
    }

    #[inline]
    fn count_unclaimed(&mut self, id: ConnectionId, bytes: usize) {
        let counted = &mut self.table[id].unclaimed_bytes;
        self.unclaimed_bytes -= mem::replace(counted, saturated(bytes)) as usize;
        self.unclaimed_bytes += *counted as usize;
        self.is_sipping |= self.is_input_tight();
    }

    #[inline]
    fn is_input_tight(&self) -> bool {
        self.unclaimed_bytes > self.budget.sip_from_bytes || self.claims.waiting() > 0
    }
}

impl Shard {
    /// Accounts for what a connection holds once it has been fed. That may put it in line, or
    /// close it.
    #[inline]
    pub(super) fn account_for_input(&mut self, id: ConnectionId) {
        let connection = &self.connections[id];
        // A message that has to wait, or has overdrawn its credit, still takes up the room. So
        // does a commit. A Kafka request may wait for minutes, but holds nothing meanwhile.
        let is_still_here = match connection.gate {
            Gate::Throttled(Throttle::Quota | Throttle::Receipts | Throttle::Session) => false,
            Gate::Throttled(_) => true,
            Gate::AwaitingReply => connection.dialect == Some(Dialect::Amqp),
            _ => false,
        };
        let footprint = connection.session.footprint(connection.input());
        // A transaction keeps its room from one message to the next, so that it can finish.
        let is_gathering = matches!(connection.gate, Gate::Open | Gate::Due)
            && footprint.held_bytes >= self.connections.budget.claim_from_bytes;
        if is_gathering && connection.claim == Claim::Spent {
            self.connections[id].claim = Claim::Open;
        } else if !is_still_here {
            self.connections.end_spent_claim(id);
        }

        let Connections { table, claims, budget, sizes, .. } = &mut self.connections;
        let connection = &mut table[id];
        let needed_bytes = footprint.total_bytes();
        if matches!(connection.gate, Gate::Open) && needed_bytes >= budget.claim_from_bytes {
            if needed_bytes > sizes.largest_claim_bytes() {
                return self.close_over_budget(id, Excess::TooLarge);
            }
            connection.claim = Claim::Open;
            if !claims.ask(id, needed_bytes) {
                connection.gate = Gate::InLine;
            }
        } else if matches!(connection.gate, Gate::Open) && connection.claim == Claim::Open {
            self.connections.end_claim(id);
        }

        let is_sipping = self.connections.is_sipping;
        let connection = &mut self.connections[id];
        let is_covered =
            connection.claim == Claim::Open && !matches!(connection.gate, Gate::InLine);
        let Footprint { frame_bytes, mut held_bytes, .. } = footprint;
        if let Some(input) = &mut connection.input {
            // What only waits for the next turn will soon be gone, and is not worth copying.
            if is_sipping || !matches!(connection.gate, Gate::Due) {
                input.trim(if is_covered { frame_bytes } else { 0 });
                if is_covered {
                    input.reserve(frame_bytes);
                }
            }
            held_bytes += input.held_bytes();
        }
        // A frame that has arrived all at once has never had a claim.
        held_bytes += match connection.parked.as_deref().filter(|_| connection.claim == Claim::None)
        {
            Some(Command::PublishCopies(it, _)) => it.message.view().size(),
            Some(Command::PublishOnce(message, ..)) => message.view().size(),
            _ => 0,
        };
        self.connections.count_unclaimed(id, if is_covered { 0 } else { held_bytes });
    }

    /// Closes connections if more input has piled up than the budget allows: first those that
    /// have left a frame unfinished for longest, and last those that the disk is holding up.
    #[inline]
    pub(in crate::shard) fn shed_input(&mut self) {
        let most_bytes = self.connections.budget.unclaimed_bytes;
        if self.connections.unclaimed_bytes <= most_bytes {
            return;
        }
        let mut holders: Vec<_> = (self.connections.iter())
            .filter(|(_, it)| !matches!(it.gate, Gate::Leaving(_)))
            .filter(|(_, it)| it.unclaimed_bytes > 0)
            .map(|(id, it)| {
                let is_held_up = !matches!(it.gate, Gate::Open | Gate::InLine | Gate::OutputFull);
                (it.unclaimed_bytes < TRIFLE_BYTES, is_held_up, it.received_at_ms, id)
            })
            .collect();
        holders.sort_unstable();
        for (.., id) in holders {
            // Well below the bound, so that this search is rare.
            if self.connections.unclaimed_bytes <= most_bytes / 8 * 7 {
                return;
            }
            self.close_over_budget(id, Excess::Unfinished);
        }
    }

    /// Closes the connections that sit on a claim while others wait. Call it about once a second.
    pub(in crate::shard) fn review_claims(&mut self) {
        let Connections { table, claims, .. } = &mut self.connections;
        let idlers = claims.review(|id| {
            let connection = &table[id];
            // One that waits for disk space may do so for hours, and must not keep consumers out.
            let is_heard = matches!(
                connection.gate,
                Gate::Open | Gate::OutputFull | Gate::Throttled(Throttle::Space)
            );
            is_heard.then_some(connection.received_bytes)
        });
        idlers.into_iter().for_each(|id| self.close_over_budget(id, Excess::Unfinished));
        self.connections.is_sipping = self.connections.is_input_tight();
    }

    pub(super) fn close_over_budget(&mut self, id: ConnectionId, excess: Excess) {
        if self.connections.get(id).is_some() {
            self.metrics.memory.closed += 1;
            self.close(id, Ending::Imposed(CloseReason::OverBudget(excess)));
        }
    }
}
