//! Who takes from a queue, and whose turn it is.

use std::collections::VecDeque;

use trifurca_model::{Refusal, RefusalKind};

use crate::IdMap;
use crate::ids::ConsumerRef;
use crate::mesh::Caller;

/// Who gets the next message.
#[derive(Clone, Copy, Debug)]
pub enum Taker {
    /// Asked for one message.
    Getter(Caller),
    Consumer(ConsumerRef),
}

/// What a consumer may still be sent.
#[derive(Debug)]
pub struct Allowance {
    pub window: u32,
    pub leased: u32,
    /// Goes below zero by the last message, so that no message is too large.
    pub credit_bytes: i64,
}

impl Allowance {
    fn is_open(&self) -> bool {
        self.leased < self.window && self.credit_bytes > 0
    }
}

#[derive(Debug, Default)]
pub struct Takers {
    consumers: IdMap<ConsumerRef, Allowance>,
    /// Exactly the consumers whose allowance is open. They take turns.
    open: VecDeque<ConsumerRef>,
    is_exclusive: bool,
    /// Detached consumers that may still be sending messages back. Nobody is served meanwhile, or
    /// later messages would overtake those.
    pub departing: u32,
    pub getters: VecDeque<Caller>,
}

impl Takers {
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = ConsumerRef> {
        self.consumers.keys().copied()
    }

    pub fn attach(
        &mut self,
        consumer: ConsumerRef,
        allowance: Allowance,
        exclusive: bool,
    ) -> Result<(), Refusal> {
        if !self.consumers.is_empty() && (self.is_exclusive || exclusive) {
            let reason = "the queue is in use, and one of its consumers asks to be the only one";
            return Err(Refusal::new(RefusalKind::Denied, reason));
        }
        self.is_exclusive = exclusive;
        self.open.extend(allowance.is_open().then_some(consumer));
        self.consumers.insert(consumer, allowance);
        Ok(())
    }

    /// Tells whether it was attached.
    pub fn detach(&mut self, consumer: ConsumerRef) -> bool {
        self.open.retain(|&other| other != consumer);
        self.consumers.remove(&consumer).is_some()
    }

    /// Changes a consumer's allowance, if it is still attached.
    #[inline]
    pub fn adjust(&mut self, consumer: ConsumerRef, change: impl FnOnce(&mut Allowance)) {
        let Some(allowance) = self.consumers.get_mut(&consumer) else { return };
        let was_open = allowance.is_open();
        change(allowance);
        match (was_open, allowance.is_open()) {
            (false, true) => self.open.push_back(consumer),
            (true, false) => self.open.retain(|&other| other != consumer),
            _ => {}
        }
    }

    #[inline]
    pub fn next(&self) -> Option<Taker> {
        if self.departing > 0 {
            return None;
        }
        let getter = self.getters.front().copied().map(Taker::Getter);
        getter.or_else(|| self.open.front().copied().map(Taker::Consumer))
    }

    /// The [`next`](Self::next) taker has been sent a message of `bytes`.
    #[inline]
    pub fn served(&mut self, bytes: usize) {
        if self.getters.pop_front().is_some() {
            return;
        }
        let consumer = self.open.pop_front().expect("somebody was next");
        let allowance = self.consumers.get_mut(&consumer).expect("an open consumer is attached");
        allowance.leased += 1;
        allowance.credit_bytes -= bytes as i64;
        if allowance.is_open() {
            self.open.push_back(consumer);
        }
    }
}
