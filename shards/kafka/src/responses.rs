//! Keeps responses in the order of their requests, while appends finish in any order.

use std::collections::VecDeque;

use trifurca_model::{Appended, LogError, Receipt};

use crate::api::produce::Blanks;
use crate::limits;

/// A response's number among those that have had to wait. It wraps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket(u32);

impl Ticket {
    /// A receipt that leads back to the byte at `position` in this response.
    pub fn receipt(self, position: usize) -> Receipt {
        Receipt((u64::from(self.0) << u32::BITS) | position as u64)
    }
}

#[derive(Debug)]
struct Waiting {
    frame: Vec<u8>,
    blanks: Blanks,
}

/// The responses that cannot be sent yet. They are encoded already, with blanks for results.
#[derive(Debug, Default)]
pub(crate) struct Responses {
    waiting: VecDeque<Waiting>,
    first: Ticket,
    bytes: usize,
}

impl Responses {
    /// Whether the next request has to wait.
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= limits::WAITING_RESPONSES
            || self.bytes >= limits::WAITING_RESPONSE_BYTES
    }

    /// The ticket that the next response gets if it has blanks.
    pub fn next_ticket(&self) -> Ticket {
        Ticket(self.first.0.wrapping_add(self.waiting.len() as u32))
    }

    /// Takes the response at `out[start..]` back, unless it is complete and its turn has come.
    pub fn submit(&mut self, out: &mut Vec<u8>, start: usize, blanks: Blanks) {
        if !blanks.are_filled() || !self.waiting.is_empty() {
            let frame = out[start..].to_vec();
            out.truncate(start);
            self.bytes += frame.len() + blanks.bytes();
            self.waiting.push_back(Waiting { frame, blanks });
        }
    }

    /// Fills the blank that `receipt` leads to, and sends what no longer has to wait.
    pub fn fill(
        &mut self,
        receipt: Receipt,
        result: Result<Appended, LogError>,
        out: &mut Vec<u8>,
    ) {
        let (ticket, position) = ((receipt.0 >> u32::BITS) as u32, receipt.0 as u32 as usize);
        let response = &mut self.waiting[ticket.wrapping_sub(self.first.0) as usize];
        response.blanks.fill(&mut response.frame, position, result);
        while let Some(done) = self.waiting.pop_front_if(|response| response.blanks.are_filled()) {
            self.bytes -= done.frame.len() + done.blanks.bytes();
            done.blanks.finish(&done.frame, out);
            self.first.0 = self.first.0.wrapping_add(1);
        }
    }
}
