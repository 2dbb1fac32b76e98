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
    /// It has a place in the rotation.
    is_listed: bool,
}

impl Allowance {
    pub fn new(window: u32, credit_bytes: u32) -> Self {
        Self { window, leased: 0, credit_bytes: credit_bytes.into(), is_listed: false }
    }

    fn is_open(&self) -> bool {
        self.leased < self.window && self.credit_bytes > 0
    }
}

#[derive(Debug, Default)]
pub struct Takers {
    consumers: IdMap<ConsumerRef, Allowance>,
    /// The consumers whose allowance is open take turns. One that has closed or gone since it was
    /// listed is dropped when it comes to the front, so the first is always good.
    rotation: VecDeque<ConsumerRef>,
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
        self.consumers.insert(consumer, allowance);
        self.adjust(consumer, |_| {});
        Ok(())
    }

    /// Tells whether it was attached.
    pub fn detach(&mut self, consumer: ConsumerRef) -> bool {
        let was_attached = self.consumers.remove(&consumer).is_some();
        if self.rotation.len() > 2 * self.consumers.len() {
            self.rotation.retain(|listed| self.consumers.contains_key(listed));
        }
        self.skip_closed();
        was_attached
    }

    /// Changes a consumer's allowance, if it is still attached.
    #[inline]
    pub fn adjust(&mut self, consumer: ConsumerRef, change: impl FnOnce(&mut Allowance)) {
        let Some(allowance) = self.consumers.get_mut(&consumer) else { return };
        change(allowance);
        if !allowance.is_open() {
            self.skip_closed();
        } else if !std::mem::replace(&mut allowance.is_listed, true) {
            self.rotation.push_back(consumer);
        }
    }

    #[inline]
    pub fn next(&self) -> Option<Taker> {
        if self.departing > 0 {
            return None;
        }
        let getter = self.getters.front().copied().map(Taker::Getter);
        getter.or_else(|| self.rotation.front().copied().map(Taker::Consumer))
    }

    /// The [`next`](Self::next) taker has been sent a message of `bytes`.
    #[inline]
    pub fn served(&mut self, bytes: usize) {
        if self.getters.pop_front().is_some() {
            return;
        }
        let consumer = self.rotation.pop_front().expect("somebody was next");
        self.adjust(consumer, |allowance| {
            allowance.leased += 1;
            allowance.credit_bytes -= bytes as i64;
            allowance.is_listed = false;
        });
        if self.rotation.front() != Some(&consumer) {
            self.skip_closed();
        }
    }

    fn skip_closed(&mut self) {
        while let Some(first) = self.rotation.front() {
            match self.consumers.get_mut(first) {
                Some(allowance) if allowance.is_open() => return,
                Some(allowance) => allowance.is_listed = false,
                None => {}
            }
            self.rotation.pop_front();
        }
    }
}
