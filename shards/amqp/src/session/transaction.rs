//! Keeps a channel's publishes and settlements back until `tx.commit`.

use std::mem;

use trifurca_model::{Lease, Outcome, Publication, Request, Settlement, limits};

use super::agenda::Awaited;
use super::channel::{Channel, Mode};
use super::publish;
use super::unacked::{Origin, Taken};
use crate::fault::{Code, Fault};

/// What a publish, a copy or a return counts for besides its bytes, so that empty ones add up.
const OVERHEAD_BYTES: usize = size_of::<Publication>();

/// What a client has done since its last commit or rollback.
#[derive(Debug, Default)]
pub(super) struct Transaction {
    publications: Vec<Publication>,
    /// For each publication, its `basic.return` if it is mandatory.
    returns: Vec<Option<Vec<u8>>>,
    size_bytes: usize,
    settlements: Vec<(Taken, Settlement)>,
    pushed: usize,
}

impl Transaction {
    /// Adds a publish. The bound is on `uncommitted_bytes`, which all channels share.
    pub fn publish(
        &mut self,
        publication: Publication,
        returned: Option<Vec<u8>>,
        uncommitted_bytes: &mut usize,
    ) -> Result<(), Fault> {
        let parts = publication.copies.iter().map(Vec::len);
        let parts = parts.chain([publication.message.view().size()]);
        let parts = parts.chain(returned.as_ref().map(Vec::len));
        let size_bytes: usize = parts.map(|bytes| bytes + OVERHEAD_BYTES).sum();
        let most = limits::TRANSACTION_BYTES;
        if *uncommitted_bytes + size_bytes > most {
            let reason = format!("a connection's open transactions may hold {most} bytes");
            return Err(Code::PreconditionFailed.because(reason));
        }
        *uncommitted_bytes += size_bytes;
        self.size_bytes += size_bytes;
        self.publications.push(publication);
        self.returns.push(returned);
        Ok(())
    }

    pub fn settle(&mut self, taken: Taken, how: Settlement) {
        self.pushed += usize::from(taken.origin == Origin::Pushed);
        self.settlements.push((taken, how));
    }

    /// How many of its settlements are of deliveries, which count towards prefetch until a commit.
    #[inline]
    pub fn pushed(&self) -> usize {
        self.pushed
    }

    /// How many of its settlements are of messages from `basic.get`.
    pub fn pulled(&self) -> usize {
        self.settlements.len() - self.pushed
    }

    pub fn holds(&self, lease: Lease) -> bool {
        self.settlements.iter().any(|(taken, _)| taken.lease == lease)
    }
}

impl Channel {
    pub fn select_transactions(&mut self) -> Result<(), Fault> {
        match self.mode {
            Mode::Plain => self.mode = Mode::Transaction(Box::default()),
            Mode::Transaction(_) => {}
            Mode::Confirm => {
                let reason = "cannot switch from confirm to tx mode";
                return Err(Code::PreconditionFailed.because(reason));
            }
        }
        Ok(())
    }

    pub fn commit(&mut self, uncommitted_bytes: &mut usize) -> Result<(Request, Awaited), Fault> {
        let Transaction { publications, returns, settlements, .. } =
            self.end_transaction(uncommitted_bytes).ok_or_else(not_transactional)?;
        let leases = settlements.into_iter().map(|(taken, how)| (taken.lease, how)).collect();
        Ok((Request::Commit(publications, leases), Awaited::Commit { returns }))
    }

    /// Drops the publishes, and makes what was settled unacknowledged again. Tells whether the
    /// channel has transactions.
    pub fn roll_back(&mut self, uncommitted_bytes: &mut usize) -> bool {
        let Some(transaction) = self.end_transaction(uncommitted_bytes) else { return false };
        if !transaction.settlements.is_empty() {
            self.unacked.restore(transaction.settlements.into_iter().map(|(taken, _)| taken));
        }
        true
    }

    /// Takes the transaction, and starts the next.
    fn end_transaction(&mut self, uncommitted_bytes: &mut usize) -> Option<Transaction> {
        let Mode::Transaction(transaction) = &mut self.mode else { return None };
        *uncommitted_bytes -= transaction.size_bytes;
        Some(mem::take(transaction))
    }
}

pub(super) fn not_transactional() -> Fault {
    Code::PreconditionFailed.because("channel is not transactional")
}

/// Writes the returns of a commit, and fails if a message was refused, as in RabbitMQ.
pub(super) fn committed(
    returns: Vec<Option<Vec<u8>>>,
    outcomes: &[Outcome],
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    for (returned, outcome) in returns.into_iter().zip(outcomes) {
        if let (Some(frames), Outcome::Unroutable) = (returned, outcome) {
            out.extend_from_slice(&frames);
        }
    }
    if outcomes.contains(&Outcome::Denied) {
        return Err(publish::denied());
    }
    if outcomes.contains(&Outcome::Rejected) {
        let reason =
            "partial tx completion: a full queue or the storage quota has refused a message";
        return Err(Code::PreconditionFailed.because(reason));
    }
    Ok(())
}
