//! Tells a publisher how its messages ended: confirms, and returns of mandatory messages.
//!
//! Outcomes come in the order of the publishes, so counting them gives the confirm's tag.

use std::collections::VecDeque;

use trifurca_model::{Outcome, Receipt};

use crate::codec::Method;

/// What a [`Receipt`] stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub channel: u16,
    /// The channel's `opening`, so that an outcome never reaches a later user of its number.
    pub opening: u32,
    pub confirm: bool,
    pub mandatory: bool,
}

impl From<Ticket> for Receipt {
    #[inline]
    fn from(ticket: Ticket) -> Self {
        Self(
            u64::from(ticket.opening) << 32
                | u64::from(ticket.channel) << 16
                | u64::from(ticket.confirm) << 1
                | u64::from(ticket.mandatory),
        )
    }
}

impl From<Receipt> for Ticket {
    #[inline]
    fn from(Receipt(bits): Receipt) -> Self {
        Self {
            opening: (bits >> 32) as u32,
            channel: (bits >> 16) as u16,
            confirm: bits & 2 != 0,
            mandatory: bits & 1 != 0,
        }
    }
}

/// A channel's publishes that are owed an answer.
#[derive(Debug, Default)]
pub(super) struct Confirms {
    resolved_tag: u64,
    written_tag: u64,
    /// The `basic.return` of each mandatory publish that awaits its outcome.
    returns: VecDeque<Vec<u8>>,
}

impl Confirms {
    /// Keeps the frames that return the latest mandatory publish.
    pub fn hold_return(&mut self, frames: Vec<u8>) {
        self.returns.push_back(frames);
    }

    /// Takes the next outcome, and tells whether it is the first to await [`write`](Self::write).
    #[inline]
    pub fn resolve(&mut self, ticket: Ticket, outcome: Outcome, out: &mut Vec<u8>) -> bool {
        if ticket.mandatory {
            let frames = self.returns.pop_front().expect("each publish has one outcome");
            if outcome == Outcome::Unroutable {
                out.extend_from_slice(&frames);
            }
        }
        if !ticket.confirm {
            return false;
        }
        if matches!(outcome, Outcome::Rejected | Outcome::Denied) {
            self.refuse(ticket.channel, out);
            return false;
        }
        self.resolved_tag += 1;
        self.resolved_tag == self.written_tag + 1
    }

    /// Answers the next publish at once, so that no merged ack speaks for it.
    #[cold]
    fn refuse(&mut self, channel: u16, out: &mut Vec<u8>) {
        self.write(channel, out);
        self.resolved_tag += 1;
        self.written_tag = self.resolved_tag;
        Method::BasicNack { delivery_tag: self.resolved_tag, multiple: false, requeue: false }
            .write(channel, out);
    }

    /// Confirms all that is resolved with one `basic.ack`.
    pub fn write(&mut self, channel: u16, out: &mut Vec<u8>) {
        let unwritten = self.resolved_tag - self.written_tag;
        if unwritten > 0 {
            Method::BasicAck { delivery_tag: self.resolved_tag, multiple: unwritten > 1 }
                .write(channel, out);
            self.written_tag = self.resolved_tag;
        }
    }
}
