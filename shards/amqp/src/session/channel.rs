//! A channel's state, its settlements and its end.

use foldhash::HashMap;
use trifurca_model::{ConsumerId, Lease, Request, Settlement};

use super::Shared;
use super::agenda::{Action, Awaited, Question};
use super::assembly::Assembly;
use super::confirms::Confirms;
use super::prefetch::Prefetch;
use super::reply_to::ReplyConsumer;
use super::transaction::Transaction;
use super::unacked::Unacked;
use crate::fault::{Code, Fault};

/// An open channel.
#[derive(Debug, Default)]
pub(super) struct Channel {
    pub number: u16,
    /// Tells it from earlier channels of the same number.
    pub opening: u32,
    /// Its closing is on the agenda.
    pub is_doomed: bool,
    /// The queue that an empty name stands for.
    pub last_queue: Option<String>,
    /// The publish whose content has not all come.
    pub assembly: Option<Box<Assembly>>,
    pub mode: Mode,
    pub confirms: Confirms,
    pub prefetch: Prefetch,
    pub consumer_tags: HashMap<Box<[u8]>, ConsumerId>,
    pub reply_consumer: Option<ReplyConsumer>,
    pub unacked: Unacked,
}

/// How a publisher learns that its messages are safe. A channel leaves `Plain` for good.
#[derive(Debug, Default)]
pub(super) enum Mode {
    /// It does not.
    #[default]
    Plain,
    Confirm,
    Transaction(Box<Transaction>),
}

impl Channel {
    pub fn select_confirms(&mut self) -> Result<(), Fault> {
        if self.transaction().is_some() {
            return Err(Code::PreconditionFailed.because("cannot switch from tx to confirm mode"));
        }
        self.mode = Mode::Confirm;
        Ok(())
    }

    #[inline]
    pub fn transaction(&self) -> Option<&Transaction> {
        if let Mode::Transaction(transaction) = &self.mode { Some(transaction) } else { None }
    }

    /// Settles the delivery with `tag`, and all before it if `multiple`.
    #[inline(always)]
    pub fn settle(
        &mut self,
        tag: u64,
        multiple: bool,
        how: Settlement,
        shared: &mut Shared,
    ) -> Result<(), Fault> {
        let Self { unacked, mode, .. } = self;
        match mode {
            Mode::Transaction(open) => unacked.take(tag, multiple, |it| open.settle(it, how)),
            _ => {
                unacked.take(tag, multiple, |it| shared.agenda.push(Action::Settle(it.lease, how)))
            }
        }
    }

    /// Requeues what the client has not settled. That leaves out what awaits a commit.
    pub fn recover(&mut self, shared: &mut Shared) {
        self.unacked
            .take_all(|it| shared.agenda.push(Action::Settle(it.lease, Settlement::Requeue)));
    }

    /// Whether the engine has yet to hear of `lease` from this channel.
    pub fn holds(&self, lease: Lease) -> bool {
        self.unacked.holds(lease) || self.transaction().is_some_and(|open| open.holds(lease))
    }

    /// Gives up every lease that it [`holds`](Self::holds), in the order of delivery.
    pub fn take_leases(&mut self, uncommitted_bytes: &mut usize, mut each: impl FnMut(Lease)) {
        self.roll_back(uncommitted_bytes);
        self.unacked.take_all(|taken| each(taken.lease));
    }

    /// Its consumers, in the order in which they started.
    pub fn consumer_ids(&self) -> Vec<ConsumerId> {
        let mut ids: Vec<_> = self.consumer_tags.values().copied().collect();
        ids.sort_unstable();
        ids
    }

    /// Cancels its consumers and requeues its leases in one request, so that no message comes back
    /// to it, and none is passed by a later one.
    pub fn end(mut self, shared: &mut Shared, out: &mut Vec<u8>) {
        self.confirms.write(self.number, out);
        self.assembly.iter().for_each(|assembly| assembly.forget(shared));
        let (consumers, mut requeue) = (self.consumer_ids(), Vec::new());
        self.take_leases(&mut shared.uncommitted_bytes, |lease| requeue.push(lease));
        if consumers.is_empty() && requeue.is_empty() {
            return;
        }
        for id in &consumers {
            shared.consumers.remove(id);
        }
        let question = Question {
            channel: self.number,
            method_ids: (0, 0),
            no_wait: true,
            awaited: Awaited::Detach,
        };
        shared.agenda.ask(Request::Cancel { consumers, requeue }, question);
    }
}

/// A count as AMQP's 32 bits can tell it.
pub(super) fn count(exact: u64) -> u32 {
    exact.try_into().unwrap_or(u32::MAX)
}
